"""Launches of kernels/grid/packed/energies.cu."""

from latticemrf.backends.arrays import Array
from latticemrf.grid.packed.cuda.model import lattice_kernel, launch_colour
from latticemrf.grid.packed.lattice import Lattice

_SPIN_ENERGIES = lattice_kernel("grid/packed/energies", "spin_energies", "int8* float32*")
_LABEL_ENERGIES = lattice_kernel("grid/packed/energies", "label_energies", "uint16* float32*")


def label_energies(lattice: Lattice, labels: Array, colour: int, energies: Array) -> None:
    kernel = _SPIN_ENERGIES if lattice.binary else _LABEL_ENERGIES
    launch_colour(kernel, lattice, colour, labels, energies)
