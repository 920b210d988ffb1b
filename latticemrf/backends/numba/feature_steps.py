"""The products of features and weights, which `reference.feature_steps` defines."""

from collections.abc import Callable

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.blas import one_blas_thread
from latticemrf.backends.features import Compressed, SparseFeatures
from latticemrf.backends.numba.compiling import entry_point
from latticemrf.backends.numba.doubles import N_DOUBLES, get, load, put, spread, store
from latticemrf.backends.numba.threads import for_each_band

__all__ = ["dense_gradient", "dense_scores", "emission_scores", "weight_gradient"]

# A feature with fewer tokens does not repay the padding of its weights.
_LEAST_TOKENS = 4
# This many tokens' scores stay in the cache from one vector of labels to the next.
_RUN = 128
# Dense products are cut into blocks by their shapes alone, so threads cannot change a sum.
_LEAST_ROWS, _MOST_BLOCKS = 1024, 64


def emission_scores(features: SparseFeatures, weights: Array) -> Array:
    """Common features with several labels are padded to whole vectors. The rest are scattered."""
    matrix, pairs = features.by_token, (features.weight_starts, features.weight_labels)
    n_vectors = -(-features.n_labels // N_DOUBLES)
    slots = np.empty(features.by_feature.n_lines, np.int32)
    n_slots = _choose_slots(features.by_feature.starts, features.weight_starts, n_vectors, slots)
    table = np.zeros((n_slots, n_vectors * N_DOUBLES))
    _pad_weights(slots, pairs, weights, table)
    scores = np.zeros((matrix.n_lines, features.n_labels), weights.dtype)

    def run(first: int, stop: int) -> None:
        scratch = np.empty((2, _RUN), np.int64)
        _score_tokens(first, stop, _entries(matrix), pairs, weights, slots, table, scratch, scores)

    _for_each_line(run, matrix, n_vectors)
    return scores


def weight_gradient(features: SparseFeatures, by_emission: Array) -> Array:
    matrix, pairs = features.by_feature, (features.weight_starts, features.weight_labels)
    n_vectors = -(-features.n_labels // N_DOUBLES)
    gradient = np.zeros(len(features.weight_labels))

    def run(first: int, stop: int) -> None:
        sums = np.empty(n_vectors * N_DOUBLES)
        _sum_features(first, stop, _entries(matrix), pairs, by_emission, sums, gradient)

    _for_each_line(run, matrix, n_vectors)
    return gradient


def dense_scores(matrix: Array, table: Array) -> Array:
    scores = np.empty((len(matrix), table.shape[1]), matrix.dtype)
    blocks = _blocks(len(matrix), _LEAST_ROWS)

    def run(first: int, stop: int) -> None:
        for rows in blocks[first:stop]:
            np.matmul(matrix[rows], table, out=scores[rows])

    _for_each_block(run, len(blocks), matrix)
    return scores


def dense_gradient(matrix: Array, by_emission: Array) -> Array:
    n_labels = by_emission.shape[1]
    blocks = _blocks(len(matrix), max(_LEAST_ROWS, 16 * n_labels))
    sums = np.empty((len(blocks), matrix.shape[1], n_labels), matrix.dtype)

    def run(first: int, stop: int) -> None:
        for rows, target in zip(blocks[first:stop], sums[first:stop], strict=True):
            np.matmul(matrix[rows].T, by_emission[rows], out=target)

    _for_each_block(run, len(blocks), matrix)
    return sums.sum(axis=0, dtype=np.float64)


def _blocks(n_rows: int, least: int) -> list[slice]:
    size = max(least, -(-n_rows // _MOST_BLOCKS))
    return [slice(first, first + size) for first in range(0, n_rows, size)]


def _for_each_block(run: Callable[[int, int], None], n_blocks: int, matrix: Array) -> None:
    quiet = np.errstate(all="ignore")(run)  # other threads do not inherit the caller's state
    with one_blas_thread():
        for_each_band(quiet, n_blocks, 1 + matrix.size // max(n_blocks, 1))


def _entries(matrix: Compressed) -> tuple[Array, Array, Array]:
    """Unsigned indices spare Numba its test for negative ones."""
    return matrix.starts.view(np.uint64), matrix.indices.view(np.uint32), matrix.values


def _for_each_line(run: Callable[[int, int], None], matrix: Compressed, n_vectors: int) -> None:
    """Share out the lines by their entries, since a few features have most of those."""

    def run_band(first: int, stop: int) -> None:
        run(*matrix.starts.searchsorted((first, stop)).tolist())

    for_each_band(run_band, len(matrix.indices), 4 * n_vectors)


@entry_point
def _choose_slots(starts: Array, weight_starts: Array, n_vectors: int, slots: Array) -> int:
    n_slots = 0
    for feature in range(len(slots)):
        is_common = starts[feature + 1] - starts[feature] >= _LEAST_TOKENS
        is_padded = is_common & (weight_starts[feature + 1] - weight_starts[feature] >= n_vectors)
        slots[feature] = n_slots if is_padded else -1
        n_slots += is_padded
    return n_slots


@entry_point
def _pad_weights(slots: Array, pairs: Array, weights: Array, table: Array) -> None:
    weight_starts, labels = pairs
    for feature in range(len(slots)):
        if slots[feature] >= 0:
            for place in range(weight_starts[feature], weight_starts[feature + 1]):
                table[slots[feature], labels[place]] = weights[place]


@entry_point
def _score_tokens(
    first: int,
    stop: int,
    entries: Array,
    pairs: Array,
    weights: Array,
    slots: Array,
    table: Array,
    scratch: Array,
    scores: Array,
) -> None:
    (starts, features, values), (weight_starts, labels) = entries, pairs
    n_labels, pitch = scores.shape[1], table.shape[1]
    padded, others = scratch[0], scratch[1]
    for token in range(first, stop):
        end = np.int64(starts[token + 1])
        for begin in range(np.int64(starts[token]), end, _RUN):
            n_padded = n_others = 0
            for entry in range(np.uint64(begin), np.uint64(min(begin + _RUN, end))):
                is_padded = slots[features[entry]] >= 0
                padded[np.uint64(n_padded)] = others[np.uint64(n_others)] = entry
                n_padded += is_padded
                n_others += not is_padded
            for label in range(0, n_labels, N_DOUBLES):
                cell = token * n_labels + label
                total = load(scores, cell, n_labels - label)
                for index in range(n_padded):
                    entry = np.uint64(padded[index])
                    total += get(table, slots[features[entry]] * pitch + label) * values[entry]
                store(scores, cell, n_labels - label, total)
            for index in range(n_others):
                entry = np.uint64(others[index])
                feature = features[entry]
                for place in range(weight_starts[feature], weight_starts[feature + 1]):
                    at = np.uint64(place)
                    scores[token, np.uint32(labels[at])] += values[entry] * weights[at]


@entry_point
def _sum_features(
    first: int,
    stop: int,
    entries: Array,
    pairs: Array,
    by_emission: Array,
    sums: Array,
    gradient: Array,
) -> None:
    (starts, tokens, values), (weight_starts, labels) = entries, pairs
    n_labels = by_emission.shape[1]
    for feature in range(first, stop):
        places = range(weight_starts[feature], weight_starts[feature + 1])
        if len(places) * N_DOUBLES <= len(sums):
            for place in places:
                label, one = np.uint32(labels[place]), 0.0
                for entry in range(starts[feature], starts[feature + 1]):
                    one += np.float64(values[entry]) * by_emission[tokens[entry], label]
                gradient[place] = one
            continue
        for lane in range(0, n_labels, N_DOUBLES):
            put(sums, lane, spread(0.0))
        end = np.int64(starts[feature + 1])
        for begin in range(np.int64(starts[feature]), end, _RUN):
            for lane in range(0, n_labels, N_DOUBLES):
                total = get(sums, lane)
                for entry in range(np.uint64(begin), np.uint64(min(begin + _RUN, end))):
                    cell = tokens[entry] * n_labels + lane
                    total += load(by_emission, cell, n_labels - lane) * values[entry]
                put(sums, lane, total)
        for place in places:
            gradient[place] = sums[labels[place]]
