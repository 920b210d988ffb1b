"""A bounded part of an image on which to estimate parameters, and sums over its windows."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.imaging.access import IN_MEMORY, Access
from latticemrf.imaging.grey import N_SHADES

MAX_PIXELS = 1 << 18
_TILE_SIDE = 64


@dataclass(frozen=True)
class Tiles:
    """`shades` has shape ``(n, h, w)``. Tile i is `regions[i]`, and stands for `shares[i]`."""

    shades: Array
    regions: list[tuple[slice, slice]]
    shares: Array  # of the image, on the host

    @cached_property
    def usual(self) -> Array:
        """Mark the pixels that have a shade, and not a code. Every tile has some."""
        return _is_usual(self.shades)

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
    height, width = shades.shape
    if shades.size <= 1.5 * MAX_PIXELS:
        return Tiles(access.fetch(shades)[0][None], [np.s_[:, :]], np.ones(1))
    # A narrow image gets long tiles.
    tile_width = min(width, _TILE_SIDE**2 // min(height, _TILE_SIDE))
    tile_height = min(height, _TILE_SIDE**2 // tile_width)
    shape = (tile_height, tile_width)
    usual = _is_usual(shades)
    sums = (
        access.per_tile(partial(_tile_totals, shape), x, shape) for x in (shades * usual, usual)
    )
    totals, counts = map(arrays.to_host, access.fetch(*sums))
    means = np.where(counts > 0, totals / np.maximum(counts, 1), np.inf)
    order = np.argsort(means, axis=None, kind="stable")[: np.count_nonzero(counts)]
    angles = np.linspace(0, math.pi, MAX_PIXELS // _TILE_SIDE**2)
    ranks = np.unique(np.rint((1 - np.cos(angles)) / 2 * (order.size - 1)).astype(int))
    borders = np.concatenate([[-0.5], (ranks[1:] + ranks[:-1]) / 2, [order.size - 0.5]])
    row, column = np.unravel_index(order[ranks], totals.shape)
    tops, lefts = _cover(height, tile_height)[row, 0], _cover(width, tile_width)[column, 0]
    corners = zip(tops.tolist(), lefts.tolist(), strict=True)
    regions = [np.s_[y : y + tile_height, x : x + tile_width] for y, x in corners]
    tiles = access.fetch(*(shades[region] for region in regions))
    return Tiles(arrays.namespace(tiles[0]).stack(tiles), regions, np.diff(borders) / order.size)


def _is_usual(shades: Array) -> Array:
    return shades <= N_SHADES - 1  # N_SHADES itself would overflow uint8


def _tile_totals(shape: tuple[int, int], shades: Array) -> Array:
    """Sum each tile of the cover."""
    rows, columns = map(_cover, shades.shape, shape)
    bands = [shades[top : top + shape[0]].sum(axis=0, dtype=np.int32) for top in rows[:, 0]]
    return arrays.namespace(shades).stack(bands)[:, arrays.beside(columns, shades)].sum(axis=2)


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
