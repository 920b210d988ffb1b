"""Find the two levels of a grey image, and the spread of the noise around them."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.imaging.denoising.tiles import Tiles, around_each_pixel
from latticemrf.imaging.grey import N_SHADES

_N_CONTEXTS = 32
_MAX_EM_STEPS = 300
_LEAST_SIGMA = 1.0
# A histogram alone places the levels only if they are this many deviations apart.
_LEAST_GAP = 2.5
_DECISIVE_LOG_RATIO = 50
# The outer shades take in everything beyond them, since noisy images are often clipped.
_EDGES = np.concatenate([[-1e6], np.arange(N_SHADES - 1) + 0.5, [1e6]])
# Importing SciPy for its erfc would take longer than the whole fit.
_erfc = np.vectorize(math.erfc, otypes=[float])


@dataclass(frozen=True)
class Levels:
    """A pixel's shade is `dark` or `bright`, plus Gaussian noise of deviation `sigma`."""

    dark: float
    bright: float
    sigma: float

    @property
    def midpoint(self) -> float:
        return (self.dark + self.bright) / 2

    @property
    def crossing_rate(self) -> float:
        """The probability that the noise carries a pixel across the midpoint."""
        return NormalDist(self.midpoint, self.sigma).cdf(self.dark)

    def with_crossing_rate(self, rate: float) -> "Levels":
        sigma = (self.dark - self.midpoint) / NormalDist().inv_cdf(rate)
        return replace(self, sigma=sigma)

    def standard_edges(self) -> Array:
        """Return the borders of the shades in deviations from each level, ``(2, 257)``."""
        return (_EDGES - np.array([[self.dark], [self.bright]])) / self.sigma

    def likelihoods(self) -> Array:
        """Return P(shade | level), ``(2, 256)``."""
        edges = self.standard_edges()
        tails = _erfc(abs(edges) / math.sqrt(2)) / 2  # the smaller tail keeps its precision
        holds_level = (edges[:, :-1] < 0) & (edges[:, 1:] >= 0)
        masses = np.where(holds_level, 1 - tails[:, :-1] - tails[:, 1:], abs(np.diff(tails)))
        return np.maximum(masses, 1e-300)

    def bright_probabilities(self) -> Array:
        """Return P(bright | shade) for levels that are equally likely, ``(256,)``."""
        likelihoods = self.likelihoods()
        # Far from both levels, both likelihoods underflow, and the nearer level wins.
        is_brighter = np.arange(N_SHADES) > self.midpoint
        lost = likelihoods.max(axis=0) < 1e-280
        return np.where(lost, is_brighter, likelihoods[1] / likelihoods.sum(axis=0))


def count_by_context(tiles: Tiles) -> Array:
    """Count each shade at each brightness of the surrounding pixels, ``(contexts, 256)``."""
    xp, shades, usual = arrays.namespace(tiles.shades), tiles.shades, tiles.usual
    centres, context = _contexts(shades * usual)
    if not bool(usual.all()):
        is_usual, weights = _contexts(usual)
        kept = (is_usual > 0) & (weights > 0)
        if bool(kept.any()):
            centres, context = centres[kept], context[kept] * weights.max() // weights[kept]
        else:  # with no neighbours to go by, each pixel is its own context
            centres, context = (shades[usual].astype(np.int32) for _ in range(2))
    context -= context.min()
    context = context * _N_CONTEXTS // (context.max() + 1)
    cells = xp.bincount((context * N_SHADES + centres).ravel(), minlength=_N_CONTEXTS * N_SHADES)
    counts = arrays.to_host(cells.astype(np.int32)).reshape(_N_CONTEXTS, -1).astype(np.float64)
    return counts[counts.any(axis=1)]


def _contexts(tiles: Array) -> tuple[Array, Array]:
    """Return the inner pixels, and a sum of those around each in which the nearest weigh most."""
    centres, context = around_each_pixel(tiles, 2)
    _, near = around_each_pixel(tiles, 1)
    height, width = context.shape[1:]
    top, left = (near.shape[1] - height) // 2, (near.shape[2] - width) // 2
    return centres, context + 2 * near[:, top : top + height, left : left + width]


