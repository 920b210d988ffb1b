"""Read packed arrays at a set of sites and at their neighbours.

Every value here has the axes ``(batch, rows, planes, columns)``, or broadcasts to them.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.packed.lattice import Form, Lattice, in_three_axes
from latticemrf.grid.packed.layout import half_width

ALL = slice(None)
# The number of sites that NumPy takes at once, so that a step's temporaries stay in the cache.
BAND = 1 << 14


class Sites(ABC):
    """Sites at the coordinates `z`, `y` and `x`, no two of which depend on each other."""

    def __init__(self, lattice: Lattice, z: Array, y: Array, x: Array) -> None:
        self.lattice, self.xp, self.z, self.y, self.x = lattice, lattice.xp, z, y, x
        self.directions, self.offsets = range(lattice.n_directions), lattice.offsets

    @abstractmethod
    def at_sites(self, packed: Array, planes: slice = ALL) -> Array:
        """Return the values at these sites."""

    @abstractmethod
    def at_neighbours(self, packed: Array, direction: int, planes: slice = ALL) -> Array:
        """Return the values at their neighbours, or 0 where there is none."""

    def has_neighbour(self, direction: int) -> Array:
        lattice, (dz, dy, dx) = self.lattice, self.offsets[direction]
        y, x = self.y + dy, self.x + dx
        rows = (y >= 0) & (y < lattice.height)
        if dz:
            rows &= (self.z + dz >= 0) & (self.z + dz < lattice.depth)
        rows |= lattice.periodic
        return rows & (((x >= 0) & (x < lattice.width)) | lattice.periodic)

    def costs(self) -> Array:
        lattice = self.lattice
        if lattice.costs is None:
            return self.xp.full((1, 1, 1, 1), lattice.field, np.float32)
        return self.at_sites(lattice.costs)

    def incoming(self, messages: Array, direction: int) -> Array:
        """Return the message from a neighbour, which the sender holds."""
        first = (direction ^ 1) * self.lattice.planes
        return self.at_neighbours(messages, direction, slice(first, first + self.lattice.planes))

    def weight(self, direction: int) -> Array:
        """Return the weight of the edge to a neighbour, or 0 where there is none."""
        if self.lattice.weights is None:
            return self.has_neighbour(direction).astype(np.float32) * self.lattice.weight
        return self._on_edge(self.lattice.weights, direction, 1)

    def edge(self, direction: int) -> "Edge":
        return Edge(self, direction)

    def _on_edge(self, packed: Array, direction: int, planes: int) -> Array:
        # An edge's values are stored at the pixel that it leaves.
        chosen = slice(direction // 2 * planes, (direction // 2 + 1) * planes)
        return (
            self.at_neighbours(packed, direction, chosen)
            if direction & 1
            else self.at_sites(packed, chosen)
        )


class Edge:
    """The pair costs on the edges from some sites in one direction."""

    def __init__(self, sites: Sites, direction: int) -> None:
        self.lattice = lattice = sites.lattice
        self.xp, self.leaves = sites.xp, direction % 2 == 0
        self.weight = sites.weight(direction)
        self.table: Array = lattice.table
        if lattice.form is Form.EDGE_TABLES:
            tables = sites._on_edge(lattice.table, direction, lattice.n_labels**2)
            self.table = tables.reshape(*tables.shape[:2], *[lattice.n_labels] * 2, -1)
        if lattice.form is Form.SEAM:
            ends = sites.at_sites(lattice.table), sites.at_neighbours(lattice.table, direction)
            split = (lattice.n_labels, lattice.channels, -1)
            self.photos = [end.reshape(*end.shape[:2], *split) for end in ends]

    def weigh(self, value: Array) -> Array:
        """Return the pair cost where V is `value`."""
        if not self.lattice.repulsive:
            return self.weight * value
        anchor = (self.weight < 0).astype(np.float32) * self.lattice.cap
        return self.weight * (value - anchor)

    def at_distance(self, distance: Array) -> Array:
        """Return a truncated form's cost for labels `distance` apart."""
        value = distance * distance if self.lattice.form is Form.QUADRATIC else abs(distance)
        cap = self.lattice.cap
        return self.weigh(min(value, cap) if isinstance(value, int) else value.clip(None, cap))

    def given(self, label: Array, *, of_neighbour: bool = True) -> Array:
        """Return the cost of every label at one end, given `label` at the other."""
        xp, lattice = self.xp, self.lattice
        if isinstance(label, int):
            label = xp.full((1, 1, 1, 1), label, np.uint16)
        label_is_row = self.leaves != of_neighbour
        if lattice.form is Form.SEAM:
            index = label[:, :, :, None].astype(np.intp)
            gaps = (end - xp.take_along_axis(end, index, axis=2) for end in self.photos)
            return self.weigh(sum(xp.sqrt((gap * gap).sum(axis=3)) for gap in gaps))
        if lattice.form is Form.EDGE_TABLES:
            tables = self.table if label_is_row else self.table.swapaxes(2, 3)
            index = label[:, :, :, None].astype(np.intp)
            return self.weigh(xp.take_along_axis(tables, index, axis=2)[:, :, 0])
        if lattice.form is Form.TABLE:
            table = self.table if label_is_row else self.table.T
            return self.weigh(table[label[:, :, 0]].swapaxes(2, 3))
        every_label = xp.arange(lattice.n_labels, dtype=np.float32)[:, None]
        return self.at_distance(every_label - label)


