"""Visit the sites diagonal by diagonal, which gives the results of raster order."""

from collections.abc import Iterator

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.packed.lattice import Lattice
from latticemrf.grid.packed.reference.sites import ALL, Sites


def wavefronts(lattice: Lattice) -> Iterator["Wavefront"]:
    """Yield the diagonals in turn, so that a site comes after its neighbours in odd directions."""
    slope, xp = 1 + lattice.neighbourhood.skew, lattice.xp
    z, y = np.divmod(np.arange(lattice.rows), lattice.height)
    # Each row joins at a step of its own, and then gives one site to each step.
    starts = slope * (y + slope * z)
    order = np.argsort(starts, kind="stable")
    starts, steps = starts[order], np.arange(starts[-1] + lattice.width)
    spans = np.searchsorted(starts, [steps - lattice.width, steps], side="right").T.tolist()
    order, starts = xp.asarray(order), xp.asarray(starts)
    for step, (first, stop) in enumerate(spans):
        if first != stop:
            yield Wavefront(lattice, order[first:stop], step - starts[first:stop])


class Wavefront(Sites):
    """One site in each of some rows, which are numbered through the slices."""

    def __init__(self, lattice: Lattice, rows: Array, columns: Array) -> None:
        z, y = 0, rows[:, None, None]
        if lattice.is_volume:
            z, y = y // lattice.height, y % lattice.height
        super().__init__(lattice, z, y, columns[:, None, None])
        self.rows, self.columns = rows, columns

    def at_sites(self, packed: Array, planes: slice = ALL) -> Array:
        return _gather(packed, self.rows, self.columns, planes)

    def at_neighbours(self, packed: Array, direction: int, planes: slice = ALL) -> Array:
        z, y, x = self._neighbour(direction)
        rows = z * self.lattice.height + y if self.lattice.is_volume else y
        return _gather(packed, rows[:, 0, 0], x[:, 0, 0], planes) * self.has_neighbour(direction)

    def is_decoded(self, direction: int) -> Array:
        (z, y, x), skew = self._neighbour(direction), self.lattice.neighbourhood.skew
        dz, dy, dx = z - self.z, y - self.y, x - self.x
        return (dz <= 0) & (dy + skew * dz <= 0) & (dx + skew * (dy + 2 * dz) <= 0)

    def _neighbour(self, direction: int) -> tuple[Array, Array, Array]:
        lattice, (dz, dy, dx) = self.lattice, self.offsets[direction]
        z = (self.z + dz) % lattice.depth
        return z, (self.y + dy) % lattice.height, (self.x + dx) % lattice.width


def _gather(packed: Array, y: Array, x: Array, planes: slice) -> Array:
    return packed.swapaxes(3, 4)[..., planes][:, y, x & 1, x >> 1][..., None]
