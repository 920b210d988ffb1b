"""Turn an image of any dtype and any number of channels into 256 shades of grey."""

import math
from dataclasses import dataclass

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array

N_SHADES = 256
LUMA = (0.2126, 0.7152, 0.0722)  # Rec. 709
# A fourth channel is taken for opacity and only breaks ties: ink is dark.
_LUMA = (*LUMA, -1e-6)
_MAX_COLOUR_PIXELS = 1 << 18


@dataclass(frozen=True)
class Grey:
    """An image as uint8 `shades`. `black` and `white` are in shades, and may lie out of range."""

    shades: Array
    two_valued: bool  # then the shades are 0 and 1
    black: float = 0.0
    white: float = 1.0

    @property
    def mid_grey(self) -> float:
        return (self.black + self.white) / 2


def channels_last(image: Array, name: str, channel_axis: int | None) -> Array:
    """Check the shape of one image, and return a view of shape ``(H, W, C)``."""
    if image.ndim not in (2, 3) or 0 in image.shape:
        raise ValueError(
            f"{name} must have shape (H, W) or (H, W, C), none of them 0, not {image.shape}"
        )
    if channel_axis is not None:
        channel_axis = checks.whole_number(channel_axis, "channel_axis", -3, 2)
    elif image.ndim == 3:
        raise ValueError(f"{name} must have shape (H, W) if channel_axis=None, not {image.shape}")
    if image.ndim == 2:
        return image[..., None]
    return arrays.namespace(image).moveaxis(image, channel_axis, -1)


def to_grey(image: Array) -> Grey:
    """Spread a finite ``(H, W, C)`` image over the shades, keeping most of its contrast."""
    xp = arrays.namespace(image)
    values, black, white = image[..., 0], 0.0, _white(image)
    if image.shape[2] > 1:
        values, black, white = _project(image, white)
    low, high = values.min(), values.max()
    if bool(low == high):
        return Grey(xp.full(values.shape, float(low) >= (black + white) / 2, np.uint8), True)
    bright = values == high
    if bool((bright | (values == low)).all()):
        return Grey(bright.astype(np.uint8, order="C"), True)

    darkest, brightest = _range_without_hot_pixels(values, float(low), float(high))
    half_span = max(brightest / 2 - darkest / 2, 1e-300)  # the whole span may overflow
    shades = xp.empty(values.shape, np.uint8)
    for rows in _bands(values):
        share = (values[rows].astype(np.float64) / 2 - darkest / 2) / half_span
        shades[rows] = xp.rint(xp.clip(share, 0, 1) * (N_SHADES - 1)).astype(np.uint8)
    ends = ((end / 2 - darkest / 2) / half_span * (N_SHADES - 1) for end in (black, white))
    return Grey(shades, False, *ends)


def _bands(image: Array) -> list[slice]:
    """Split the rows, so that float64 temporaries stay small."""
    step = max(1, (1 << 20) // image.shape[1])
    return [slice(top, top + step) for top in range(0, image.shape[0], step)]


def _white(image: Array) -> float:
    """Guess the value of white from the values, so that the dtype does not matter."""
    xp, stride = arrays.namespace(image), max(1, max(image.shape[:2]) // 64)
    values = image[::stride, ::stride, :3].astype(np.float64)
    usual = float(xp.sort(values.ravel())[values.size // 2])
    is_whole = bool((values == xp.floor(values)).all())
    if usual <= 1.5 and not (is_whole and float(values.max()) > 1):
        return 1.0
    return 255.0 if usual <= 1.5 * 255 else 65535.0


def _project(image: Array, white: float) -> tuple[Array, float, float]:
    """Project the colours onto the line along which they vary, and black and white too."""
    xp, (height, width, n_channels) = arrays.namespace(image), image.shape
    unit = max(abs(float(image.min())), abs(float(image.max()))) or 1.0
    brightness = np.array(_LUMA[:n_channels]) if n_channels in (3, 4) else np.ones(n_channels)
    brightness /= brightness.sum()

    stride = math.ceil(height * width / _MAX_COLOUR_PIXELS) | 1  # odd, to walk across the columns
    chosen = xp.arange(0, height * width, stride)
    colours, next_colours = (
        image[index // width, index % width].astype(np.float64) / unit
        for index in (chosen, xp.minimum(chosen + 1, height * width - 1))
    )
    mean = colours.mean(axis=0)
    colours -= mean
    # Noise drops out of the covariance of neighbours. The pixel's own share breaks ties.
    scatter = arrays.to_host(colours.T @ (next_colours - mean + 0.01 * colours)) / len(colours)
    spreads, axes = np.linalg.eigh(scatter + scatter.T)
    axis = axes[:, abs(spreads).argmax()] if abs(spreads).max() > 1e-20 else brightness
    axis = axis if axis @ brightness >= 0 else -axis

    values = xp.zeros((height, width), np.float64)
    for rows in _bands(image):
        for channel, share in enumerate(axis.tolist()):
            values[rows] += image[rows, :, channel].astype(np.float64) / unit * share
    mean = arrays.to_host(mean)
    gain = 1 / max(axis @ brightness, 1e-6)  # of the projection, for each unit of brightness
    black = float(mean @ axis - gain * (mean @ brightness))
    return values, black, black + float(gain) * white / unit


def _range_without_hot_pixels(values: Array, low: float, high: float) -> tuple[float, float]:
    """Narrow the range if lone pixels lie so far out that the rest would share a few shades."""
    xp = arrays.namespace(values)
    first, second = (
        (values[:, 1:], values[:, :-1]) if values.shape[1] > 1 else (values[1:], values[:-1])
    )
    pair_low, pair_high = (
        float(xp.maximum(first, second).min()),
        float(xp.minimum(first, second).max()),
    )
    span = pair_high - pair_low
    if span <= 0:
        return low, high
    return max(low, pair_low - span), min(high, pair_high + span)
