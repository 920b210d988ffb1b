"""How a two-level image became the one seen: flips, then Gaussian noise around each level."""

import math
from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.blank import is_blank
from latticemrf.imaging.flip_rate import FlipRates, estimate_flip_rates, explains_lone_pixels
from latticemrf.imaging.grey import Grey
from latticemrf.imaging.levels import Levels, count_by_context, fit_levels, with_full_ink

# Keeps every cost finite, and lets enough neighbours outvote any pixel.
_LEAST_FLIP_RATE = 1e-5
# A rarer "flip" may well be the dot of an i.
_LEAST_CERTAIN_RATE = 2e-3


@dataclass(frozen=True)
class Blank:
    """The image is one level under grey noise."""

    is_bright: bool


@dataclass(frozen=True)
class NoiseModel:
    """`rates` are those of the thresholded image, whether flips or grey noise cause them."""

    levels: Levels | None  # None for a two-valued image
    rates: FlipRates | None  # None if noise cannot explain the image


def fit_noise_model(grey: Grey, shades: Array, noise: float | None) -> NoiseModel | Blank:
    """Fit the model to `shades`, which are tiles of `grey`. A given `noise` sets both rates."""
    given = None if noise is None else FlipRates(noise, noise)
    if grey.two_valued:
        return NoiseModel(None, given or estimate_flip_rates(shades > 0))
    counts = count_by_context(shades)
    levels = fit_levels(counts)
    if is_blank(shades, counts, levels, grey):
        return Blank(float(shades.mean()) >= grey.mid_grey)
    rates = estimate_flip_rates(shades > threshold(levels))
    # If the errors that such noise would cause are missing, the greys are soft edges.
    if rates and levels.crossing_rate > max(10 * max(rates), 1e-3):
        levels = with_full_ink(levels, counts)
        rates = estimate_flip_rates(shades > threshold(levels))
    return NoiseModel(levels, given or rates)


def threshold(levels: Levels | None) -> int:
    """Return the brightest shade that is nearer to the dark level."""
    return 0 if levels is None else int(levels.midpoint)


def least_smoothness(shades: Array, levels: Levels | None, rates: FlipRates) -> float:
    """Return the weight that removes lone flips, or 0 if they are not what spoils the image.

    Four neighbours outvote a pixel only once the weight passes a quarter of its evidence.
    On thin strokes the best predicting weight falls short of that, and would change nothing.
    """
    rate = max(rates)
    mostly_flips = levels is None or levels.crossing_rate < rate / 10
    if rate < _LEAST_CERTAIN_RATE or not mostly_flips:
        return 0.0
    if not explains_lone_pixels(shades > threshold(levels), rates):
        return 0.0
    return 0.29 * math.log((1 - rate) / rate)


def costs_by_shade(levels: Levels | None, rates: FlipRates) -> Array:
    """Return -log P(shade | dark) and -log P(shade | bright), less the smaller, a row a shade."""
    flips, looks_bright = np.array(rates), np.arange(2.0)
    if levels is not None:
        if levels.crossing_rate > max(rates):
            levels = levels.with_crossing_rate(max(rates))
        # Flips make up the errors that the Gaussian noise does not.
        flips = (flips - levels.crossing_rate) / (1 - 2 * levels.crossing_rate)
        looks_bright = levels.bright_probabilities()
    flips = np.maximum(flips, _LEAST_FLIP_RATE)
    looks = np.stack([1 - looks_bright, looks_bright], axis=1)
    costs = -np.log((1 - flips) * looks + flips * looks[:, ::-1])
    return (costs - costs.min(axis=1, keepdims=True)).astype(np.float32)
