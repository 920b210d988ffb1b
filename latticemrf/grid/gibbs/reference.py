"""Steps on one label per site: Gibbs draws and greedy moves."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.philox import Key, uniforms_of
from latticemrf.grid.gibbs.site_keys import site_key
from latticemrf.grid.packed.lattice import Lattice
from latticemrf.grid.packed.reference.conditionals import binary_field, label_energies, pair_costs
from latticemrf.grid.packed.reference.sites import Subgrid, subgrids
from latticemrf.grid.packed.traces import measure

__all__ = ["draw_sweeps", "improve_labels"]


def draw_colour(
    lattice: Lattice,
    labels: Array,
    colour: int,
    beta: Array,
    key: Key,
    sweep: int,
    counts: Array | None,
) -> None:
    """Draw from exp(-beta * cost) given the neighbours, and add the draws to `counts`."""
    xp = lattice.xp
    for sites in subgrids(lattice, colour):
        uniform = uniforms(sites, key, sweep)
        if lattice.binary:
            odds = xp.exp(-beta * binary_field(sites, labels))
            drawn = tally = 2 * (uniform * (1 + odds) >= 1).astype(labels.dtype) - 1
        else:
            costs = sites.costs() + pair_costs(sites, labels)
            running = xp.exp(beta * (costs.min(axis=2, keepdims=True) - costs))
            for label in range(1, lattice.n_labels):
                running[:, :, label] += running[:, :, label - 1]
            drawn = (running <= uniform * running[:, :, -1:]).sum(axis=2, keepdims=True)
            tally = None if counts is None else drawn == xp.arange(lattice.n_labels)[:, None]
        sites.at_sites(labels)[...] = drawn
        if counts is not None:
            sites.at_sites(counts)[...] += tally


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
    beta = lattice.xp.asarray(betas.astype(np.float32).reshape(-1, 1, 1, 1))
    for index, sweep in enumerate(sweeps):
        for colour in lattice.colours:
            draw_colour(lattice, labels, colour, beta, key, sweep, counts)
        if trace is not None:
            measure(lattice, labels, label_energies, trace[:, index])


def improve_labels(lattice: Lattice, labels: Array, colour: int, gains: Array | None) -> None:
    """Move to the first cheapest label if that lowers the energy, and note by how much."""
    xp = lattice.xp
    for sites in subgrids(lattice, colour):
        current = sites.at_sites(labels)
        if lattice.binary:
            gain, best = xp.maximum(binary_field(sites, labels) * current, 0), -current
        else:
            costs = sites.costs() + pair_costs(sites, labels)
            gain = xp.take_along_axis(costs, current, axis=2) - costs.min(axis=2, keepdims=True)
            best = costs.argmin(axis=2)[:, :, None]
        current[...] = xp.where(gain > 0, best, current)
        if gains is not None:
            sites.at_sites(gains)[...] = gain


def uniforms(sites: Subgrid, key: Key, sweep: int) -> Array:
    """Return a number in (0, 1) for each site.

    Site i of a half row takes word i % 4 of the counter (i // 4, half row, sweep, item).
    Half rows are numbered within a slice, and each slice has its own key.
    """
    xp, lattice = sites.xp, sites.lattice
    key_0, key_1, quad, half_row = site_key(lattice, key)
    counter = [
        xp.arange(quad, quad + (sites.count + 3) // 4, dtype=np.uint64),
        (2 * sites.y + (half_row + sites.parity)).astype(np.uint64),
        xp.full(1, sweep, np.uint64),
        xp.arange(lattice.batch, dtype=np.uint64).reshape(-1, 1, 1, 1),
    ]
    return uniforms_of(counter, (key_0, (key_1 + sites.z) % 2**32))[..., : sites.count]
