"""Check what the user passes, and bring it to the backend."""

import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.memory import require_memory
from latticemrf.backends.public_calls import warn
from latticemrf.backends.selection import Backend, choose_backend
from latticemrf.grid.neighbourhood import check_spacing
from latticemrf.imaging import masks
from latticemrf.imaging.grey import channels_last, count_spatial_axes
from latticemrf.imaging.segmentation.marks import Strokes
from latticemrf.imaging.segmentation.sizes import Shape, Spacing, cell_spacing
from latticemrf.imaging.windows import Window

# The 8-bit image, the marks, and a few planes of labels and masks.
_BYTES_PER_PIXEL = 24
_FEW_LABELS = 63  # larger values are the shades of a soft brush
_SLACK = 0.1  # by which resizing can carry a probability past 0 or 1
_BOX_SIDES = {
    2: ("top", "left", "bottom", "right"),
    3: ("front", "top", "left", "back", "bottom", "right"),
}


class Frame(NamedTuple):
    """The photo's size, the pixels that count, the argument that named them, and the backend."""

    shape: Shape
    spacing: Spacing
    counted: Array | None
    mask_name: str
    backend: Backend

    @property
    def inside(self) -> str:
        """The end of a message that says that no pixel is marked."""
        name = "mask" if self.mask_name == "mask" else f"the mask {self.mask_name}="
        return "" if self.counted is None else f" inside {name}"


class Hints(NamedTuple):
    """What the user has said about the object."""

    box: Window | None
    strokes: Strokes
    mask: Array | None


def take_photo(
    photo: ArrayLike,
    mask: ArrayLike | None,
    spacing: ArrayLike | None,
    channel_axis: int | None,
    backend: str | None,
    layers: Iterable[ArrayLike | None],
    box: ArrayLike | None = None,
    mask_name: str = "mask",
) -> tuple[Array, Frame, Origin]:
    """Return the photo on its backend with its channels last, its frame, and where it came from.

    The `box` and the `layers`, which have one value for each pixel, may show that it is a volume.
    """
    image, origin = masks.take_image(photo, "photo")
    # Four numbers settle nothing: they may be meant for every slice.
    deep_box = box if box is not None and arrays.take_in(box, "box")[0].shape == (6,) else None
    with arrays.device_of(image):
        n_axes = count_spatial_axes(
            image, "photo", channel_axis, spacing=spacing, box=deep_box, layers=[*layers, mask]
        )
    shape = channels_last(image, "photo", channel_axis, n_axes=n_axes).shape[:-1]
    sides = check_spacing(spacing, n_axes) or (1.0,) * n_axes
    size = "×".join(map(str, shape))
    chosen = choose_backend(backend, origin, math.prod(shape))
    with chosen.activate():
        require_memory(chosen.xp, _BYTES_PER_PIXEL * math.prod(shape), f"segmenting {size} pixels")
        image = chosen.asarray(image)
        counted = masks.take_mask(mask, shape, image, mask_name)
        masks.require_finite_inside(image, "photo", counted, channel_axis, mask_name)
    relative = None if sides == (1, 1) else cell_spacing(sides, shape, shape)
    pixels = channels_last(image, "photo", channel_axis, n_axes=n_axes)
    return pixels, Frame(shape, relative, counted, mask_name, chosen), origin


def take_layer(value: ArrayLike, name: str, frame: Frame) -> Array:
    """Return a finite array that has one value for each pixel, and 0 for those left out."""
    layer, _ = arrays.take_in(value, name)
    if layer.shape != frame.shape:
        may_be_volume = layer.ndim == 3 and layer.shape[:2] == frame.shape
        raise ValueError(
            f"{name} must have the photo's size, shape {frame.shape}, not {layer.shape}"
            + (". If the photo is a volume, pass channel_axis=None" if may_be_volume else "")
        )
    layer = frame.backend.asarray(layer)
    masks.require_finite_inside(layer, name, frame.counted, mask_name=frame.mask_name)
    return masks.fill_left_out(layer, frame.counted, 0)


