"""Find the pixels whose alpha is in doubt. Lengths are in pixels, times `scale` where it shows."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.scipy import scipy_for
from latticemrf.imaging.matting.colour_model import ColourModel, Samples
from latticemrf.imaging.matting.morphology import dilate, erode, near_outline

MASK_ERROR = 5  # the radius of the narrowest first band
SEARCH = 40  # how far from the outline hair is sought
_PURE_INSIDE, _PURE_OUTSIDE = 8, 6  # further from the outline, most colours are not mixed
_MODEL_REACH = 3.0  # in cells
# A pixel is mixed if its alpha is this far from the mask, in alpha and in standard deviations.
_LEAST_CHANGE, _LEAST_DEVIATIONS = 0.15, 2.0
_MOST_MISFIT = 3.0  # a colour further from any mixture belongs to something else
_SOFT, _RAMP = 0.2, 0.12  # how far from 0 and 1 alpha must be, alone or over a wide patch
_MARGIN, _RAMP_MARGIN = 2, 9
_PIXELS_PER_PASS = 1 << 16


def first_band(samples: Samples, mask: Array, middle: Array, scale: int) -> Array:
    """Return the outline's surroundings, and the mixed colours that are joined to them.

    `middle` is the skeleton, which shows the colours of parts too thin to have a core.
    """
    core = erode(mask, _PURE_INSIDE * scale) | middle & erode(mask, 2)
    places = np.flatnonzero(near_outline(mask, SEARCH * scale))
    outside = ~dilate(mask, _PURE_OUTSIDE * scale)
    model = ColourModel(samples, core if core.any() else middle, outside, _MODEL_REACH, places)
    mixed = np.zeros_like(mask)
    for some in np.array_split(places, 1 + len(places) // _PIXELS_PER_PASS):
        mixed.put(some, _is_mixed(model, some, mask.take(some)))
    narrow = near_outline(mask, MASK_ERROR)
    parts, n_parts = scipy_for(mask).label(narrow | dilate(mixed, _MARGIN))
    is_joined = np.zeros_like(mask, shape=n_parts + 1)
    is_joined[parts[narrow]] = True
    return is_joined[parts]


def _is_mixed(model: ColourModel, places: Array, given: Array) -> Array:
    alpha, precision, misfit = model.estimate(places, given)
    change = abs(alpha - given)
    is_changed = (change > _LEAST_CHANGE) & (change**2 * precision > _LEAST_DEVIATIONS**2)
    return is_changed & (misfit < _MOST_MISFIT)


def next_band(alpha: Array) -> Array:
    """Fit the band to a matte: tight around a crisp edge, and with room for a ramp's tails."""
    soft = (alpha > _SOFT) & (alpha < 1 - _SOFT)
    ramps = erode((alpha > _RAMP) & (alpha < 1 - _RAMP), 3)
    edge = dilate(soft, _MARGIN) | near_outline(alpha > 0.5, _MARGIN)
    return edge | dilate(ramps, _RAMP_MARGIN)
