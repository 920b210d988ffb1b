"""The tiles of an image that need work, laid side by side so that one cut solves many."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.segmentation.sizes import Shape

_SIDE = 32
# Tiles overlap by this, so that their boundaries meet. In a volume the overlap costs far more.
_IMAGE_HALO, _VOLUME_HALO = 4, 2
_PIXELS_PER_ROW = 1 << 18


@dataclass(frozen=True)
class TileRow:
    """Tiles side by side along the last axis. Each has these `sides`, with a `halo` at both ends.

    `corners` ``(N, n_axes)`` are where their cores start in the image. `index`
    ``(*sides[:-1], N * sides[-1])`` holds the flat index in the image of each of their pixels.
    """

    sides: Shape
    halo: Shape
    corners: Array
    index: Array

    def read(self, image: Array) -> Array:
        """Gather the tiles from a contiguous image, which may have channels."""
        return image.reshape(-1, *image.shape[len(self.sides) :]).take(self.index, axis=0)

    def write(self, tile_row: Array, image: Array) -> None:
        """Copy the tiles back, without their halos."""
        tiles = np.moveaxis(tile_row.reshape(*self.sides[:-1], -1, self.sides[-1]), -2, 0)
        cores = tiles[:, *map(slice, self.halo, np.subtract(self.sides, self.halo))]
        stops = self.corners + cores.shape[1:]
        for start, stop, core in zip(self.corners.tolist(), stops.tolist(), cores, strict=True):
            target = image[*map(slice, start, stop)]
            target[...] = core[*map(slice, target.shape)]


def tile_rows_over(mask: Array) -> Iterator[TileRow]:
    """Cover the mask with tiles. Those that overhang the image repeat its last pixels."""
    core, halo = zip(*(_core_and_halo(side, mask.ndim) for side in mask.shape), strict=True)
    sides = tuple(inner + 2 * outer for inner, outer in zip(core, halo, strict=True))
    busy = np.stack([mask[top : top + core[0]].any(axis=0) for top in range(0, len(mask), core[0])])
    for axis in range(1, mask.ndim):
        busy = np.logical_or.reduceat(busy, np.arange(0, mask.shape[axis], core[axis]), axis=axis)
    all_corners, n_tiles = np.argwhere(busy) * core, _PIXELS_PER_ROW // math.prod(sides)
    for first in range(0, len(all_corners), n_tiles):
        corners = all_corners[first : first + n_tiles]
        *leading, columns = (
            (starts[:, None] + np.arange(side) - outer).clip(0, size - 1)
            for starts, side, outer, size in zip(corners.T, sides, halo, mask.shape, strict=True)
        )
        rows = np.zeros(len(corners), np.intp)
        for places, size in zip(leading, mask.shape, strict=False):
            rows = rows[..., None, :] * size + places.T
        index = rows[..., None] * mask.shape[-1] + columns
        yield TileRow(sides, halo, corners, index.reshape(*sides[:-1], -1))


def _core_and_halo(size: int, n_axes: int) -> tuple[int, int]:
    """Divide an axis. A volume's is divided evenly, since it may be only a few slices long."""
    if n_axes == 2:
        return _SIDE - 2 * _IMAGE_HALO, _IMAGE_HALO
    if size <= _SIDE:
        return size, 0
    return math.ceil(size / math.ceil(size / (_SIDE - 2 * _VOLUME_HALO))), _VOLUME_HALO
