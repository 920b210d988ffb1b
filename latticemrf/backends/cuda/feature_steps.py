"""Launches of kernels/feature_steps.cu."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.launcher import Kernel
from latticemrf.backends.features import Compressed, SparseFeatures
from latticemrf.backends.reference.feature_steps import dense_gradient, dense_scores

__all__ = ["dense_gradient", "dense_scores", "emission_scores", "weight_gradient"]

_REALS = (("float",), ("double",))
_SHARED = "int64* int32* void* int64* int32* int32 int64 void*"
_SCORES = Kernel("feature_steps", "emission_scores", f"{_SHARED} void*", _REALS)
_GRADIENT = Kernel("feature_steps", "weight_gradient", f"{_SHARED} float64*", _REALS)
_BLOCK, _WARP = 128, 32


def emission_scores(features: SparseFeatures, weights: Array) -> Array:
    matrix = features.by_token
    scores = features.xp.empty((matrix.n_lines, features.n_labels), matrix.values.dtype)
    _launch(_SCORES, scores.size, features, matrix, weights, scores)
    return scores


def weight_gradient(features: SparseFeatures, by_emission: Array) -> Array:
    matrix, gradient = features.by_feature, features.xp.empty(len(features.weight_labels))
    _launch(_GRADIENT, matrix.n_lines * _WARP, features, matrix, by_emission, gradient)
    return gradient


def _launch(
    kernel: Kernel,
    n_threads: int,
    features: SparseFeatures,
    matrix: Compressed,
    factor: Array,
    result: Array,
) -> None:
    if result.size:
        real = matrix.values.dtype
        entries = matrix.starts, matrix.indices, matrix.values
        pairs = features.weight_starts, features.weight_labels, features.n_labels
        arguments = [*entries, *pairs, matrix.n_lines, factor.astype(real, copy=False), result]
        kernel.launch(_REALS[real == np.float64], -(-n_threads // _BLOCK), (_BLOCK,), arguments)
