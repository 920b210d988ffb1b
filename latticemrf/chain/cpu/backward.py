"""The sweep from the last token to the first, which gives marginals and gradients.

It needs no backward scores: the probability of a pair is the later label's marginal, divided
among the earlier labels in proportion to their terms in the forward sum.
"""

import math
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.lanes import view
from latticemrf.backends.cpu.prefetch import prefetch
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.chain.cpu import blocks
from latticemrf.chain.cpu.blocks import (
    LAST_ROW,
    MOST_PENDING,
    N_PENDING,
    NONE,
    ChainArrays,
    Workspace,
)
from latticemrf.chain.cpu.doubles import (
    N_DOUBLES,
    NEGLIGIBLE,
    exp,
    get,
    if_below,
    largest,
    load,
    maximum,
    put,
    put_totals,
    spread,
    store,
    total,
)
from latticemrf.chain.cpu.tables import (
    LEAST_SUM,
    add_end,
    sum_products,
    table_cell,
    table_index,
    use_table,
)
from latticemrf.chain.sequences import Sequences

# A block has this many rows for each table of its own, so that clearing and adding them is cheap.
_ROWS_PER_TABLE = 16
# A term this far below the largest one, in log space, changes no float64 sum.
_NEGLIGIBLE_LOG_GAP = 50.0
# Hardware prefetching misses reads that go forwards within rows that are visited backwards.
_ROWS_AHEAD = 8


class _Gradients(NamedTuple):
    """At least one of `by_item` and `by_block` is empty. With empty `tags`, none are subtracted."""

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
    shape = n_positions, sequences.n_labels, sequences.n_labels
    row_work = 2 * blocks.table_work(sequences)
    is_summed = n_items == 1 != sequences.batch
    most_blocks = sequences.n_rows // max(1, _ROWS_PER_TABLE * n_positions)
    bounds = blocks.split(sequences, row_work, most_blocks if is_summed else sequences.batch)
    gradients = _Gradients(
        blocks.read_only(weights),
        blocks.read_only(np.empty(0, np.int32) if tags is None else tags),
        (np.empty if sequences.mask is None else np.zeros)(alphas.shape, alphas.dtype),
        np.zeros((0 if is_summed else n_items, *shape), alphas.dtype),
        np.zeros((len(bounds) - 1 if is_summed else 0, *shape)),
    )
    scores, alphas = blocks.chain_arrays(sequences), blocks.read_only(alphas)

    def run_piece(work: Workspace, block: int, item: int, first: int, stop: int) -> None:
        _share_rows(scores, work, alphas, gradients, block, bounds[block], item, first, stop)

    blocks.for_each_piece(run_piece, sequences, bounds, row_work, backwards=True)
    if is_summed:
        summed = gradients.by_block.sum(axis=0, keepdims=True)
        return gradients.by_emission, summed.astype(alphas.dtype, copy=False)
    return gradients.by_emission, gradients.by_item if pair_shape else None


