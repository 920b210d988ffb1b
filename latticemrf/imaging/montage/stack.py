"""Check the photos, masks and strokes, and hold them where the work is done."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.imaging.grey import channels_last
from latticemrf.imaging.masks import take_image, take_mask
from latticemrf.imaging.montage.tones import Scale, find_scale
from latticemrf.imaging.value_range import DataRange, ValueRange, find_shared_range

Region = tuple[slice, slice]
_RGBA = 4
_FINITE_RULE = "it must be finite, or left out with mask=, or with masks= for one photo"
# An array this large in its first two axes, and 3 or 4 long in its last, is one colour photo.
_SURELY_ONE_PHOTO = 16


@dataclass(frozen=True)
class Stack:
    """L photos of shape ``(H, W, C)`` and one dtype, which are 0 wherever they do not cover."""

    photos: list[Array]
    covers: Array  # bool (L, H, W)
    usable: Array  # bool (L, H, W): covered, and not an outlier
    values: ValueRange  # of the covered colours
    scale: Scale

    @property
    def shape(self) -> tuple[int, int]:
        return self.covers.shape[1], self.covers.shape[2]

    @property
    def has_alpha(self) -> bool:
        return bool(self.photos[0].shape[2] == _RGBA)

    @property
    def n_colours(self) -> int:
        return int(self.photos[0].shape[2]) - self.has_alpha

    def planes(self, label: int, where: Region | tuple[Array, Array]) -> Array:
        """Return the colour values of part of a photo, with the colour axis first."""
        return np.moveaxis(self.photos[label][where], -1, 0)[: self.n_colours]

    def colours(self, label: int, where: Region) -> Array:
        """Return `planes` as float32 tones, which are 0 where the photo does not cover."""
        tones = self.scale.tones(self.planes(label, where))
        tones *= self.covers[label][where]
        return tones

    def measured(self, label: int, where: Region) -> Array:
        """Return where a photo shows the scene, and neither padding nor a broken pixel.

        An outlier within the standard range, such as 0 to 255, may be a real glint.
        """
        usable, covers = self.usable[label][where], self.covers[label][where]
        if not (self.values.has_outliers and self.values.is_clear):
            return usable
        planes = self.planes(label, where)
        black, white = np.float64(self.values.black), np.float64(self.values.white)
        return usable | covers & ((planes > black) & (planes <= white)).all(axis=0)

    def as_pixels(self, values: Array) -> Array:
        """Round and clip values in the photos' units to their dtype.

        Floats stay from 0 to 1 if the photos do.
        """
        dtype = self.photos[0].dtype
        if dtype.kind == "b":
            return values > 0.5
        if dtype.kind == "f":
            largest = np.finfo(dtype).max
            is_unit = self.values.low >= 0 and self.values.high <= 1
            return np.clip(values, *((0, 1) if is_unit else (-largest, largest))).astype(dtype)
        limits = np.iinfo(dtype)
        # As a float, the largest 64-bit integer rounds up and out of range.
        top = np.nextafter(float(limits.max), 0) if dtype.itemsize == 8 else limits.max
        return np.clip(np.rint(values), limits.min, top).astype(dtype)


def check_photos(photos: ArrayLike, channel_axis: int | None) -> tuple[list[Array], Origin, bool]:
    """Return photos of shape ``(H, W, C)``, their origin, and whether they had channels."""
    if hasattr(photos, "shape"):
        _require_stack(tuple(photos.shape))
    taken = [take_image(photo, f"photos[{k}]") for k, photo in _numbered(photos, "photos")]
    if not taken:
        raise ValueError("photos is empty: give at least one photo")
    first, origin = taken[0]
    dtype, checked = first.dtype.newbyteorder("="), []
    for k, (photo, _) in enumerate(taken):
        pixels = channels_last(photo, f"photos[{k}]", channel_axis)
        if photo.shape != first.shape:
            raise ValueError(
                f"photos must have the same size and channels, but photos[0] has shape "
                f"{first.shape} and photos[{k}] has shape {photo.shape}"
            )
        if photo.dtype.newbyteorder("=") != dtype:
            raise TypeError(
                f"photos must have the same dtype, but photos[0] is {dtype} and photos[{k}] is "
                f"{photo.dtype}: convert them, for example with skimage.util.img_as_float"
            )
        checked.append(pixels.astype(dtype, copy=False))
    return checked, origin, first.ndim == 3


def check_mask(mask: ArrayLike | None, photos: list[Array]) -> Array | None:
    """Return where the result's pixels count, or None if all do."""
    if mask is None:
        return None
    shape = photos[0].shape[:2]
    is_list_of_planes = isinstance(mask, list | tuple) and mask and getattr(mask[0], "ndim", 0) == 2
    if is_list_of_planes or arrays.take_in(mask, "mask")[0].shape[1:] == shape:
        raise ValueError(
            f"mask must be one array of shape {shape}, which all the photos share. "
            "Pass one mask for each photo as masks="
        )
    return take_mask(mask, shape, photos[0])


