"""Conjugate gradients for a sparse system."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array, on_gpu


@dataclass(frozen=True)
class _PaddedRows:
    """A GPU's matrix. cuSPARSE does not promise the same sums in every run."""

    entries: Array
    columns: Array
    on_diagonal: int

    def diagonal(self) -> Array:
        return self.entries[self.on_diagonal]

    def __matmul__(self, vector: Array) -> Array:
        return (self.entries * vector.take(self.columns)).sum(axis=0)


def sparse_matrix(entries: Array, columns: Array, on_diagonal: int) -> Any:
    """Return the matrix whose row i has ``entries[:, i]`` in ``columns[:, i]``, both ``(k, n)``.

    A column of n stands for no entry. ``entries[on_diagonal]`` is the diagonal.
    """
    n = entries.shape[1]
    if on_gpu(entries):
        return _PaddedRows(entries * (columns < n), columns % n, on_diagonal)

    from scipy import sparse  # slow to import

    is_used = n > columns.T
    starts = np.append(0, is_used.sum(axis=1).cumsum())
    starts = starts.astype(np.min_scalar_type(-max(starts[-1] + 1, 1 << 16)))  # int32 if it fits
    return sparse.csr_array((entries.T[is_used], columns.T[is_used], starts), shape=(n, n))


def solve(matrix: Any, residual: Array, tol: float, max_iter: int) -> Array:
    """Return x with ``matrix @ x = residual``, to a root mean square of `tol`, scaled by Jacobi.

    A cap on the iterations keeps the time linear in the pixels, and is no error.
    """
    inverse = 1 / matrix.diagonal()
    solution, residual = np.zeros_like(residual), residual.copy()
    direction, last = np.zeros_like(residual), 1.0
    for _ in range(max_iter):
        correction = inverse * residual
        size = _dot(residual, correction)
        if size <= tol**2 * len(residual):
            break
        direction *= size / last
        direction += correction
        image = matrix @ direction
        length, last = size / _dot(direction, image), size
        solution += length * direction
        residual -= length * image
    return solution


def _dot(first: Array, second: Array) -> float:
    """SciPy's `cg` would use BLAS, whose sums change with its number of threads."""
    return float(np.einsum("n,n->", first, second))
