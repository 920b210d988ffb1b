"""The sweep from the last token to the first, which gives marginals and gradients.

It needs no backward scores: the probability of a pair is the later label's marginal, shared out
among the earlier labels as their terms are in the forward sum.
"""

import math
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.numba import sequence_blocks as blocks
from latticemrf.backends.numba.compiling import entry_point, inlined
from latticemrf.backends.numba.doubles import (
    N_DOUBLES,
    NEGLIGIBLE,
    exp,
    get,
    if_below,
    largest,
    load,
    maximum,
    put,
    spread,
    store,
    total,
)
from latticemrf.backends.numba.sequence_blocks import LAST_ROW, NONE, Scores, Workspace
from latticemrf.backends.numba.sequence_tables import (
    LEAST_SUM,
    add_end,
    exact_sum,
    place,
    sum_products,
    use_table,
)
from latticemrf.backends.sequences import Sequences

# The blocks' sums may hold this many values, or as many as the emissions do.
_ROOM_FOR_SUMS = 1 << 22


class _Gradients(NamedTuple):
    """Of the two arrays by transition, at least one is empty. Empty tags subtract nothing."""

    weights: Array
    tags: Array
    by_emission: Array
    by_item: Array  # (B, positions or 1, from, to)
    by_block: Array  # (blocks, positions or 1, from, to) in float64, to be summed


def backward(
    sequences: Sequences,
    alphas: Array,
    weights: Array,
    tags: Array | None,
    pair_shape: tuple[int, int] | None,
) -> tuple[Array, Array | None]:
    n_items, n_positions = pair_shape or (0, 0)
    shape, row_work = (
        (n_positions, *sequences.transitions.shape[2:]),
        2 * blocks.table_work(sequences),
    )
    is_summed = n_items == 1 != sequences.batch
    room = max(_ROOM_FOR_SUMS, alphas.size) // max(1, math.prod(shape))
    bounds = blocks.split(sequences, row_work, room if is_summed else sequences.batch)
    gradients = _Gradients(
        blocks.read_only(weights),
        blocks.read_only(np.empty(0, np.int32) if tags is None else tags),
        (np.empty if sequences.mask is None else np.zeros)(alphas.shape, alphas.dtype),
        np.zeros((0 if is_summed else n_items, *shape), alphas.dtype),
        np.zeros((len(bounds) - 1 if is_summed else 0, *shape)),
    )
    scores, alphas = blocks.scores_of(sequences), blocks.read_only(alphas)

    def run_piece(work: Workspace, block: int, item: int, first: int, stop: int) -> None:
        _share_rows(scores, work, alphas, gradients, block, bounds[block], item, first, stop)

    blocks.for_each_piece(run_piece, sequences, bounds, row_work, backwards=True)
    if is_summed:
        summed = gradients.by_block.sum(axis=0, keepdims=True)
        return gradients.by_emission, summed.astype(alphas.dtype, copy=False)
    return gradients.by_emission, gradients.by_item if pair_shape else None


@entry_point
def _share_rows(
    chain: Scores,
    work: Workspace,
    alphas: Array,
    gradients: _Gradients,
    block: int,
    block_start: int,
    item: int,
    first: int,
    stop: int,
) -> None:
    weights, tags, by_emission, by_item, by_block = gradients
    n_labels, offsets, n_positions = alphas.shape[1], chain.offsets, by_item.shape[1]
    for row in range(stop - 1, first - 1, -1):
        while row < offsets[item]:
            item -= 1
        later, weight = work.cursor[LAST_ROW], weights[item]
        position, is_kept = later - offsets[item] - 1, len(chain.mask) == 0 or chain.mask[row]
        if is_kept:
            for at in range(0, n_labels, N_DOUBLES):
                scores = load(alphas, row * n_labels + at, n_labels - at)
                put(work.scores, at, scores)
                put(work.masses, at, exp(scores, alphas))
            if later == NONE:
                top = add_end(work, chain.end, item)
                for at in range(0, n_labels, N_DOUBLES):
                    put(work.current, at, exp(get(work.current, at) - top, alphas))
            else:
                use_table(work, chain.transitions, place(chain.transitions, item, position), True)
                _share_out(work, n_labels, weight, n_positions > 0)
                if len(tags) and n_positions:
                    work.pairs[tags[row], tags[later]] -= weight
            _normalise(work)
            for at in range(0, n_labels, N_DOUBLES):
                store(
                    by_emission,
                    row * n_labels + at,
                    n_labels - at,
                    get(work.marginals, at) * weight,
                )
            if len(tags):
                by_emission[row, tags[row]] = (work.marginals[tags[row]] - 1) * weight
            work.cursor[LAST_ROW] = row
        if row == offsets[item]:
            work.cursor[LAST_ROW] = NONE
        if n_positions > 1:
            is_due = is_kept and later != NONE
        else:
            is_due = n_positions == 1 and row == (block_start if len(by_block) else offsets[item])
        if is_due and len(by_block):
            _hand_over(work.pairs, by_block, place(by_block, block, position))
        elif is_due:
            _hand_over(work.pairs, by_item, place(by_item, item, position))


@inlined
def _share_out(work: Workspace, n_labels: int, weight: float, with_pairs: bool) -> None:
    """Set `current` to the marginals of the row before `marginals`, and add to `pairs`."""
    factors, pairs, ratios, width = work.factors, work.pairs, work.ratios, len(work.ratios)
    sum_products(work, n_labels)
    doubt = spread(0.0)
    for at in range(0, width, N_DOUBLES):
        sums, marginals = get(work.sums, at), get(work.marginals, at)
        put(ratios, at, if_below(sums, LEAST_SUM, 0.0, marginals / sums))
        doubt = maximum(doubt, if_below(sums, LEAST_SUM, marginals, 0.0))
    for label in range(n_labels):
        mass, shared = work.masses[label], spread(0.0)
        for to in range(0, width, N_DOUBLES):
            at = label * width + to
            shares = get(factors, at) * get(ratios, to)
            shared += shares
            if with_pairs:
                put(pairs, at, get(pairs, at) + shares * (mass * weight))
        work.current[label] = mass * total(shared)
    if largest(doubt) > 0:
        for to in range(n_labels):
            if work.sums[to] < LEAST_SUM and work.marginals[to] > 0:
                _, mass = exact_sum(work.table, work.scores, ratios, n_labels, to)
                ratio = work.marginals[to] / max(mass, 1.0)
                for label in range(n_labels):
                    work.current[label] += ratios[label] * ratio
                    pairs[label, to] += ratios[label] * ratio * weight


@inlined
def _normalise(work: Workspace) -> None:
    """Set `marginals` to `current` over its sum, so that rounding errors cannot build up."""
    masses = spread(0.0)
    for at in range(0, len(work.current), N_DOUBLES):
        masses += get(work.current, at)
    scale = 1 / max(total(masses), NEGLIGIBLE)
    for at in range(0, len(work.current), N_DOUBLES):
        mass = get(work.current, at)
        put(work.marginals, at, if_below(mass, NEGLIGIBLE, 0.0, mass * scale))


@inlined
def _hand_over(pairs: Array, sums: Array, index: int) -> None:
    """Add `pairs` to the table at a `place` in `sums`, and clear it."""
    n_labels, width = sums.shape[2], pairs.shape[1]
    for label in range(n_labels):
        for to in range(0, n_labels, N_DOUBLES):
            at, count = (index * n_labels + label) * n_labels + to, n_labels - to
            store(sums, at, count, load(sums, at, count) + get(pairs, label * width + to))
            put(pairs, label * width + to, spread(0.0))
