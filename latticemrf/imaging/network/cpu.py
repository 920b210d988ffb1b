"""The network layers that `reference` defines."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.lanes import Lanes, get, maximum, put
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.imaging.network.filters import GROUP, Filters

__all__ = ["convolve", "lay_out"]

# The sums of six pixels and one row of weights just fill the registers of AVX2.
_PIXELS = 6
_NO_ADDEND = np.empty((0, GROUP), np.float32)


class _Layer(NamedTuple):
    filters: Filters
    table: Array  # of `Filters.by_group`


def lay_out(xp: Any, filters: Filters) -> _Layer:
    return _Layer(filters, filters.by_group())


def convolve(layer: _Layer, features: Array, addend: Array | None = None) -> Array:
    filters, table = layer
    result = np.empty(filters.output_shape(features), np.float32)
    result[0] = result[-1] = result[:, 0] = result[:, -1] = 0
    scale = 1 + filters.transposed
    size, width = len(filters.weights) // scale, result.shape[1] - 2
    addend = _NO_ADDEND if addend is None else addend.reshape(-1, GROUP)
    geometry = size, filters.stride, scale, width
    band = partial(
        _convolve_rows, table, features, addend, result.reshape(-1, GROUP), geometry, filters.floor
    )
    for_each_band(band, len(result) - 2, width * table[0].size // GROUP)
    return result


@entry_point
def _convolve_rows(
    table: Array,
    features: Array,
    addend: Array,
    result: Array,
    geometry: tuple[int, int, int, int],
    floor: float,
    first: int,
    stop: int,
) -> None:
    size, stride, scale, width = geometry
    n_groups, n_inputs, corner = table.shape[1], features.shape[2], int(size < 3)
    last, step, gap = width // scale - 1, stride * n_inputs, scale * n_groups
    source, pitch = features.flat, features.shape[1] * n_inputs
    for y in range(first, stop):
        origin = (y // scale * stride + corner) * pitch + corner * n_inputs
        for task in range(scale * n_groups):
            parity, group = task // n_groups, task % n_groups
            weights = table[y % scale * scale + parity, group]
            row = ((y + 1) * (width + 2) + 1 + parity) * n_groups + group
            for x in range(0, last + 1, _PIXELS):
                # Past the end of the row, the last pixel is worked out again.
                xs = (
                    x,
                    min(x + 1, last),
                    min(x + 2, last),
                    min(x + 3, last),
                    min(x + 4, last),
                    min(x + 5, last),
                )
                a = b = c = d = e = f = get(weights, 0)
                term = 1
                for line in range(size):
                    # The channels of a window's row are adjacent.
                    start = origin + line * pitch
                    for place in range(start, start + size * n_inputs):
                        weight = get(weights, term)
                        term += 1
                        a += weight * source[place + xs[0] * step]
                        b += weight * source[place + xs[1] * step]
                        c += weight * source[place + xs[2] * step]
                        d += weight * source[place + xs[3] * step]
                        e += weight * source[place + xs[4] * step]
                        f += weight * source[place + xs[5] * step]
                _finish(a, row + xs[0] * gap, addend, floor, result)
                _finish(b, row + xs[1] * gap, addend, floor, result)
                _finish(c, row + xs[2] * gap, addend, floor, result)
                _finish(d, row + xs[3] * gap, addend, floor, result)
                _finish(e, row + xs[4] * gap, addend, floor, result)
                _finish(f, row + xs[5] * gap, addend, floor, result)


@inlined
def _finish(total: Lanes, cell: int, addend: Array, floor: float, result: Array) -> None:
    put(result, cell, maximum(total + get(addend, cell) if len(addend) else total, floor))
