"""Gaussian mixtures of colours, fitted without randomness."""

from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array

MAX_SAMPLES = 1500
_EM_STEPS = 3


def monomials(colours: Array) -> Array:
    """Return 1, x_i and x_i x_j ``(M, N)``, in which a Gaussian's log-density is linear."""
    flat = colours.reshape(len(colours), -1)
    products = [flat[i] * flat[j] for i, j in zip(*_pairs(len(flat)), strict=True)]
    return np.stack([np.ones_like(flat[0]), *flat, *products])


def spread_sample(mask: Array) -> Array:
    """Return the flat indices of at most `MAX_SAMPLES` pixels from all over `mask`."""
    index = np.flatnonzero(mask)
    if len(index) <= MAX_SAMPLES:
        return index
    return index[np.arange(MAX_SAMPLES) * len(index) // MAX_SAMPLES]


@dataclass(frozen=True)
class Mixture:
    """Each component's weighted log-density, as `coefficients` ``(K, M)`` of the monomials."""

    coefficients: Array

    def cost(self, terms: Array) -> Array:
        """Return the negative log-density ``(N,)``, up to a constant, from monomials ``(M, N)``."""
        largest, shares = _relative_densities(self.coefficients.astype(terms.dtype) @ terms)
        return -largest - np.log(shares.sum(axis=0))


def fit_mixture(colours: Array, n_components: int, min_variance: float) -> Mixture:
    """Fit colours ``(C, N)``: split along principal axes (Orchard and Bouman 1991), then run EM."""
    colours = colours.astype(np.float64)
    terms = monomials(colours)
    clusters = _split(colours, n_components)
    moments = np.stack([terms[:, cluster].sum(axis=1) for cluster in clusters])
    for _ in range(_EM_STEPS):
        _, shares = _relative_densities(_coefficients(moments, len(colours), min_variance) @ terms)
        moments = (shares / shares.sum(axis=0)) @ terms.T
    return Mixture(_coefficients(moments, len(colours), min_variance))


def _pairs(n_channels: int) -> tuple[list[int], list[int]]:
    pairs = [(i, j) for i in range(n_channels) for j in range(i, n_channels)]
    return [i for i, _ in pairs], [j for _, j in pairs]


def _relative_densities(logs: Array) -> tuple[Array, Array]:
    largest = logs.max(axis=0)
    logs -= largest
    return largest, np.exp(np.maximum(logs, -60, out=logs), out=logs)  # denormals are slow


def _split(colours: Array, n_clusters: int) -> list[Array]:
    """Halve the widest cluster at its mean until there are enough, and return their indices."""

    def describe(index: Array) -> tuple[float, Array, Array]:
        centred = colours.take(index, axis=1)
        centred -= centred.sum(axis=1, keepdims=True) / len(index)
        spreads, axes = np.linalg.eigh(centred @ centred.T)
        return float(spreads[-1]), index, axes[:, -1] @ centred > 0

    clusters = [describe(np.arange(colours.shape[1]))]
    while len(clusters) < n_clusters:
        clusters.sort(key=lambda cluster: cluster[0])
        spread, index, upper = clusters[-1]
        if spread < 1e-3:
            break
        clusters[-1:] = describe(index[upper]), describe(index[~upper])
    return [index for _, index, _ in clusters]


def _coefficients(moments: Array, n_channels: int, min_variance: float) -> Array:
    """Turn each component's sums of the monomials into its log-density."""
    first, second = _pairs(n_channels)
    counts = moments[:, 0]
    averages = moments / counts[:, None]
    means = averages[:, 1 : 1 + n_channels]
    covariances = np.empty((len(moments), n_channels, n_channels))
    covariances[:, first, second] = covariances[:, second, first] = averages[:, 1 + n_channels :]
    covariances += min_variance * np.eye(n_channels) - means[:, :, None] * means[:, None]
    precisions = np.linalg.inv(covariances)
    linear = (precisions @ means[..., None])[..., 0]
    spread = np.linalg.slogdet(covariances)[1] + (linear * means).sum(axis=1)
    quadratic = precisions[:, first, second] * np.where(np.equal(first, second), -0.5, -1.0)
    return np.column_stack([np.log(counts / counts.sum()) - spread / 2, linear, quadratic])
