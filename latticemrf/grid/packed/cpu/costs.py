"""Bring unary costs into the packed layout in one pass."""

import numpy as np

from latticemrf.backends.arrays import Array, aligned_zeros
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.grid.packed import layout
from latticemrf.grid.packed.lattice import FORBIDDEN

# The pixels of each half row that are transposed at a time.
_TILE = 64


def pack_costs(unary: Array, scale: float, binary: bool) -> tuple[Array, Array]:
    batch, rows, width, n_labels = unary.shape
    planes = 1 if binary else n_labels
    costs = aligned_zeros(np, (batch, rows, 2, planes, layout.pitch_for(width)))
    floors = np.empty((batch, rows))

    def pack_band(first: int, stop: int) -> None:
        tile = np.empty((n_labels + 2, min(_TILE, width)), unary.dtype)
        _pack_rows(unary, scale, first, stop, tile, costs, floors)

    for_each_band(pack_band, batch * rows, 4 * width * n_labels)
    return costs, floors.sum(axis=1)


@entry_point
def _pack_rows(
    unary: Array, scale: float, first: int, stop: int, tile: Array, costs: Array, floors: Array
) -> None:
    _, rows, width, n_labels = unary.shape
    for index in range(first, stop):
        item, y = divmod(index, rows)
        row, packed, floor = unary[item, y], costs[item, y], 0.0
        if packed.shape[1] < n_labels:
            for x in range(width):
                zero, one = np.float64(row[x, 0]), np.float64(row[x, 1])
                packed[x & 1, 0, x >> 1] = max(min((one - zero) * scale, FORBIDDEN), -FORBIDDEN)
                floor += min(zero, one)
        else:
            for start in range(0, width, 2 * _TILE):
                for parity in range(2):
                    pixels = row[start + parity : start + 2 * _TILE]
                    floor += _pack_tile(pixels, scale, tile, packed[parity], start >> 1)
        floors[item, y] = floor


@inlined
def _pack_tile(pixels: Array, scale: float, tile: Array, planes: Array, first: int) -> float:
    """Pack every second pixel, and sum their smallest costs. Only the first loop is scalar."""
    count, n_labels = (len(pixels) + 1) >> 1, pixels.shape[1]
    for label in range(n_labels):
        for x in range(count):
            tile[label, x] = pixels[np.uintp(2 * x), label]
    smallest, floor = tile[0], 0.0
    for label in range(1, n_labels):
        # Two rows alternate, since a minimum in place compiles to slow masked stores.
        values, smaller = tile[label], tile[n_labels + (label & 1)]
        for x in range(count):
            smaller[x] = values[x] if values[x] < smallest[x] else smallest[x]
        smallest = smaller
    for label in range(n_labels):
        values, plane = tile[label], planes[label, first:]
        for x in range(count):
            cost = (np.float64(values[x]) - smallest[x]) * scale
            plane[x] = cost if cost < FORBIDDEN else FORBIDDEN
    for x in range(count):
        floor += smallest[x]
    return floor
