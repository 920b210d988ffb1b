"""Launches of kernels/grid/last_axis/reductions.cu. CuPy would give each row a whole block."""

from typing import get_args

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda import runtime
from latticemrf.backends.cuda.launcher import Kernel
from latticemrf.grid.last_axis import reference
from latticemrf.grid.last_axis.reference import Reduction

__all__ = ["reduce_rows"]

_TYPES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}
_REDUCE = Kernel(
    "grid/last_axis/reductions",
    "reduce_rows",
    "void* int64 int32 int32 int32 void*",
    [(name,) for name in _TYPES.values()],
)
_WARP, _THREADS, _MAX_BLOCKS = 32, 256, 1 << 20
# A thread takes at least this many values, if there are as many, to make up for its shuffles.
_VALUES_PER_THREAD = 4


def reduce_rows(values: Array, reduction: Reduction) -> Array:
    if not (values.size and values.flags.c_contiguous and values.dtype in _TYPES):
        return reference.reduce_rows(values, reduction)
    *shape, length = values.shape
    lanes = min(_WARP, 1 << (length // (2 * _VALUES_PER_THREAD)).bit_length())
    with values.device:
        results = runtime.cupy().empty(shape, np.int32 if reduction == "argmin" else values.dtype)
        blocks = min(-(-results.size * lanes // _THREADS), _MAX_BLOCKS)
        number = get_args(Reduction).index(reduction)
        arguments = [values, results.size, length, lanes, number, results]
        _REDUCE.launch((_TYPES[values.dtype],), blocks, (_THREADS,), arguments)
    return results