@entry_point
def _share_rows(
    chain: ChainArrays,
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
    table_by_item, table_by_position = len(chain.transitions) > 1, chain.transitions.shape[1] > 1
    for row in range(stop - 1, first - 1, -1):
        while row < offsets[item]:
            item -= 1
        later, weight = work.cursor[LAST_ROW], weights[item]
        position, is_kept = later - offsets[item] - 1, len(chain.mask) == 0 or chain.mask[row]
        if is_kept:
            for at in short_range(n_labels, N_DOUBLES):
                prefetch(view(alphas, (row, at)), -_ROWS_AHEAD)
                prefetch(view(by_emission, (row, at)), -_ROWS_AHEAD)
                scores = load(alphas, row * n_labels + at, n_labels - at)
                put(work.scores, at, scores)
                put(work.masses, at, exp(scores, alphas))
            if later == NONE:
                top = add_end(work, chain.end, item)
                for at in short_range(n_labels, N_DOUBLES):
                    put(work.current, at, exp(get(work.current, at) - top, alphas))
            else:
                use_table(
                    work, chain.transitions, table_index(chain.transitions, item, position), True
                )
                _share_out(work, n_labels, weight, n_positions > 0)
                if len(tags) and n_positions:
                    work.pairs[table_cell(work, tags[row], tags[later])] -= weight
            _normalise(work)
            for at in short_range(n_labels, N_DOUBLES):
                weighted = get(work.marginals, at) * weight
                store(by_emission, row * n_labels + at, n_labels - at, weighted)
            if len(tags):
                by_emission[row, tags[row]] = (work.marginals[tags[row]] - 1) * weight
            work.cursor[LAST_ROW] = row
        if row == offsets[item]:
            work.cursor[LAST_ROW] = NONE
        if n_positions > 1:  # `pairs` is flushed once it holds everything for one table
            is_due = is_kept and later != NONE
        else:
            is_due = n_positions == 1 and row == (block_start if len(by_block) else offsets[item])
        is_last_use = table_by_position or (table_by_item and row == offsets[item])
        if work.cursor[N_PENDING] >= (1 if is_due or is_last_use else MOST_PENDING):
            _add_pending(work, n_labels)
        if is_due and len(by_block):
            _flush_pairs(work, by_block, table_index(by_block, block, position), True)
        elif is_due:
            _flush_pairs(work, by_item, table_index(by_item, item, position), False)


@inlined
def _share_out(work: Workspace, n_labels: int, weight: float, with_pairs: bool) -> None:
    """Set `current` to the marginals of the row before `marginals`, and note their pairs."""
    underflow = spread(0.0)
    for to in short_range(n_labels, N_DOUBLES):
        sums, marginals = sum_products(work, n_labels, to), get(work.marginals, to)
        put(work.sums, to, sums)
        put(work.ratios, to, if_below(sums, LEAST_SUM, 0.0, marginals / sums))
        underflow = maximum(underflow, if_below(sums, LEAST_SUM, marginals, 0.0))
    for label in short_range(n_labels, 4):
        a = b = c = d = spread(0.0)
        for to in short_range(n_labels, N_DOUBLES):
            ratios, at = get(work.ratios, to), table_cell(work, label, to)
            a += get(work.factors, at) * ratios
            b += get(work.factors, at + N_DOUBLES) * ratios
            c += get(work.factors, at + 2 * N_DOUBLES) * ratios
            d += get(work.factors, at + 3 * N_DOUBLES) * ratios
        put_totals(work.current, label, a, b, c, d)
    for at in short_range(n_labels, N_DOUBLES):
        put(work.current, at, get(work.current, at) * get(work.masses, at))
    if with_pairs:
        first = 2 * work.cursor[N_PENDING] * len(work.masses)
        for at in short_range(n_labels, N_DOUBLES):
            put(work.pending, first + at, get(work.masses, at))
            put(work.pending, first + len(work.masses) + at, get(work.ratios, at) * weight)
        work.cursor[N_PENDING] += 1
    if largest(underflow) > 0:
        terms = work.ratios
        for to in short_range(n_labels, 1):
            if work.sums[to] < LEAST_SUM and work.marginals[to] > 0:
                mass = _exact_sum(work, terms, n_labels, to)
                ratio = work.marginals[to] / max(mass, 1.0)
                for label in short_range(n_labels, 1):
                    work.current[label] += terms[label] * ratio
                    work.pairs[table_cell(work, label, to)] += terms[label] * ratio * weight


@inlined
def _exact_sum(work: Workspace, terms: Array, n_labels: int, to: int) -> float:
    """Set `terms` to the terms of the sum into `to`, scaled to a largest of 1, and sum them."""
    top, mass = -math.inf, 0.0
    for label in short_range(n_labels, 1):
        terms[label] = work.scores[label] + work.table[table_cell(work, label, to)]
        top = max(top, terms[label])
    for label in short_range(n_labels, 1):
        gap = terms[label] - top
        terms[label] = math.exp(gap) if gap > -_NEGLIGIBLE_LOG_GAP else 0.0
        mass += terms[label]
    return mass


@inlined
def _add_pending(work: Workspace, n_labels: int) -> None:
    """Add the pending rows' pairs in one pass over the tables, as memory traffic dominates."""
    pending, width, count = work.pending, len(work.masses), work.cursor[N_PENDING]
    work.cursor[N_PENDING] = 0
    for to in short_range(n_labels, N_DOUBLES):
        a = get(pending, width + to)
        b = if_below(1, count, get(pending, 3 * width + to), 0.0)
        c = if_below(2, count, get(pending, 5 * width + to), 0.0)
        d = if_below(3, count, get(pending, 7 * width + to), 0.0)
        for label in short_range(n_labels, 1):
            shares = a * pending[0, 0, label] + b * pending[1, 0, label]
            shares = shares + c * pending[2, 0, label] + d * pending[3, 0, label]
            at = table_cell(work, label, to)
            put(work.pairs, at, get(work.pairs, at) + shares * get(work.factors, at))


@inlined
def _normalise(work: Workspace) -> None:
    """Set `marginals` to `current` over its sum, so that rounding errors cannot build up."""
    masses = spread(0.0)
    for at in short_range(len(work.current), N_DOUBLES):
        masses += get(work.current, at)
    scale = 1 / max(total(masses), NEGLIGIBLE)
    for at in short_range(len(work.current), N_DOUBLES):
        mass = get(work.current, at)
        put(work.marginals, at, if_below(mass, NEGLIGIBLE, 0.0, mass * scale))


@inlined
def _flush_pairs(work: Workspace, sums: Array, index: int, is_added: bool) -> None:
    """Write or add `pairs` to the table at a `table_index` in `sums`, and clear it."""
    n_labels = sums.shape[2]
    for label in short_range(n_labels, 1):
        for to in short_range(n_labels, N_DOUBLES):
            at, count = (index * n_labels + label) * n_labels + to, n_labels - to
            pairs = get(work.pairs, table_cell(work, label, to))
            store(sums, at, count, pairs + load(sums, at, count) if is_added else pairs)
            put(work.pairs, table_cell(work, label, to), spread(0.0))
