"""Find the regions that strokes stand for, on a sketch."""

from collections.abc import Callable

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.segmentation.cuts import Cutter
from latticemrf.imaging.segmentation.geodesic import Terrain
from latticemrf.imaging.segmentation.sketch import (
    EIGHT_NEIGHBOURS,
    Sketch,
    pieces_touching,
)

_N_COMPONENTS = 8
_MIN_VARIANCE = 1.0
_COST_LIMIT = 20.0
_ROUNDS = 2
_PRIOR = 1.5
_SETTLED = 0.001
# The mean log-likelihood ratio at which a piece with no stroke is believed on colour alone.
_DECISIVE = 10.0

# From the labels, the strokes and the costs under the strokes' own colours, to better labels.
Tidy = Callable[[Array, Array, Array], Array]


def grow_strokes(
    sketch: Sketch, strokes: Array, cutter: Cutter, tidy: Tidy, hints: Array | None = None
) -> Array:
    """Return labels ``(H, W)`` that agree with `strokes` ``(L, H, W)``.

    `hints` are the strokes plus guesses, which start the search but may be overruled.
    """
    hints = strokes if hints is None else hints
    stroke_costs = _colour_costs(sketch, hints)
    prior = _PRIOR * _distance_costs(sketch, hints, stroke_costs)
    regions = hints | _surest_halves(prior)
    prior[~strokes & strokes.any(axis=0)] = np.inf
    classes = np.arange(len(strokes))[:, None, None]
    labels = None
    for _ in range(_ROUNDS):
        costs = _colour_costs(sketch, regions) + prior
        previous = labels
        labels = tidy(cutter.cut(costs, sketch.weights, init=labels), strokes, stroke_costs)
        if previous is not None and (labels != previous).mean() <= _SETTLED:
            break
        regions = hints | (labels == classes)
    return labels


def guess_background(sketch: Sketch, foreground: Array) -> Array:
    """Return the part of the frame that is far in colour from the object's strokes."""
    frame = sketch.frame()
    distances = Terrain(sketch.colours).distance_from(foreground)
    return frame & (distances >= np.median(distances[frame]) / 2)


def keep_stroked_objects(labels: Array, strokes: Array, stroke_costs: Array) -> Array:
    """Drop the pieces of label 1 that hold no stroke."""
    return pieces_touching(labels == 1, strokes[1]).astype(labels.dtype)


def absorb_doubtful_islands(labels: Array, strokes: Array, stroke_costs: Array) -> Array:
    """Give pieces with no stroke to their surroundings, unless their colour clearly objects."""
    from scipy import ndimage

    anchored = np.zeros(labels.shape, bool)
    for label, stroke in enumerate(strokes):
        anchored |= pieces_touching(labels == label, stroke)
    if anchored.all():
        return labels
    nearest = ndimage.distance_transform_edt(~anchored, return_distances=False, return_indices=True)
    around = labels[tuple(nearest)]
    theirs, own = np.take_along_axis(stroke_costs, np.stack([around, labels]), axis=0)
    for label in np.unique(labels[~anchored]):
        islands, _ = ndimage.label(~anchored & (labels == label), EIGHT_NEIGHBOURS)
        clear = np.bincount(islands.ravel(), (theirs - own - _DECISIVE).ravel()) > 0
        around[clear[islands] & (islands > 0)] = label
    return around


def _colour_costs(sketch: Sketch, regions: Array) -> Array:
    return sketch.colour_costs(regions, _N_COMPONENTS, _MIN_VARIANCE, _COST_LIMIT)


def _distance_costs(sketch: Sketch, strokes: Array, colour_costs: Array) -> Array:
    """Sum the log geodesic distances over colour, and over each label's probability.

    The second sees through texture that a stroke has crossed (Bai and Sapiro 2007).
    """
    from scipy import ndimage

    odds = np.exp(-colour_costs / 2)
    chances = ndimage.gaussian_filter(50 * odds / odds.sum(axis=0), (0, 1, 1))
    by_colour = Terrain(sketch.colours)
    return np.stack(
        [
            np.log1p(by_colour.distance_from(stroke))
            + np.log1p(Terrain(chance[None]).distance_from(stroke))
            for stroke, chance in zip(strokes, chances, strict=True)
        ]
    )


def _surest_halves(costs: Array) -> Array:
    """Return, for each label, the half of the pixels that it wins by the widest margin."""
    best, second = np.partition(costs, 1, axis=0)[:2]
    margin, regions = second - best, costs == best
    for region in regions:
        if region.any():
            region &= margin >= np.median(margin[region])
    return regions
