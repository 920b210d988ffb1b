"""What it costs to take a pixel from each photo."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.backends.cuda.scipy import scipy_for
from latticemrf.imaging.grey import LUMA
from latticemrf.imaging.montage.stack import Stack
from latticemrf.imaging.sums import squared_norms, sum_in_order

_BAND_PIXELS = 1 << 18
_COARSE_STEP = 5
_COARSE_SHARE = 1 / 3
# Photos that differ by much more than this share of the range show different things.
_AGREEMENT = 0.04
# Padding and broken pixels are neither sharp nor typical, so they give way to any other photo.
_UNMEASURED_COST = np.float32(1)


@dataclass(frozen=True)
class Objective:
    """A rule for choosing photos, and how strongly seams count against it."""

    # From colours (L, C, H, W) and where they show the scene (L, H, W) to costs (L, H, W).
    costs: Callable[[Array, Array], Array] | None
    seam_weight: float
    # A pixel whose cost could fall by more than this is solved again at full size.
    least_gain: float
    reach: int = 0  # the radius of the pixels that a cost depends on
    # The difference that is assumed between a photo that covers a pixel and one that does not.
    border_gap: float = 0.0
    # Whether each photo's costs are measured before it is aligned, since interpolation softens it.
    precedes_alignment: bool = False


def find_objective(name: str) -> Objective:
    """Return the objective called `name`."""
    if not isinstance(name, str) or name not in OBJECTIVES:
        raise ValueError(
            f"objective must be one of {', '.join(map(repr, OBJECTIVES))}, not {name!r}"
        )
    return OBJECTIVES[name]


def objective_costs(stack: Stack, objective: Objective) -> Array:
    """Return the objective's own float32 costs ``(L, H, W)``."""
    costs = namespace(stack.covers).zeros(stack.covers.shape, np.float32)
    if objective.costs is None:
        return costs
    labels = range(len(costs))
    for rows in _bands(stack.shape, 8 * objective.reach):
        above = min(rows.start, objective.reach)
        around = np.s_[rows.start - above : rows.stop + objective.reach, :]
        colours = np.stack([stack.colours(label, around) for label in labels])
        measured = np.stack([stack.measured(label, around) for label in labels])
        costs[:, rows] = objective.costs(colours, measured)[
            :, above : above + rows.stop - rows.start
        ]
    return costs


def finish_costs(costs: Array, stack: Stack) -> None:
    """Add transparency, subtract each pixel's smallest cost, and set uncovered ones to 0."""
    opaque = 0.0
    if stack.has_alpha:
        pairs = zip(stack.photos, stack.usable, strict=True)
        opaque = max(float((photo[..., -1] * usable).max()) for photo, usable in pairs)
    for rows in _bands(stack.shape, 1):
        band, covers = costs[:, rows], stack.covers[:, rows]
        if opaque:  # a feathered border gives way to a photo that is solid there
            band += np.stack([1 - photo[rows, :, -1] / opaque for photo in stack.photos]).clip(0)
        if band.any():
            band -= np.where(covers, band, band.max()).min(axis=0)
            band *= covers


def _bands(shape: tuple[int, int], least_rows: int) -> list[slice]:
    n_rows = max(_BAND_PIXELS // shape[1], least_rows, 1)
    return [slice(top, top + n_rows) for top in range(0, shape[0], n_rows)]


def brightness(colours: Array) -> Array:
    """Reduce ``(..., C, H, W)`` to Rec. 709 luma, or to the mean if it is not RGB."""
    planes = np.moveaxis(colours, -3, 0)
    if len(planes) == len(LUMA):
        return sum_in_order(plane * share for plane, share in zip(planes, LUMA, strict=True))
    return sum_in_order(planes) / len(planes)


def _darkness(colours: Array, covers: Array) -> Array:
    return -brightness(colours)


def _lightness(colours: Array, covers: Array) -> Array:
    return brightness(colours)


def _disagreement(colours: Array, covers: Array) -> Array:
    """Return the mean distance to the other photos, which is least for a typical colour.

    Distances saturate, so that two photos of the background outvote three of different people.
    """
    total = namespace(covers).zeros(covers.shape, np.float32)
    for one, other in itertools.combinations(range(len(colours)), 2):
        distance = _rms(colours[one] - colours[other]) * (covers[one] & covers[other])
        distance /= 1 + distance / _AGREEMENT
        total[one] += distance
        total[other] += distance
    total /= np.maximum(covers.sum(axis=0, dtype=np.float32) - 1, 1)
    return np.where(covers, total, _UNMEASURED_COST)


def _blurriness(colours: Array, covers: Array) -> Array:
    """Return minus the size of the Laplacian, at two scales.

    The fine one finds where the focus changes. The coarse one decides where the finest detail
    is only noise. Neither is averaged over a window: the seams do that, and keep borders exact.
    """
    ndimage = scipy_for(colours)
    detail = _rms(_laplacian(colours, covers, 1))
    box = {"size": _COARSE_STEP, "axes": (-2, -1)}
    smooth = ndimage.uniform_filter(brightness(colours), **box)[:, None]
    inside = covers if covers.all() else ndimage.minimum_filter(covers, **box)
    detail += _COARSE_SHARE * abs(_laplacian(smooth, inside, _COARSE_STEP)[:, 0])
    return np.where(covers, -detail, _UNMEASURED_COST)


def _laplacian(colours: Array, covers: Array, spacing: int) -> Array:
    """Sum the steps to the covered neighbours, so that a photo's border is not taken for detail."""
    total = np.zeros_like(colours)
    horizontal = np.s_[..., :-spacing], np.s_[..., spacing:]
    vertical = np.s_[..., :-spacing, :], np.s_[..., spacing:, :]
    for here, there in horizontal, vertical:
        step = colours[there] - colours[here]
        step *= (covers[here] & covers[there])[:, None]
        total[here] += step
        total[there] -= step
    return total


def _rms(colours: Array) -> Array:
    return np.sqrt(squared_norms(colours, -3) / colours.shape[-3])


OBJECTIVES = {
    "strokes": Objective(None, seam_weight=1.0, least_gain=0.1, border_gap=1.0),
    "sharpest": Objective(
        _blurriness,
        seam_weight=2.0,
        least_gain=0.15,
        reach=2 * _COARSE_STEP,
        precedes_alignment=True,
    ),
    "median": Objective(_disagreement, seam_weight=0.5, least_gain=0.025),
    # Below 1/4, a single bright pixel such as a star is worth its four seams.
    "brightest": Objective(_darkness, seam_weight=0.2, least_gain=0.01),
    "darkest": Objective(_lightness, seam_weight=0.2, least_gain=0.01),
}
