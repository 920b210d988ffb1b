"""Turn a photo of any dtype and any number of channels into colours that can be compared."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from latticemrf.backends.arrays import Array, beside, namespace, to_host
from latticemrf.imaging.masks import fill_left_out
from latticemrf.imaging.segmentation.mixture import fixed_choice
from latticemrf.imaging.segmentation.sizes import (
    Shape,
    Spacing,
    cell_spacing,
    mask_to_host,
    resize,
    thumbnail_shape,
)
from latticemrf.imaging.segmentation.tone_curve import ToneCurve, fit_tone_curve
from latticemrf.imaging.value_range import DataRange, find_range
from latticemrf.imaging.windows import Window

_MAX_CHANNELS = 6
_SAMPLE_PIXELS = 1 << 16
_BAND_VALUES = 1 << 20
# Outliers are clipped to black or white, then moved this much further, to differ from content.
_OUTLIER_OFFSET = np.float32(50)
_GAMMA = np.arange(256) / 255
_LINEAR = np.where(_GAMMA > 0.04045, ((_GAMMA + 0.055) / 1.055) ** 2.4, _GAMMA / 12.92)
# From linear sRGB to XYZ relative to white, and from the cube roots of XYZ to CIELAB.
_TO_XYZ = np.array([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]])
_TO_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]])


@dataclass(frozen=True)
class ByteImage:
    """A uint8 image ``(H, W, C)`` or volume ``(D, H, W, C)`` of a few channels.

    If `is_rgb`, the first three are sRGB. `counted` marks the pixels in the caller's mask, and
    `usual` those of them that are not outliers. None stands for all.
    """

    pixels: Array
    is_rgb: bool
    counted: Array | None = None
    usual: Array | None = None
    spacing: Spacing = None

    @property
    def shape(self) -> Shape:
        return tuple(self.pixels.shape[:-1])

    def shape_within(self, n_pixels: float) -> Shape:
        """Return the shape of a thumbnail, which has about `n_pixels` if this is a photo."""
        return thumbnail_shape(self.shape, self.spacing, n_pixels)

    def select(self, read: Callable[[Array], Array]) -> "ByteImage":
        """Return the part that `read` takes from the pixels and from the masks."""
        counted, usual = (
            None if mask is None else read(mask) for mask in (self.counted, self.usual)
        )
        return replace(self, pixels=read(self.pixels), counted=counted, usual=usual)

    def on_host(self) -> "ByteImage":
        """Fetch an image, which should be small."""
        counted, usual = (
            None if mask is None else mask_to_host(mask) for mask in (self.counted, self.usual)
        )
        return replace(self, pixels=to_host(self.pixels), counted=counted, usual=usual)

    def crop(self, window: Window) -> "ByteImage":
        return self.select(lambda layer: layer[window])

    def shrink(self, shape: Shape) -> "ByteImage":
        """Average the counted pixels down to `shape`."""
        if shape == self.shape:
            return self
        planes = np.moveaxis(self.pixels, -1, 0)
        counted = usual = None
        if self.counted is None:
            pixels = np.stack([resize(plane, shape) for plane in planes], axis=-1)
            shares = np.float32(1)
        else:
            weights = self.counted.astype(np.float32)
            shares = resize(weights, shape)
            sums = np.stack([resize(plane * weights, shape) for plane in planes], axis=-1)
            pixels = np.rint(sums / np.maximum(shares, 1e-9)[..., None]).astype(np.uint8)
            counted = shares > 0
        if self.usual is not None:  # a hot pixel is lost in its cell's average
            usual = resize(self.usual.astype(np.float32), shape) > shares / 2
        spacing = cell_spacing(self.spacing, self.shape, shape)
        return ByteImage(pixels, self.is_rgb, counted, usual, spacing)

    def colours(self) -> Array:
        """Return the pixels as float32 ``(C, ...)``, with 100 from black to white."""
        planes = np.moveaxis(self.pixels, -1, 0)
        flat = planes.reshape(len(planes), -1)
        colours = flat.astype(np.float32, order="C") * np.float32(100 / 255) - 50
        if self.is_rgb:
            # skimage.color.rgb2lab has no table for 8 bits, and slows a job by 5 to 8%.
            linear, to_xyz, to_lab = (
                beside(table.astype(np.float32), flat) for table in (_LINEAR, _TO_XYZ, _TO_LAB)
            )
            xyz = to_xyz @ linear.take(flat[:3])
            roots = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
            colours[:3] = to_lab @ roots
            colours[0] -= 66  # centred, since the mixtures square these in float32
        if self.usual is not None:
            is_outlier = ~self.usual.ravel()
            colours[0][is_outlier] += np.copysign(_OUTLIER_OFFSET, colours[0][is_outlier])
        return colours.reshape(planes.shape)


def to_byte_image(
    image: Array,
    mask: Array | None,
    spacing: Spacing,
    data_range: DataRange | None,
    regions: Iterable[Array],
) -> ByteImage:
    """Convert an image ``(..., C)``. The result depends on its values, not its dtype.

    `regions` hold the flat indices, within `mask`, of what the caller wants told apart.
    """
    image = fill_left_out(image, mask)
    n_channels = image.shape[-1]
    if n_channels in (2, 4) and image[..., -1].min() == image[..., -1].max():
        image, n_channels = image[..., :-1], n_channels - 1  # a constant alpha says nothing
    if n_channels == 3 and all(np.array_equal(image[..., 0], image[..., c]) for c in (1, 2)):
        image, n_channels = image[..., :1], 1
    found, is_rgb = find_range(image, mask, data_range), n_channels in (3, 4)
    usual = mask
    if found.has_outliers:
        usual = ~found.outliers(image) if mask is None else mask & ~found.outliers(image)
    marked = (_sample(image, region) for region in regions if len(region))
    curve = fit_tone_curve(found, data_range is not None, marked)
    if image.dtype == np.uint8 and curve == ToneCurve(0, 255) and n_channels <= _MAX_CHANNELS:
        return ByteImage(image, is_rgb, mask, usual, spacing)
    projection = None
    if n_channels > _MAX_CHANNELS:
        projection = _main_axes(image, curve, usual if usual is None or usual.any() else mask)
    pixels = namespace(image).empty((*image.shape[:-1], min(n_channels, _MAX_CHANNELS)), np.uint8)
    step = max(1, _BAND_VALUES // image[0].size)
    for top in range(0, len(image), step):
        levels = curve.levels(image[top : top + step])
        if projection is not None:
            levels = (levels @ projection[0] + projection[1]).clip(0, 255)
        pixels[top : top + step] = levels
    return ByteImage(pixels, is_rgb and not curve.knots, mask, usual, spacing)


def _sample(image: Array, index: Array) -> Array:
    return to_host(image[np.unravel_index(fixed_choice(index), image.shape[:-1])])


def _places(shape: Shape, mask: Array | None) -> tuple[Array, ...]:
    """Return the coordinates of a sample from all over the mask."""
    if mask is not None:
        index = np.flatnonzero(mask)
        return np.unravel_index(index[:: math.ceil(len(index) / _SAMPLE_PIXELS)], shape)
    stride = math.ceil((math.prod(shape) / _SAMPLE_PIXELS) ** (1 / len(shape)))
    return tuple(np.mgrid[tuple(slice(0, side, stride) for side in shape)].reshape(len(shape), -1))


def _main_axes(image: Array, curve: ToneCurve, mask: Array | None) -> tuple[Array, Array]:
    """Return the matrix and offset that keep the directions in which regions differ most."""
    *rows, columns = (beside(at, image) for at in _places(image.shape[:-1], mask))
    next_columns = np.minimum(columns + 1, image.shape[-2] - 1)
    if mask is not None:
        next_columns = np.where(mask[*rows, next_columns], next_columns, columns)
    here, there = (curve.levels(image[*rows, at]) for at in (columns, next_columns))
    # Independent noise cancels in the covariance between neighbouring pixels.
    scatter = (here - here.mean(axis=0)).T @ (there - there.mean(axis=0))
    axes = beside(np.linalg.eigh(to_host(scatter + scatter.T))[1][:, -_MAX_CHANNELS:], image)
    projected = here @ axes
    first, last = projected.min(axis=0), projected.max(axis=0)
    gain = 255 / max(float((last - first).max()), 255)
    return gain * axes, 128 - gain * (first + last) / 2
