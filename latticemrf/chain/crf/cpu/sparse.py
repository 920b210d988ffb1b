"""Products of sparse features and sparse weights.

A common feature with several labels has its weights padded to whole vectors, in a slot of a table
that stays in the cache. The products of the other features are listed one by one, so that their
loop has no branch to mispredict and its cache misses overlap.
"""

from typing import Any, NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array, aligned_zeros
from latticemrf.backends.cpu.compiling import entry_point
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.backends.memory import require_memory
from latticemrf.chain.cpu.doubles import N_DOUBLES, get, load, put, spread, store
from latticemrf.chain.crf.features import Support, join_ranges

# A slot must replace this many products per vector, to repay the cost of filling and reading it.
_PRODUCTS_PER_VECTOR = 16
# Each chunk of tokens sums into a table of its own. Their number depends only on the data.
_ENTRIES_PER_SLOT, _MOST_CHUNKS = 64, 16


class _Features(NamedTuple):
    """The indices of the inner loops are unsigned, which spares Numba its test for negatives."""

    shape: tuple[int, int]  # of the scores
    n_weights: int
    table_shape: tuple[int, int, int]  # vectors, slots and lanes
    table_cells: Array  # the flat indices that hold a weight
    table_places: Array  # which weights they hold
    padded: tuple[Array, Array, Array]  # a CSR matrix of tokens by slots
    listed: tuple[Array, Array, Array]  # each product's flat score index, weight and value
    listed_starts: Array  # by token


def lay_out(xp: Any, matrix: Any, support: Support) -> _Features:
    (n_tokens, n_features), n_labels = matrix.shape, support.n_labels
    n_vectors, counts = -(-n_labels // N_DOUBLES), np.diff(support.starts)
    uses = np.bincount(matrix.indices, minlength=n_features)
    has_slot = (2 * counts >= n_vectors) & (uses * counts >= _PRODUCTS_PER_VECTOR * n_vectors)
    require_memory(np, 40 * int((uses * counts)[~has_slot].sum()), "a list of X's products")
    common = np.flatnonzero(has_slot)
    common = common[np.argsort(-uses[common], kind="stable")]
    slots = np.zeros(n_features, np.uint32)
    slots[common] = np.arange(len(common))
    in_table, table_places = support.select(common)
    vectors, lanes = np.divmod(in_table.labels.astype(np.int64), N_DOUBLES)
    table_cells = (vectors * len(common) + in_table.features()) * N_DOUBLES + lanes

    is_padded = has_slot[matrix.indices]
    rare = np.flatnonzero(~is_padded)
    rare_starts = np.searchsorted(rare, matrix.indptr)
    starts = (matrix.indptr - rare_starts).astype(np.uint64)
    padded = starts, slots[matrix.indices[is_padded]], matrix.data[is_padded]
    limits, places = join_ranges(support.starts, matrix.indices[rare])
    listed_starts = limits[rare_starts]
    rows = np.repeat(np.arange(n_tokens) * n_labels, np.diff(listed_starts))
    values = np.repeat(matrix.data[rare], np.diff(limits))
    listed = (rows + support.labels[places]).astype(np.uint64), places.astype(np.uint64), values
    table = (n_vectors, len(common), N_DOUBLES), table_cells, table_places
    return _Features((n_tokens, n_labels), len(support), *table, padded, listed, listed_starts)


def emission_scores(features: _Features, weights: Array) -> Array:
    table = aligned_zeros(np, features.table_shape, np.float64)
    scores = np.empty(features.shape, weights.dtype)
    table.reshape(-1)[features.table_cells] = weights[features.table_places]
    cells, places, values = features.listed

    def run_band(first: int, stop: int) -> None:
        _sum_slots(first, stop, *features.padded, table, scores)
        span = slice(features.listed_starts[first], features.listed_starts[stop])
        _add_products(cells[span], places[span], values[span], weights, scores.reshape(-1))

    for_each_band(run_band, len(scores), 1 + _work(features) // max(len(scores), 1))
    return scores


def weight_gradient(features: _Features, by_emission: Array) -> Array:
    (n_vectors, n_slots, _), n_tokens = features.table_shape, features.shape[0]
    n_chunks = min(1 + len(features.padded[1]) // (_ENTRIES_PER_SLOT * n_slots + 1), _MOST_CHUNKS)
    tables = aligned_zeros(np, (n_chunks, *features.table_shape), np.float64)
    n_tasks = 1 + n_chunks * n_vectors
    (cells, places, values), gradient = features.listed, np.zeros(features.n_weights)

    def run_tasks(first: int, stop: int) -> None:
        if first == 0:
            _add_products(places, cells, values, by_emission.reshape(-1), gradient)
        for task in range(max(first, 1), stop):
            chunk, vector = divmod(task - 1, n_vectors)
            tokens = chunk * n_tokens // n_chunks, (chunk + 1) * n_tokens // n_chunks
            label, sums = vector * N_DOUBLES, tables[chunk, vector]
            _add_to_slots(*tokens, *features.padded, by_emission, label, sums)

    for_each_band(run_tasks, n_tasks, 1 + _work(features) // n_tasks)
    by_chunk = tables.reshape(n_chunks, -1).take(features.table_cells, axis=1)
    gradient[features.table_places] = by_chunk.sum(axis=0)
    return gradient


def _work(features: _Features) -> int:
    return 2 * (len(features.padded[1]) * features.table_shape[0] + len(features.listed[0]))


@entry_point
def _add_products(
    targets: Array, sources: Array, values: Array, factors: Array, sums: Array
) -> None:
    for index in range(len(values)):
        sums[targets[index]] += np.float64(values[index]) * factors[sources[index]]


@entry_point
def _sum_slots(
    first: int, stop: int, starts: Array, slots: Array, values: Array, table: Array, scores: Array
) -> None:
    n_labels, n_slots = scores.shape[1], table.shape[1]
    for token in range(first, stop):
        for label in range(0, n_labels, N_DOUBLES):
            total = spread(0.0)
            for entry in range(starts[token], starts[token + 1]):
                total += get(table, label * n_slots + slots[entry] * N_DOUBLES) * values[entry]
            store(scores, token * n_labels + label, n_labels - label, total)


@entry_point
def _add_to_slots(
    first: int,
    stop: int,
    starts: Array,
    slots: Array,
    values: Array,
    by_emission: Array,
    label: int,
    sums: Array,
) -> None:
    n_labels = by_emission.shape[1]
    for token in range(first, stop):
        slopes = load(by_emission, token * n_labels + label, n_labels - label)
        for entry in range(starts[token], starts[token + 1]):
            cell = slots[entry] * N_DOUBLES
            put(sums, cell, get(sums, cell) + slopes * values[entry])
