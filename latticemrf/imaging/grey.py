"""Take in an image or a volume of any dtype and channels, and turn it into 256 shades of grey."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.imaging.access import IN_MEMORY, Access
from latticemrf.imaging.value_range import DataRange, ValueRange, find_range

N_SHADES = 256
# Codes that follow the shades, for pixels that must feed no estimate.
LEFT_OUT, DARK_OUTLIER, BRIGHT_OUTLIER = range(N_SHADES, N_SHADES + 3)
LUMA = (0.2126, 0.7152, 0.0722)  # Rec. 709
# A fourth channel is taken for opacity and only breaks ties: ink is dark.
_LUMA = (*LUMA, -1e-6)
_MAX_COLOUR_PIXELS = 1 << 18
# An axis this long is more likely a side than a list of channels.
_SHORTEST_SIDE = 16
MAX_COLOUR_CHANNELS = 4


@dataclass(frozen=True)
class Grey:
    """An image as `shades`: uint8, or uint16 if some are codes such as `LEFT_OUT`.

    `black` and `white` are in shades, and may lie out of range.
    """

    shades: Array
    two_valued: bool  # then the shades are 0 and 1
    black: float = 0.0
    white: float = 1.0

    @property
    def mid_grey(self) -> float:
        return (self.black + self.white) / 2


def with_codes(table: Array, left_out: Array, dark: Array, bright: Array) -> Array:
    """Extend a host table that has an entry for each shade, with one for each code."""
    return np.concatenate([table, np.array([left_out, dark, bright], table.dtype)])


def count_spatial_axes(
    image: Array,
    name: str,
    channel_axis: int | None,
    *,
    spacing: ArrayLike | None = None,
    box: ArrayLike | None = None,
    layers: Iterable[ArrayLike | None] = (),
) -> int:
    """Return 2 for an image and 3 for a volume, in a job that takes both.

    Only three axes with the default `channel_axis` leave a doubt. Three numbers in `spacing` or six
    in `box` then mean a volume. Failing that, up to four entries on the last axis are channels.
    More are settled by `spacing`, `box` or the `layers`, such as seeds and masks, which have one
    value for each pixel. The caller checks these arguments.
    """
    if image.ndim not in (2, 3, 4) or 0 in image.shape:
        raise ValueError(
            f"{name} must have shape (H, W) or (H, W, C), or (D, H, W) or (D, H, W, C) for a "
            f"volume, none of them 0, not {image.shape}"
        )
    if image.ndim != 3:
        return min(image.ndim, 3)
    if channel_axis is None:
        return 3
    if checks.whole_number(channel_axis, "channel_axis", -3, 2) != -1:
        return 2
    stated = (shape_of(spacing, "spacing"), shape_of(box, "box"))
    if stated[0] == (3,) or stated[1] == (6,):
        return 3
    if image.shape[2] <= MAX_COLOUR_CHANNELS or stated != (None, None):
        return 2
    shapes = [shape_of(layer, "a mask") for layer in layers if layer is not None]
    if shapes:
        return 3 if len(shapes[0] or ()) == 3 else 2
    if _seems_channels_first(image.shape):
        raise ValueError(
            f"{name} has shape {image.shape}, so its channels seem to come first: pass "
            f"channel_axis=0, or channel_axis=None if it is a volume, or channel_axis=2 if it does "
            f"have {image.shape[2]} channels"
        )
    # A few copies of one picture lose nothing by being merged.
    with arrays.device_of(image):
        is_ambiguous = image.shape[2] >= _SHORTEST_SIDE or bool((image != image[..., :1]).any())
    if is_ambiguous:
        raise ValueError(
            f"{name} has shape {image.shape}, so it may be a volume: pass channel_axis=None if it "
            f"is one, or channel_axis=2 if it does have {image.shape[2]:,} channels"
        )
    return 2


def shape_of(value: ArrayLike | None, name: str) -> tuple[int, ...] | None:
    """Return an argument's shape, without reading an array that is lazy or on a GPU."""
    if value is None:
        return None
    return tuple(value.shape if hasattr(value, "shape") else arrays.take_in(value, name)[0].shape)


def _seems_channels_first(shape: tuple[int, ...]) -> bool:
    return shape[0] <= MAX_COLOUR_CHANNELS and min(shape[1:]) >= _SHORTEST_SIDE


def channels_last(
    image: Array, name: str, channel_axis: int | None, access: Access = IN_MEMORY, n_axes: int = 2
) -> Array:
    """Check the shape of one image, and return a view of shape ``(H, W, C)``.

    A job that takes volumes passes the `n_axes` of `count_spatial_axes`, and may get
    ``(D, H, W, C)``. The others refuse them here.
    """
    if image.ndim not in (n_axes, n_axes + 1) or 0 in image.shape:
        raise ValueError(
            f"{name} must have shape (H, W) or (H, W, C), none of them 0, not {image.shape}"
            + (". Take a volume a slice at a time" if image.ndim == 4 else "")
        )
    if channel_axis is not None:
        channel_axis = checks.whole_number(channel_axis, "channel_axis", -n_axes - 1, n_axes)
    elif image.ndim > n_axes:
        cure = "Take a volume a slice at a time" if n_axes == 2 else "Name the axis of the channels"
        raise ValueError(
            f"{name} must have shape ({', '.join('DHW'[-n_axes:])}) if channel_axis=None, not "
            f"{image.shape}. {cure}"
        )
    if image.ndim == n_axes:
        return image[..., None]
    if channel_axis == -1 and _seems_channels_first(image.shape):
        raise ValueError(
            f"{name} has shape {image.shape}, so its channels seem to come first: pass "
            f"channel_axis=0, or channel_axis={n_axes} if it does have {image.shape[-1]} channels"
        )
    return access.namespace(image).moveaxis(image, channel_axis, -1)


