"""The steps of the fully connected CRF, which `reference.dense_steps` defines."""

from latticemrf.backends.reference.dense_steps import (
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
    "gaussian_filter",
    "start_field",
    "update_field",
]
