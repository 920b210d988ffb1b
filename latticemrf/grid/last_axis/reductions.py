"""Reduce a last axis on the device that holds it, whichever backend the solver uses."""

from latticemrf.backends import arrays, selection
from latticemrf.backends.arrays import Array
from latticemrf.grid.last_axis.reference import Reduction


def reduce_last_axis(values: Array, reduction: Reduction) -> Array:
    """Reduce the last axis of floats that are not NaN."""
    has_kernels = arrays.on_gpu(values) and selection.failure("cuda") is None
    steps = selection.Backend("cuda" if has_kernels else "numpy").steps("grid.last_axis")
    return steps.reduce_rows(values, reduction)
