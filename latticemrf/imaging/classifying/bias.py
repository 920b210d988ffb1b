"""A smooth gain that multiplies the signal, as a polynomial (after Van Leemput et al. 1999)."""

import math

import numpy as np
from numpy.polynomial import legendre

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array

DEGREE = 3
_LEAST_GAIN = 0.05


class BiasBasis:
    """Products of Legendre polynomials on a grid, and their values at a sample of its pixels.

    A field is kept as its excess: the gain minus 1. Its coefficients are on the host.
    """

    def __init__(self, shape: tuple[int, ...], index: Array) -> None:
        self._by_axis = [legendre.legvander(np.linspace(-1, 1, side), DEGREE) for side in shape]
        degrees = np.indices((DEGREE + 1,) * len(shape)).reshape(len(shape), -1)
        self._degrees = np.hstack([degrees[:, degrees.sum(axis=0) == n] for n in range(DEGREE + 1)])
        factors = zip(self._by_axis, np.unravel_index(index, shape), self._degrees, strict=True)
        self._terms: Array = math.prod(
            arrays.beside(polynomials.T[degrees], index).take(places, axis=1)
            for polynomials, places, degrees in factors
        )

    def fit(self, excess: Array, precisions: Array, weights: Array, degree: int = DEGREE) -> Array:
        """Return coefficients by least squares, for a gain whose mean under `weights` is 1.

        Each pixel of the sample suggests an `excess`, which it gives times its precision.
        """
        terms = self._terms[: np.count_nonzero(self._degrees.sum(axis=0) <= degree)]
        normal = arrays.to_host((terms * (precisions * weights)) @ terms.T)
        target, totals = arrays.to_host(terms @ np.stack([excess * weights, weights], axis=1)).T
        coefficients = np.linalg.lstsq(normal, target, rcond=1e-7)[0]
        mean = coefficients @ totals / totals[0]  # the first term is 1
        coefficients[0] -= mean
        return coefficients / max(1 + mean, _LEAST_GAIN)

    def at_sample(self, coefficients: Array) -> Array:
        terms = self._terms[: len(coefficients)]
        return np.maximum(arrays.beside(coefficients, terms) @ terms, _LEAST_GAIN - 1)

    def everywhere(self, coefficients: Array, like: Array) -> Array:
        """Return the float32 excess on the whole grid, on the device of `like`."""
        field, xp = np.zeros((DEGREE + 1,) * len(self._by_axis), np.float32), arrays.namespace(like)
        field[*self._degrees[:, : len(coefficients)]] = coefficients
        field = arrays.beside(field, like)
        for polynomials in self._by_axis:
            field = xp.tensordot(field, arrays.beside(polynomials.astype(np.float32), like), (0, 1))
        return xp.maximum(field, np.float32(_LEAST_GAIN - 1))
