"""Swendsen-Wang sweeps in array operations."""

import math

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.backends.philox import Key, uniforms_of
from latticemrf.grid.clusters.solver import cluster_key
from latticemrf.grid.packed import layout
from latticemrf.grid.packed.lattice import Lattice
from latticemrf.grid.packed.reference.conditionals import label_energies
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
    """Sweep packed labels at each item's beta, given on the host. Fill the outputs given."""
    betas = lattice.xp.asarray(betas)
    for index, sweep in enumerate(sweeps):
        roots = _find_roots(lattice, lattice.unpack_labels(labels), betas, key, sweep)
        uniform = uniforms(lattice, key, sweep, lattice.neighbourhood.n_kinds)
        drawn = _draw(lattice, _cluster_costs(lattice, roots), betas, uniform).ravel()[roots]
        labels[...] = lattice.pack_labels(drawn.reshape(lattice.batch, *lattice.sides))
        if counts is not None:
            add_counts(lattice, labels, counts)
        if trace is not None:
            measure(lattice, labels, label_energies, trace[:, index])


def uniforms(lattice: Lattice, key: Key, sweep: int, purpose: int) -> Array:
    """Return ``(batch, sites)`` numbers in (0, 1), for a kind of edge or, after those, the labels.

    Site i takes word i % 4 of the counter (i // 4, purpose, sweep, item).
    """
    xp, n_sites = lattice.xp, math.prod(lattice.sides)
    counter = [
        xp.arange((n_sites + 3) // 4, dtype=np.uint64),
        xp.full(1, purpose, np.uint64),
        xp.full(1, sweep, np.uint64),
        xp.arange(lattice.batch, dtype=np.uint64)[:, None],
    ]
    return uniforms_of(counter, cluster_key(key))[:, :n_sites]


def _find_roots(lattice: Lattice, labels: Array, betas: Array, key: Key, sweep: int) -> Array:
    """Draw the bonds, and return each site's root. Sites are numbered through the batch."""
    xp, neighbourhood, periodic = lattice.xp, lattice.neighbourhood, lattice.periodic
    parents = xp.arange(labels.size)
    for kind in neighbourhood.kinds:
        weight = xp.full((1, 1), lattice.weight, np.float32)
        if lattice.weights is not None:
            weight = layout.unpack(lattice.weights[:, :, :, kind : kind + 1], lattice.width)
        odds = xp.exp(-betas.astype(np.float32)[:, None] * weight.reshape(len(weight), -1))
        holds = (uniforms(lattice, key, sweep, kind) > odds).reshape(labels.shape)
        first, second = neighbourhood.edge_ends(labels, kind, periodic)
        bonds = holds[(..., *neighbourhood.leaving_pixels(kind, periodic))] & (first == second)
        ends = neighbourhood.edge_ends(parents.reshape(labels.shape), kind, periodic)
        parents = _join(parents, ends[0][bonds], ends[1][bonds])
    return parents


def _join(roots: Array, first: Array, second: Array) -> Array:
    """Merge the clusters of pairs of roots, by hooking and pointer jumping."""
    xp = namespace(roots)
    while True:
        apart = first != second
        first, second = first[apart], second[apart]
        if not first.size:
            return roots
        # Of several writes to a root, any may win. NumPy keeps the last, so the earliest go there.
        roots[xp.maximum(first, second)[::-1]] = xp.minimum(first, second)[::-1]
        while not xp.array_equal(further := roots[roots], roots):
            roots = further
        first, second = roots[first], roots[second]


def _cluster_costs(lattice: Lattice, roots: Array) -> Array:
    """Return ``(planes, batch, sites)`` sums of unary costs, each at its cluster's root."""
    xp, sums = lattice.xp, []
    for plane in range(lattice.planes):
        if lattice.costs is None:
            costs = xp.full(roots.size, lattice.field, np.float64)
        else:
            costs = layout.unpack(lattice.costs[:, :, :, plane : plane + 1], lattice.width, "f8")
        sums.append(xp.bincount(roots, costs.ravel(), roots.size))
    return xp.stack(sums).reshape(lattice.planes, lattice.batch, -1)


def _draw(lattice: Lattice, costs: Array, betas: Array, uniform: Array) -> Array:
    xp, betas = lattice.xp, betas[:, None]
    if lattice.binary:
        return uniform * (1 + xp.exp(-betas * costs[0])) >= 1
    running = xp.cumsum(xp.exp(betas * (costs.min(axis=0) - costs)), axis=0)
    return (running[:-1] <= uniform * running[-1]).sum(axis=0)
