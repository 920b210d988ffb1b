"""What the backends share: the chances, the places of the bits, and the energy from bit counts."""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.philox import WORD, Key
from latticemrf.grid.gibbs.site_keys import SiteKey, site_key
from latticemrf.grid.packed.lattice import Lattice
from latticemrf.grid.packed.layout import half_width

N_BITS = 32
# A counter gives four planes. The number of such a group lies above that of the word.
GROUP_SHIFT, N_GROUPS = 28, 8


def is_uniform_ising(lattice: Lattice) -> bool:
    """Tell whether a lattice is binary, with one field, one weight and no diagonals."""
    is_uniform = lattice.costs is None and lattice.weights is None
    return lattice.binary and is_uniform and len(lattice.colours) == 2


def chances_of(lattice: Lattice, betas: Array) -> Array:
    """Return the digits of the chance of spin +1, by item and by level, as uint32 on the host.

    A site's level is the total of its neighbours' spins, plus the number of directions.
    """
    totals = np.arange(-lattice.n_directions, lattice.n_directions + 1)
    chances = 1 / (1 + np.exp(betas[:, None] * (lattice.field - lattice.weight * totals)))
    return np.minimum(2 * np.rint(chances * 2.0**31), WORD).astype(np.uint32)


def bit_key(lattice: Lattice, key: Key) -> SiteKey:
    """Return a key of its own, then the numbers of the word and half row at the corner."""
    key_0, key_1, quad, half_row = site_key(lattice, key)
    return (key_0 + 1) & WORD, key_1, 4 * quad // N_BITS, half_row


def lead_of(lattice: Lattice) -> int:
    """Return the bit that holds a half row's first site. A tile's words are those of its image."""
    return (lattice.corner[-1] >> 1) % N_BITS


def words_per_row(lattice: Lattice) -> int:
    """Count the words of a half row."""
    return -(-(lead_of(lattice) + half_width(lattice.width, 0)) // N_BITS)


def fill_trace(lattice: Lattice, tallies: Array, trace: Array) -> None:
    """Fill a trace from two whole numbers for each item and sweep.

    The first is a sum over the sites of colour 1: of 2 for each neighbour that differs, and 1 for
    each that is missing. The second counts the spins that are +1.
    """
    n_sites, neighbourhood = math.prod(lattice.sides), lattice.neighbourhood
    n_edges = sum(
        math.prod(neighbourhood.edge_shape(kind, lattice.sides, lattice.periodic))
        for kind in neighbourhood.kinds
    )
    n_missing = lattice.n_directions * (n_sites // 2) - n_edges
    trace[...] = tallies
    differing, ups = (trace[..., 0] - n_missing) / 2, trace[..., 1]
    pairs = differing if lattice.weight > 0 else n_edges - differing
    sites = ups if lattice.field > 0 else n_sites - ups
    trace[..., 0] = abs(lattice.weight) * pairs + abs(lattice.field) * sites
