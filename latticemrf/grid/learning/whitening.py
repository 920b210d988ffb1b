"""Decorrelate features, so that their units and offsets cannot stall an optimiser."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.pieces import pieces

# A mixture of standardised features with less variance than this is rounding, and gets no weight.
_LEAST_VARIANCE = 1e-11


@dataclass(frozen=True)
class Whitening:
    """The map ``(x - centre) @ matrix``. Weights v on its result are ``v @ matrix.T`` on x."""

    centre: Array
    matrix: Array
    spreads: Array  # each feature's root mean square about the centre

    def planes(self, features: Array, out: Array) -> None:
        """Whiten ``(*sides, F)`` into `out`, of shape ``(F, *sides)``."""
        centre, matrix = arrays.beside(self.centre, out), arrays.beside(self.matrix.T, out)
        for (rows,) in pieces(out, features.shape[:1], math.prod(features.shape[1:])):
            values = arrays.beside(features[rows], out) - centre
            out[:, rows] = (matrix @ values.reshape(-1, len(centre)).T).reshape(out[:, rows].shape)


def find_whitening(features: Sequence[Array], c2: float, *, centred: bool) -> Whitening:
    """Whiten arrays ``(*sides, F)``. The penalty's curvature is included, to limit the gain."""
    width = features[0].shape[-1]
    count, centre = max(1, sum(array.size for array in features) // width), np.zeros(width)
    with np.errstate(over="ignore", invalid="ignore"):
        if centred:  # starting from one pixel leaves a constant feature at exactly 0
            centre = arrays.to_host(features[0][(0,) * (features[0].ndim - 1)]).astype(np.float64)
            sums = (arrays.to_host(rows.sum(axis=0)) for rows in _rows(features, centre))
            centre = centre + sum(sums) / count
        products = (arrays.to_host(rows.T @ rows) for rows in _rows(features, centre))
        moments = sum(products, np.zeros((width, width))) / count
    if not np.isfinite(moments).all():
        raise ValueError("X has features too large for float64 to square: scale them down")
    curvature = moments + 2 * c2 / count * np.eye(width)
    sizes = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1))
    variances, axes = np.linalg.eigh(curvature / np.outer(sizes, sizes))
    gains = (variances > _LEAST_VARIANCE) / np.sqrt(np.maximum(variances, _LEAST_VARIANCE))
    matrix = (axes * gains) @ axes.T / sizes[:, None]
    return Whitening(centre, matrix, np.sqrt(moments.diagonal()))


def _rows(features: Sequence[Array], centre: Array) -> Iterator[Array]:
    for array in features:
        with arrays.device_of(array):
            for piece in pieces(array, array.shape[:1], math.prod(array.shape[1:])):
                yield array[piece].reshape(-1, len(centre)) - arrays.beside(centre, array)
