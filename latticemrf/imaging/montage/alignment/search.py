"""Find a rough similarity, by trying every shift at each of several zooms and rotations."""

import cmath

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.scipy import scipy_for
from latticemrf.imaging.montage.alignment.pyramid import warp_level
from latticemrf.imaging.montage.alignment.similarity import Similarity, centre_of

_SEARCH_PIXELS = 1 << 14
_SHORTLIST = 3
_CONTRAST_SIDE, _LEAST_CONTRAST = 7, 0.1
# Half a step moves the corners of a level of that size by about a pixel.
_STEP = 0.03
_FACTORS = [
    cmath.exp(_STEP * complex(zoom, turn)) for zoom in range(-4, 5) for turn in range(-3, 4)
]


def rough_warps(
    reference: list[Array], pyramid: list[Array], previous: Similarity
) -> list[tuple[int, Similarity]]:
    """Return warps to start from, each after the level that it was found on.

    A small level gets a full search. It may miss a small overlap or confuse a repeating pattern,
    so the finer ones are searched too, at the zoom and rotation of the first and previous photos.
    """
    sizes = [level.size for level in pyramid]
    coarse = min(sum(size > _SEARCH_PIXELS for size in sizes), len(sizes) - 1)
    likely = list(dict.fromkeys([1, previous.factor]))
    starts = [(coarse, Similarity())]  # on a tripod, the best peak may be a passer-by
    for level in reversed(range(coarse + 1)):
        factors, count = (_FACTORS, _SHORTLIST) if level == coarse else (likely, 1)
        ranked = _ranked_warps(reference[level], pyramid[level], factors)
        starts += [(level, warp.rescaled(2**level)) for warp in ranked[:count]]
    return starts


def _ranked_warps(reference: Array, detail: Array, factors: list[complex]) -> list[Similarity]:
    """Give each factor its best shift, and return the warps from best to worst."""
    from scipy.fft import next_fast_len

    fft = scipy_for(detail, "fft")
    shape = tuple(next_fast_len(side, real=True) for side in detail.shape)
    spectrum = fft.rfft2(_even_contrast(reference), shape).conj()
    scores = {}
    for factor in factors:
        about_centre = Similarity(factor).rescaled(1, centre_of(detail.shape))
        moved = _even_contrast(warp_level(detail, about_centre))
        correlation = fft.irfft2(spectrum * fft.rfft2(moved, shape), shape)
        peak, half = np.unravel_index(int(correlation.argmax()), shape), np.array(shape) // 2
        down, right = (peak + half) % shape - half
        norm = max(float(np.square(moved).sum()), 1e-9) ** 0.5
        warp = Similarity(factor, about_centre(complex(right, down)))
        scores[warp] = float(correlation[peak]) / norm
    return sorted(scores, key=lambda warp: -scores[warp])


def _even_contrast(detail: Array) -> Array:
    """Divide by the local contrast, so that a match counts by its area and no passer-by wins."""
    detail = np.where(np.isnan(detail), 0, detail)
    return detail / (
        scipy_for(detail).uniform_filter(abs(detail), _CONTRAST_SIDE) + _LEAST_CONTRAST
    )
