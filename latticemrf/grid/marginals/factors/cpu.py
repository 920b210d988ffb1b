"""A Gibbs sweep over any factors, one replica to a thread."""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.grid.marginals.factors.model import Layout

__all__ = ["draw_variables"]


def draw_variables(layout: Layout, places: Array, betas: Array, uniforms: Array) -> None:
    largest = int(layout.sizes.max())

    def run(first: int, stop: int) -> None:
        _draw(layout, places, betas, uniforms, first, stop, np.empty(largest))

    for_each_band(run, len(places), 4 * largest * len(layout.factors))


@entry_point
def _draw(
    layout: Layout,
    places: Array,
    betas: Array,
    uniforms: Array,
    first: int,
    stop: int,
    running: Array,
) -> None:
    tables, weights, factors, strides = (
        layout.tables,
        layout.weights,
        layout.factors,
        layout.strides,
    )
    for replica in range(first, stop):
        for turn in range(len(layout.order)):
            variable, size = layout.order[turn], layout.sizes[turn]
            begin, end = layout.starts[turn], layout.starts[turn + 1]
            old, least = places[replica, variable] - layout.firsts[variable], math.inf
            for state in range(size):
                cost = 0.0
                for link in range(begin, end):
                    factor = np.uint64(factors[link])  # unsigned, so it is not checked for wrapping
                    place = places[replica, factor] + (state - old) * strides[link]
                    cost += weights[factor] * tables[np.uint64(place)]
                running[state] = cost
                least = cost if cost < least else least
            total = 0.0
            for state in range(size):
                gap = least - running[state]
                total += math.exp(betas[replica] * gap) if gap else 1.0
                running[state] = total
            new = 0
            for state in range(size - 1):
                new += running[state] <= uniforms[replica, turn] * total
            if new != old:
                for link in range(begin, end):
                    places[replica, factors[link]] += (new - old) * strides[link]
