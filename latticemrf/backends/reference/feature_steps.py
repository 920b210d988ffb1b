"""Products of token features and their weights. Every backend offers these names."""

from collections.abc import Iterator

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.blas import one_blas_thread
from latticemrf.backends.features import SparseFeatures

__all__ = ["dense_gradient", "dense_scores", "emission_scores", "weight_gradient"]


def emission_scores(features: SparseFeatures, weights: Array) -> Array:
    """Return ``sum_f x[token, f] * w[f, label]``, of shape ``(tokens, L)``.

    `weights` and the result have the type of the features' values.
    """
    xp, shape = features.xp, (features.by_token.n_lines, features.n_labels)
    scores = xp.zeros(shape[0] * shape[1])
    for cells, places, values in _terms(features):
        scores += xp.bincount(cells, values * weights[places], len(scores))
    return scores.reshape(shape).astype(weights.dtype, copy=False)


def weight_gradient(features: SparseFeatures, by_emission: Array) -> Array:
    """Return ``sum_token x[token, f] * by_emission[token, label]`` for each weight, in float64."""
    xp, flat = features.xp, by_emission.reshape(-1)
    gradient = xp.zeros(len(features.weight_labels))
    for cells, places, values in _terms(features):
        gradient += xp.bincount(places, values * flat[cells], len(gradient))
    return gradient


def dense_scores(matrix: Array, table: Array) -> Array:
    """Return ``matrix @ table``, for shapes ``(tokens, features)`` and ``(features, L)``."""
    with one_blas_thread():
        return matrix @ table


def dense_gradient(matrix: Array, by_emission: Array) -> Array:
    """Return ``matrix.T @ by_emission`` as float64."""
    with one_blas_thread():
        return (matrix.T @ by_emission).astype(np.float64, copy=False)


def _terms(features: SparseFeatures) -> Iterator[tuple[Array, Array, Array]]:
    """Pair each entry with its feature's first weight, then its second, and so on.

    Yield the flat indices of the scores, the indices of the weights, and the entries' values.
    """
    xp, matrix = features.xp, features.by_token
    values = matrix.values.astype(np.float64)
    tokens = xp.searchsorted(matrix.starts, xp.arange(len(values)), side="right") - 1
    places, stops = (features.weight_starts[matrix.indices + side] for side in (0, 1))
    while len(kept := xp.flatnonzero(places < stops)):
        tokens, places, stops, values = tokens[kept], places[kept], stops[kept], values[kept]
        yield tokens * features.n_labels + features.weight_labels[places], places, values
        places = places + 1
