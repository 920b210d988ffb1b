"""Launches of kernels/coupling_steps.cu."""

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.launcher import Kernel

_DESCEND = Kernel(
    "coupling_steps", "descend", "float32* float64* float64* float64* bool* int32 int32 int32*"
)
_WARP, _LARGEST_BLOCK = 32, 512


def descend(
    weights: Array, margins: Array, spins: Array, fields: Array, free: Array, n_moves: int
) -> Array:
    counts = arrays.namespace(spins).empty(len(spins), np.int32)
    arguments = [weights, margins, spins, fields, free, len(weights), n_moves, counts]
    _DESCEND.launch((), len(spins), _block(len(weights) // 4), arguments)
    return counts


def _block(n_threads: int) -> tuple[int]:
    return (min(_LARGEST_BLOCK, _WARP * max(1, -(-n_threads // _WARP))),)
