"""Gaussian mixtures of colours, one for each label, fitted together and without randomness."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array, beside, namespace
from latticemrf.grid.subsampling import spread_places

_N_SAMPLES = 1024
_EM_STEPS = 3
# An outlier is rare, and uniform over each channel's 100 units. Costs omit log sqrt(2 pi).
_COST_OF_OUTLIER = 6.0
_COST_OF_ANY_VALUE = math.log(100 / math.sqrt(2 * math.pi))


def monomials(colours: Array) -> Array:
    """Return 1, x_i and x_i x_j ``(M, ...)``, in which a Gaussian's log-density is linear."""
    products = [colours[i] * colours[j] for i, j in zip(*_pairs(len(colours)), strict=True)]
    return np.stack([np.ones_like(colours[0]), *colours, *products])


def spread_sample(mask: Array) -> Array:
    """Return a fixed number of flat indices from all over a mask that is not empty."""
    return fixed_choice(np.flatnonzero(mask))


def fixed_choice(index: Array) -> Array:
    """Return a fixed number of entries from all along `index`."""
    return index[beside(spread_places(_N_SAMPLES, len(index)), index)]


@dataclass(frozen=True)
class Mixtures:
    """Each component's weighted log-density, as `coefficients` ``(L, K, M)`` of the monomials.

    They are on the host. No colour costs more than `outlier_cost`, so one that no label has
    seen favours none.
    """

    coefficients: Array
    outlier_cost: float

    def select(self, labels: Array) -> "Mixtures":
        return Mixtures(self.coefficients[labels], self.outlier_cost)

    def costs(self, terms: Array, limit: float) -> Array:
        """Return ``-log p`` ``(L, N)`` from monomials ``(M, N)``, minus each pixel's smallest.

        No cost exceeds `limit`, so that colour alone never makes a pixel certain.
        """
        costs = namespace(terms).empty((len(self.coefficients), terms.shape[1]), np.float32)
        by_label = beside(self.coefficients.astype(np.float32), terms)
        for cost, coefficients in zip(costs, by_label, strict=True):
            largest, densities = _relative_densities(coefficients @ terms)
            cost[:] = -largest - np.log(densities.sum(axis=0))
        np.minimum(costs, self.outlier_cost, out=costs)
        return np.minimum(costs - costs.min(axis=0), limit)


def fit_mixtures(colours: Array, n_components: int, min_variance: float) -> Mixtures:
    """Fit each label's samples ``(C, L, N)`` by EM."""
    n_channels = len(colours)
    terms = monomials(colours.astype(np.float64)).swapaxes(0, 1)
    responsibilities = _split(terms, n_channels, n_components)
    for step in range(_EM_STEPS + 1):
        coefficients = _log_densities(
            *_gaussians(responsibilities, terms, n_channels), min_variance
        )
        if step < _EM_STEPS:
            _, responsibilities = _relative_densities((coefficients @ terms).astype(np.float32))
            responsibilities /= responsibilities.sum(axis=1, keepdims=True)
    return Mixtures(coefficients, n_channels * _COST_OF_ANY_VALUE + _COST_OF_OUTLIER)


@functools.cache
def _pairs(n_channels: int) -> tuple[Array, ...]:
    return np.triu_indices(n_channels)


def _relative_densities(logs: Array) -> tuple[Array, Array]:
    """Return the largest log-density over K of ``(..., K, N)``, and densities relative to it."""
    largest = logs.max(axis=-2)
    logs -= largest[..., None, :]
    return largest, np.exp(np.maximum(logs, -60, out=logs), out=logs)  # denormals are slow


def _split(terms: Array, n_channels: int, n_clusters: int) -> Array:
    """Halve the widest clusters across their main axes (Orchard and Bouman 1991).

    Return which of the samples each cluster holds, ``(L, K, N)``.
    """
    members = np.ones((len(terms), 1, terms.shape[2]), bool)
    labels = np.arange(len(terms))[:, None]
    while (n_missing := n_clusters - members.shape[1]) > 0:
        counts, means, covariances = _gaussians(members, terms, n_channels)
        variances, axes = np.linalg.eigh(covariances)
        widest = labels, np.argsort(-counts * variances[..., -1], kind="stable")[:, :n_missing]
        axis = axes[widest][..., -1]
        along = axis @ terms[:, 1 : 1 + n_channels] - (axis * means[widest]).sum(-1)[..., None]
        upper = members[widest] & (along > 1e-6)
        members[widest] &= ~upper
        members = np.concatenate([members, upper], axis=1)
    return members


def _gaussians(
    responsibilities: Array, terms: Array, n_channels: int
) -> tuple[Array, Array, Array]:
    """Return the count, mean and covariance of each component's share of the samples."""
    moments = responsibilities.astype(np.float64) @ terms.swapaxes(1, 2)
    counts = moments[..., 0] + 1e-30  # an empty component gets no weight
    moments /= counts[..., None]
    means, (first, second) = moments[..., 1 : 1 + n_channels], _pairs(n_channels)
    squares = np.empty((*counts.shape, n_channels, n_channels))
    squares[..., first, second] = squares[..., second, first] = moments[..., 1 + n_channels :]
    return counts, means, squares - means[..., :, None] * means[..., None, :]


def _log_densities(counts: Array, means: Array, covariances: Array, min_variance: float) -> Array:
    """Return the coefficients of the monomials, up to a constant that all labels share."""
    first, second = _pairs(means.shape[-1])
    covariances = covariances + min_variance * np.eye(means.shape[-1])
    precisions = np.linalg.inv(covariances)
    linear = (precisions @ means[..., None])[..., 0]
    spread = np.linalg.slogdet(covariances)[1] + (linear * means).sum(axis=-1)
    constant = np.log(counts / _N_SAMPLES) - spread / 2
    quadratic = precisions[..., first, second] * np.where(first == second, -0.5, -1.0)
    return np.concatenate([constant[..., None], linear, quadratic], axis=-1)
