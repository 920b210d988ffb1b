"""Steps on one label a site: Gibbs draws, greedy moves and energies."""

import itertools

from latticemrf.backends.arrays import Array
from latticemrf.backends.lattice import Lattice
from latticemrf.backends.reference.philox import Key, uniforms
from latticemrf.backends.reference.sites import Sites, subgrids


def draw_labels(
    lattice: Lattice,
    labels: Array,
    colour: int,
    beta: float,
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
            costs = sites.costs() + _pair_costs(sites, labels)
            running = xp.exp(beta * (costs.min(axis=2, keepdims=True) - costs))
            for label in range(1, lattice.n_labels):
                running[:, :, label] += running[:, :, label - 1]
            drawn = (running <= uniform * running[:, :, -1:]).sum(axis=2, keepdims=True)
            tally = None if counts is None else drawn == xp.arange(lattice.n_labels)[:, None]
        sites.own(labels)[...] = drawn
        if counts is not None:
            sites.own(counts)[...] += tally


def draw_sweeps(lattice: Lattice, labels: Array, key: Key, sweeps: range) -> None:
    """Draw each colour in turn, for several sweeps."""
    for sweep, colour in itertools.product(sweeps, lattice.colours):
        draw_labels(lattice, labels, colour, 1.0, key, sweep, None)


def improve_labels(lattice: Lattice, labels: Array, colour: int, gains: Array | None) -> None:
    """Move to the first cheapest label if that lowers the energy, and note by how much."""
    xp = lattice.xp
    for sites in subgrids(lattice, colour):
        current = sites.own(labels)
        if lattice.binary:
            gain, best = xp.maximum(binary_field(sites, labels) * current, 0), -current
        else:
            costs = sites.costs() + _pair_costs(sites, labels)
            gain = xp.take_along_axis(costs, current, axis=2) - costs.min(axis=2, keepdims=True)
            best = costs.argmin(axis=2)[:, :, None]
        current[...] = xp.where(gain > 0, best, current)
        if gains is not None:
            sites.own(gains)[...] = gain


def label_energies(lattice: Lattice, labels: Array, colour: int, energies: Array) -> None:
    """Write each site's unary cost plus half of its pair costs."""
    for sites in subgrids(lattice, colour):
        if lattice.binary:
            energy = binary_energy(sites, labels)
        else:
            costs = sites.costs() + 0.5 * _pair_costs(sites, labels)
            energy = lattice.xp.take_along_axis(costs, sites.own(labels), axis=2)
        sites.own(energies)[...] = energy


def binary_field(sites: Sites, spins: Array) -> Array:
    """Return the cost of spin +1 less that of spin -1, given the neighbours' (mean) spins."""
    field = sites.costs()
    for direction in sites.directions:
        field = field - sites.weight(direction) * sites.across(spins, direction)
    return field


def binary_energy(sites: Sites, spins: Array) -> Array:
    """Return the unary cost plus half of the pair costs, expected under (mean) spins."""
    own, field = sites.own(spins), sites.costs()
    energy = 0.5 * (abs(field) + field * own)
    for direction in sites.directions:
        weight = sites.weight(direction)
        energy = energy + 0.25 * (abs(weight) - weight * own * sites.across(spins, direction))
    return energy


def _pair_costs(sites: Sites, labels: Array) -> Array:
    return sum(sites.edge(d).given(sites.across(labels, d)) for d in sites.directions)
