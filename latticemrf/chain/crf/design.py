"""The linear map from state weights to emission scores, and its transpose, on a backend."""

from typing import Any, Protocol

import numpy as np
from scipy import sparse

from latticemrf.backends.arrays import Array
from latticemrf.backends.features import Compressed, SparseFeatures
from latticemrf.backends.selection import Backend
from latticemrf.chain.crf.support import Support


class Design(Protocol):
    """Weights and gradients are float64. Scores are of type `dtype`."""

    dtype: Any

    def emissions(self, weights: Array) -> Array: ...

    def gradient(self, by_emission: Array) -> Array: ...


def make_design(matrix: Any, support: Support, backend: Backend) -> Design:
    """Move a matrix of tokens by features to the backend."""
    kind = _SparseDesign if sparse.issparse(matrix) else _DenseDesign
    return kind(matrix, support, backend)


def drop_absent_features(matrix: Any, support: Support) -> tuple[Any, Support, Array]:
    """Return a matrix and a support without the unused columns, and the weights that are left."""
    if not sparse.issparse(matrix):
        return matrix, support, np.arange(len(support))
    present, indices = np.unique(matrix.indices, return_inverse=True)
    shape = matrix.shape[0], len(present)
    return sparse.csr_array((matrix.data, indices, matrix.indptr), shape), *support.select(present)


class _SparseDesign:
    def __init__(self, matrix: Any, support: Support, backend: Backend) -> None:
        def compress(lines: Any) -> Compressed:
            starts, indices = lines.indptr.astype(np.int64), lines.indices.astype(np.int32)
            return Compressed(*map(backend.asarray, (starts, indices, lines.data)))

        self.dtype, self._steps = matrix.dtype, backend.feature_steps
        self._features = SparseFeatures(
            backend.xp,
            compress(matrix),
            compress(matrix.tocsc()),
            backend.asarray(support.starts),
            backend.asarray(support.labels),
            support.n_labels,
        )

    def emissions(self, weights: Array) -> Array:
        return self._steps.emission_scores(self._features, weights.astype(self.dtype, copy=False))

    def gradient(self, by_emission: Array) -> Array:
        return self._steps.weight_gradient(self._features, by_emission)


class _DenseDesign:
    def __init__(self, matrix: Array, support: Support, backend: Backend) -> None:
        self.dtype, self._xp, self._matrix = matrix.dtype, backend.xp, backend.asarray(matrix)
        self._steps, self._shape = backend.feature_steps, (matrix.shape[1], support.n_labels)
        self._cells = backend.asarray(support.features() * support.n_labels + support.labels)

    def emissions(self, weights: Array) -> Array:
        table = self._xp.zeros(self._shape, self.dtype)
        table.reshape(-1)[self._cells] = weights
        return self._steps.dense_scores(self._matrix, table)

    def gradient(self, by_emission: Array) -> Array:
        return self._steps.dense_gradient(self._matrix, by_emission).reshape(-1)[self._cells]
