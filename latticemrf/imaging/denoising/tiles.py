"""A bounded part of an image on which to estimate parameters, and sums over its windows."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.imaging.access import IN_MEMORY, Access
from latticemrf.imaging.grey import N_SHADES
from latticemrf.imaging.windows import Window

MAX_PIXELS = 1 << 18
# By the number of spatial axes.
_TILE_SHAPES = {2: (64, 64), 3: (16, 32, 32)}


@dataclass(frozen=True)
class Tiles:
    """`shades` has shape ``(n, h, w)``. Tile i stands for `shares[i]`.

    The tiles of an image are its `regions`. Those of a volume are the slices of its `regions`.
    """

    shades: Array
    regions: list[Window]
    shares: Array  # of the image, on the host

    @cached_property
    def usual(self) -> Array:
        """Mark the pixels that have a shade, and not a code."""
        return _is_usual(self.shades)

    def by_region(self, values: Array) -> Array:
        """Give values shaped as `shades` the shape ``(regions, d, h, w)``."""
        return values.reshape(len(self.regions), -1, *values.shape[1:])

    def mean(self, values: Array) -> float:
        """Estimate the mean, over the image's usual pixels, of values shaped as `shades`."""
        totals, counts = (
            arrays.to_host(each.sum(axis=(1, 2))) for each in (values * self.usual, self.usual)
        )
        return float(totals @ self.shares / (counts @ self.shares))


def representative_tiles(shades: Array, access: Access = IN_MEMORY) -> Tiles:
    """Return the whole image if it is small, and otherwise about `MAX_PIXELS` of it.

    The tiles are ranked by brightness and picked most densely at both ends, so that a few
    words on a large page are not missed.
    """
    if shades.size <= 1.5 * MAX_PIXELS:
        whole = tuple(slice(0, side) for side in shades.shape)
        return _fetch_tiles(shades, [whole], np.ones(1), access)
    shape = _tile_shape(shades.shape)
    usual = _is_usual(shades)
    sums = (
        access.per_tile(partial(_tile_totals, shape), x, shape) for x in (shades * usual, usual)
    )
    totals, counts = map(arrays.to_host, access.fetch(*sums))
    means = np.where(counts > 0, totals / np.maximum(counts, 1), np.inf)
    order = np.argsort(means, axis=None, kind="stable")[: np.count_nonzero(counts)]
    angles = np.linspace(0, math.pi, MAX_PIXELS // math.prod(_TILE_SHAPES[shades.ndim]))
    ranks = np.unique(np.rint((1 - np.cos(angles)) / 2 * (order.size - 1)).astype(int))
    borders = np.concatenate([[-0.5], (ranks[1:] + ranks[:-1]) / 2, [order.size - 0.5]])
    regions = [
        tuple(
            slice(start := int(_cover(length, side)[at, 0]), start + side)
            for length, side, at in zip(shades.shape, shape, place, strict=True)
        )
        for place in zip(*np.unravel_index(order[ranks], totals.shape), strict=True)
    ]
    return _fetch_tiles(shades, regions, np.diff(borders) / order.size, access)


def _tile_shape(sides: tuple[int, ...]) -> tuple[int, ...]:
    """Return the usual shape, but make up for a narrow axis along the others."""
    usual = _TILE_SHAPES[len(sides)]
    shape = list(map(min, sides, usual))
    for axis in reversed(range(len(sides))):
        shape[axis] = min(sides[axis], math.prod(usual) // (math.prod(shape) // shape[axis]))
    return tuple(shape)


def _fetch_tiles(shades: Array, regions: list[Window], shares: Array, access: Access) -> Tiles:
    parts = access.fetch(*(shades[region] for region in regions))
    tiles = arrays.namespace(parts[0]).stack(parts).reshape(-1, *parts[0].shape[-2:])
    return Tiles(tiles, regions, np.repeat(shares, len(tiles) // len(regions)))


def _is_usual(shades: Array) -> Array:
    return shades <= N_SHADES - 1  # N_SHADES itself would overflow uint8


def _tile_totals(shape: tuple[int, ...], shades: Array) -> Array:
    """Sum each tile of the cover."""
    rows, *others = map(_cover, shades.shape, shape)
    bands = [shades[top : top + shape[0]].sum(axis=0, dtype=np.int32) for top in rows[:, 0]]
    totals = arrays.namespace(shades).stack(bands)
    for axis, spans in enumerate(others, 1):
        totals = totals.take(arrays.beside(spans, shades), axis=axis).sum(axis=axis + 1)
    return totals


def _cover(length: int, side: int) -> Array:
    """Return the indices of each span that it takes to cover `length`. The last may overlap."""
    return np.minimum(np.arange(0, length, side), length - side)[:, None] + np.arange(side)


def window_sums(tiles: Array, height: int, width: int) -> Array:
    """Sum every window of this size that lies inside a tile."""
    tiles = tiles.astype(np.int32, copy=False)
    n_rows, n_columns = max(tiles.shape[1] - height + 1, 0), max(tiles.shape[2] - width + 1, 0)
    columns: Array = sum(tiles[:, top : top + n_rows] for top in range(height))
    return sum(columns[:, :, left : left + n_columns] for left in range(width))


def around_each_pixel(tiles: Array, radius: int) -> tuple[Array, Array]:
    """Return the inner pixels, and the sums of their neighbours within `radius`.

    The window shrinks to fit a narrow tile.
    """
    height, width = tiles.shape[1:]
    up, left = min(radius, (height - 1) // 2), min(radius, (width - 1) // 2)
    centres = tiles[:, up : height - up, left : width - left].astype(np.int32)
    sums = window_sums(tiles, 2 * up + 1, 2 * left + 1) - centres
    return centres, sums
