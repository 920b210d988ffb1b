"""The steps, compiled by Numba."""

from latticemrf.imaging.refinement.cpu.backward import filter_backward, simplices
from latticemrf.imaging.refinement.cpu.field import (
    build_lattice,
    field_labels,
    field_probabilities,
    gaussian_filter,
    start_field,
    update_field,
)

__all__ = [
    "build_lattice",
    "field_labels",
    "field_probabilities",
    "filter_backward",
    "gaussian_filter",
    "simplices",
    "start_field",
    "update_field",
]
