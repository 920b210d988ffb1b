"""Find the simplest warp that brings each photo onto the first."""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.montage.alignment.matching import Fit, as_vector, from_vector, refine
from latticemrf.imaging.montage.alignment.pyramid import LEAST_SIDE, detail_pyramid, warp_level
from latticemrf.imaging.montage.alignment.search import rough_warps
from latticemrf.imaging.montage.alignment.similarity import Similarity
from latticemrf.imaging.montage.stack import Stack

_MAX_PIXELS = 1 << 21
# The best warp between unrelated photos stays below this many standard deviations.
_LEAST_SIGNIFICANCE = 8
# A start that is within this many of its level's pixels of a fit would only find it again.
_BASIN = 2
_TIE = 1  # in standard deviations
# Interpolation softens a photo. So a simpler warp is taken if it differs from the fit by less
# than this many pixels, or by less than this many of the fit's standard errors.
_LEAST_MOTION, _LEAST_ERRORS = 0.2, 6


def find_warps(stack: Stack) -> list[Similarity]:
    """Return where the first photo's points lie in each photo. One with no match stays put."""
    warps = [Similarity()] * len(stack.photos)
    shrink = math.ceil(math.sqrt(math.prod(stack.shape) / _MAX_PIXELS))
    if min(stack.shape) // shrink < LEAST_SIDE:
        return warps
    origin = (shrink - 1) * (0.5 + 0.5j)  # the centre of the first block
    reference = _Reference(detail_pyramid(stack, 0, shrink))
    for label in range(1, len(warps)):
        pyramid = detail_pyramid(stack, label, shrink)
        fit = _best_fit(reference.levels(), pyramid, warps[label - 1])
        if fit is not None:
            warps[label] = _simplest(_at_full_size(fit, shrink, origin), stack.shape)
        reference.add(pyramid, warps[label].rescaled(1 / shrink, -origin / shrink))
    return warps


class _Reference:
    """The mean detail of all the photos so far, since a focus stack's ends share none."""

    def __init__(self, pyramid: list[Array]) -> None:
        self._totals = [np.nan_to_num(level) for level in pyramid]
        self._counts = [np.isfinite(level).astype(np.float32) for level in pyramid]

    def add(self, pyramid: list[Array], warp: Similarity) -> None:
        for index, level in enumerate(pyramid):
            moved = warp_level(level, warp.rescaled(0.5**index))
            self._totals[index] += np.nan_to_num(moved)
            self._counts[index] += np.isfinite(moved)

    def levels(self) -> list[Array]:
        pairs = zip(self._totals, self._counts, strict=True)
        return [total / np.where(count > 0, count, np.nan) for total, count in pairs]


def _best_fit(reference: list[Array], pyramid: list[Array], previous: Similarity) -> Fit | None:
    fits: list[Fit] = []
    for level, rough in rough_warps(reference, pyramid, previous):
        if all(rough.distance(fit.warp, pyramid[0].shape) > _BASIN * 2**level for fit in fits):
            fit = refine(reference, pyramid, level, rough)
            if fit.significance > _LEAST_SIGNIFICANCE:
                fits.append(fit)
    # The start with no warp comes first, and so wins a tie.
    best = max((fit.agreement for fit in fits), default=0)
    return next((fit for fit in fits if fit.agreement >= best - _TIE), None)


def _at_full_size(fit: Fit, shrink: int, origin: complex) -> Fit:
    offset = as_vector(Similarity(0).rescaled(shrink, origin))
    rows = [as_vector(from_vector(unit).rescaled(shrink, origin)) - offset for unit in np.eye(4)]
    covariance = np.transpose(rows) @ fit.covariance @ rows
    return fit._replace(warp=fit.warp.rescaled(shrink, origin), covariance=covariance)


def _simplest(fit: Fit, shape: tuple[int, int]) -> Similarity:
    """Return no warp, a whole shift or a fractional one, unless the fit rules them all out."""
    precision, fitted = np.linalg.inv(fit.covariance), as_vector(fit.warp)
    # The likeliest shift, given that there is no zoom or rotation.
    pull = np.linalg.solve(precision[2:, 2:], precision[2:, :2] @ (fitted[:2] - [1, 0]))
    shift = complex(*(fitted[2:] + pull))
    for simpler in (Similarity(1, each) for each in (0, complex(np.rint(shift)), shift)):
        gap = as_vector(simpler) - fitted
        is_close = simpler.distance(fit.warp, shape) < _LEAST_MOTION
        if is_close or gap @ precision @ gap < _LEAST_ERRORS**2:
            return simpler
    return fit.warp
