"""Launches of kernels/gibbs.cu."""

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.model import fits_shared_memory, lattice_kernel, launch_colour
from latticemrf.backends.lattice import Lattice
from latticemrf.backends.reference import gibbs as reference
from latticemrf.backends.reference.philox import Key

_DRAW = "float32 uint32 uint32 uint32 float32*"
_DRAW_SPINS = lattice_kernel("gibbs", "draw_spins", f"int8* {_DRAW}")
_DRAW_LABELS = lattice_kernel("gibbs", "draw_labels", f"uint16* {_DRAW}")
_IMPROVE_SPINS = lattice_kernel("gibbs", "improve_spins", "int8* float32*")
_IMPROVE_LABELS = lattice_kernel("gibbs", "improve_labels", "uint16* float32*")
_SPIN_ENERGIES = lattice_kernel("gibbs", "spin_energies", "int8* float32*")
_LABEL_ENERGIES = lattice_kernel("gibbs", "label_energies", "uint16* float32*")


def draw_labels(
    lattice: Lattice,
    labels: Array,
    colour: int,
    beta: float,
    key: Key,
    sweep: int,
    counts: Array | None,
) -> None:
    if lattice.binary:
        launch_colour(_DRAW_SPINS, lattice, colour, labels, beta, *key, sweep, counts)
    elif fits_shared_memory(lattice, 1):
        launch_colour(_DRAW_LABELS, lattice, colour, labels, beta, *key, sweep, counts, columns=1)
    else:
        reference.draw_labels(lattice, labels, colour, beta, key, sweep, counts)


def improve_labels(lattice: Lattice, labels: Array, colour: int, gains: Array | None) -> None:
    kernel = _IMPROVE_SPINS if lattice.binary else _IMPROVE_LABELS
    launch_colour(kernel, lattice, colour, labels, gains)


def label_energies(lattice: Lattice, labels: Array, colour: int, energies: Array) -> None:
    kernel = _SPIN_ENERGIES if lattice.binary else _LABEL_ENERGIES
    launch_colour(kernel, lattice, colour, labels, energies)
