"""Read packed arrays one site at a time, for steps that go in raster order."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import inlined
from latticemrf.grid.packed.cpu.lattice_tuple import LatticeTuple


@inlined
def value_at(packed: Array, item: int, row: int, x: int, plane: int) -> float:
    # Unsigned indices spare the test for negative ones.
    index = np.uintp(item), np.uintp(row), np.uintp(x & 1), np.uintp(plane), np.uintp(x >> 1)
    value: float = packed[index]
    return value


@inlined
def photo_gap(lattice: LatticeTuple, y: int, x: int, first: int, second: int) -> np.float32:
    """Return the distance between two of a seam's photos at a pixel."""
    channels, total = lattice.table.shape[3] // lattice.n_labels, np.float32(0)
    for channel in range(channels):
        gap = value_at(lattice.table, 0, y, x, first * channels + channel)
        gap -= value_at(lattice.table, 0, y, x, second * channels + channel)
        total += gap * gap
    return np.float32(np.sqrt(total))
