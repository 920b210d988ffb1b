"""Bring an image's values into units in which its noise is about 1."""

from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array, beside, namespace, to_host
from latticemrf.grid.subsampling import spread_choice
from latticemrf.imaging.masks import fill_left_out
from latticemrf.imaging.value_range import DataRange, find_range

_SAMPLE_PIXELS = 1 << 15
_MAX_CHANNELS = 6
_LEAST_UNIT = 1 / 20  # of a channel's standard deviation, for one that has no noise
_MEDIAN_STEP = 0.954  # the median of |a - b| for two standard normal values


@dataclass(frozen=True)
class Features:
    """An image as float32 `values` ``(C, ...)``, in which `black` ``(C,)`` is no signal.

    `counted` marks the pixels in the caller's mask, and `usual` those of them that are not
    outliers. `noise_ratio` is the variance of the noise over that of the rest. `black` is on the
    host, and the other arrays lie beside the image.
    """

    values: Array
    black: Array
    counted: Array
    usual: Array
    noise_ratio: float


def to_features(pixels: Array, mask: Array | None, data_range: DataRange | None) -> Features:
    """Convert an image ``(..., C)``. Outliers are clipped to the range of the rest."""
    xp, pixels = namespace(pixels), fill_left_out(pixels, mask)
    found = find_range(pixels, mask, data_range)
    usual = counted = xp.ones(pixels.shape[:-1], bool) if mask is None else mask
    # A channel that is far from the others everywhere, as alpha may be, is no padding.
    if found.has_outliers and (inliers := counted & ~found.outliers(pixels)).any():
        usual = inliers
    low, high = np.clip([found.low, found.high], *(data_range or (-np.inf, np.inf))).tolist()
    half_span = max(high / 2 - low / 2, 1e-300)  # the whole span may overflow

    def from_0_to_1(channel: Array) -> Array:
        return (channel.astype(np.float64).clip(low, high) / 2 - low / 2) / half_span

    values = xp.empty((pixels.shape[-1], *usual.shape), np.float32)
    black = np.full(len(values), ((data_range or (0,))[0] / 2 - low / 2) / half_span)
    pairs = _neighbouring_pairs(usual)
    noises, spreads = np.empty((2, len(values)))
    for channel in range(len(values)):
        plane = from_0_to_1(pixels[..., channel])
        here, following = plane.take(pairs)
        noise, centre, spread = _noise_of(here, following), float(here.mean()), float(here.std())
        unit = max(noise, _LEAST_UNIT * (spread or 1))
        values[channel], black[channel] = (plane - centre) / unit, (black[channel] - centre) / unit
        noises[channel], spreads[channel] = noise / unit, spread / unit
    noise, total = float(noises @ noises), float(spreads @ spreads)
    noise_ratio = noises.max() ** 2 / max(total - noise, noise / 100, 1e-9)
    if len(values) > _MAX_CHANNELS:
        sample = values.reshape(len(values), -1)[:, pairs[0]].astype(np.float64)  # of mean 0
        axes = np.linalg.eigh(to_host(sample @ sample.T))[1].T[-_MAX_CHANNELS:].astype(np.float32)
        values, black = np.tensordot(beside(axes, values), values, 1), axes @ black
    return Features(values, black, counted, usual, float(noise_ratio))


def _neighbouring_pairs(usual: Array) -> Array:
    """Return the flat indices ``(2, N)`` of some pixels, and of the next along the longest axis."""
    here = spread_choice(np.flatnonzero(usual), _SAMPLE_PIXELS)
    place, axis = list(np.unravel_index(here, usual.shape)), int(np.argmax(usual.shape))
    place[axis] = place[axis] + 1
    following = namespace(here).ravel_multi_index(place, usual.shape, mode="clip")
    return np.stack([here, np.where(usual.take(following), following, here)])


def _noise_of(here: Array, following: Array) -> float:
    """Estimate the noise's standard deviation. A constant background says nothing about it."""
    values, counts = np.unique(here, return_counts=True)
    commonest = values[counts.argmax()]
    steps = abs(here - following)[(here != commonest) & (following != commonest)]
    return float(np.median(steps)) / _MEDIAN_STEP if len(steps) else 0.0
