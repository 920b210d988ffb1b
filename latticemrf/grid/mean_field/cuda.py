"""Launches of kernels/grid/mean_field/updates.cu."""

from latticemrf.backends.arrays import Array
from latticemrf.grid.mean_field import reference
from latticemrf.grid.packed.cuda.model import (
    count_strips,
    fits_shared_memory,
    fits_strips,
    lattice_kernel,
    launch_colour,
)
from latticemrf.grid.packed.lattice import Form, Lattice

__all__ = ["free_energies", "update_distributions"]

_ARRAYS = "float32* float32*"
_UPDATE_SPINS = lattice_kernel("grid/mean_field/updates", "update_spins", _ARRAYS)
_UPDATE = lattice_kernel("grid/mean_field/updates", "update_distributions", _ARRAYS)
_UPDATE_POTTS = lattice_kernel("grid/mean_field/updates", "update_potts_strips", _ARRAYS)
_SPIN_FREE_ENERGIES = lattice_kernel("grid/mean_field/updates", "spin_free_energies", _ARRAYS)
_FREE_ENERGIES = lattice_kernel("grid/mean_field/updates", "free_energies", _ARRAYS)


def update_distributions(
    lattice: Lattice, distributions: Array, colour: int, changes: Array | None
) -> None:
    if lattice.binary:
        launch_colour(_UPDATE_SPINS, lattice, colour, distributions, changes)
    elif lattice.form is Form.POTTS and fits_strips(lattice):
        strips = count_strips(lattice)
        launch_colour(
            _UPDATE_POTTS, lattice, colour, distributions, changes, threads_per_site=strips
        )
    elif fits_shared_memory(lattice, 3):
        launch_colour(
            _UPDATE, lattice, colour, distributions, changes, columns=3, shares_table=True
        )
    else:
        reference.update_distributions(lattice, distributions, colour, changes)


def free_energies(lattice: Lattice, distributions: Array, colour: int, energies: Array) -> None:
    if lattice.binary:
        launch_colour(_SPIN_FREE_ENERGIES, lattice, colour, distributions, energies)
    elif fits_shared_memory(lattice, 3):
        launch_colour(
            _FREE_ENERGIES, lattice, colour, distributions, energies, columns=3, shares_table=True
        )
    else:
        reference.free_energies(lattice, distributions, colour, energies)
