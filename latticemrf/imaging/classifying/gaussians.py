"""One Gaussian for each class. Under a bias field, its mean moves away from black by the gain.

The parameters are on the host. Sums over pixels are taken where the pixels are.
"""

import math
from dataclasses import dataclass

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array

_LEAST_VARIANCE = 0.05  # where the noise's is 1. It keeps a class from shrinking onto one value.
# A class takes the pooled variance if its own is within this factor of it, and keeps its own if
# that is beyond the factor's square. Classes that share a variance cannot swallow each other.
_TIED_RATIO = 2.0


@dataclass(frozen=True)
class Gaussians:
    """`means` ``(L, C)``, and `whiteners` ``(L, C, C)`` W with ``W.T @ W = inv(covariance)``."""

    means: Array
    whiteners: Array
    black: Array

    def costs(self, values: Array, excess: Array | None) -> Array:
        """Return ``-log p`` ``(L, ...)`` of `values` ``(C, ...)``, up to a constant."""
        costs = arrays.namespace(values).empty((len(self.means), *values.shape[1:]), np.float32)
        for cost, mean, whitener in zip(costs, self.means, self.whiteners, strict=True):
            residuals = [each - centre for each, centre in zip(values, mean.tolist(), strict=True)]
            if excess is not None:
                for residual, signal in zip(residuals, (mean - self.black).tolist(), strict=True):
                    residual -= signal * excess
            cost[...] = -np.linalg.slogdet(whitener)[1]
            for row in (whitener / math.sqrt(2)).tolist():
                white = residuals[0] * row[0]
                for residual, factor in zip(residuals[1:], row[1:], strict=True):
                    white += residual * factor
                white *= white
                cost += white
        return costs

    def suggested_excess(self, values: Array, shares: Array) -> tuple[Array, Array]:
        """Return the excess gain that each pixel suggests times its precision, and that."""
        signals = (self.whiteners @ (self.means - self.black)[..., None])[..., 0]
        signals, whiteners, means = (
            arrays.beside(each, values) for each in (signals, self.whiteners, self.means)
        )
        residuals = whiteners @ (values - means[..., None])
        along = (signals[..., None] * residuals).sum(axis=1)
        return (shares * along).sum(axis=0), np.square(signals).sum(axis=1) @ shares


def fit_means(values: Array, masses: Array, excess: Array, black: Array) -> Array:
    """Return the means ``(L, C)`` of `values` ``(C, N)``, of which class l holds ``masses[l]``."""
    masses = (masses + 1e-30) * (1 + excess)  # a class that has died takes the mean of all
    sums = masses @ (values + excess * arrays.beside(black[:, None], values)).T
    return arrays.to_host(sums / (masses @ (1 + excess))[:, None])


def fit_gaussians(values: Array, masses: Array, excess: Array, black: Array) -> Gaussians:
    """Fit each class, with a variance that is tied to the others' unless it clearly differs."""
    means = fit_means(values, masses, excess, black)
    centres, signals = arrays.beside(np.stack([means, means - black])[..., None], values)
    residuals, totals = values - centres - signals * excess, arrays.to_host(masses.sum(axis=1))
    scatter = arrays.to_host((residuals * masses[:, None]) @ residuals.swapaxes(1, 2))
    totals = totals + 1e-30
    own = scatter / totals[:, None, None] + _LEAST_VARIANCE * np.eye(len(values))
    pooled = np.linalg.inv(np.linalg.cholesky(np.average(own, axis=0, weights=totals)))
    ratios, axes = np.linalg.eigh(pooled @ own @ pooled.T)
    ratios **= np.clip(2 - 2 * math.log(_TIED_RATIO) / abs(np.log(ratios)).clip(1e-9), 0, 1)
    return Gaussians(means, axes.swapaxes(1, 2) / np.sqrt(ratios)[..., None] @ pooled, black)