class Subgrid(Sites):
    """Every second site of every second row of a band in one slice. `at_sites` returns a view."""

    def __init__(
        self, lattice: Lattice, z: int, first_row: int, stop_row: int, parity: int
    ) -> None:
        y = lattice.xp.arange(first_row, stop_row, 2).reshape(-1, 1, 1)
        super().__init__(lattice, z, y, lattice.xp.arange(parity, lattice.width, 2))
        self.first_row, self.parity = first_row, parity
        self.rows = slice(z * lattice.height + first_row, z * lattice.height + stop_row, 2)
        self.n_rows, self.count = y.shape[0], half_width(lattice.width, parity)

    def at_sites(self, packed: Array, planes: slice = ALL) -> Array:
        return packed[:, self.rows, self.parity, planes, : self.count]

    def at_neighbours(self, packed: Array, direction: int, planes: slice = ALL) -> Array:
        (dz, dy, dx), depth, height = (
            self.offsets[direction],
            self.lattice.depth,
            self.lattice.height,
        )
        z, y, x = self.z + dz, self.first_row + dy, self.parity + dx
        rows = slice(z % depth * height + (y & 1), (z % depth + 1) * height, 2)
        source = packed[:, rows, x & 1, planes, : half_width(self.lattice.width, x & 1)]
        if self.lattice.periodic and self.n_rows < source.shape[1]:
            band = (np.arange(self.n_rows) + (y >> 1)) % source.shape[1]
            return np.roll(source[:, band], -(x >> 1), axis=3)
        if self.lattice.periodic:
            return self.xp.roll(source, (-(y >> 1), -(x >> 1)), axis=(1, 3))
        shape = (source.shape[0], self.n_rows, source.shape[2], self.count)
        values = self.xp.zeros(shape, packed.dtype)
        if 0 <= z < depth:
            rows, source_rows = _overlap(self.n_rows, source.shape[1], y >> 1)
            columns, source_columns = _overlap(self.count, source.shape[3], x >> 1)
            values[:, rows, :, columns] = source[:, source_rows, :, source_columns]
        return values


def subgrids(lattice: Lattice, colour: int) -> Iterator[Subgrid]:
    """Yield the subgrids that make up a colour."""
    rows = lattice.height
    if lattice.xp is np:
        rows = 2 * max(1, BAND // (lattice.batch * lattice.pitch))
    for first_z, first_row, parity in map(in_three_axes, lattice.neighbourhood.colouring[colour]):
        bands = range(first_row, lattice.height, rows) if parity < lattice.width else ()
        for z, first in itertools.product(range(first_z, lattice.depth, 2), bands):
            yield Subgrid(lattice, z, first, min(first + rows, lattice.height), parity)


def _overlap(count: int, source_count: int, shift: int) -> tuple[slice, slice]:
    first = max(0, -shift)
    stop = max(first, min(count, source_count - shift))
    return slice(first, stop), slice(first + shift, stop + shift)
