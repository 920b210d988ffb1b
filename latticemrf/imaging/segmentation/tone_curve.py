"""Choose how a photo's values map onto 256 levels, so that the marked regions stay apart."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array, beside
from latticemrf.imaging.value_range import ValueRange

# Stretched 8-bit values can fall exactly halfway between two levels. Rounding just off the half
# gives the same image in floats the same levels.
_HALF = 0.501
_LEAST_FILL = 1 / 4  # a photo that fills less of its standard range is stretched
# In levels: a region is narrow if half of it spans less than the first, and it is crowded if
# `_RIVAL_SHARE` of another region lies within the second.
_NARROW, _NEAR = 6, 8
_RIVAL_SHARE = 0.15
_CENTRES_PER_REGION, _KNOTS_PER_CENTRE, _MAX_CENTRES = 8, 33, 64


@dataclass(frozen=True)
class ToneCurve:
    """A linear map from `low` and `high` to 0 and 255. Each channel's `knots` may then bend it."""

    low: float
    high: float
    knots: Sequence[tuple[Array, Array]] = ()

    def linear(self, values: Array) -> Array:
        """Return float64 from 0 to 255."""
        levels = values.astype(np.float64).clip(self.low, self.high)
        levels /= 2  # the whole span may overflow
        levels -= self.low / 2
        levels /= max(self.high / 2 - self.low / 2, 1e-300)
        levels *= 255
        return levels

    def levels(self, values: Array) -> Array:
        """Map ``(..., C)`` onto the whole numbers from 0 to 255."""
        levels = self.linear(values)
        for channel, knots in enumerate(self.knots):
            plane = levels[..., channel].copy()  # CuPy's `interp` needs it contiguous
            levels[..., channel] = np.interp(plane, *(beside(each, plane) for each in knots))
        levels += _HALF
        return np.floor(levels, out=levels)


def fit_tone_curve(found: ValueRange, is_given: bool, samples: Iterable[Array]) -> ToneCurve:
    """Fit a curve to a host sample ``(N, C)`` of each region that was marked.

    `is_given` says that the caller chose black and white.
    """
    ends = (found.black, found.white) if is_given or _fills(found) else (found.low, found.high)
    linear = ToneCurve(*ends)
    if found.has_8_bits:  # the levels lose nothing
        return linear
    regions = [linear.linear(sample) for sample in samples]
    spread = _least_crowded_spread(regions) if regions else None
    if spread is None:
        return linear
    shares = (np.arange(_CENTRES_PER_REGION) + 0.5) / _CENTRES_PER_REGION
    centres = np.sort(np.concatenate([np.quantile(each, shares, axis=0) for each in regions]), 0)
    centres = centres[:: -(-len(centres) // _MAX_CENTRES)]
    width = 1.5 * spread if spread > 1e-6 else 0.25
    return ToneCurve(*ends, [_magnifying_knots(channel, width) for channel in centres.T])


def _fills(found: ValueRange) -> bool:
    """Tell whether the photo lies in a standard range, and uses enough of it."""
    fits = found.is_clear and found.black <= found.low and found.high <= found.white
    return fits and found.high - found.low > _LEAST_FILL * (found.white - found.black)


def _least_crowded_spread(regions: Sequence[Array]) -> float | None:
    """Return the least interquartile range of a narrow region that is crowded or the only one."""
    pooled = np.concatenate(regions)
    owners = np.repeat(np.arange(len(regions)), [len(region) for region in regions])
    spreads = []
    for index, region in enumerate(regions):
        lower, middle, upper = np.quantile(region, [0.25, 0.5, 0.75], axis=0)
        if (spread := float((upper - lower).max())) < _NARROW:
            is_near = (abs(pooled - middle) < _NEAR).all(axis=1) & (owners != index)
            near_shares = np.bincount(owners, is_near) / np.bincount(owners)
            if len(regions) == 1 or near_shares.max() > _RIVAL_SHARE:
                spreads.append(spread)
    return min(spreads, default=None)


def _magnifying_knots(centres: Array, width: float) -> tuple[Array, Array]:
    """Return a rising curve that is steep within `width` of each centre, and logarithmic beyond."""
    offsets = width * np.sinh(np.linspace(-1, 1, _KNOTS_PER_CENTRE) * np.arcsinh(255 / width))
    places = np.unique(np.append(centres[:, None] + offsets, [0, 255]).clip(0, 255))
    heights = np.arcsinh((places[:, None] - centres) / width).sum(axis=1)
    return places, 255 * (heights - heights[0]) / (heights[-1] - heights[0])
