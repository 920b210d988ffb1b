"""The sweep from the first token to the last, which sums or maximises."""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.chain.cpu import blocks
from latticemrf.chain.cpu.blocks import LAST_ROW, NONE, ChainArrays, Workspace
from latticemrf.chain.cpu.doubles import (
    N_DOUBLES,
    Doubles,
    exp,
    get,
    if_below,
    largest,
    load,
    log,
    maximum,
    put,
    spread,
    store,
    total,
)
from latticemrf.chain.cpu.tables import (
    LEAST_SUM,
    add_end,
    score_ahead,
    sum_products,
    table_cell,
    table_index,
    use_table,
)
from latticemrf.chain.sequences import NO_TAG, Sequences


def forward(sequences: Sequences) -> tuple[Array, Array]:
    allocate = np.empty if sequences.mask is None else np.zeros
    alphas = allocate(sequences.emissions.shape, sequences.emissions.dtype)
    scores, totals = blocks.chain_arrays(sequences), np.zeros(sequences.batch)
    row_work = blocks.table_work(sequences)

    def run_piece(work: Workspace, block: int, item: int, first: int, stop: int) -> None:
        _sum_rows(scores, work, alphas, totals, item, first, stop)

    blocks.for_each_piece(run_piece, sequences, blocks.split(sequences, row_work), row_work)
    return alphas, totals


def viterbi(sequences: Sequences) -> tuple[Array, Array]:
    tags, totals = np.full(sequences.n_rows, NO_TAG, np.int32), np.zeros(sequences.batch)
    scores, row_work = blocks.chain_arrays(sequences), blocks.table_work(sequences)
    history = int(np.diff(sequences.offsets).max(initial=0)) * sequences.n_labels

    def run_piece(work: Workspace, block: int, item: int, first: int, stop: int) -> None:
        _maximise_rows(scores, work, tags, totals, item, first, stop)

    bounds = blocks.split(sequences, row_work)
    blocks.for_each_piece(run_piece, sequences, bounds, row_work, history=history)
    return tags, totals


@entry_point
def _sum_rows(
    chain: ChainArrays,
    work: Workspace,
    alphas: Array,
    totals: Array,
    item: int,
    first: int,
    stop: int,
) -> None:
    n_labels, offsets = alphas.shape[1], chain.offsets
    for row in range(first, stop):
        while row == offsets[item + 1]:
            item += 1
        if len(chain.mask) == 0 or chain.mask[row]:
            if work.cursor[LAST_ROW] == NONE:
                _begin(work, chain.start, item)
            else:
                index = table_index(chain.transitions, item, row - offsets[item] - 1)
                use_table(work, chain.transitions, index, True)
                _sum_into(work, alphas)
            totals[item] += _emit(work, chain.emissions, row)
            for at in short_range(n_labels, N_DOUBLES):
                put(work.masses, at, exp(get(work.scores, at), alphas))
                store(alphas, row * n_labels + at, n_labels - at, get(work.scores, at))
            work.cursor[LAST_ROW] = row
        if row + 1 == offsets[item + 1] and work.cursor[LAST_ROW] != NONE:
            top, mass = add_end(work, chain.end, item), spread(0.0)
            for at in short_range(n_labels, N_DOUBLES):
                mass += exp(get(work.current, at) - top, alphas)
            totals[item] += top + math.log(total(mass))
            work.cursor[LAST_ROW] = NONE


@entry_point
def _maximise_rows(
    chain: ChainArrays,
    work: Workspace,
    tags: Array,
    totals: Array,
    item: int,
    first: int,
    stop: int,
) -> None:
    n_labels, offsets = chain.emissions.shape[1], chain.offsets
    for row in range(first, stop):
        while row == offsets[item + 1]:
            item += 1
        if len(chain.mask) == 0 or chain.mask[row]:
            position = row - offsets[item]
            if work.cursor[LAST_ROW] == NONE:
                _begin(work, chain.start, item)
            else:
                index = table_index(chain.transitions, item, position - 1)
                use_table(work, chain.transitions, index, False)
                for to in short_range(n_labels, N_DOUBLES):
                    put(work.current, to, _best_into(work, n_labels, to))
            totals[item] += _emit(work, chain.emissions, row)
            for at in short_range(n_labels, N_DOUBLES):  # the next row overwrites the padding
                put(work.history, position * n_labels + at, get(work.scores, at))
            work.cursor[LAST_ROW] = row
        if row + 1 == offsets[item + 1] and work.cursor[LAST_ROW] != NONE:
            totals[item] += add_end(work, chain.end, item)
            _trace_back(chain, work.history, tags, item)
            work.cursor[LAST_ROW] = NONE


