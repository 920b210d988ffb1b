"""The steps of the fully connected CRF, which `reference.dense_steps` defines."""

from latticemrf.backends.cuda.dense_field import (
    field_labels,
    field_probabilities,
    start_field,
    update_field,
)
from latticemrf.backends.cuda.dense_filter import gaussian_filter
from latticemrf.backends.cuda.dense_lattice import build_lattice

__all__ = [
    "build_lattice",
    "field_labels",
    "field_probabilities",
    "gaussian_filter",
    "start_field",
    "update_field",
]
