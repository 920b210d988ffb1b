"""The steps, as launches of CUDA kernels."""

from latticemrf.imaging.refinement.cuda.field import (
    field_labels,
    field_probabilities,
    start_field,
    update_field,
)
from latticemrf.imaging.refinement.cuda.filtering import filter_backward, gaussian_filter, simplices
from latticemrf.imaging.refinement.cuda.lattice import build_lattice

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