def take_hints(
    frame: Frame,
    box: ArrayLike | None,
    foreground: ArrayLike | None,
    background: ArrayLike | None,
    mask: ArrayLike | None = None,
) -> Hints:
    window = None if box is None else _take_box(box, frame.shape)
    strokes = take_both_strokes(foreground, background, frame)
    if window is not None and frame.counted is not None and not frame.counted[window].any():
        raise ValueError(f"{frame.mask_name} leaves out every pixel in the box")
    if window is None and mask is None and not len(strokes[1]):
        raise ValueError(
            f"there is no object stroke{frame.inside}: mark a pixel in foreground, or give a box"
            + ("" if frame.mask_name == "mask" else " or a first mask")
        )
    first_mask = None if mask is None else _take_first_mask(mask, frame)
    return Hints(window, strokes, first_mask)


def take_both_strokes(
    foreground: ArrayLike | None, background: ArrayLike | None, frame: Frame
) -> Strokes:
    fore = _take_strokes(foreground, "foreground", frame)
    back = _take_strokes(background, "background", frame)
    both = fore[back[np.searchsorted(back, fore) % len(back)] == fore] if len(back) else back
    if len(both):
        place = tuple(map(int, np.unravel_index(int(both[0]), frame.shape)))
        raise ValueError(f"foreground marks the pixel at index {place}, which is in background too")
    return back, fore


def _take_strokes(value: ArrayLike | None, name: str, frame: Frame) -> Array:
    """Return the flat indices at which a mask is not 0. Warn if it looks like a label image."""
    if value is None:
        return frame.backend.xp.zeros(0, np.intp)
    layer = take_layer(value, name, frame)
    index = np.flatnonzero(layer.astype(bool, copy=False))
    values = layer[np.unravel_index(index, frame.shape)]
    if values.size and 1 <= values.min() < values.max() <= _FEW_LABELS:
        warn(
            f"{name} holds labels up to {values.max():g}, and all but 0 count as its strokes. "
            f"To take one of them, pass a mask such as {name}=(labels == 1)"
        )
    return index


def _take_first_mask(value: ArrayLike, frame: Frame) -> Array:
    """Threshold flags, labels, probabilities, grey levels or scores."""
    layer = take_layer(value, "mask", frame)
    if layer.dtype == bool:
        return layer
    low, high = float(layer.min()), float(layer.max())
    if low < -_SLACK or 1 + _SLACK < high <= _FEW_LABELS:
        return layer > 0
    return layer > max(high, 1) / 2


def _take_box(box: Any, shape: Shape) -> Window:
    """Return the span along each axis of a box that is not empty and lies in the photo."""
    sides, names, n_axes = (
        arrays.to_host(arrays.take_in(box, "box")[0]),
        _BOX_SIDES[len(shape)],
        len(shape),
    )
    if sides.shape != (len(names),):
        count = "four numbers" if n_axes == 2 else "six numbers for a volume,"
        raise ValueError(f"box must be {count} ({', '.join(names)}), not {box!r}")
    checks.require_finite(sides, "box")
    checks.refuse_where(sides != np.floor(sides), sides, "box", "it must be a whole number")
    numbers = list(map(int, sides))
    starts, stops = numbers[:n_axes], numbers[n_axes:]
    described = f"box ({', '.join(map('{}={}'.format, names, numbers))})"
    if any(map(operator.le, stops, starts)):
        needs = " and ".join(map("{} < {}".format, names, names[n_axes:]))
        raise ValueError(f"{described} is empty: it needs {needs}")
    if min(starts) < 0 or any(map(operator.gt, stops, shape)):
        is_transposed = min(starts) >= 0 and all(map(operator.le, stops[::-1], shape))
        slices = "" if n_axes == 2 else f"{shape[0]} slices, "
        raise ValueError(
            f"{described} reaches outside the image, which has {slices}{shape[-2]} rows "
            f"and {shape[-1]} columns"
            + (f". Give {' before '.join('zyx'[-n_axes:])}" if is_transposed else "")
        )
    return tuple(map(slice, starts, stops))
