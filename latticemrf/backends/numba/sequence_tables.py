"""Carry a row's forward scores through a table of transitions.

The sum into each label is a product of exponentials, which needs no exponential for each pair
while the table stays the same. Where a sum is so small that the terms which were dropped as
negligible could matter, that label is done again in log space.
"""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.numba.compiling import inlined, subroutine
from latticemrf.backends.numba.doubles import (
    N_DOUBLES,
    exp,
    get,
    largest,
    load,
    maximum,
    put,
    spread,
)
from latticemrf.backends.numba.sequence_blocks import NONE, TABLE, Scores, Workspace

LEAST_SUM = 1e-75
# A term this far below the largest one, in log space, changes no float64 sum.
_REACH = 50.0


@inlined
def place(array: Array, item: int, position: int) -> int:
    """Return the flat index in the first two axes, of which one of length 1 serves all."""
    n_items, n_positions = array.shape[0], array.shape[1]
    index: int = (item if n_items > 1 else 0) * n_positions + (position if n_positions > 1 else 0)
    return index


@inlined
def score_ahead(chain: Scores, item: int, label: int, later: int, tag: int) -> float:
    """Return a label's score for going on to `tag` in row `later`, or for ending if NONE."""
    n_labels = chain.end.shape[1]
    if later == NONE:
        return np.float64(chain.end.flat[(item if len(chain.end) > 1 else 0) * n_labels + label])
    index = place(chain.transitions, item, later - chain.offsets[item] - 1)
    return np.float64(chain.transitions.flat[(index * n_labels + label) * n_labels + tag])


@inlined
def use_table(work: Workspace, transitions: Array, index: int, with_factors: bool) -> None:
    """Load the table at a `place`, unless it is there already."""
    if work.cursor[TABLE] == index:
        return
    work.cursor[TABLE] = index
    n_labels, width = transitions.shape[2], len(work.tops)
    for to in range(0, width, N_DOUBLES):
        top = spread(-math.inf)
        for label in range(n_labels):
            scores = load(transitions, (index * n_labels + label) * n_labels + to, n_labels - to)
            put(work.table, label * width + to, scores)
            top = maximum(top, scores)
        put(work.tops, to, top)
        for label in range(n_labels if with_factors else 0):
            at = label * width + to
            put(work.factors, at, exp(get(work.table, at) - top, transitions))


@inlined
def sum_products(work: Workspace, n_labels: int) -> None:
    """Set `sums` from `masses`, four rows of the table at a time."""
    factors, masses, sums, width = work.factors, work.masses, work.sums, len(work.sums)
    for to in range(0, width, N_DOUBLES):
        put(sums, to, spread(0.0))
    for label in range(0, n_labels, 4):
        a, b, c, d = masses[label], masses[label + 1], masses[label + 2], masses[label + 3]
        for to in range(0, width, N_DOUBLES):
            at = label * width + to
            some = get(factors, at) * a + get(factors, at + width) * b
            some = some + get(factors, at + 2 * width) * c + get(factors, at + 3 * width) * d
            put(sums, to, get(sums, to) + some)


@inlined
def add_end(work: Workspace, end: Array, item: int) -> float:
    """Set `current` to `scores` plus `end`, and return its largest value."""
    n_labels, tops = end.shape[1], spread(-math.inf)
    first = item * n_labels if len(end) > 1 else 0
    for at in range(0, n_labels, N_DOUBLES):
        scores = get(work.scores, at) + load(end, first + at, n_labels - at)
        put(work.current, at, scores)
        tops = maximum(tops, scores)
    top: float = largest(tops)
    return top


@subroutine
def exact_sum(
    table: Array, scores: Array, terms: Array, n_labels: int, to: int
) -> tuple[float, float]:
    """Return the largest score into a label, and the sum of `terms`, which are relative to it."""
    top, mass = -math.inf, 0.0
    for label in range(n_labels):
        terms[label] = scores[label] + table[label, to]
        top = max(top, terms[label])
    for label in range(n_labels):
        gap = terms[label] - top
        terms[label] = math.exp(gap) if gap > -_REACH else 0.0
        mass += terms[label]
    return top, mass
