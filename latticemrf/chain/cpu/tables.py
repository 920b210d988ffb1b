"""Carry a row's forward scores through a table of transitions.

The sum into each label is a product with exp(T - column maximum), so no exponential per pair is
needed while the table T stays the same. Where a sum is so near underflow that the terms dropped as
negligible could matter, that label is done again in log space. So it is both fast and exact.
"""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import inlined
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.chain.cpu.blocks import NONE, TABLE, ChainArrays, Workspace
from latticemrf.chain.cpu.doubles import (
    N_DOUBLES,
    Doubles,
    exp,
    get,
    largest,
    load,
    maximum,
    put,
    spread,
)

LEAST_SUM = 1e-75


@inlined
def table_index(array: Array, item: int, position: int) -> int:
    """Return the flat index over the first two axes. An axis of length 1 is broadcast."""
    n_items, n_positions = array.shape[0], array.shape[1]
    index: int = (item if n_items > 1 else 0) * n_positions + (position if n_positions > 1 else 0)
    return index


@inlined
def table_cell(work: Workspace, label: int, to: int) -> int:
    """Index a workspace's table. The vectors into the same labels follow one another."""
    return (to & -N_DOUBLES) * len(work.tops) + label * N_DOUBLES + (to & (N_DOUBLES - 1))


@inlined
def score_ahead(chain: ChainArrays, item: int, label: int, later: int, tag: int) -> float:
    """Return a label's score for going on to `tag` in row `later`, or for ending if NONE."""
    n_labels = chain.end.shape[1]
    if later == NONE:
        return np.float64(chain.end.flat[(item if len(chain.end) > 1 else 0) * n_labels + label])
    index = table_index(chain.transitions, item, later - chain.offsets[item] - 1)
    return np.float64(chain.transitions.flat[(index * n_labels + label) * n_labels + tag])


@inlined
def use_table(work: Workspace, transitions: Array, index: int, with_factors: bool) -> None:
    """Load the table at a `table_index`, unless it is there already."""
    if work.cursor[TABLE] == index:
        return
    work.cursor[TABLE] = index
    n_labels = transitions.shape[2]
    for to in short_range(n_labels, N_DOUBLES):
        top = spread(-math.inf)
        for label in short_range(n_labels, 1):
            scores = load(transitions, (index * n_labels + label) * n_labels + to, n_labels - to)
            put(work.table, table_cell(work, label, to), scores)
            top = maximum(top, scores)
        put(work.tops, to, top)
        for label in short_range(n_labels if with_factors else 0, 1):
            at = table_cell(work, label, to)
            put(work.factors, at, exp(get(work.table, at) - top, transitions))


@inlined
def sum_products(work: Workspace, n_labels: int, to: int) -> Doubles:
    """Return a vector of ``masses @ factors``. Four running sums hide each other's latency."""
    a = b = c = d = spread(0.0)
    for label in short_range(n_labels, 4):
        at = table_cell(work, label, to)
        a += get(work.factors, at) * work.masses[label]
        b += get(work.factors, at + N_DOUBLES) * work.masses[label + 1]
        c += get(work.factors, at + 2 * N_DOUBLES) * work.masses[label + 2]
        d += get(work.factors, at + 3 * N_DOUBLES) * work.masses[label + 3]
    return (a + b) + (c + d)


@inlined
def add_end(work: Workspace, end: Array, item: int) -> float:
    """Set `current` to `scores` plus `end`, and return its largest value."""
    n_labels, tops = end.shape[1], spread(-math.inf)
    first = item * n_labels if len(end) > 1 else 0
    for at in short_range(n_labels, N_DOUBLES):
        scores = get(work.scores, at) + load(end, first + at, n_labels - at)
        put(work.current, at, scores)
        tops = maximum(tops, scores)
    top: float = largest(tops)
    return top
