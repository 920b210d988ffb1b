"""Check what the user passes, and bring it to the host."""

import warnings
from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import choose_backend
from latticemrf.imaging import masks
from latticemrf.imaging.grey import channels_last
from latticemrf.imaging.segmentation.cuts import Cutter

# The 8-bit image, the marks, and a few planes of labels and masks.
_BYTES_PER_PIXEL = 24
_FEW_LABELS = 63  # larger values are the shades of a soft brush


def take_photo(
    photo: ArrayLike, mask: ArrayLike | None, channel_axis: int | None
) -> tuple[Array, Array | None, Origin]:
    """Return the photo as ``(H, W, C)``, the pixels that count, and where it came from."""
    image, origin = masks.take_image(photo, "photo")
    height, width, _ = channels_last(image, "photo", channel_axis).shape
    require_memory(np, _BYTES_PER_PIXEL * height * width, f"segmenting {height}×{width} pixels")
    image = arrays.to_host(image)
    counted = masks.take_mask(mask, (height, width), image)
    masks.require_finite_inside(image, "photo", counted, channel_axis)
    return channels_last(image, "photo", channel_axis), counted, origin


def take_layer(value: ArrayLike, name: str, shape: tuple[int, int], counted: Array | None) -> Array:
    """Return a finite array that has one value for each pixel, and 0 for those left out."""
    layer, _ = arrays.take_in(value, name)
    if layer.shape != shape:
        raise ValueError(f"{name} must have the photo's size, shape {shape}, not {layer.shape}")
    layer = arrays.to_host(layer)
    masks.require_finite_inside(layer, name, counted)
    return masks.fill_left_out(layer, counted, 0)


def take_strokes(
    value: ArrayLike | None, name: str, shape: tuple[int, int], counted: Array | None
) -> Array:
    """Return where a mask of strokes is not 0. Warn if it looks like a label image."""
    if value is None:
        return np.zeros(shape, bool)
    layer = take_layer(value, name, shape, counted)
    mask = layer != 0
    values = layer[mask]
    if values.size and 1 <= values.min() < values.max() <= _FEW_LABELS:
        warnings.warn(
            f"{name} holds labels up to {values.max():g}, and all but 0 count as its strokes. "
            f"To take one of them, pass a mask such as {name}=(labels == 1)",
            stacklevel=3,
        )
    return mask


def take_box(box: Any, shape: tuple[int, int]) -> tuple[slice, slice]:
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


def make_cutter(smoothness: float, backend: str | None, origin: Origin) -> Cutter:
    """Check the backend. If none is named and the photo is on the host, each cut picks its own."""
    chosen = choose_backend(backend, origin, 0)
    return Cutter(smoothness, chosen.name if backend or origin.gpu is not None else None)