def to_grey(
    image: Array,
    mask: Array | None = None,
    data_range: DataRange | None = None,
    access: Access = IN_MEMORY,
) -> Grey:
    """Spread an image ``(..., C)`` over the shades. Outliers and left-out pixels get codes."""
    xp, found = access.namespace(image), find_range(image, mask, data_range, access)
    usual = mask
    if found.has_outliers:
        inliers = ~found.outliers(image) if mask is None else mask & ~found.outliers(image)
        # A channel that is far from the others everywhere, as alpha may be, is no padding.
        usual = inliers if bool(access.fetch(inliers.any())[0]) else mask
    if usual is None:
        return _shades_of(image, found, None, access)

    first = np.unravel_index([int(access.fetch(usual.argmax())[0])], usual.shape)
    (pixel,) = access.fetch(access.pick(image, first))
    grey = _shades_of(xp.where(usual[..., None], image, pixel), found, usual, access)
    codes = np.uint16(LEFT_OUT)
    if found.has_outliers:
        is_bright = (image > np.float64(found.high)).any(axis=-1)
        codes = xp.where(is_bright, np.uint16(BRIGHT_OUTLIER), np.uint16(DARK_OUTLIER))
        codes = codes if mask is None else xp.where(mask, codes, np.uint16(LEFT_OUT))
    return replace(grey, shades=xp.where(usual, grey.shades.astype(np.uint16), codes))


def _shades_of(image: Array, found: ValueRange, usual: Array | None, access: Access) -> Grey:
    """Convert an image whose pixels outside `usual` copy one inside."""
    values, black, white = image[..., 0], found.black, found.white
    if image.shape[-1] > 1:
        values, black, white = _project(image, black, white, usual, access)
    low, high = (end.item() for end in access.fetch(values.min(), values.max()))
    if low == high or bool(access.fetch(((values == low) | (values == high)).all())[0]):
        is_dark = low == high and low < (black + white) / 2
        bright = values != high if is_dark else values == high
        return Grey(access.per_pixel(_as_shades, bright, np.uint8), True)

    darkest = float(low)
    half_span = max(high / 2 - darkest / 2, 1e-300)  # the whole span may overflow
    shades = access.per_pixel(partial(_spread, darkest, half_span), values, np.uint8)
    ends = ((end / 2 - darkest / 2) / half_span * (N_SHADES - 1) for end in (black, white))
    return Grey(shades, False, *ends)


def _as_shades(bright: Array) -> Array:
    return bright.astype(np.uint8, order="C")


def _spread(darkest: float, half_span: float, values: Array) -> Array:
    xp = arrays.namespace(values)
    shades = xp.empty(values.shape, np.uint8)
    for rows in _bands(values):
        with np.errstate(over="ignore", under="ignore"):
            share = (values[rows].astype(np.float64) / 2 - darkest / 2) / half_span
        shades[rows] = xp.rint(xp.clip(share, 0, 1) * (N_SHADES - 1)).astype(np.uint8)
    return shades


def _bands(image: Array) -> list[slice]:
    """Split the rows, so that float64 temporaries stay small."""
    step = max(1, (1 << 20) // math.prod(image.shape[1:]))
    return [slice(top, top + step) for top in range(0, image.shape[0], step)]


def _project(
    image: Array, black: float, white: float, usual: Array | None, access: Access
) -> tuple[Array, float, float]:
    """Project the colours onto the line along which they vary, and black and white too."""
    sides, n_channels = image.shape[:-1], image.shape[-1]
    n_pixels = math.prod(sides)
    brightness = np.array(_LUMA[:n_channels]) if n_channels in (3, 4) else np.ones(n_channels)
    brightness /= brightness.sum()

    stride = math.ceil(n_pixels / _MAX_COLOUR_PIXELS) | 1  # odd, to walk across the columns
    chosen = arrays.namespace(image).arange(0, n_pixels, stride)
    places = np.stack([chosen, np.minimum(chosen + 1, n_pixels - 1)])

    def picks(array: Array) -> list[Array]:
        return [access.pick(array, np.unravel_index(at, sides)) for at in places]

    if usual is not None:
        here, beside = (arrays.beside(each, places) for each in access.fetch(*picks(usual)))
        places = places[:, here & beside] if (here & beside).any() else places
    low, high, *pairs = access.fetch(image.min(), image.max(), *picks(image))
    unit = max(abs(float(low)), abs(float(high))) or 1.0
    colours, next_colours = (pixels.astype(np.float64) / unit for pixels in pairs)
    mean = colours.mean(axis=0)
    colours -= mean
    # Noise drops out of the covariance of neighbours. The pixel's own share breaks ties.
    scatter = arrays.to_host(colours.T @ (next_colours - mean + 0.01 * colours)) / len(colours)
    spreads, axes = np.linalg.eigh(scatter + scatter.T)
    axis = axes[:, abs(spreads).argmax()] if abs(spreads).max() > 1e-20 else brightness
    axis = axis if axis @ brightness >= 0 else -axis

    values = access.per_pixel(partial(_along, axis.tolist(), unit), image, np.float64)
    mean = arrays.to_host(mean)
    gain = 1 / max(axis @ brightness, 1e-6)  # of the projection, for each unit of brightness
    zero = float(mean @ axis - gain * (mean @ brightness))
    return values, zero + float(gain) * black / unit, zero + float(gain) * white / unit


def _along(axis: list[float], unit: float, image: Array) -> Array:
    values = arrays.namespace(image).zeros(image.shape[:-1], np.float64)
    for rows in _bands(image):
        for channel, share in enumerate(axis):
            values[rows] += image[rows, ..., channel].astype(np.float64) / unit * share
    return values
