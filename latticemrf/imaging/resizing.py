"""Resize a plane with Pillow, or on the GPU with Pillow's weights and rounding."""

import math
from typing import Literal

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array

Method = Literal["box", "bilinear", "bicubic"]

_SUPPORTS = {"box": 0.5, "bilinear": 1.0, "bicubic": 2.0}
_FIXED_POINT = 1 << 22  # the weight 1, where Pillow works on bytes


def resize_plane(
    plane: Array, shape: tuple[int, ...], method: Method, extent: tuple[float, float] | None = None
) -> Array:
    """Resize the first `extent` rows and columns of uint8 or float32. The default is all.

    On the GPU there may be more than two axes.
    """
    lengths = extent or plane.shape
    if arrays.on_gpu(plane):
        for axis in reversed(range(plane.ndim)):
            if not shape[axis] == lengths[axis] == plane.shape[axis]:
                taps = _taps(plane.shape[axis], lengths[axis], shape[axis], method)
                plane = _filter_along(plane, axis, *taps)
        return plane

    from PIL import Image

    picture, box = Image.fromarray(np.ascontiguousarray(plane)), (0, 0, lengths[1], lengths[0])
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling[method.upper()], box))


def _taps(side: int, length: float, new_side: int, method: Method) -> tuple[Array, Array]:
    """Return the places and the weights ``(taps, new_side)`` of the pixels that make each one."""
    step = length / new_side
    width = max(step, 1.0)
    reach, centres = _SUPPORTS[method] * width, (np.arange(new_side) + 0.5) * step
    first, stop = ((centres + end + 0.5).astype(int).clip(0, side) for end in (-reach, reach))
    places = first + np.arange(2 * math.ceil(reach) + 1)[:, None]
    weights = _kernel((places - centres + 0.5) * (1 / width), method) * (places < stop)
    used = weights.any(axis=1)
    return places[used].clip(0, side - 1).astype(np.int32), weights[used] / weights.sum(axis=0)


def _kernel(offsets: Array, method: Method) -> Array:
    if method == "box":
        return 1.0 * ((offsets > -0.5) & (offsets <= 0.5))
    x = abs(offsets)
    if method == "bilinear":
        return np.maximum(1 - x, 0)
    # Keys's cubic, with a = -1/2.
    return np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((5 - x) * x - 8) * x + 4) / 2 * (x < 2))


def _filter_along(values: Array, axis: int, places: Array, weights: Array) -> Array:
    is_bytes = values.dtype == np.uint8
    if is_bytes:
        weights = np.trunc(weights * _FIXED_POINT + np.copysign(0.5, weights)).astype(np.int32)
    weights = weights.reshape(*weights.shape, *[1] * (values.ndim - 1 - axis))
    taps = zip(arrays.beside(places, values), arrays.beside(weights, values), strict=True)
    total: Array = sum(values.take(at, axis=axis) * weight for at, weight in taps)
    if is_bytes:
        total = ((total + _FIXED_POINT // 2) // _FIXED_POINT).clip(0, 255)
    return total.astype(values.dtype)
