"""Continue the paper over what is not the page, so that its edge is not taken for a mark."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.scipy import scipy_for
from latticemrf.imaging.binarizing.page import CELL, per_cell, per_pixel
from latticemrf.imaging.binarizing.panels import is_convex

# A page inside a border takes up this share of the scan at least, and is mostly this bright.
_LEAST_PAGE, _DARKEST_PAPER = 0.1, 0.35


def page_within_border(grey: Array) -> Array | None:
    """Return the page's pixels if a flat white border surrounds it, as deskewing leaves."""
    ndimage, white = scipy_for(grey), grey.max()
    if np.mean(np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]]) == white) < 0.25:
        return None
    pieces, _ = ndimage.label(np.pad(grey == white, 1, constant_values=True))
    inside = (pieces != pieces[0, 0])[1:-1, 1:-1]
    sample = inside[::CELL, ::CELL]
    if sample.mean() < _LEAST_PAGE or not is_convex(sample):
        return None
    if np.median(grey[::CELL, ::CELL][sample]) < _DARKEST_PAPER * white:
        return None
    return ndimage.minimum_filter(inside, 3)  # the rim is a blend of the two


def fill_with_paper(grey: Array, counted: Array) -> None:
    """Set the pixels that do not count to the brightness of the nearest paper."""
    ndimage = scipy_for(grey)
    brightest = ndimage.maximum_filter(per_cell(np.where(counted, grey, 0), np.maximum), 3)
    is_empty = ~per_cell(counted, np.maximum)
    nearest = ndimage.distance_transform_edt(is_empty, return_distances=False, return_indices=True)
    paper = ndimage.uniform_filter(brightest[*nearest], 3)
    np.copyto(grey, per_pixel(paper, grey.shape), where=~counted)
