"""Find the object in a box, on a sketch (after Rother, Kolmogorov and Blake 2004)."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.segmentation.cuts import Cutter
from latticemrf.imaging.segmentation.geodesic import Terrain
from latticemrf.imaging.segmentation.sketch import EIGHT_NEIGHBOURS, Sketch

_N_COMPONENTS = 5
_MIN_VARIANCE = 0.3
_COST_LIMIT = 10.0
_ROUNDS = 4
_FIRST_SHARE = 0.3
# The object's mixture also learns the background that the box holds, so it starts behind.
_HANDICAP = 0.5
_BONUSES = (0.0, 0.5, 1.0, 2.0)
_SIDE_SHARE = 0.2
_LEAST_PIECE = 0.2
_LEAST_OUTSIDE = 0.03
_SETTLED = 0.002
_PRIOR = 2.0


def shrink_box(sketch: Sketch, inside: Array, strokes: Array, cutter: Cutter) -> Array:
    """Return the object's mask, within the rectangle `inside` and true to `strokes` (2, H, W)."""
    stroked = strokes[1] & inside
    barred = (strokes[0] | ~inside) & ~stroked
    # With next to nothing outside the box, the image's frame stands in for the background.
    is_tight = (~inside).mean() >= _LEAST_OUTSIDE
    known_background = barred if is_tight else barred | sketch.frame()
    terrain = Terrain(sketch.colours)
    depth = terrain.distance_from(known_background)
    if barred.all():
        return stroked
    mask = stroked | (~barred & (depth >= np.quantile(depth[~barred], 1 - _FIRST_SHARE)))
    prior = np.full(sketch.shape, -_HANDICAP, np.float32)
    if stroked.any():
        nearness = np.log1p(depth) - np.log1p(terrain.distance_from(stroked))
        prior += _PRIOR * nearness.clip(0, None)
    limits = np.zeros((2, *sketch.shape), np.float32)
    limits[0, stroked & ~strokes[0]] = limits[1, barred] = np.inf
    window = _bounds(inside, margin=1)
    weights = _weights_within(sketch.weights, window)

    background = known_background
    for _ in range(_ROUNDS):
        regions = background, mask
        back, fore = sketch.colour_costs(regions, _N_COMPONENTS, _MIN_VARIANCE, _COST_LIMIT)
        score = back - fore + prior
        found = np.zeros_like(mask)
        for bonus in _BONUSES:
            costs = limits[:, *window].copy()
            costs[0] += score[window] + bonus
            found[window] = _main_pieces(cutter.cut(costs, weights) == 1, stroked[window])
            if _fills(found[_bounds(inside)]) if is_tight else found.any():
                break
        if not found.any():
            break  # nothing stands out, so the last guess is the best there is
        change, mask = np.count_nonzero(found != mask), found
        if change <= _SETTLED * np.count_nonzero(mask):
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

    pieces, n_pieces = ndimage.label(mask, EIGHT_NEIGHBOURS)
    sizes = np.bincount(pieces[mask], minlength=n_pieces + 1)
    kept = sizes >= _LEAST_PIECE * sizes.max()
    kept[pieces[stroked]] = True
    return kept[pieces] & mask


def _fills(mask: Array) -> bool:
    """Tell whether the mask comes near all four sides, as it does in a box that a person drew."""
    for profile in (mask.any(axis=0), mask.any(axis=1)):
        reach = max(1, round(_SIDE_SHARE * len(profile)))
        if not (profile[:reach].any() and profile[-reach:].any()):
            return False
    return True
