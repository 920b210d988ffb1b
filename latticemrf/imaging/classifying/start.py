"""The first guess: k-means on a copy that is blurred as much as its noise asks for.

Its many small steps run on the host, on a sample.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array, to_host
from latticemrf.backends.cuda.scipy import scipy_for
from latticemrf.grid.subsampling import spread_choice
from latticemrf.imaging.classifying.bias import DEGREE, BiasBasis
from latticemrf.imaging.classifying.features import Features
from latticemrf.imaging.classifying.gaussians import Gaussians, fit_gaussians, fit_means

_SAMPLE_PIXELS = 1 << 13
_MOST_STEPS, _SETTLED_SHARE = 24, 0.005
# One start for each. Those above 1 look for rare classes: they favour far values as centres, and
# keep a small cluster from creeping into a large one.
_POWERS = (1, 1, 2, 4, 8)
_WIDEST_BLUR = 4.0
# The classes of the sharp image win if they explain its values better by this log-likelihood each.
_CLEAR_GAIN = 0.05


class _Clusters(NamedTuple):
    classes: Gaussians
    shares: Array  # (L, N): 1 where a class holds a pixel of the sample
    bias: Array | None
    excess: Array


def first_guess(
    features: Features, n_classes: int, spacing: tuple[float, ...] | None, has_bias: bool
) -> tuple[Array, Array | None]:
    """Return labels, and the coefficients of a bias field if there is one."""
    usual, shape = np.flatnonzero(features.usual), features.usual.shape
    values = _blurred(features, n_classes, spacing)
    # The extremes stand for an object that is too small for the sample.
    ends = [usual[pick(each.take(usual))] for each in values for pick in (np.argmin, np.argmax)]
    spread, extremes = spread_choice(usual, _SAMPLE_PIXELS), np.stack(ends)
    index, basis, rng = np.append(spread, extremes), None, np.random.default_rng(0)
    if has_bias:
        basis = BiasBasis(shape, np.append(_sorted_to_host(spread), to_host(extremes)))

    def sample_of(image: Array) -> Array:
        return to_host(image.reshape(len(image), -1).take(index, axis=1)).astype(np.float64)

    sharp = sample_of(features.values)

    def clusters_of(sample: Array) -> _Clusters:
        tries = (
            _k_means(
                sample,
                _spread_centres(sample, n_classes, power, rng),
                features.black,
                basis,
                power > 1,
            )
            for power in _POWERS
        )
        return min(tries, key=lambda clusters: _scatter(sharp, clusters))

    found = clusters_of(sharp)
    if values is not features.values:
        # Detail as fine as the pixels looks like noise, but the blur then merges its classes.
        smooth = clusters_of(sample_of(values))
        if _log_likelihood(sharp, found) > _log_likelihood(sharp, smooth) + _CLEAR_GAIN:
            values = features.values
        else:
            found = smooth
    excess = None if basis is None else basis.everywhere(found.bias, values)
    return found.classes.costs(values, excess).argmin(axis=0), found.bias


def _sorted_to_host(index: Array) -> Array:
    """Fetch the gaps between places, which take fewer bytes than the places."""
    gaps = np.diff(index, prepend=0)
    return to_host(gaps.astype(np.min_scalar_type(int(gaps.max())))).cumsum(dtype=np.intp)


def _scatter(sharp: Array, clusters: _Clusters) -> float:
    """Sum the squared residuals without the blur, which would reward a class for its own ramps."""
    black, excess = clusters.classes.black, clusters.excess
    classes = replace(clusters.classes, means=fit_means(sharp, clusters.shares, excess, black))
    return float((clusters.shares * classes.costs(sharp, excess)).sum())


def _log_likelihood(sample: Array, clusters: _Clusters) -> float:
    """Return the mean under a mixture with one Gaussian for each cluster."""
    classes = fit_gaussians(sample, clusters.shares, clusters.excess, clusters.classes.black)
    priors = np.log(clusters.shares.mean(axis=1, keepdims=True) + 1e-9)
    return float(np.logaddexp.reduce(priors - classes.costs(sample, clusters.excess)).mean())


def _blurred(features: Features, n_classes: int, spacing: tuple[float, ...] | None) -> Array:
    """Average enough pixels that the noise is small beside the steps between classes."""
    n_averaged, usual = features.noise_ratio * (2 * n_classes) ** 2, features.usual
    if n_averaged <= 1:
        return features.values
    # A Gaussian of width s averages 2 sqrt(pi) s pixels along an axis, and never more than it has.
    widths = np.geomspace(0.1, _WIDEST_BLUR, 100)[:, None] / (spacing or np.ones(usual.ndim))
    counts = (2 * math.sqrt(math.pi) * widths).clip(1, usual.shape).prod(axis=1)
    width = widths[abs(counts - n_averaged).argmin()].tolist()
    shares, *sums = (
        scipy_for(plane).gaussian_filter(plane, width, mode="constant", truncate=3)
        for plane in (usual.astype(np.float32), *(features.values * usual))
    )
    return np.where(usual, np.stack(sums) / np.maximum(shares, 1e-9), features.values)


def _spread_centres(sample: Array, n_classes: int, power: int, rng: np.random.Generator) -> Array:
    """Draw centres ``(L, C)`` that are likely to be far apart (Arthur and Vassilvitskii 2007)."""
    centres = [rng.choice(sample.T)]
    squares = np.full(sample.shape[1], np.inf)
    while len(centres) < n_classes:
        squares = np.minimum(squares, np.square(sample.T - centres[-1]).sum(axis=1))
        if not squares.any():
            raise ValueError(
                f"image has only {len(centres)} distinct value{'s' * (len(centres) > 1)}, apart "
                f"from outliers and left-out pixels, so it cannot be split into {n_classes} classes"
            )
        odds = (squares / squares.max()) ** power
        centres.append(rng.choice(sample.T, p=odds / odds.sum()))
    return np.array(centres)


def _k_means(
    sample: Array, centres: Array, black: Array, basis: BiasBasis | None, weighs_sizes: bool
) -> _Clusters:
    """Run Lloyd's algorithm. A bias field starts stiff, so as not to stray."""
    spheres = np.tile(np.eye(len(sample)), (len(centres), 1, 1))
    classes, excess, bias = Gaussians(centres, spheres, black), np.zeros(sample.shape[1]), None
    shares = np.zeros((len(centres), sample.shape[1]))
    for degree in range(1, 1 + (1 if basis is None else DEGREE)):
        for step in range(_MOST_STEPS):
            costs = classes.costs(sample, excess)
            if weighs_sizes:  # as in a mixture whose classes share one variance
                variance = 2 * costs.min(axis=0).mean() / len(sample)
                costs -= variance * np.log(shares.sum(axis=1, keepdims=True) + 1)
            before, shares = shares, (costs == costs.min(axis=0)).astype(np.float64)
            if basis is not None:
                suggested = classes.suggested_excess(sample, shares)
                bias = basis.fit(*suggested, np.ones_like(excess), degree)
                excess = basis.at_sample(bias)
            classes = Gaussians(fit_means(sample, shares, excess, black), spheres, black)
            if step and (shares != before).any(axis=0).mean() <= _SETTLED_SHARE:
                break
    return _Clusters(classes, shares, bias, excess)