def check_coverage(photos: list[Array], masks: ArrayLike | None, mask: Array | None) -> Array:
    """Return where each photo has pixels, by its own mask, the shared one and its alpha."""
    shape = photos[0].shape[:2]
    covers = arrays.namespace(photos[0]).ones((len(photos), *shape), bool)
    if getattr(masks, "shape", None) == shape:
        raise ValueError(
            f"masks must hold one mask for each of the {len(photos)} photos. "
            "Pass a mask that they share as mask="
        )
    if masks is not None:
        numbered = _numbered(masks, "masks")
        if len(numbered) != len(photos):
            raise ValueError(
                f"masks must hold one mask for each of the {len(photos)} photos, "
                f"not {len(numbered)}"
            )
        for k, own in numbered:
            covers[k] = _plane(own, f"masks[{k}]", covers) != 0
    if mask is not None:
        covers &= mask
    for k, photo in enumerate(photos):
        if photo.dtype.kind == "f" and not np.isfinite(photo).all():
            if photo.shape[2] == _RGBA:
                covers[k] &= photo[..., -1] != 0
            bad = ~np.isfinite(photo) & covers[k, ..., None]
            if photo.shape[2] == 1:
                bad, photo = bad[..., 0], photo[..., 0]
            checks.refuse_where(bad, photo, f"photos[{k}]", _FINITE_RULE)
        if photos[k].shape[2] == _RGBA:
            covers[k] &= photos[k][..., -1] > 0
    return covers


def check_strokes(strokes: ArrayLike | None, covers: Array, mask: Array | None) -> Array:
    """Return the label that each pixel is pinned to, or -1. Left-out pixels have none."""
    if strokes is None:
        return arrays.namespace(covers).full(covers.shape[1:], -1, np.int32)
    marks, count = _plane(strokes, "strokes", covers), len(covers)
    if mask is not None:
        marks = marks * mask
    unknown = (marks < 0) | (marks > count)
    if marks.dtype.kind == "f":
        unknown |= np.floor(marks) != marks
    rule = f"there is no such photo. Use 0 for unmarked, and 1 to {count} for the photos"
    checks.refuse_where(unknown, marks, "strokes", rule)
    pins = marks.astype(np.int32) - 1
    rule = "that photo, counted from 1, does not cover the pixel"
    checks.refuse_where(pinned_outside(pins, covers), marks, "strokes", rule)
    return pins


def pinned_outside(pins: Array, covers: Array) -> Array:
    """Return where a pixel is pinned to a photo that does not cover it."""
    outside, marked = np.zeros_like(pins, bool), pins >= 0
    outside[marked] = ~covers[(pins[marked], *np.nonzero(marked))]
    return outside


def make_stack(photos: list[Array], covers: Array, data_range: DataRange | None) -> Stack:
    """Set uncovered pixels to 0, and find the range and the outliers of the covered ones."""
    n_colours = 3 if photos[0].shape[2] == _RGBA else None
    blanked, parts = [], []
    for photo, cover in zip(photos, covers, strict=True):
        is_whole = cover.all()
        if not is_whole:
            photo = photo.copy()
            photo[~cover] = 0
        if cover.any():
            parts.append((photo[..., :n_colours], None if is_whole else cover))
        blanked.append(photo)
    values = find_shared_range(parts or [(np.zeros((1, 1, 1)), None)], data_range)
    colours, usable = [photo[..., :n_colours] for photo in blanked], covers
    if values.has_outliers:
        usable = covers & ~np.stack([values.outliers(photo) for photo in colours])
    scale = Scale(*data_range) if data_range else find_scale(colours, usable, values)
    return Stack(blanked, covers, usable, values, scale)


def _require_stack(shape: tuple[int, ...]) -> None:
    one_photo = len(shape) == 3 and shape[2] in (3, 4) and min(shape[:2]) >= _SURELY_ONE_PHOTO
    if one_photo or len(shape) not in (3, 4):
        raise ValueError(
            "photos must be a sequence of photos, or a stack of shape (L, H, W) or (L, H, W, C), "
            f"not an array of shape {shape}. Put a single photo in a list"
        )


def _numbered(images: ArrayLike, name: str) -> list[tuple[int, ArrayLike]]:
    if getattr(images, "ndim", 0):
        return [(k, images[k]) for k in range(len(images))]
    if isinstance(images, str | bytes | np.ndarray) or not isinstance(images, Iterable):
        raise TypeError(f"{name} must be a sequence of arrays, not {type(images).__name__}")
    return list(enumerate(images))


def _plane(value: ArrayLike, name: str, covers: Array) -> Array:
    plane, shape = arrays.beside(arrays.take_in(value, name)[0], covers), covers.shape[1:]
    if plane.shape != shape:
        raise ValueError(f"{name} must have the photos' size, shape {shape}, not {plane.shape}")
    checks.require_finite(plane, name)
    return plane
