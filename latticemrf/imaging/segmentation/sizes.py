"""Shapes and windows of an image or a volume, and the way from one size to another."""

import math
from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array, beside, namespace, on_gpu, to_host
from latticemrf.imaging.resizing import resize_plane
from latticemrf.imaging.windows import Window

Shape = tuple[int, ...]
# A pixel's side along each axis. None is a photo's square pixels, and a volume always has one.
Spacing = tuple[float, ...] | None

_SHORTEST_SIDE = 16
# A volume's thumbnail has this many times a photo's cells, which is about 64 along each side.
_VOLUME_FACTOR = 12


def cell_of(n_pixels: int, n_cells: int) -> Array:
    """Return the cell that holds each pixel's centre, when both span the same length."""
    return ((2 * np.arange(n_pixels) + 1) * n_cells // (2 * n_pixels)).astype(np.int32)


def cells_at(place: tuple[Array, ...], full: Shape, shape: Shape) -> tuple[Array, ...]:
    """Return the cells of a shrunken image that hold the pixels at `place`."""
    axes = zip(full, shape, place, strict=True)
    return tuple(beside(cell_of(*sizes), at)[at] for *sizes, at in axes)


def resample(image: Array, shape: Shape) -> Array:
    """Resize to `shape`, by nearest neighbours."""
    for axis in reversed(range(len(shape))):
        image = image.take(beside(cell_of(shape[axis], image.shape[axis]), image), axis=axis)
    return image


def resize(plane: Array, shape: Shape, *, bilinear: bool = False) -> Array:
    """Resize one channel of uint8 or float32, by averaging over each cell or bilinearly."""
    if plane.ndim > 2 and not on_gpu(plane):
        # Pillow resizes each slice, and then the stack as rows of one picture.
        rows = np.stack([resize(each, shape[1:], bilinear=bilinear).ravel() for each in plane])
        return resize(rows, (shape[0], rows.shape[1]), bilinear=bilinear).reshape(shape)
    return resize_plane(plane, shape, "bilinear" if bilinear else "box")


def mask_to_host(mask: Array) -> Array:
    """Return a mask on the host. It leaves a GPU with eight pixels in each byte."""
    if not on_gpu(mask):
        return mask
    packed = to_host(namespace(mask).packbits(mask.ravel()))
    return np.unpackbits(packed, count=mask.size).view(bool).reshape(mask.shape)


def thumbnail_shape(shape: Shape, spacing: Spacing, n_pixels: float) -> Shape:
    """Shrink a photo to about `n_pixels`, if it has more, and a volume to a multiple of that.

    The cells come as near to squares or cubes as they can, so thick slices are merged last.
    """
    n_cells = n_pixels * _VOLUME_FACTOR ** (len(shape) - 2)
    if math.prod(shape) <= n_cells:
        return shape
    least = np.minimum(shape, _SHORTEST_SIDE)
    if spacing is None:
        sides = np.maximum(np.multiply(shape, (n_cells / math.prod(shape)) ** 0.5), least)
    else:
        lengths = np.multiply(shape, spacing)
        choices = (lengths / np.geomspace(min(spacing), lengths.max(), 2000)[:, None]).clip(
            least, shape
        )
        sides = choices[abs(choices.prod(axis=1) - n_cells).argmin()]
    return tuple(map(round, sides.tolist()))


def cell_spacing(spacing: Spacing, full: Shape, shape: Shape) -> Spacing:
    """Return the sides of a shrunken image's cells.

    The unit is the second longest, so that the slices of a stack, thick or thin, are treated as
    photos would be.
    """
    if spacing is None:
        return None
    sides = np.multiply(spacing, full) / shape
    return tuple((sides / np.sort(sides)[-2]).tolist())


def box_mask(box: Window, full: Shape, shape: Shape, xp: Any = np) -> Array:
    """Return the cells of a shrunken image that hold a part of `box`."""
    spans = [cell_of(*sizes)[side] for *sizes, side in zip(full, shape, box, strict=True)]
    mask = xp.zeros(shape, bool)
    if all(map(len, spans)):
        mask[tuple(slice(int(span[0]), int(span[-1]) + 1) for span in spans)] = True
    return mask
