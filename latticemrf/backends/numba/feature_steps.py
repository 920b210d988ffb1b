"""The products of sparse features and weights, which `reference.feature_steps` defines."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.features import Compressed, SparseFeatures
from latticemrf.backends.numba.compiling import entry_point
from latticemrf.backends.numba.threads import for_each_band

__all__ = ["emission_scores", "weight_gradient"]


def emission_scores(features: SparseFeatures, weights: Array) -> Array:
    scores = np.zeros((features.by_token.n_lines, features.n_labels), weights.dtype)
    _run(_score_tokens, features, features.by_token, weights, scores)
    return scores


def weight_gradient(features: SparseFeatures, by_emission: Array) -> Array:
    gradient = np.zeros(len(features.weight_labels))
    _run(_sum_features, features, features.by_feature, by_emission, gradient)
    return gradient


def _run(step: Array, features: SparseFeatures, matrix: Compressed, *rest: Array) -> None:
    arguments = matrix.starts, matrix.indices, matrix.values
    pairs = features.weight_starts, features.weight_labels

    def run_band(first: int, stop: int) -> None:
        step(*np.searchsorted(matrix.starts, (first, stop)), *arguments, *pairs, *rest)

    for_each_band(run_band, len(matrix.indices), features.n_labels)


@entry_point
def _score_tokens(
    first: int,
    stop: int,
    starts: Array,
    indices: Array,
    values: Array,
    weight_starts: Array,
    labels: Array,
    weights: Array,
    scores: Array,
) -> None:
    for token in range(first, stop):
        for entry in range(starts[token], starts[token + 1]):
            feature, value = indices[entry], values[entry]
            for place in range(weight_starts[feature], weight_starts[feature + 1]):
                scores[token, labels[place]] += value * weights[place]


@entry_point
def _sum_features(
    first: int,
    stop: int,
    starts: Array,
    indices: Array,
    values: Array,
    weight_starts: Array,
    labels: Array,
    by_emission: Array,
    gradient: Array,
) -> None:
    for feature in range(first, stop):
        for entry in range(starts[feature], starts[feature + 1]):
            token, value = indices[entry], values[entry]
            for place in range(weight_starts[feature], weight_starts[feature + 1]):
                gradient[place] += value * by_emission[token, labels[place]]
