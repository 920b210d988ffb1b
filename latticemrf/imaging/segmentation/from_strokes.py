"""Find the regions that strokes stand for, on a thumbnail."""

from collections.abc import Callable

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.segmentation.cuts import Cutter
from latticemrf.imaging.segmentation.geodesic.solver import GeodesicGraph
from latticemrf.imaging.segmentation.marks import Marks
from latticemrf.imaging.segmentation.thumbnail import (
    Thumbnail,
    blur,
    narrowed,
    number_pieces,
    pieces_touching,
)

_N_COMPONENTS = 8
_MIN_VARIANCE = 1.0
_COST_LIMIT = 20.0
_ROUNDS = 2
_PRIOR_WEIGHT = 1.5
_CONVERGED_SHARE = 0.001  # stop once a round changes no more than this share of the pixels
# A piece with no stroke keeps its label if its colours' mean log-likelihood ratio exceeds this.
_DECISIVE_LOG_RATIO = 10.0

# Takes the labels, the strokes and the costs under the strokes' colour models. Returns new labels.
Tidy = Callable[[Array, Array, Array], Array]


def grow_strokes(
    thumbnail: Thumbnail, strokes: Array, cutter: Cutter, tidy: Tidy, hints: Array | None = None
) -> Array:
    """Return labels ``(...)`` that agree with `strokes` ``(L, ...)``.

    `hints` are the strokes plus guesses, which start the search but may be overruled.
    """
    hints = strokes if hints is None else hints
    stroke_costs = _colour_costs(thumbnail, hints)
    prior = _PRIOR_WEIGHT * _distance_costs(thumbnail, hints, stroke_costs)
    regions = hints | _surest_halves(prior, thumbnail.counted)
    prior[~strokes & strokes.any(axis=0)] = np.inf
    classes = np.arange(len(strokes)).reshape(-1, *(1,) * len(thumbnail.shape))
    labels = None
    for _ in range(_ROUNDS):
        costs = _colour_costs(thumbnail, regions) + prior
        previous = labels
        labels = thumbnail.fill(cutter.cut(costs, thumbnail.weights, init=labels))
        labels = tidy(labels, strokes, stroke_costs)
        if previous is not None and (labels != previous).mean() <= _CONVERGED_SHARE:
            break
        regions = hints | (labels == classes)
    return labels


def find_stroked_object(thumbnail: Thumbnail, marks: Marks, cutter: Cutter) -> Array:
    """Return 1 on the object, and 0 on the background, which need not have a mark."""
    strokes = hints = marks.masks(thumbnail.shape)
    if not strokes[0].any():
        hints = np.stack([_guess_background(thumbnail, strokes[1]), strokes[1]])
    return grow_strokes(thumbnail, strokes, cutter, _keep_stroked_objects, hints)


def _guess_background(thumbnail: Thumbnail, foreground: Array) -> Array:
    """Return the part of the frame that is far in colour from the object's strokes."""
    frame = thumbnail.frame()
    distances = thumbnail.graph.distance_from(foreground)
    return frame & (distances >= np.median(distances[narrowed(frame, thumbnail.usual)]) / 2)


def _keep_stroked_objects(labels: Array, strokes: Array, stroke_costs: Array) -> Array:
    """Drop the pieces of label 1 that hold no stroke."""
    return pieces_touching(labels == 1, strokes[1]).astype(labels.dtype)


def absorb_doubtful_islands(labels: Array, strokes: Array, stroke_costs: Array) -> Array:
    """Merge pieces with no stroke into their surroundings, unless their colour clearly differs."""
    from scipy import ndimage

    anchored = np.zeros(labels.shape, bool)
    for label, stroke in enumerate(strokes):
        anchored |= pieces_touching(labels == label, stroke)
    if anchored.all():
        return labels
    nearest = ndimage.distance_transform_edt(~anchored, return_distances=False, return_indices=True)
    around = labels[tuple(nearest)]
    cost_if_merged, cost_if_kept = np.take_along_axis(
        stroke_costs, np.stack([around, labels]), axis=0
    )
    for label in np.unique(labels[~anchored]):
        islands, _ = number_pieces(~anchored & (labels == label))
        clear = (
            np.bincount(
                islands.ravel(), (cost_if_merged - cost_if_kept - _DECISIVE_LOG_RATIO).ravel()
            )
            > 0
        )
        around[clear[islands] & (islands > 0)] = label
    return around


def _colour_costs(thumbnail: Thumbnail, regions: Array) -> Array:
    return thumbnail.colour_costs(regions, _N_COMPONENTS, _MIN_VARIANCE, _COST_LIMIT)


def _distance_costs(thumbnail: Thumbnail, strokes: Array, colour_costs: Array) -> Array:
    """Sum the log geodesic distances over colour, and over each label's probability.

    The second is not stopped by texture that a stroke has crossed (Bai and Sapiro 2007).
    """
    odds, spacing = np.exp(-colour_costs / 2), thumbnail.spacing
    costs = []
    for stroke, probability in zip(strokes, 50 * odds / odds.sum(axis=0), strict=True):
        graph = GeodesicGraph(blur(probability, 1, spacing)[None], thumbnail.backend, spacing)
        costs.append(
            np.log1p(thumbnail.graph.distance_from(stroke)) + np.log1p(graph.distance_from(stroke))
        )
    return np.stack(costs)


def _surest_halves(costs: Array, counted: Array) -> Array:
    """Return, for each label, the half of the pixels that it wins by the widest margin."""
    best, second = np.partition(costs, 1, axis=0)[:2]
    margin, regions = second - best, (costs == best) & counted
    for region in regions:
        if region.any():
            region &= margin >= np.median(margin[region])
    return regions
