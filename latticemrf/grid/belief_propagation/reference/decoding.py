"""Turn min-sum messages into labels, each given its decoded neighbours."""

from latticemrf.backends.arrays import Array
from latticemrf.grid.packed.lattice import Lattice
from latticemrf.grid.packed.reference.wavefronts import wavefronts


def decode(lattice: Lattice, messages: Array, labels: Array) -> None:
    """Write each site's first cheapest label.

    A decoded neighbour adds its pair cost, and any other its message. A neighbour is
    decoded if none of z, y + skew * z and x + skew * (y + 2 * z) is larger there, with a skew
    of 1 if there are diagonals. Raster order and a diagonal wavefront then give the same labels.
    """
    xp = lattice.xp
    for sites in wavefronts(lattice):
        costs = sites.costs()
        for direction in sites.directions:
            term = sites.incoming(messages, direction)
            # On an open grid, only directions that lead back can reach a decoded neighbour.
            if lattice.periodic or direction & 1:
                other = sites.at_neighbours(labels, direction)
                if lattice.binary:
                    pair = -sites.weight(direction) * other
                else:
                    pair = sites.edge(direction).given(other)
                term = xp.where(sites.is_decoded(direction), pair, term)
            costs = costs + term
        best = 2 * (costs[:, :, 0] < 0) - 1 if lattice.binary else costs.argmin(axis=2)
        labels[:, sites.rows, sites.columns & 1, 0, sites.columns >> 1] = best[..., 0]
