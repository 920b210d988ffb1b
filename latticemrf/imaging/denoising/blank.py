"""Tell a blank page with grey noise from a faint or very noisy picture."""

import math

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.imaging.access import Access
from latticemrf.imaging.denoising.levels import Levels
from latticemrf.imaging.denoising.tiles import Tiles, window_sums
from latticemrf.imaging.grey import BRIGHT_OUTLIER, DARK_OUTLIER, LEFT_OUT, N_SHADES, Grey

# Levels closer than this many deviations of the noise may be two halves of one peak.
_DISTINCT_SIGMAS = 3
_BLOCK = 4
# Generous, since blocks that share noise widen the spread of chance.
_SIGNIFICANT_SIGMAS = 6
# Of the range from black to white: what JPEG's rounding can leave on a flat page.
_INVISIBLE_CONTRAST = 0.03
_SPECK_PAIRS = 40  # pairs of neighbours in a speck five pixels wide


def is_blank(tiles: Tiles, counts: Array, levels: Levels, grey: Grey) -> bool:
    """Tell whether the `levels` fitted to `tiles` of `grey` only describe noise."""
    contrast = levels.bright - levels.dark
    overlap = contrast < _DISTINCT_SIGMAS * levels.sigma
    same_side = not levels.dark < grey.mid_grey < levels.bright
    if (overlap or same_side) and not _follows_context(counts):
        return True
    # JPEG and blur make noise follow its neighbours too, but only over a few pixels.
    invisible = contrast < _INVISIBLE_CONTRAST * (grey.white - grey.black)
    return (overlap or invisible) and same_side and not _has_large_features(tiles)


def outliers_as_picture(grey: Grey, access: Access) -> Grey | None:
    """Return the two-valued image that outliers draw on a blank page, unless they are specks.

    A saturated object on a dark ground looks like padding, until nothing else is found.
    """
    if grey.shades.dtype == np.uint8:
        return None
    for code in (BRIGHT_OUTLIER, DARK_OUTLIER):
        marks = grey.shades == code
        pairs = (marks[1:] & marks[:-1]).sum() + (marks[:, 1:] & marks[:, :-1]).sum()
        n_marks, n_pairs = map(int, access.fetch(marks.sum(), pairs))
        if n_pairs > max(_SPECK_PAIRS, n_marks / 2):
            shades = (marks if code == BRIGHT_OUTLIER else ~marks).astype(np.uint16)
            xp = access.namespace(shades)
            return Grey(xp.where(grey.shades == LEFT_OUT, grey.shades, shades), True)
    return None


def _follows_context(counts: Array) -> bool:
    """Test whether the mean shade depends on the surrounding pixels, by analysis of variance."""
    shades, totals = np.arange(N_SHADES), counts.sum(axis=1)
    shades = shades - counts.sum(axis=0) @ shades / totals.sum()
    between = ((counts @ shades) ** 2 / totals).sum()
    variance = counts.sum(axis=0) @ shades**2 / totals.sum()
    return bool(between > 4 * len(counts) * variance)


def _has_large_features(tiles: Tiles) -> bool:
    """Test whether blocks of pixels are correlated with others a few blocks away."""
    mean = round(tiles.mean(tiles.shades))
    shades = arrays.namespace(tiles.shades).where(tiles.usual, tiles.shades, mean)
    blocks = window_sums(shades, _BLOCK, _BLOCK)[:, ::_BLOCK, ::_BLOCK].astype(np.float64)
    if min(blocks.shape[1:]) < 8:
        return True  # too small to tell, and a picture must not be wiped out
    blocks -= blocks.mean()
    variance = float((blocks * blocks).mean())
    for lines in (blocks, blocks.swapaxes(1, 2)):
        for lag in (2, 3, 4):
            products = lines[:, lag:] * lines[:, :-lag]
            # The second term keeps a few blips that happen to line up from counting.
            chance = max(variance**2 * products.size, float((products * products).sum()))
            if abs(float(products.sum())) > _SIGNIFICANT_SIGMAS * math.sqrt(chance):
                return True
    return False
