"""Launches of kernels/mean_field.cu."""

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.model import (
    count_strips,
    fits_shared_memory,
    fits_strips,
    lattice_kernel,
    launch_colour,
)
from latticemrf.backends.lattice import Form, Lattice
from latticemrf.backends.reference import mean_field as reference

_ARRAYS = "float32* float32*"
_UPDATE_SPINS = lattice_kernel("mean_field", "update_spins", _ARRAYS)
_UPDATE = lattice_kernel("mean_field", "update_distributions", _ARRAYS)
_UPDATE_POTTS = lattice_kernel("mean_field", "update_potts_strips", _ARRAYS)
_SPIN_FREE_ENERGIES = lattice_kernel("mean_field", "spin_free_energies", _ARRAYS)
_FREE_ENERGIES = lattice_kernel("mean_field", "free_energies", _ARRAYS)


def update_distributions(
    lattice: Lattice, distributions: Array, colour: int, changes: Array | None
) -> None:
    if lattice.binary:
        launch_colour(_UPDATE_SPINS, lattice, colour, distributions, changes)
    elif lattice.form is Form.POTTS and fits_strips(lattice):
        strips = count_strips(lattice)
        launch_colour(_UPDATE_POTTS, lattice, colour, distributions, changes, threads_a_site=strips)
    elif fits_shared_memory(lattice, 3):
        launch_colour(_UPDATE, lattice, colour, distributions, changes, columns=3)
    else:
        reference.update_distributions(lattice, distributions, colour, changes)


def free_energies(lattice: Lattice, distributions: Array, colour: int, energies: Array) -> None:
    if lattice.binary:
        launch_colour(_SPIN_FREE_ENERGIES, lattice, colour, distributions, energies)
    elif fits_shared_memory(lattice, 3):
        launch_colour(_FREE_ENERGIES, lattice, colour, distributions, energies, columns=3)
    else:
        reference.free_energies(lattice, distributions, colour, energies)
