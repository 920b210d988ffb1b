"""A Gibbs sweep over any factors, in array operations on the host."""

import itertools

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.marginals.factors.model import Layout

__all__ = ["draw_variables"]


def draw_variables(layout: Layout, places: Array, betas: Array, uniforms: Array) -> None:
    """Redraw each variable of each replica, and move its factors' `places`, ``(replicas, F)``.

    `uniforms` is ``(replicas, n)``, in the order of the sweep.
    """
    for first, stop in itertools.pairwise(layout.groups):
        variables, starts = layout.order[first:stop], layout.starts[first : stop + 1]
        factors, strides = (each[starts[0] : starts[-1]] for each in layout[-2:])
        labels, counts = places[:, variables] - layout.firsts[variables], np.diff(starts)
        bases = places[:, factors] - labels.repeat(counts, axis=1) * strides
        entries = bases + np.arange(layout.sizes[first])[:, None, None] * strides
        terms = layout.tables.take(entries) * layout.weights[factors]
        costs = np.add.reduceat(terms, starts[:-1] - starts[0], axis=2)
        running = np.exp(betas[:, None] * (costs.min(axis=0) - costs)).cumsum(axis=0)
        drawn = (running <= uniforms[:, first:stop] * running[-1]).sum(axis=0)
        places[:, factors] = bases + drawn.repeat(counts, axis=1) * strides
