"""Conjugate gradients for a sparse system."""

from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array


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
