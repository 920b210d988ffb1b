"""Turn min-sum messages into labels, each given its decoded neighbours."""

from collections.abc import Iterator

from latticemrf.backends.arrays import Array
from latticemrf.backends.lattice import Lattice
from latticemrf.backends.layout import STEPS
from latticemrf.backends.reference.sites import ALL, Sites


def decode(lattice: Lattice, messages: Array, labels: Array) -> None:
    """Write each site's first cheapest label.

    A decoded neighbour adds its pair cost, and any other its message. A neighbour is
    decoded if neither y nor x + skew * y is larger there, with a skew of 1 for eight
    neighbours. Raster order and a diagonal wavefront then give the same labels.
    """
    xp = lattice.xp
    for sites in wavefronts(lattice):
        costs = sites.costs()
        for direction in sites.directions:
            term = sites.incoming(messages, direction)
            # On an open grid, only directions that lead back can reach a decoded neighbour.
            if lattice.periodic or direction & 1:
                other = sites.across(labels, direction)
                if lattice.binary:
                    pair = -sites.weight(direction) * other
                else:
                    pair = sites.edge(direction).given(other)
                term = xp.where(sites.is_decoded(direction), pair, term)
            costs = costs + term
        best = 2 * (costs[:, :, 0] < 0) - 1 if lattice.binary else costs.argmin(axis=2)
        labels[:, sites.rows, sites.columns & 1, 0, sites.columns >> 1] = best[..., 0]


def wavefronts(lattice: Lattice) -> Iterator["Wavefront"]:
    """Yield the diagonals in turn, so that a site comes after its neighbours above and left."""
    slope = lattice.n_directions // 4
    for step in range(lattice.width + slope * (lattice.height - 1)):
        first_row = max(0, (step - lattice.width) // slope + 1)
        stop_row = min(lattice.height, step // slope + 1)
        if first_row != stop_row:
            y = lattice.xp.arange(first_row, stop_row)
            yield Wavefront(lattice, y, step - slope * y)


class Wavefront(Sites):
    """One site in each of some rows."""

    def __init__(self, lattice: Lattice, rows: Array, columns: Array) -> None:
        super().__init__(lattice, rows[:, None, None], columns[:, None, None])
        self.rows, self.columns = rows, columns

    def own(self, packed: Array, planes: slice = ALL) -> Array:
        return _gather(packed, self.rows, self.columns, planes)

    def across(self, packed: Array, direction: int, planes: slice = ALL) -> Array:
        return _gather(packed, *self._neighbour(direction), planes) * self.has_neighbour(direction)

    def is_decoded(self, direction: int) -> Array:
        (y, x), skew = self._neighbour(direction), self.lattice.n_directions // 8
        earlier = (y <= self.rows) & (x + skew * y <= self.columns + skew * self.rows)
        return earlier[:, None, None]

    def _neighbour(self, direction: int) -> tuple[Array, Array]:
        dy, dx = STEPS[direction]
        return (self.rows + dy) % self.lattice.height, (self.columns + dx) % self.lattice.width


def _gather(packed: Array, y: Array, x: Array, planes: slice) -> Array:
    return packed.swapaxes(3, 4)[..., planes][:, y, x & 1, x >> 1][..., None]
