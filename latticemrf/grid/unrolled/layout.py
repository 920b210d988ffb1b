"""The layout of unrolled sweeps, in which no step has to know where the grid ends.

A subgrid holds the pixels whose coordinates have the same parities, flattened in raster order. All
its sites find their neighbours in one direction in one other subgrid, at one shift. Where that
shift leaves the grid, it lands in another row or in a margin, along an edge of weight 0.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.grid.neighbourhood import Neighbourhood

# A subgrid's sites fill whole warps, and so whole vectors.
WARP_SIZE = 32
_LINE = 16  # the floats in a cache line


class Layout:
    """Arrays ``(B, subgrids, planes, pitch)`` that stand for ``(B, planes, *sides)``."""

    def __init__(self, neighbourhood: Neighbourhood, sides: tuple[int, ...]) -> None:
        self.neighbourhood, self.sides = neighbourhood, sides
        self._parities = [each for colour in neighbourhood.colouring for each in colour]
        self._halves = tuple((side + 1) // 2 for side in sides)
        self.n_subgrids = len(self._parities)
        self.subgrids_per_colour = len(neighbourhood.colouring[0])
        # For each subgrid and direction, the neighbours' subgrid and their shift. Subgrids are in
        # the order of their colours, so a lower one is updated earlier in a sweep.
        self.links = np.array(
            [
                [self._link(own, offset) for offset in neighbourhood.offsets]
                for own in self._parities
            ],
            np.int64,
        )
        self.n_sites, self.margin, self.pitch = subgrid_sizes(sides)

    def subgrids(self, colour: int) -> range:
        return range(colour * self.subgrids_per_colour, (colour + 1) * self.subgrids_per_colour)

    def sites(self, shift: int = 0) -> slice:
        """Return the span of a subgrid's sites along the last axis, or that of their neighbours."""
        return slice(self.margin + shift, self.margin + shift + self.n_sites)

    def zeros(self, xp: Any, batch: int, n_planes: int, dtype: DTypeLike) -> Array:
        return arrays.aligned_zeros(xp, (batch, self.n_subgrids, n_planes, self.pitch), dtype)

    def blank(self, xp: Any, shape: tuple[int, ...], dtype: DTypeLike, margins: float) -> Array:
        """Return an array ``(*shape, pitch)`` of which only the margins are set."""
        size = math.prod(shape) * self.pitch
        flat = xp.empty(size + _LINE, dtype)
        first = -flat.ctypes.data // flat.itemsize % _LINE if xp is np else 0
        array = flat[first : first + size].reshape(*shape, self.pitch)
        array[..., : self.margin] = array[..., self.margin + self.n_sites :] = margins
        return array

    def pack(self, values: Array) -> Array:
        """Lay out ``(B, planes, *sides)``, with 0 in the margins and the padding."""
        packed = self.zeros(arrays.namespace(values), len(values), values.shape[1], values.dtype)
        for inside, outside in self._pairs(packed, values):
            inside[...] = outside
        return packed

    def unpack(self, packed: Array, out: Array) -> None:
        """Undo `pack`."""
        for inside, outside in self._pairs(packed, out):
            outside[...] = inside

    def _pairs(self, packed: Array, values: Array) -> Iterator[tuple[Array, Array]]:
        """Yield each subgrid's pixels, as views of both arrays."""
        used = slice(self.margin, self.margin + math.prod(self._halves))
        for subgrid, parities in enumerate(self._parities):
            outside = values[(..., *(slice(parity, None, 2) for parity in parities))]
            inside = packed[:, subgrid, :, used].reshape(*values.shape[:2], *self._halves)
            yield inside[tuple(map(slice, outside.shape))], outside

    def _link(self, parities: tuple[int, ...], offset: tuple[int, ...]) -> tuple[int, int]:
        shift, reached = 0, []
        for parity, step, half in zip(parities, offset, self._halves, strict=True):
            shift = shift * half + (parity + step) // 2
            reached.append((parity + step) % 2)
        return self._parities.index(tuple(reached)), shift


layout_of = functools.lru_cache(maxsize=256)(Layout)


def subgrid_sizes(sides: Sequence[int]) -> tuple[int, int, int]:
    """Return a subgrid's sites, margin and pitch. The sides may be torch's symbolic integers."""
    n_sites, reach = 1, 0
    for side in reversed(sides):
        n_sites, reach = n_sites * ((side + 1) // 2), reach + n_sites
    n_sites, margin = _round_up(n_sites, WARP_SIZE), _round_up(reach, _LINE)
    # An odd number of lines keeps the planes out of each other's cache sets.
    return n_sites, margin, n_sites + 2 * margin + _LINE


def _round_up(count: int, unit: int) -> int:
    return (count + unit - 1) // unit * unit
