"""The coordinates in which the optimisers search, so that features need no scaling by hand."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.pieces import pieces
from latticemrf.backends.selection import Backend
from latticemrf.chain.crf.objective import Problem

_ALL = slice(None)
# Smaller features would call for weights that float32 cannot hold.
_LEAST_SIZE = 1e-20


class ScaledCoordinates:
    """A linear map from a position to weights, which changes no optimum.

    Each weight is divided by the size of its feature. The mean of dense features curves the loss
    far more than their spread does, so its direction is shrunk too. Unlike centring, that needs
    no bias feature. A column of a sparse matrix counts as dense if every token has it.
    """

    def __init__(self, problem: Problem, backend: Backend, c2: float) -> None:
        matrix, support = problem.matrix, problem.support
        self._xp, self._matrix = backend.xp, matrix
        self._means, spreads = _means_and_spreads(matrix)
        # A constant column must be free to cancel the others' means, so it counts as small.
        varies = spreads > 0
        offset = math.sqrt(1 + ((self._means[varies] / spreads[varies]) ** 2).sum())
        sizes = np.where(varies, spreads, np.where(self._means, abs(self._means) / offset, 1))
        # The penalty curves the loss even where a feature is tiny.
        floor = min(max(math.sqrt(c2), _LEAST_SIZE), 1)
        self._sizes = np.hypot(sizes, floor) / math.hypot(1, floor)
        by_weight = [1 / self._sizes[support.features()], np.ones(len(problem.transitions))]
        self.scales = backend.asarray(np.concatenate(by_weight))
        mean = self._means / self._sizes
        self._mean_length = length = math.sqrt((mean * mean).sum())
        if length > 1:
            offset_features = np.flatnonzero(mean)
            shrunk, places = support.select(offset_features)
            axis = mean[offset_features] / length * math.sqrt(1 - 1 / length)
            self._axis, self._shrunk, self._cells = map(
                backend.asarray, (axis, places, shrunk.cells())
            )
            self._shape = len(axis), support.n_labels

    def weights(self, position: Array, places: Array | slice = _ALL) -> Array:
        """Return the weights at `places`, given their own coordinates."""
        return self._shrink(position, places) * self.scales[places]

    def gradient(self, by_weight: Array, places: Array | slice = _ALL) -> Array:
        """Turn a gradient by the weights at `places` into one by their coordinates."""
        return self._shrink(by_weight * self.scales[places], places)

    def precondition(self, vector: Array, free: Array) -> Array:
        """Undo the means' curvature among the `free` coordinates, which `vector` holds.

        An L1 penalty needs coordinates that are only scaled, so its optimiser takes this in place
        of the shrinking. With means m, a vector x curves the loss by |x|² plus the squared spread
        of m'x over the labels. Raising every label's score alike is free, and the penalty often
        gains by it.
        """
        if self._mean_length <= 1:
            return vector
        whole = self._xp.zeros(len(self.scales))
        whole[free] = vector
        means, _ = self._split_means(free)
        return self._add_means(whole, means, -means)[free]

    def restrict(self, whole: Array, free: Array) -> Array:
        """Return the `free` coordinates, moved to make up for the mean score of the others."""
        if self._mean_length <= 1:
            return whole[free]
        return self._add_means(whole.copy(), *self._split_means(free))[free]

    def _split_means(self, free: Array) -> tuple[Array, Array]:
        """Return the means as tables of features by labels, at the free weights and at the rest."""
        xp, length = self._xp, self._mean_length
        is_free, table = xp.zeros(len(self.scales)), xp.zeros(self._shape)
        is_free[free] = 1
        table.reshape(-1)[self._cells] = is_free[self._shrunk]
        means = self._axis[:, None] * math.sqrt(length * (length + 1))
        return means * table, means * (1 - table)

    def _add_means(self, whole: Array, means: Array, factors: Array) -> Array:
        """Add to each label's weights the multiple of `means` that Woodbury's identity gives."""
        table = self._xp.zeros(self._shape)
        table.reshape(-1)[self._cells] = whole[self._shrunk]
        scores, slack = (factors * table).sum(axis=0), 1 / (1 + (means * means).sum(axis=0))
        table += means * slack * (scores - (slack * scores).sum() / slack.sum())
        whole[self._shrunk] = table.reshape(-1)[self._cells]
        return whole

    def features_per_token(self) -> float:
        """Return the mean squared length of a token's features, in these coordinates."""
        matrix = self._matrix
        if sparse.issparse(matrix):
            parts = iter(
                [(matrix.data - self._means[matrix.indices]) / self._sizes[matrix.indices]]
            )
        else:
            means, sizes = (arrays.beside(each, matrix) for each in (self._means, self._sizes))
            parts = ((matrix[piece] - means) / sizes for piece in _pieces(matrix))
        spread = sum(float((part * part).sum()) for part in parts) / int(matrix.shape[0])
        return spread + min(self._mean_length, 1) ** 2

    def _shrink(self, vector: Array, places: Array | slice) -> Array:
        if self._mean_length <= 1:
            return vector
        xp, table, vector = self._xp, self._xp.zeros(self._shape), vector.copy()
        # Every minibatch has the weights of dense features.
        indices = (
            self._shrunk if isinstance(places, slice) else xp.searchsorted(places, self._shrunk)
        )
        table.reshape(-1)[self._cells] = vector[indices]
        table -= self._axis[:, None] * xp.einsum("f,fl->l", self._axis, table)
        vector[indices] = table.reshape(-1)[self._cells]
        return vector


def _pieces(matrix: Array) -> Any:
    return pieces(matrix, matrix.shape[:1], matrix.shape[1])


def _means_and_spreads(matrix: Any) -> tuple[Array, Array]:
    """Return each column's centre, which is 0 if it is sparse, and its furthest value from that."""
    n_tokens, n_features = matrix.shape
    if not sparse.issparse(matrix):
        sums = matrix.sum(axis=0, dtype=np.float64)
        means, lows, highs = map(arrays.to_host, (sums / n_tokens, matrix.min(0), matrix.max(0)))
        return means, np.where(highs > lows, np.maximum(highs - means, means - lows), 0)
    largest = np.zeros(n_features, matrix.dtype)
    np.maximum.at(largest, matrix.indices, abs(matrix.data))
    means, spreads = np.zeros(n_features), largest.astype(np.float64)
    common = np.flatnonzero(np.bincount(matrix.indices) >= n_tokens)
    values = matrix[:, common].toarray()
    is_dense = values.all(axis=0)
    dense_means, dense_spreads = _means_and_spreads(values[:, is_dense])
    if dense_spreads.any():  # a bias alone has no offset to cancel
        means[common[is_dense]], spreads[common[is_dense]] = dense_means, dense_spreads
    return means, spreads
