"""Move photos into the first one's frame."""

from dataclasses import replace

import numpy as np

from latticemrf.backends.arrays import Array, beside, namespace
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
    moved = [np.empty_like(image, order="C") for image in images]
    pixels = [image.reshape(height * width, *image.shape[2:]) for image in images]

    def move(window: Region) -> None:
        points = warp(_points_of(window, images[0]))
        y, x = (np.rint(along).astype(np.intp) for along in (points.imag, points.real))
        outside = (y < 0) | (y >= height) | (x < 0) | (x >= width)
        index = np.where(outside, 0, y * width + x)
        for source, target in zip(pixels, moved, strict=True):
            target[window] = source.take(index, axis=0)
            target[window][outside] = 0

    for_each_window(move, images[0], 0)
    return moved


def _interpolate(stack: Stack, label: int, warp: Similarity, photo: Array, wanted: Array) -> None:
    """Replace the nearest colours in `photo` by Lanczos interpolation.

    The nearest pixel is kept wherever the kernel would reach a hole or an outlier.
    """
    weights = beside(_LANCZOS, photo)

    def interpolate(window: Region) -> None:
        ends = (
            np.arange(side)[span][[0, -1]] for side, span in zip(stack.shape, window, strict=True)
        )
        corners = warp(grid_points(*ends))
        rows, columns = (
            np.arange(int(along.min()) - _LOBES - 2, int(along.max()) + _LOBES + 3)
            for along in (corners.imag, corners.real)
        )
        around = (
            beside(rows.clip(0, stack.shape[0] - 1)[:, None], photo),
            beside(columns.clip(0, stack.shape[1] - 1), photo),
        )
        planes = stack.planes(label, around)
        planes = planes.astype(np.result_type(planes.dtype, np.float32), order="C")
        np.copyto(planes, np.nan, where=~stack.usable[label][around])
        points = warp(_points_of(window, photo)) - complex(columns[0], rows[0])
        with np.errstate(over="ignore", invalid="ignore"):
            values = _lanczos(planes, points, warp.factor, weights)
        is_known = np.isfinite(values).all(axis=0) & wanted[window]
        pixels = stack.as_pixels(np.where(is_known, values, 0).astype(float))
        colours = np.moveaxis(photo[window], -1, 0)[: stack.n_colours]
        np.copyto(colours, pixels, where=is_known)

    for_each_window(interpolate, photo, 0)


def _lanczos(planes: Array, points: Array, factor: complex, weights: Array) -> Array:
    """Interpolate planes ``(C, h, w)`` at a turned grid of points, along rows and then columns.

    This takes 16 taps for each pixel, where a kernel in two dimensions would take 64.
    """
    xp = namespace(planes)
    rows, columns = xp.arange(planes.shape[1])[:, None], xp.arange(points.shape[1])
    # Where each column of the grid crosses each row of the planes.
    crossings = points[0].real - (rows - points[0].imag) * (factor.imag / factor.real)
    planes = _filter(planes, crossings + rows * planes.shape[2], 0, 1, weights)
    return _filter(planes, points.imag, columns, len(columns), weights)


def _filter(
    planes: Array, places: Array, offsets: Array | int, stride: int, weights: Array
) -> Array:
    """Interpolate along one axis, at the flat indices ``places * stride + offsets``."""
    whole, phases = np.divmod(np.rint(places * _PHASES).astype(np.intp), _PHASES)
    flat, index = planes.reshape(len(planes), -1), whole * stride + offsets
    # Only crossings that no pixel uses can lie beyond the planes.
    index = index.clip((_LOBES - 1) * stride, flat.shape[1] - 1 - _LOBES * stride)
    total = namespace(planes).zeros((len(planes), *places.shape), planes.dtype)
    for tap, by_phase in zip(_TAPS.tolist(), weights, strict=True):
        term = flat.take(index + tap * stride, axis=1)
        term *= by_phase.take(phases)
        total += term
    return total


def _points_of(window: Region, image: Array) -> Array:
    xp, (height, width) = namespace(image), image.shape[:2]
    return grid_points(xp.arange(height)[window[0]], xp.arange(width)[window[1]])
