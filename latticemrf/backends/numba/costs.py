"""Bring unary costs into the packed layout in one pass."""

import numpy as np

from latticemrf.backends import layout
from latticemrf.backends.arrays import Array
from latticemrf.backends.lattice import FORBIDDEN
from latticemrf.backends.numba.compiling import entry_point
from latticemrf.backends.numba.threads import for_each_band

# Pixels transposed at a time: enough to fill a cache line of each plane of both half rows.
_TILE = 32


def pack_costs(unary: Array, scale: float, binary: bool) -> tuple[Array, Array]:
    batch, height, width, n_labels = unary.shape
    costs = np.zeros((batch, height, 2, 1 if binary else n_labels, layout.pitch_for(width)), "f4")
    floors = np.empty((batch, height))
    for_each_band(
        lambda first, stop: _pack_rows(unary, scale, first, stop, np.empty(_TILE), costs, floors),
        batch * height,
        4 * width * n_labels,
    )
    return costs, floors.sum(axis=1)


@entry_point
def _pack_rows(
    unary: Array, scale: float, first: int, stop: int, smallest: Array, costs: Array, floors: Array
) -> None:
    _, height, width, n_labels = unary.shape
    for index in range(first, stop):
        item, y = divmod(index, height)
        row, packed, floor = unary[item, y], costs[item, y], 0.0
        if packed.shape[1] < n_labels:
            for x in range(width):
                zero, one = np.float64(row[x, 0]), np.float64(row[x, 1])
                packed[x & 1, 0, x >> 1] = max(min((one - zero) * scale, FORBIDDEN), -FORBIDDEN)
                floor += min(zero, one)
        else:
            for start in range(0, width, _TILE):
                tile = row[start : start + _TILE]
                smallest[:] = np.inf
                for label in range(n_labels):
                    for x in range(len(tile)):
                        smallest[x] = (
                            tile[x, label] if tile[x, label] < smallest[x] else smallest[x]
                        )
                for x in range(len(tile)):
                    floor += smallest[x]
                for label in range(n_labels):
                    for x in range(len(tile)):
                        cost = (tile[x, label] - smallest[x]) * scale
                        place = np.uintp((start + x) >> 1)
                        packed[x & 1, label, place] = cost if cost < FORBIDDEN else FORBIDDEN
        floors[item, y] = floor
