"""Launches of kernels/sums.cu."""

import math

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda import pixels
from latticemrf.backends.cuda.launcher import Kernel

_SUM = Kernel("sums", "sum_runs", "struct struct void* float64 float64*")
# A value meets three additions in its lane, and five across the warp.
_ADDITIONS_A_LAUNCH = 8


def lowered_sums(values: Array, spare_roundings: int, error: float) -> Array:
    """Sum the last axis in float64, less `error` times the values' size for each rounding."""
    totals = values.reshape(-1, values.shape[-1])
    n_launches = 1 + int(math.log(totals.shape[1], pixels.RUN))
    margin = (_ADDITIONS_A_LAUNCH * n_launches + spare_roundings) * error
    while margin or totals.shape[1] > 1:
        rows, totals = totals[:, None], pixels.new_totals((len(totals), 1, totals.shape[1]))[0]
        arguments = [pixels.grid_argument(rows.shape), *pixels.strided_arguments(rows), margin]
        pixels.launch_runs(_SUM, (), arguments, totals)
        margin = 0
    return totals.reshape(values.shape[:-1])
