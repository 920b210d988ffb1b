"""Move photos into the first one's frame."""

from dataclasses import replace

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.montage.alignment.similarity import Similarity, grid_points
from latticemrf.imaging.montage.stack import Region, Stack
from latticemrf.imaging.montage.windows import for_each_window

_LOBES = 4
_PHASES = 256
_TAPS = np.arange(1 - _LOBES, _LOBES + 1)
_DISTANCES = _TAPS[:, None] - np.arange(_PHASES) / _PHASES
_LANCZOS = np.sinc(_DISTANCES) * np.sinc(_DISTANCES / _LOBES)
_LANCZOS = (_LANCZOS / _LANCZOS.sum(axis=0)).astype(np.float32)


def warp_stack(stack: Stack, warps: list[Similarity], mask: Array | None) -> Stack:
    """Return the moved photos, which cover nothing outside `mask`."""
    photos, covers, usable = list(stack.photos), stack.covers.copy(), stack.usable.copy()
    for label, warp in enumerate(warps):
        if warp != Similarity():
            photos[label], covers[label], usable[label] = warp_nearest(
                warp, stack.photos[label], stack.covers[label], stack.usable[label]
            )
            if mask is not None:
                covers[label] &= mask
                usable[label] &= mask
                photos[label][~mask] = 0
        if not warp.is_whole_shift:
            _interpolate(stack, label, warp, photos[label], usable[label])
    return replace(stack, photos=photos, covers=covers, usable=usable)


def warp_nearest(warp: Similarity, *images: Array) -> list[Array]:
    """Move images ``(H, W, ...)`` without changing a value. They are 0 beyond their border."""
    height, width = images[0].shape[:2]
    moved = [np.empty(image.shape, image.dtype) for image in images]
    pixels = [image.reshape(height * width, *image.shape[2:]) for image in images]

    def move(window: Region) -> None:
        points = np.rint(warp(_points_of(window, (height, width))))
        y, x = points.imag.astype(np.intp), points.real.astype(np.intp)
        outside = (y < 0) | (y >= height) | (x < 0) | (x >= width)
        for source, target in zip(pixels, moved, strict=True):
            target[window] = source.take(y * width + x, axis=0, mode="clip")
            target[window][outside] = 0

    for_each_window(move, (height, width), 0)
    return moved


def _interpolate(stack: Stack, label: int, warp: Similarity, photo: Array, wanted: Array) -> None:
    """Replace the nearest colours in `photo` by Lanczos interpolation.

    The nearest pixel is kept wherever the kernel would reach a hole or an outlier.
    """

    def interpolate(window: Region) -> None:
        points = warp(_points_of(window, stack.shape))
        rows, columns = (
            np.arange(int(along.min()) - _LOBES - 2, int(along.max()) + _LOBES + 3)
            for along in (points.imag, points.real)
        )
        around = np.ix_(rows.clip(0, stack.shape[0] - 1), columns.clip(0, stack.shape[1] - 1))
        planes = stack.planes(label, (around[0], around[1]))
        planes = planes.astype(np.result_type(planes.dtype, np.float32), order="C")
        planes[:, ~stack.usable[label][around]] = np.nan
        with np.errstate(over="ignore", invalid="ignore"):
            values = _lanczos(planes, points - complex(columns[0], rows[0]), warp.factor)
        is_known = np.isfinite(values).all(axis=0) & wanted[window]
        pixels = stack.as_pixels(np.where(is_known, values, 0).astype(float))
        colours = np.moveaxis(photo[window], -1, 0)[: stack.n_colours]
        np.copyto(colours, pixels, where=is_known)

    for_each_window(interpolate, stack.shape, 0)


def _lanczos(planes: Array, points: Array, factor: complex) -> Array:
    """Interpolate planes ``(C, h, w)`` at a turned grid of points, along rows and then columns.

    This takes 16 taps for each pixel, where a kernel in two dimensions would take 64.
    """
    rows, columns = np.arange(planes.shape[1])[:, None], np.arange(points.shape[1])
    # Where each column of the grid crosses each row of the planes.
    crossings = points[0].real - (rows - points[0].imag) * (factor.imag / factor.real)
    planes = _filter(planes, crossings + rows * planes.shape[2], 0, 1)
    return _filter(planes, points.imag, columns, len(columns))


def _filter(planes: Array, places: Array, offsets: Array | int, stride: int) -> Array:
    """Interpolate along one axis, at the flat indices ``places * stride + offsets``."""
    whole, phases = np.divmod(np.rint(places * _PHASES).astype(np.intp), _PHASES)
    flat, index = planes.reshape(len(planes), -1), whole * stride + offsets
    total = np.zeros((len(planes), *places.shape), planes.dtype)
    for tap, weights in zip(_TAPS, _LANCZOS, strict=True):
        total += flat.take(index + tap * stride, axis=1, mode="clip") * weights[phases]
    return total


def _points_of(window: Region, shape: tuple[int, int]) -> Array:
    return grid_points(np.arange(shape[0])[window[0]], np.arange(shape[1])[window[1]])
