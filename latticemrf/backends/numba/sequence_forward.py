"""The sweep from the first token to the last, which sums or maximises."""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.numba import sequence_blocks as blocks
from latticemrf.backends.numba.compiling import entry_point, inlined
from latticemrf.backends.numba.doubles import (
    N_DOUBLES,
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
from latticemrf.backends.numba.sequence_blocks import LAST_ROW, NONE, Scores, Workspace
from latticemrf.backends.numba.sequence_tables import (
    LEAST_SUM,
    add_end,
    exact_sum,
    place,
    score_ahead,
    sum_products,
    use_table,
)
from latticemrf.backends.sequences import NO_TAG, Sequences


def forward(sequences: Sequences) -> tuple[Array, Array]:
    allocate = np.empty if sequences.mask is None else np.zeros
    alphas = allocate(sequences.emissions.shape, sequences.emissions.dtype)
    scores, totals = blocks.scores_of(sequences), np.zeros(sequences.batch)
    row_work = blocks.table_work(sequences)

    def run_piece(work: Workspace, block: int, item: int, first: int, stop: int) -> None:
        _sum_rows(scores, work, alphas, totals, item, first, stop)

    blocks.for_each_piece(run_piece, sequences, blocks.split(sequences, row_work), row_work)
    return alphas, totals


def viterbi(sequences: Sequences) -> tuple[Array, Array]:
    tags, totals = np.full(sequences.n_rows, NO_TAG, np.int32), np.zeros(sequences.batch)
    scores, row_work = blocks.scores_of(sequences), blocks.table_work(sequences)
    history = int(np.diff(sequences.offsets).max(initial=0)) * sequences.n_labels

    def run_piece(work: Workspace, block: int, item: int, first: int, stop: int) -> None:
        _maximise_rows(scores, work, tags, totals, item, first, stop)

    bounds = blocks.split(sequences, row_work)
    blocks.for_each_piece(run_piece, sequences, bounds, row_work, history=history)
    return tags, totals


@entry_point
def _sum_rows(
    chain: Scores, work: Workspace, alphas: Array, totals: Array, item: int, first: int, stop: int
) -> None:
    n_labels, offsets = alphas.shape[1], chain.offsets
    for row in range(first, stop):
        while row == offsets[item + 1]:
            item += 1
        if len(chain.mask) == 0 or chain.mask[row]:
            if work.cursor[LAST_ROW] == NONE:
                _begin(work, chain.start, item)
            else:
                index = place(chain.transitions, item, row - offsets[item] - 1)
                use_table(work, chain.transitions, index, True)
                _sum_into(work, chain.emissions, row)
            totals[item] += _emit(work, chain.emissions, row)
            for at in range(0, n_labels, N_DOUBLES):
                put(work.masses, at, exp(get(work.scores, at), alphas))
                store(alphas, row * n_labels + at, n_labels - at, get(work.scores, at))
            work.cursor[LAST_ROW] = row
        if row + 1 == offsets[item + 1] and work.cursor[LAST_ROW] != NONE:
            top, mass = add_end(work, chain.end, item), spread(0.0)
            for at in range(0, n_labels, N_DOUBLES):
                mass += exp(get(work.current, at) - top, alphas)
            totals[item] += top + math.log(total(mass))
            work.cursor[LAST_ROW] = NONE


@entry_point
def _maximise_rows(
    chain: Scores, work: Workspace, tags: Array, totals: Array, item: int, first: int, stop: int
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
                index = place(chain.transitions, item, position - 1)
                use_table(work, chain.transitions, index, False)
                _maximise_into(work, n_labels)
            totals[item] += _emit(work, chain.emissions, row)
            for at in range(0, n_labels, N_DOUBLES):  # the next row overwrites the padding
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
    for at in range(0, n_labels, N_DOUBLES):
        put(work.current, at, load(start, first + at, n_labels - at))


@inlined
def _sum_into(work: Workspace, emissions: Array, row: int) -> None:
    """Set `current` to the log of the sum over the row before."""
    n_labels, doubt = emissions.shape[1], spread(-math.inf)
    sum_products(work, n_labels)
    for at in range(0, n_labels, N_DOUBLES):
        sums, tops = get(work.sums, at), get(work.tops, at)
        put(work.current, at, log(sums, emissions) + tops)
        doubt = maximum(doubt, if_below(sums, LEAST_SUM, tops, -math.inf))
    if largest(doubt) > -math.inf:
        for to in range(n_labels):
            if work.sums[to] < LEAST_SUM and emissions[row, to] != -math.inf:
                top, mass = exact_sum(work.table, work.scores, work.masses, n_labels, to)
                work.current[to] = top + math.log(mass)


@inlined
def _maximise_into(work: Workspace, n_labels: int) -> None:
    """Set `current` to the maximum over the row before, whose padding is -inf."""
    table, scores, current, width = work.table, work.scores, work.current, len(work.current)
    for to in range(0, width, N_DOUBLES):
        put(current, to, spread(-math.inf))
    for label in range(0, n_labels, 4):
        a, b, c, d = scores[label], scores[label + 1], scores[label + 2], scores[label + 3]
        for to in range(0, width, N_DOUBLES):
            at = label * width + to
            some = maximum(get(table, at) + a, get(table, at + width) + b)
            others = maximum(get(table, at + 2 * width) + c, get(table, at + 3 * width) + d)
            put(current, to, maximum(get(current, to), maximum(some, others)))


@inlined
def _emit(work: Workspace, emissions: Array, row: int) -> float:
    """Set `scores` to `current` plus the emissions, less their largest value, and return that."""
    n_labels, tops, faults = emissions.shape[1], spread(-math.inf), spread(0.0)
    for at in range(0, n_labels, N_DOUBLES):
        emitted = load(emissions, row * n_labels + at, n_labels - at)
        faults = if_below(emitted, math.inf, faults, math.nan)
        scores = get(work.current, at) + if_below(emitted, math.inf, emitted, 0.0)
        put(work.scores, at, scores)
        tops = maximum(tops, scores)
    top: float = largest(tops)
    if top > -math.inf:
        for at in range(0, n_labels, N_DOUBLES):
            put(work.scores, at, get(work.scores, at) - top)
    fault: float = total(faults)
    return top + fault


@inlined
def _trace_back(chain: Scores, history: Array, tags: Array, item: int) -> None:
    """Finding one best label again for each row costs less than keeping all of them."""
    n_labels, first, later, tag = chain.emissions.shape[1], chain.offsets[item], NONE, 0
    for row in range(chain.offsets[item + 1] - 1, first - 1, -1):
        if len(chain.mask) == 0 or chain.mask[row]:
            best, best_label = -math.inf, 0
            for label in range(n_labels):
                score = history.flat[(row - first) * n_labels + label]
                score += score_ahead(chain, item, label, later, tag)
                best_label = label if score > best else best_label
                best = score if score > best else best
            tags[row], tag, later = best_label, best_label, row
