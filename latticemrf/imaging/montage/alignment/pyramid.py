"""A photo's detail at each scale, as a Laplacian pyramid that is NaN where it is unknown."""

import numpy as np

from latticemrf.backends.arrays import Array, beside
from latticemrf.backends.cuda.scipy import scipy_for
from latticemrf.imaging.montage.alignment.similarity import Similarity
from latticemrf.imaging.montage.objectives import brightness
from latticemrf.imaging.montage.stack import Stack

LEAST_SIDE = 16
# A border looks like detail that stands still, so this share of a filter must lie inside.
_LEAST_SUPPORT = 0.9


def detail_pyramid(stack: Stack, label: int, shrink: int) -> list[Array]:
    """Return levels from fine to coarse. The first has a pixel for each block of side `shrink`.

    Each has a mean size of 1, whatever the exposure.
    """
    height, width = (side // shrink for side in stack.shape)
    region, blocks = np.s_[: height * shrink, : width * shrink], (height, shrink, width, shrink)
    usable = stack.usable[label][region]
    total, weight = (
        plane.reshape(blocks).mean(axis=1, dtype=np.float32).mean(axis=2)
        for plane in (brightness(stack.colours(label, region)) * usable, usable)
    )
    levels = []
    while min(total.shape) >= LEAST_SIDE:
        narrow, narrow_support = _smooth(total, weight, 1)
        wide, wide_support = _smooth(total, weight, 2)
        is_known = wide_support > _LEAST_SUPPORT
        detail = (narrow - wide) * is_known
        detail /= max(float(abs(detail).sum()) / max(int(is_known.sum()), 1), 1e-5)
        levels.append(np.where(is_known, detail, np.nan))
        weight = (narrow_support[::2, ::2] > 0.5).astype(np.float32)  # small holes close
        total = narrow[::2, ::2] * weight
    return levels


def sample(level: Array, points: Array) -> Array:
    """Interpolate a level at complex points."""
    coordinates = np.stack([points.imag, points.real])
    return scipy_for(level).map_coordinates(level, coordinates, order=1, cval=np.nan)


def warp_level(level: Array, warp: Similarity) -> Array:
    """Return a level in the first photo's frame."""
    if warp == Similarity():
        return level
    cosine, sine = warp.factor.real, warp.factor.imag
    matrix = beside(np.array([[cosine, sine], [-sine, cosine]], float), level)
    offset = warp.shift.imag, warp.shift.real
    return scipy_for(level).affine_transform(level, matrix, offset, order=1, cval=np.nan)


def _smooth(total: Array, weight: Array, sigma: float) -> tuple[Array, Array]:
    """Return the weighted mean under a Gaussian, and the weight that it rests on."""
    total, support = (
        scipy_for(plane).gaussian_filter(plane, sigma, mode="constant", truncate=3)
        for plane in (total, weight)
    )
    return total / np.maximum(support, 1e-6), support