def fit_levels(counts: Array) -> Levels:
    """Fit two Gaussians by EM, with a mixing weight for each context if that serves.

    The histogram alone has one peak if ink is rare or noise is heavy. But among pixels with
    dark surroundings ink is common, and that pins its level. Clumped noise follows its
    surroundings too, and the fit may then split the paper in two. The histogram shows that up.
    """
    shades, totals = np.arange(N_SHADES), counts.sum(axis=1, keepdims=True)
    dark, bright = sorted([_leading_mean(counts), _leading_mean(counts[::-1])])
    means = counts @ shades[:, None] / totals
    sigma = math.sqrt((counts * (shades - means) ** 2).sum() / counts.sum())
    start = Levels(dark - 0.5, bright + 0.5, max(sigma, (bright - dark) / 8, _LEAST_SIGMA))
    best, best_score = _maximise_likelihood(counts, start)

    histogram = counts.sum(axis=0, keepdims=True)
    paper = float(np.searchsorted(histogram.cumsum(), histogram.sum() / 2))
    best_score += _DECISIVE_LOG_RATIO
    for ends in ((start.dark, paper + 0.5), (paper - 0.5, start.bright)):
        guess = Levels(min(ends), max(*ends, min(ends) + 1e-3), start.sigma)
        levels, score = _maximise_likelihood(histogram, guess)
        if score > best_score and levels.bright - levels.dark > _LEAST_GAP * levels.sigma:
            best, best_score = levels, score
    return best


def _maximise_likelihood(counts: Array, levels: Levels) -> tuple[Levels, float]:
    """Run EM from `levels`. Also return the log likelihood of the histogram of all contexts."""
    totals = counts.sum(axis=1, keepdims=True)
    means = counts @ np.arange(N_SHADES)[:, None] / totals
    bright_share = np.clip((means - levels.dark) / (levels.bright - levels.dark), 0.02, 0.98)
    # Salt and pepper: a share of the outer shades that follows neither level nor context.
    impulses = np.zeros(N_SHADES)
    impulses[[0, -1]] = counts[:, [0, -1]].sum(axis=0) / counts.sum() / 100
    for _ in range(_MAX_EM_STEPS):
        likelihoods = levels.likelihoods()
        sources = np.stack([1 - bright_share, bright_share]) * likelihoods[:, None]
        sources *= 1 - impulses.sum()
        density = sources.sum(axis=0) + impulses
        shared_out = counts * (sources / density)
        impulses = (counts * (impulses / density)).sum(axis=0) / counts.sum()
        sizes = shared_out.sum(axis=2, keepdims=True) + 1e-6
        bright_share, owned = sizes[1] / sizes.sum(axis=0), shared_out.sum(axis=1)
        before, levels = levels, _refit(levels, likelihoods, owned)
        moves = (
            levels.dark - before.dark,
            levels.bright - before.bright,
            levels.sigma - before.sigma,
        )
        if max(map(abs, moves)) < 2e-3:
            break
    dark, bright = sorted([levels.dark, levels.bright])
    score = counts.sum(axis=0) @ np.log((totals * density).sum(axis=0) / totals.sum())
    return Levels(dark, max(bright, dark + 1e-3), levels.sigma), float(score)


def with_full_ink(levels: Levels, counts: Array) -> Levels:
    """Move the rarer level out to where its pixels end, as befits a picture with soft edges."""
    below = counts.sum(axis=0).cumsum()
    n_dark = below[int(levels.midpoint)]
    n_bright = below[-1] - n_dark
    if n_dark < n_bright:
        return replace(levels, dark=float(np.searchsorted(below, 0.02 * n_dark)))
    return replace(levels, bright=float(np.searchsorted(below, below[-1] - 0.02 * n_bright)))


def _leading_mean(counts: Array) -> float:
    """Return the mean shade in the first contexts that together hold enough pixels."""
    enough = min(50, counts.sum() / 4)
    histogram = counts[: np.searchsorted(counts.sum(axis=1).cumsum(), enough) + 1].sum(axis=0)
    return float(histogram @ np.arange(N_SHADES) / histogram.sum())


def _refit(levels: Levels, likelihoods: Array, owned: Array) -> Levels:
    """Take the M step, given how many pixels of each shade each level owns."""
    edges = levels.standard_edges()
    density = np.exp(-(edges**2) / 2) / math.sqrt(2 * math.pi)
    # The first two moments of the standard noise within each shade.
    first = -np.diff(density) / likelihoods
    second = 1 - np.diff(edges * density) / likelihoods
    sizes = np.maximum(owned.sum(axis=1), 1e-9)
    old, pulls = np.array([levels.dark, levels.bright]), (owned * first).sum(axis=1)
    # Unbounded, a clean image's soft edges would pass for noise around levels far out of range.
    new = np.clip(old + levels.sigma * pulls / sizes, 0, N_SHADES - 1)
    shift = (new - old) / levels.sigma
    squares = (owned * second).sum() - 2 * shift @ pulls + shift**2 @ sizes
    sigma = levels.sigma * math.sqrt(max(squares, 0) / sizes.sum())
    return Levels(float(new[0]), float(new[1]), max(sigma, _LEAST_SIGMA))
