"""Launches of kernels/grid/gibbs/updates.cu and kernels/grid/gibbs/ising.cu."""

import itertools

from latticemrf.backends.arrays import Array
from latticemrf.backends.philox import Key
from latticemrf.grid.gibbs import reference
from latticemrf.grid.gibbs.site_keys import site_key
from latticemrf.grid.neighbourhood import FOUR_NEIGHBOURS, SIX_NEIGHBOURS
from latticemrf.grid.packed.cuda.model import fits_shared_memory, lattice_kernel, launch_colour
from latticemrf.grid.packed.lattice import Form, Lattice

__all__ = ["draw_labels", "draw_sweeps", "improve_labels"]

SPAN, ROWS = 16, 4  # the sites per thread in kernels/grid/gibbs/ising.cu
POTTS_BATCH = 8  # BATCH in kernels/grid/gibbs/updates.cu

_DRAW = "float32 uint32 uint32 uint32 uint32 uint32"
_DRAW_SPANS = lattice_kernel(
    "grid/gibbs/ising",
    "draw_spin_spans",
    f"int8* {_DRAW}",
    [(False,), (True,)],
    neighbourhoods=[FOUR_NEIGHBOURS, SIX_NEIGHBOURS],
)
_DRAW_SPINS = lattice_kernel("grid/gibbs/updates", "draw_spins", f"int8* {_DRAW} float32*")
_DRAW_LABELS = lattice_kernel(
    "grid/gibbs/updates", "draw_labels", f"uint16* {_DRAW} float32*", [(False,), (True,)]
)
_IMPROVE_SPINS = lattice_kernel("grid/gibbs/updates", "improve_spins", "int8* float32*")
_IMPROVE_LABELS = lattice_kernel("grid/gibbs/updates", "improve_labels", "uint16* float32*")


def draw_labels(
    lattice: Lattice,
    labels: Array,
    colour: int,
    beta: float,
    key: Key,
    sweep: int,
    counts: Array | None,
) -> None:
    arguments = (labels, beta, *site_key(lattice, key), sweep)
    if _fits_spans(lattice) and counts is None:
        launch_colour(
            _DRAW_SPANS,
            lattice,
            colour,
            *arguments,
            variant=(lattice.costs is None,),
            threads_per_item=lattice.depth * (lattice.height // ROWS + 1) * (lattice.pitch // SPAN),
        )
    elif lattice.binary:
        launch_colour(_DRAW_SPINS, lattice, colour, *arguments, counts)
    elif fits_shared_memory(lattice, 1):
        potts = lattice.form is Form.POTTS
        launch_colour(
            _DRAW_LABELS,
            lattice,
            colour,
            *(*arguments, counts),
            variant=(potts,),
            columns=1,
            label_batch=POTTS_BATCH if potts else 1,
        )
    else:
        reference.draw_labels(lattice, labels, colour, beta, key, sweep, counts)


def draw_sweeps(lattice: Lattice, labels: Array, key: Key, sweeps: range) -> None:
    for sweep, colour in itertools.product(sweeps, lattice.colours):
        draw_labels(lattice, labels, colour, 1.0, key, sweep, None)


def improve_labels(lattice: Lattice, labels: Array, colour: int, gains: Array | None) -> None:
    kernel = _IMPROVE_SPINS if lattice.binary else _IMPROVE_LABELS
    launch_colour(kernel, lattice, colour, labels, gains)


def _fits_spans(lattice: Lattice) -> bool:
    plain = lattice.binary and len(lattice.colours) == 2 and lattice.weights is None
    return plain and lattice.pitch % SPAN == 0
