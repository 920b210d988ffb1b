"""The tiles of an image that need work, laid side by side so that one cut solves many."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.imaging.segmentation.sizes import Shape

_SIDE = 32
# Tiles overlap by this, so that their boundaries meet. In a volume the overlap costs far more.
_IMAGE_HALO, _VOLUME_HALO = 4, 2
_PIXELS_PER_ROW = 1 << 18


@dataclass(frozen=True)
class TileRow:
    """Tiles side by side along the last axis. Each has these `sides`, which include a halo.

    `index` ``(*sides[:-1], N * sides[-1])`` holds the flat index in the image of each of their
    pixels. `is_own` marks those that are neither in a halo nor beyond the image.
    """

    sides: Shape
    index: Array
    is_own: Array

    def read(self, image: Array) -> Array:
        """Gather the tiles from a contiguous image, which may have channels."""
        return image.reshape(-1, *image.shape[len(self.sides) :]).take(self.index, axis=0)

    def write(self, tile_row: Array, image: Array) -> None:
        """Copy the tiles back to a contiguous image, without their halos."""
        image.reshape(-1)[self.index[self.is_own]] = tile_row[self.is_own]


def tile_rows_over(mask: Array) -> Iterator[TileRow]:
    """Cover the mask with tiles. Those that overhang the image repeat its last pixels."""
    xp = namespace(mask)
    core, halo = zip(*(_core_and_halo(side, mask.ndim) for side in mask.shape), strict=True)
    sides = tuple(inner + 2 * outer for inner, outer in zip(core, halo, strict=True))
    busy = mask
    for axis, inner in enumerate(core):
        busy = _any_in_blocks(busy, axis, inner)
    tiles, n_tiles = xp.nonzero(busy), _PIXELS_PER_ROW // math.prod(sides)
    for first in range(0, len(tiles[0]), n_tiles):
        index: Array = 0
        is_own: Array = True
        # The axes are those of a tile, with the tiles' own before the last.
        for axis, (numbers, inner, outer) in enumerate(zip(tiles, core, halo, strict=True)):
            size, n_after = mask.shape[axis], 0 if axis == mask.ndim - 1 else mask.ndim - axis
            offsets = xp.arange(-outer, inner + outer).reshape(-1, *[1] * n_after)
            places = numbers[first : first + n_tiles, None] * inner + offsets
            index = index * size + places.clip(0, size - 1)
            is_own = is_own & ((offsets >= 0) & (offsets < inner) & (places < size))
        yield TileRow(sides, index.reshape(*sides[:-1], -1), is_own.reshape(*sides[:-1], -1))


def _any_in_blocks(mask: Array, axis: int, size: int) -> Array:
    """Reduce an axis over blocks of `size`, the last of which may be smaller."""
    lines = np.moveaxis(mask, axis, 0)
    n_whole = len(lines) // size
    blocks = [lines[: n_whole * size].reshape(n_whole, size, *lines.shape[1:]).any(axis=1)]
    if len(lines) % size:
        blocks.append(lines[n_whole * size :].any(axis=0, keepdims=True))
    return np.moveaxis(np.concatenate(blocks), 0, axis)


def _core_and_halo(size: int, n_axes: int) -> tuple[int, int]:
    """Divide an axis. A volume's is divided evenly, since it may be only a few slices long."""
    if n_axes == 2:
        return _SIDE - 2 * _IMAGE_HALO, _IMAGE_HALO
    if size <= _SIDE:
        return size, 0
    return math.ceil(size / math.ceil(size / (_SIDE - 2 * _VOLUME_HALO))), _VOLUME_HALO
