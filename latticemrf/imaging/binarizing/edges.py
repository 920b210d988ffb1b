"""Edge weights that let the outline of ink follow Canny's edges for free (Howe 2013)."""

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.backends.cuda.scipy import scipy_for
from latticemrf.grid.neighbourhood import FOUR_NEIGHBOURS
from latticemrf.imaging.binarizing.page import per_cell, per_pixel

# No outline runs through pixels whose log odds of ink are lower, so their edges are not looked for.
SURELY_PAPER = -7.0
_EDGE_SIGMA = 0.6
_LEAST_GRADIENT = 0.08  # by Sobel's filter, which is eight times the slope, with paper at 1
_THIN_WIDTHS, _WINDOW_CELLS, _ASSUMED_AREA = (1.7, 2.3), 9, 0.75


def outline_weights(grey: Array, log_odds: Array) -> list[Array]:
    """Return 0 between an edge pixel and a brighter neighbour, and up to 1 elsewhere."""
    edges, weights = _canny_edges(grey, log_odds > SURELY_PAPER), []
    strengths = _room_for_edges(log_odds > 0)
    for kind in FOUR_NEIGHBOURS.kinds:
        first, second = FOUR_NEIGHBOURS.edge_ends(grey, kind)
        first_is_edge, second_is_edge = FOUR_NEIGHBOURS.edge_ends(edges, kind)
        is_free = (first_is_edge & (first < second)) | (second_is_edge & (first > second))
        weights.append(FOUR_NEIGHBOURS.edge_ends(strengths, kind)[0] * ~is_free)
    return weights


def _room_for_edges(ink: Array) -> Array:
    """Return 0 amid small print, whose strokes are too thin to have two edges, rising to 1."""
    outline = namespace(ink).zeros(ink.shape, np.uint8)
    for kind in FOUR_NEIGHBOURS.kinds:
        leaving, _ = FOUR_NEIGHBOURS.edge_ends(outline, kind)
        leaving += np.not_equal(*FOUR_NEIGHBOURS.edge_ends(ink, kind))
    area, length = (
        scipy_for(ink).uniform_filter(per_cell(each, np.add), _WINDOW_CELLS, np.float32)
        for each in (ink.view(np.uint8), outline)
    )
    # A lone hairline or speck counts as wide, since the cut mends the one and removes the other.
    width = 2 * (area + _ASSUMED_AREA) / (length + _ASSUMED_AREA / 2)
    thin, wide = _THIN_WIDTHS
    return per_pixel(((width - thin) / (wide - thin)).clip(0, 1), ink.shape)


def _canny_edges(grey: Array, candidates: Array) -> Array:
    """Return the candidates whose gradient is steeper than it is just uphill and downhill.

    Unlike scikit-image's `canny`, this visits the candidates alone, which are few.
    """
    smooth = np.pad(scipy_for(grey).gaussian_filter(grey, _EDGE_SIGMA, mode="nearest"), 2, "edge")
    down, across = smooth[2:] - smooth[:-2], smooth[:, 2:] - smooth[:, :-2]
    down = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    across = across[:-2] + 2 * across[1:-1] + across[2:]
    steepness, pitch = np.sqrt(down * down + across * across), down.shape[1]
    edges = np.pad(candidates, 1) & (steepness > _LEAST_GRADIENT)

    index = np.flatnonzero(edges)
    dy, dx, own = down.take(index), across.take(index), steepness.take(index)
    step_y, step_x = np.where(dy > 0, pitch, -pitch), np.where(dx > 0, 1, -1)
    straight = np.where(abs(dy) > abs(dx), step_y, step_x)
    slant = np.minimum(abs(dy), abs(dx)) / np.maximum(abs(dy), abs(dx))
    for sign in (1, -1):
        beside = steepness.take(index + sign * straight) * (1 - slant)
        beside += steepness.take(index + sign * (step_y + step_x)) * slant
        edges.ravel()[index[beside > own]] = False
    return edges[1:-1, 1:-1]