@inlined
def _begin(work: Workspace, start: Array, item: int) -> None:
    n_labels = start.shape[1]
    first = item * n_labels if len(start) > 1 else 0
    for at in short_range(n_labels, N_DOUBLES):
        put(work.current, at, load(start, first + at, n_labels - at))


@inlined
def _sum_into(work: Workspace, alphas: Array) -> None:
    """Set `current` to the log of the sum over the row before."""
    n_labels, underflow = alphas.shape[1], spread(-math.inf)
    for to in short_range(n_labels, N_DOUBLES):
        put(work.sums, to, sum_products(work, n_labels, to))
    for to in short_range(n_labels, N_DOUBLES):
        sums, tops = get(work.sums, to), get(work.tops, to)
        put(work.current, to, log(sums, alphas) + tops)
        underflow = maximum(underflow, if_below(sums, LEAST_SUM, tops, -math.inf))
    for to in short_range(n_labels if largest(underflow) > -math.inf else 0, N_DOUBLES):
        if (
            largest(if_below(get(work.sums, to), LEAST_SUM, get(work.tops, to), -math.inf))
            > -math.inf
        ):
            top, mass = _best_into(work, n_labels, to), spread(0.0)
            for label in short_range(n_labels, 1):
                mass += exp(
                    get(work.table, table_cell(work, label, to)) + work.scores[label] - top, alphas
                )
            put(work.current, to, log(mass, alphas) + top)


@inlined
def _best_into(work: Workspace, n_labels: int, to: int) -> Doubles:
    """Return a vector of maxima over the row before, whose padding is -inf."""
    a = b = spread(-math.inf)
    for label in short_range(n_labels, 4):
        at = table_cell(work, label, to)
        a = maximum(a, get(work.table, at) + work.scores[label])
        b = maximum(b, get(work.table, at + N_DOUBLES) + work.scores[label + 1])
        a = maximum(a, get(work.table, at + 2 * N_DOUBLES) + work.scores[label + 2])
        b = maximum(b, get(work.table, at + 3 * N_DOUBLES) + work.scores[label + 3])
    return maximum(a, b)


@inlined
def _emit(work: Workspace, emissions: Array, row: int) -> float:
    """Set `scores` to `current` plus the emissions, minus their maximum, and return that."""
    n_labels, tops, faults = emissions.shape[1], spread(-math.inf), spread(0.0)
    for at in short_range(n_labels, N_DOUBLES):
        emitted = load(emissions, row * n_labels + at, n_labels - at)
        faults = if_below(emitted, math.inf, faults, math.nan)
        scores = get(work.current, at) + if_below(emitted, math.inf, emitted, 0.0)
        put(work.scores, at, scores)
        tops = maximum(tops, scores)
    top: float = largest(tops)
    if top > -math.inf:
        for at in short_range(n_labels, N_DOUBLES):
            put(work.scores, at, get(work.scores, at) - top)
    fault: float = total(faults)
    return top + fault


@inlined
def _trace_back(chain: ChainArrays, history: Array, tags: Array, item: int) -> None:
    """Finding one best label again for each row costs less than keeping all of them."""
    n_labels, first, later, tag = chain.emissions.shape[1], chain.offsets[item], NONE, 0
    for row in range(chain.offsets[item + 1] - 1, first - 1, -1):
        if len(chain.mask) == 0 or chain.mask[row]:
            best, best_label = -math.inf, 0
            for label in short_range(n_labels, 1):
                score = history.flat[(row - first) * n_labels + label]
                score += score_ahead(chain, item, label, later, tag)
                best_label = label if score > best else best_label
                best = score if score > best else best
            tags[row], tag, later = best_label, best_label, row
