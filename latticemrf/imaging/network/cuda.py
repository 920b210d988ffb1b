"""Launches of kernels/imaging/network.cu."""

from typing import Any, NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.backends.cuda.launcher import Kernel
from latticemrf.imaging.network.filters import Filters

__all__ = ["convolve", "lay_out"]

_CONVOLVE = Kernel("imaging/network", "convolve", "float32* " * 4 + "int32 " * 7 + "float32")
_THREADS, _PIXELS = 128, 4


class _Layer(NamedTuple):
    filters: Filters
    table: Array  # of `Filters.by_group`, on the device


def lay_out(xp: Any, filters: Filters) -> _Layer:
    return _Layer(filters, xp.asarray(filters.by_group()))


def convolve(layer: _Layer, features: Array, addend: Array | None = None) -> Array:
    filters, table = layer
    result = namespace(features).zeros(filters.output_shape(features), np.float32)
    scale, (n_phases, n_groups) = 1 + filters.transposed, table.shape[:2]
    height, width = ((side - 2) // scale for side in result.shape[:2])
    window = len(filters.weights) // scale, filters.stride, scale, features.shape[2]
    arguments = [table, features, addend, result, *window, n_groups, height, width, filters.floor]
    blocks = n_phases * n_groups * -(-height * width // (_THREADS * _PIXELS))
    _CONVOLVE.launch((), blocks, (_THREADS,), arguments, table.nbytes // (n_phases * n_groups))
    return result
