"""Check what the user passes, and bring it to the host."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import choose_backend
from latticemrf.imaging import masks
from latticemrf.imaging.grey import channels_last
from latticemrf.imaging.options import check_smoothness
from latticemrf.imaging.segmentation.cuts import Cutter
from latticemrf.imaging.segmentation.marks import Strokes

# The 8-bit image, the marks, and a few planes of labels and masks.
_BYTES_PER_PIXEL = 24
_FEW_LABELS = 63  # larger values are the shades of a soft brush
_SLACK = 0.1  # by which resizing can carry a probability past 0 or 1


class Hints(NamedTuple):
    """What the user has said about the object."""

    box: tuple[slice, slice] | None
    strokes: Strokes
    mask: Array | None


def take_photo(
    photo: ArrayLike, mask: ArrayLike | None, channel_axis: int | None, mask_name: str = "mask"
) -> tuple[Array, Array | None, Origin]:
    """Return the photo as ``(H, W, C)``, the pixels that count, and where it came from."""
    image, origin = masks.take_image(photo, "photo")
    height, width, _ = channels_last(image, "photo", channel_axis).shape
    require_memory(np, _BYTES_PER_PIXEL * height * width, f"segmenting {height}×{width} pixels")
    image = arrays.to_host(image)
    counted = masks.take_mask(mask, (height, width), image, mask_name)
    masks.require_finite_inside(image, "photo", counted, channel_axis, mask_name)
    return channels_last(image, "photo", channel_axis), counted, origin


def take_layer(value: ArrayLike, name: str, shape: tuple[int, int], counted: Array | None) -> Array:
    """Return a finite array that has one value for each pixel, and 0 for those left out."""
    layer, _ = arrays.take_in(value, name)
    if layer.shape != shape:
        raise ValueError(f"{name} must have the photo's size, shape {shape}, not {layer.shape}")
    layer = arrays.to_host(layer)
    masks.require_finite_inside(layer, name, counted)
    return masks.fill_left_out(layer, counted, 0)


def take_hints(
    shape: tuple[int, int],
    counted: Array | None,
    box: ArrayLike | None,
    foreground: ArrayLike | None,
    background: ArrayLike | None,
    mask: ArrayLike | None = None,
) -> Hints:
    window = None if box is None else _take_box(box, shape)
    strokes = take_both_strokes(foreground, background, shape, counted)
    if window is not None and counted is not None and not counted[window].any():
        raise ValueError("mask leaves out every pixel in the box")
    if window is None and mask is None and not len(strokes[1]):
        raise ValueError(
            f"there is no object stroke{'' if counted is None else ' inside mask'}: "
            "mark a pixel in foreground, or give a box"
        )
    first_mask = None if mask is None else _take_first_mask(mask, shape, counted)
    return Hints(window, strokes, first_mask)


def take_both_strokes(
    foreground: ArrayLike | None,
    background: ArrayLike | None,
    shape: tuple[int, int],
    counted: Array | None,
) -> Strokes:
    fore = _take_strokes(foreground, "foreground", shape, counted)
    back = _take_strokes(background, "background", shape, counted)
    if len(both := np.intersect1d(fore, back, assume_unique=True)):
        place = divmod(int(both[0]), shape[1])
        raise ValueError(f"foreground marks the pixel at index {place}, which is in background too")
    return back, fore


def _take_strokes(
    value: ArrayLike | None, name: str, shape: tuple[int, int], counted: Array | None
) -> Array:
    """Return the flat indices at which a mask is not 0. Warn if it looks like a label image."""
    if value is None:
        return np.zeros(0, np.intp)
    layer = take_layer(value, name, shape, counted)
    index = np.flatnonzero(layer.astype(bool, copy=False))
    values = layer[np.divmod(index, shape[1])]
    if values.size and 1 <= values.min() < values.max() <= _FEW_LABELS:
        warnings.warn(
            f"{name} holds labels up to {values.max():g}, and all but 0 count as its strokes. "
            f"To take one of them, pass a mask such as {name}=(labels == 1)",
            stacklevel=5,
        )
    return index


def _take_first_mask(value: ArrayLike, shape: tuple[int, int], counted: Array | None) -> Array:
    """Threshold flags, labels, probabilities, grey levels or scores."""
    layer = take_layer(value, "mask", shape, counted)
    if layer.dtype == bool:
        return layer
    low, high = float(layer.min()), float(layer.max())
    if low < -_SLACK or 1 + _SLACK < high <= _FEW_LABELS:
        return layer > 0
    return layer > max(high, 1) / 2


def _take_box(box: Any, shape: tuple[int, int]) -> tuple[slice, slice]:
    """Return the rows and the columns of a box that is not empty and lies in the photo."""
    sides = arrays.to_host(arrays.take_in(box, "box")[0])
    if sides.shape != (4,):
        raise ValueError(f"box must be four numbers (top, left, bottom, right), not {box!r}")
    checks.require_finite(sides, "box")
    checks.refuse_where(sides != np.floor(sides), sides, "box", "it must be a whole number")
    top, left, bottom, right = map(int, sides)
    described = f"box (top={top}, left={left}, bottom={bottom}, right={right})"
    if bottom <= top or right <= left:
        raise ValueError(f"{described} is empty: it needs top < bottom and left < right")
    if top < 0 or left < 0 or bottom > shape[0] or right > shape[1]:
        is_transposed = min(top, left) >= 0 and right <= shape[0] and bottom <= shape[1]
        raise ValueError(
            f"{described} reaches outside the image, which has {shape[0]} rows "
            f"and {shape[1]} columns" + (". Give y before x" if is_transposed else "")
        )
    return slice(top, bottom), slice(left, right)


def make_cutter(smoothness: float | None, backend: str | None, origin: Origin) -> Cutter:
    """Check the backend. If none is named and the photo is on the host, each cut picks its own."""
    smoothness, chosen = check_smoothness(smoothness), choose_backend(backend, origin, 0)
    return Cutter(smoothness, chosen.name if backend or origin.gpu is not None else None)
