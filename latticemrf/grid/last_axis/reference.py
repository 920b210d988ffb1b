"""The reductions in array operations."""

import functools
from typing import Literal, TypeAlias

from latticemrf.backends.arrays import Array, namespace

__all__ = ["reduce_rows"]

# In the order of kernels/grid/last_axis/reductions.cu.
Reduction: TypeAlias = Literal["min", "max", "sum", "argmin"]


def reduce_rows(values: Array, reduction: Reduction) -> Array:
    """Reduce the last axis of floats that are not NaN. "argmin" finds the first least value."""
    xp, length = namespace(values), values.shape[-1]
    if reduction == "sum":
        return xp.einsum("...l->...", values)
    if reduction == "argmin" or length > 8:
        return getattr(values, reduction)(axis=-1)
    planes = (values[..., index] for index in range(length))
    return functools.reduce(xp.minimum if reduction == "min" else xp.maximum, planes)
