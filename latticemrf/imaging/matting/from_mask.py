"""Matte a mask that may be a few pixels off."""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.matting.band import MASK_ERROR, SEARCH, first_band, next_band
from latticemrf.imaging.matting.closed_form import solve_band
from latticemrf.imaging.matting.colour_model import ColourModel, Samples
from latticemrf.imaging.matting.morphology import dilate, erode, near_outline, skeleton
from latticemrf.imaging.matting.photo import Photo
from latticemrf.imaging.windows import bounds

_SIDE_PER_SCALE = 400  # a larger object has hair and blur that span more pixels
_TOL = 7e-4
_MODEL_REACH = 1.0  # in cells
# The weights of three priors: a pixel's colour, the mask's skeleton, and the current 0 or 1.
_COLOUR_WEIGHT, _MOST_PRECISION = 2e-3, 1000.0
_SKELETON_WEIGHT = 1e-2
_PURITY_WEIGHTS = (3e-3, 2e-2)  # one for each round


def matte_mask(photo: Photo, mask: Array) -> Array:
    """Return float32 alpha. Only the box around the outline is worked on."""
    alpha, area = mask.astype(np.float32), int(np.count_nonzero(mask))
    if 0 < area < mask.size:
        scale = max(1, round(math.sqrt(min(area, mask.size - area)) / _SIDE_PER_SCALE))
        window = bounds(near_outline(mask, 1), (SEARCH + 2 * MASK_ERROR) * scale)
        alpha[window] = _matte_window(photo.crop(window), mask[window].copy(), scale)
    return alpha


def _matte_window(photo: Photo, mask: Array, scale: int) -> Array:
    middle = skeleton(mask, 2 * MASK_ERROR)
    samples, alpha = Samples(photo, middle, scale), mask.astype(np.float32)
    band = first_band(samples, mask, middle, scale)
    for number, purity_weight in enumerate(_PURITY_WEIGHTS):
        if number:
            band = next_band(alpha)
            np.copyto(alpha, np.rint(alpha), where=~band)
        if band.any():
            prior = _prior(samples, band, alpha, middle, purity_weight)
            solve_band(photo, band, alpha, _TOL, *prior)
    _restore_thin_parts(alpha, mask)
    return alpha


def _prior(
    samples: Samples, band: Array, alpha: Array, middle: Array, purity_weight: float
) -> tuple[Array, Array]:
    """Return the weight and the target of each pixel of the band."""
    places, solid = np.flatnonzero(band), alpha > 0.5
    current, core = alpha.take(places), solid & ~band
    model = ColourModel(
        samples, core if core.any() else middle, ~solid & ~band, _MODEL_REACH, places
    )
    by_colour, precision, misfit = model.estimate(places, current)
    colour = _COLOUR_WEIGHT * np.minimum(precision, _MOST_PRECISION) / (1 + misfit) ** 2
    spine = _SKELETON_WEIGHT * middle.take(places)
    purity = purity_weight * (2 * current - 1) ** 4
    weights = colour + spine + purity
    return weights, (colour * by_colour + spine + purity * (current > 0.5)) / weights


def _restore_thin_parts(alpha: Array, mask: Array) -> None:
    """Put back parts that have no core to hold them, and of which no trace is left nearby."""
    thin = mask & ~dilate(erode(mask, MASK_ERROR), MASK_ERROR + 1)
    lost = thin & ~dilate(alpha > 0.5, MASK_ERROR)
    alpha[mask & dilate(lost, MASK_ERROR)] = 1
