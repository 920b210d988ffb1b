"""Find the object in a box, on a thumbnail (after Rother, Kolmogorov and Blake 2004)."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.segmentation.cuts import Cutter
from latticemrf.imaging.segmentation.geodesic import GeodesicGraph
from latticemrf.imaging.segmentation.thumbnail import EIGHT_CONNECTED, Thumbnail, narrowed

_N_COMPONENTS = 5
_MIN_VARIANCE = 0.3
_COST_LIMIT = 10.0
_ROUNDS = 4
# The first guess is this share of the box: the pixels geodesically farthest from the background.
_FIRST_SHARE = 0.3
# The object's mixture also learns the background inside the box, so the costs favour background.
_BACKGROUND_BIAS = 0.5
# These favour the object in turn, until it comes near every side of the box.
_OBJECT_BONUSES = (0.0, 0.5, 1.0, 2.0)
_SIDE_SHARE = 0.2  # of the box's size: how near to a side counts as reaching it
_LEAST_PIECE = 0.2  # of the largest piece's area
_LEAST_OUTSIDE = 0.03  # of the thumbnail's area
_CONVERGED_SHARE = 0.002  # stop once a round changes no more than this share of the object
_PRIOR_WEIGHT = 2.0


def find_in_box(thumbnail: Thumbnail, inside: Array, strokes: Array, cutter: Cutter) -> Array:
    """Return the object's mask, which lies within `inside` and agrees with `strokes` (2, H, W)."""
    stroked = strokes[1] & inside
    forbidden = (strokes[0] | ~inside) & ~stroked
    # With next to nothing outside the box, the image's frame stands in for the background.
    has_outside = (~inside & thumbnail.usual).mean() >= _LEAST_OUTSIDE
    known_background = forbidden & thumbnail.counted
    if not has_outside:
        known_background |= thumbnail.frame()
    graph = GeodesicGraph(thumbnail.colours)
    depth = graph.distance_from(known_background)
    if forbidden.all():
        return stroked
    free = narrowed(~forbidden, thumbnail.counted)
    mask = stroked | (free & (depth >= np.quantile(depth[free], 1 - _FIRST_SHARE)))
    prior = np.full(thumbnail.shape, -_BACKGROUND_BIAS, np.float32)
    if stroked.any():
        nearness = np.log1p(depth) - np.log1p(graph.distance_from(stroked))
        prior += _PRIOR_WEIGHT * nearness.clip(0, None)
    limits = np.zeros((2, *thumbnail.shape), np.float32)
    limits[0, stroked & ~strokes[0]] = limits[1, forbidden] = np.inf
    window = _bounds(inside, margin=1)
    weights = _weights_within(thumbnail.weights, window)

    background = known_background
    for _ in range(_ROUNDS):
        regions = background, mask
        back, fore = thumbnail.colour_costs(regions, _N_COMPONENTS, _MIN_VARIANCE, _COST_LIMIT)
        score = back - fore + prior
        found = np.zeros_like(mask)
        for bonus in _OBJECT_BONUSES:
            costs = limits[:, *window].copy()
            costs[0] += score[window] + bonus
            found[window] = cutter.cut(costs, weights) == 1
            found = _main_pieces(thumbnail.fill(found) & inside, stroked)
            if _reaches_all_sides(found[_bounds(inside)]) if has_outside else found.any():
                break
        if not found.any():
            break  # nothing stands out, so the last guess is the best there is
        change, mask = np.count_nonzero(found != mask), found
        if change <= _CONVERGED_SHARE * np.count_nonzero(mask):
            break
        background = known_background | ~mask
    return mask


def _bounds(mask: Array, margin: int = 0) -> tuple[slice, slice]:
    rows, columns = (
        slice(max(index[0] - margin, 0), index[-1] + 1 + margin)
        for index in (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    )
    return rows, columns


def _weights_within(weights: list[Array], window: tuple[slice, slice]) -> list[Array]:
    rows, columns = window
    upper, left = (slice(side.start, side.stop - 1) for side in window)
    right, down, *diagonals = weights
    return [right[rows, left], down[upper, columns], *(each[upper, left] for each in diagonals)]


def _main_pieces(mask: Array, stroked: Array) -> Array:
    """Drop the pieces that are far smaller than the largest and hold no stroke."""
    from scipy import ndimage

    pieces, n_pieces = ndimage.label(mask, EIGHT_CONNECTED)
    sizes = np.bincount(pieces[mask], minlength=n_pieces + 1)
    kept = sizes >= _LEAST_PIECE * sizes.max()
    kept[pieces[stroked]] = True
    return kept[pieces] & mask


def _reaches_all_sides(mask: Array) -> bool:
    """Tell whether the mask comes near all four sides, as it does in a box that a person drew."""
    for profile in (mask.any(axis=0), mask.any(axis=1)):
        reach = max(1, round(_SIDE_SHARE * len(profile)))
        if not (profile[:reach].any() and profile[-reach:].any()):
            return False
    return True
