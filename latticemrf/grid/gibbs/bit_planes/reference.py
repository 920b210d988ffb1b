"""The draws one site at a time, in array operations. They define the random stream."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.philox import WORD, Key, philox
from latticemrf.grid.gibbs.bit_planes.solver import (
    GROUP_SHIFT,
    N_BITS,
    N_GROUPS,
    bit_key,
    chances_of,
    lead_of,
    words_per_row,
)
from latticemrf.grid.packed.lattice import Lattice
from latticemrf.grid.packed.reference.conditionals import label_energies
from latticemrf.grid.packed.reference.sites import Subgrid, subgrids
from latticemrf.grid.packed.traces import add_counts, measure

__all__ = ["draw_sweeps"]


def draw_sweeps(
    lattice: Lattice,
    labels: Array,
    betas: Array,
    key: Key,
    sweeps: range,
    counts: Array | None,
    trace: Array | None,
) -> None:
    """Draw each colour in turn, at each item's beta, given on the host. Fill the outputs given."""
    xp, directions = lattice.xp, lattice.n_directions
    chances = xp.asarray(chances_of(lattice, betas))
    middles = xp.arange(directions, chances.size, 2 * directions + 1).reshape(-1, 1, 1, 1)
    for index, sweep in enumerate(sweeps):
        for sites in (each for colour in lattice.colours for each in subgrids(lattice, colour)):
            total = sum(sites.at_neighbours(labels, direction) for direction in sites.directions)
            digits = chances.take(middles + total) >> (
                N_BITS - 1 - failed_tosses(sites, key, sweep)
            )
            sites.at_sites(labels)[...] = 2 * (digits & 1).astype(np.int8) - 1
        if counts is not None:
            add_counts(lattice, labels, counts)
        if trace is not None:
            measure(lattice, labels, label_energies, trace[:, index])


def failed_tosses(sites: Subgrid, key: Key, sweep: int) -> Array:
    """Count the tosses of each site before its first 1, as uint8.

    Toss k of site i in a half row is bit i % 32 of word k % 4 of the counter
    (sweep, i // 32 + (k // 4 << 28), item, half row). Each slice has its own key.
    """
    xp, lattice = sites.xp, sites.lattice
    key_0, key_1, word, half_row = bit_key(lattice, key)
    groups = xp.arange(N_GROUPS, dtype=np.uint64).reshape(-1, 1, 1, 1, 1) << GROUP_SHIFT
    counter = [
        xp.full(1, sweep, np.uint64),
        groups + xp.arange(word, word + words_per_row(lattice), dtype=np.uint64),
        xp.arange(lattice.batch, dtype=np.uint64).reshape(-1, 1, 1, 1),
        (2 * sites.y + (half_row + sites.parity)).astype(np.uint64),
    ]
    planes = xp.stack(philox(counter, (key_0, (key_1 + sites.z) & WORD)), axis=1)
    failed = (~planes.astype(np.uint32)).reshape(N_BITS, *planes.shape[2:])[:-1]
    for gap in (1, 2, 4, 8, 16):  # a plane then marks the sites at which all so far have failed
        failed[gap:] = failed[gap:] & failed[:-gap]
    places = lead_of(lattice) + xp.arange(sites.count)
    masks = (1 << places % 8).astype(np.uint8)
    return (failed.view(np.uint8).take(places // 8, axis=-1) & masks != 0).sum(0, dtype=np.uint8)
