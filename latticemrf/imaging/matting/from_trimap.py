"""Matte the unknown pixels of a trimap."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.matting.closed_form import solve_band
from latticemrf.imaging.matting.morphology import erode
from latticemrf.imaging.matting.photo import Photo
from latticemrf.imaging.windows import bounds

_TOL = 2e-5
_WIDE = 16  # unknown pixels this far from a known one converge slowly without a good start


def matte_trimap(photo: Photo, fore: Array, unknown: Array) -> Array:
    """Return float32 alpha, which is 1 on `fore` and 0 on the other known pixels."""
    alpha = fore.astype(np.float32)
    if unknown.any():
        window = bounds(unknown, 2)
        photo, fore, unknown = photo.crop(window), fore[window], unknown[window].copy()
        start = _coarse_matte(photo, fore, unknown) if erode(unknown, _WIDE).any() else 0.5
        part = np.where(unknown, start, fore).astype(np.float32, order="C")
        solve_band(photo, unknown, part, _TOL)
        alpha[window] = part
    return alpha


def _coarse_matte(photo: Photo, fore: Array, unknown: Array) -> Array:
    """Solve at half the size, where even a thin scribble stays known, and enlarge the result."""
    has_fore, has_back = _any_of_four(fore), _any_of_four(~fore & ~unknown)
    half = photo.crop((slice(None, None, 2), slice(None, None, 2)))
    coarse = matte_trimap(half, has_fore & ~has_back, has_fore == has_back)
    return coarse.repeat(2, axis=0).repeat(2, axis=1)[: fore.shape[0], : fore.shape[1]]


def _any_of_four(mask: Array) -> Array:
    even = np.pad(mask, [(0, side % 2) for side in mask.shape])
    return even[::2, ::2] | even[1::2, ::2] | even[::2, 1::2] | even[1::2, 1::2]
