"""Launches of kernels/feature_steps.cu."""

from typing import Any, NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.launcher import Kernel
from latticemrf.backends.features import Support
from latticemrf.backends.memory import require_memory
from latticemrf.backends.reference.feature_steps import dense_gradient, dense_scores

__all__ = ["dense_gradient", "dense_scores", "emission_scores", "lay_out", "weight_gradient"]

_REALS = (("float",), ("double",))
_SHARED = "int64* int32* void* int64* int32* int32 int64 void*"
_SCORES = Kernel("feature_steps", "emission_scores", f"{_SHARED} void*", _REALS)
_GRADIENT = Kernel("feature_steps", "weight_gradient", f"{_SHARED} float64*", _REALS)
_BLOCK, _WARP = 128, 32


class _Features(NamedTuple):
    xp: Any
    by_token: tuple[Array, Array, Array]  # the starts, indices and values of a compressed matrix
    by_feature: tuple[Array, Array, Array]
    starts: Array
    labels: Array
    n_labels: int


def lay_out(xp: Any, matrix: Any, support: Support) -> _Features:
    def upload(lines: Any) -> tuple[Array, Array, Array]:
        starts, indices = xp.asarray(lines.indptr, np.int64), xp.asarray(lines.indices, np.int32)
        return starts, indices, xp.asarray(lines.data)

    require_memory(xp, 2 * matrix.nnz * (4 + matrix.dtype.itemsize), "a copy of X")
    pairs = xp.asarray(support.starts), xp.asarray(support.labels), support.n_labels
    return _Features(xp, upload(matrix), upload(matrix.tocsc()), *pairs)


def emission_scores(features: _Features, weights: Array) -> Array:
    starts, _, values = features.by_token
    scores = features.xp.empty((len(starts) - 1, features.n_labels), values.dtype)
    _launch(_SCORES, features.n_labels, features, features.by_token, weights, scores)
    return scores


def weight_gradient(features: _Features, by_emission: Array) -> Array:
    gradient = features.xp.empty(len(features.labels))
    _launch(_GRADIENT, _WARP, features, features.by_feature, by_emission, gradient)
    return gradient


def _launch(
    kernel: Kernel,
    threads_a_line: int,
    features: _Features,
    lines: tuple[Array, Array, Array],
    factor: Array,
    result: Array,
) -> None:
    if result.size:
        n_lines, real = len(lines[0]) - 1, lines[2].dtype
        pairs = features.starts, features.labels, features.n_labels
        arguments = [*lines, *pairs, n_lines, factor.astype(real, copy=False), result]
        blocks = -(-n_lines * threads_a_line // _BLOCK)
        kernel.launch(_REALS[real == np.float64], blocks, (_BLOCK,), arguments)
