"""How large the features are, from which the optimisers take their step sizes."""

from typing import Any

import numpy as np
from scipy import sparse

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.pieces import pieces


def feature_sizes(matrix: Any) -> Array:
    """Return the largest magnitude in each column, or 1 if that is 0."""
    sizes = np.zeros(matrix.shape[1], matrix.dtype)
    if sparse.issparse(matrix):
        np.maximum.at(sizes, matrix.indices, abs(matrix.data))
    else:
        for piece in pieces(matrix, matrix.shape[:1], matrix.shape[1]):
            sizes = np.maximum(sizes, arrays.to_host(abs(matrix[piece]).max(axis=0)))
    return np.where(sizes > 0, sizes, 1).astype(np.float64)


def features_a_token(matrix: Any, sizes: Array) -> float:
    """Return the mean squared length of a row, with each feature in units of its size."""
    sizes = sizes.astype(matrix.dtype)
    if sparse.issparse(matrix):
        parts = iter([matrix.data / sizes[matrix.indices]])
    else:
        sizes, rows = arrays.beside(sizes, matrix), pieces(matrix, matrix.shape[:1], len(sizes))
        parts = (matrix[piece] / sizes for piece in rows)
    return sum(float((part * part).sum(dtype=np.float64)) for part in parts) / int(matrix.shape[0])
