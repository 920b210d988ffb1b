"""Float64 sums over a model's exact costs, in array operations."""

import math

import numpy as np

from latticemrf.backends.arrays import Array, to_host
from latticemrf.grid.energy.rows import RowEnergies
from latticemrf.grid.terms import Terms

__all__ = ["energy", "sum_from_below"]

# The relative error of one rounding.
FLOAT64_ERROR = 2.0**-53
# The roundings that `sum_from_below` allows for, besides its own additions.
SPARE_ROUNDINGS = 12


def energy(terms: Terms, labels: Array) -> Array:
    return RowEnergies(terms, labels).total()


def sum_from_below(values: Array) -> Array:
    values, count = values.astype(np.float64), values.shape[-1]
    values -= abs(values) * ((math.log2(count) + SPARE_ROUNDINGS) * FLOAT64_ERROR)
    # Folding in halves fixes the number of additions that a value passes through.
    while count > 1:
        half = count // 2
        values[..., :half] += values[..., count - half : count]
        count -= half
    return to_host(values[..., 0].copy())
