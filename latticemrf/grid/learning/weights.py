"""The weights of a grid CRF, in the whitened coordinates that training searches."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.learning.whitening import Whitening


class Weights(NamedTuple):
    """Host arrays that turn whitened features into a model, or a gradient with respect to them."""

    pixels: Array  # (L, F + 1): the last feature is 1
    edges: Array  # (G,) for Potts, or (kinds, L, L, G)

    @property
    def is_potts(self) -> bool:
        return bool(self.edges.ndim == 1)

    def flat(self) -> Array:
        return np.concatenate([self.pixels.ravel(), self.edges.ravel()], dtype=np.float64)

    def like(self, flat: Array) -> "Weights":
        """Give a flat vector these shapes."""
        pixels, edges = np.split(flat, [self.pixels.size])
        return Weights(pixels.reshape(self.pixels.shape), edges.reshape(self.edges.shape))


@dataclass(frozen=True)
class Coordinates:
    """The map from weights on whitened features to the user's weights."""

    pixels: Whitening
    edges: Whitening

    def coefficients(self, weights: Weights) -> tuple[Array, Array, Array]:
        """Return `coef_`, `intercept_` and `edge_coef_`."""
        coef = weights.pixels[:, :-1] @ self.pixels.matrix.T
        intercept = weights.pixels[:, -1] - coef @ self.pixels.centre
        return coef, intercept, weights.edges @ self.edges.matrix.T

    def penalty(self, weights: Weights) -> tuple[float, Weights]:
        """Return ``|coef_|^2 + |edge_coef_|^2``, and its gradient with respect to `weights`."""
        coef, _, edge_coef = self.coefficients(weights)
        by_pixels = np.pad(2 * coef @ self.pixels.matrix, ((0, 0), (0, 1)))
        gradient = Weights(by_pixels, 2 * edge_coef @ self.edges.matrix)
        return float((coef**2).sum() + (edge_coef**2).sum()), gradient
