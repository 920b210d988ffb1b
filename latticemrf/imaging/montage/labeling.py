"""Choose each pixel's photo by expansion moves, coarse to fine."""

import math
from collections.abc import Callable

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.backends.cuda.scipy import scipy_for
from latticemrf.grid.graph_cut.solver import graph_cut
from latticemrf.grid.model import GridMRF
from latticemrf.grid.neighbourhood import FOUR_NEIGHBOURS
from latticemrf.grid.pairwise import Seam
from latticemrf.imaging.montage.energy import Energy, at_labels, forbid_labels
from latticemrf.imaging.montage.stack import Region
from latticemrf.imaging.montage.windows import count_windows, for_each_window
from latticemrf.imaging.windows import bounds

# The most pixels that are solved at once.
MAX_PIXELS = 1 << 17
# Windows overlap by this much, so that every pixel is away from the border in at least one.
_OVERLAP = 12
# How far a seam may move from where it was, in coarse pixels.
_LEEWAY = 3
_COARSE_PASSES = 3
_TOLERANCE = 1e-3


def count_steps(photo: Array) -> int:
    """Return how often `choose_labels` reports progress."""
    return 1 + (count_windows(photo) if math.prod(photo.shape[:2]) > MAX_PIXELS else 0)


def choose_labels(energy: Energy, backend: str, advance: Callable[[], None]) -> Array:
    """Return int32 labels, which are 0 where no photo covers."""
    height, width = energy.stack.shape
    shrink = math.ceil(math.sqrt(height * width / MAX_PIXELS))
    sampled = np.s_[::shrink, ::shrink]
    # Seams are sampled, since averaging would hide the fine detail in which photos differ.
    # Strokes are pooled, since sampling would miss thin ones.
    unary = forbid_labels(
        _pool(np.add, energy.costs, shrink) / shrink,
        energy.stack.covers[:, *sampled],
        _pool(np.maximum, energy.pins, shrink),
    )
    labels = _expand(unary, *energy.seams(sampled), unary.argmin(axis=0), _COARSE_PASSES, backend)
    advance()
    if shrink == 1:
        return labels
    xp = namespace(labels)
    labels = labels[np.ix_(xp.arange(height) // shrink, xp.arange(width) // shrink)]
    np.copyto(labels, energy.pins, where=energy.pins >= 0)
    _keep_within_coverage(labels, energy.stack.covers)

    def recut(window: Region) -> None:
        _recut_window(energy, labels, window, _LEEWAY * shrink, backend)
        advance()

    for_each_window(recut, labels, _OVERLAP, threaded=backend != "cuda")
    return labels


def _keep_within_coverage(labels: Array, covers: Array) -> None:
    outside = ~at_labels(covers, labels)
    if outside.any():
        labels[outside] = covers[:, outside].argmax(axis=0)


def _recut_window(energy: Energy, labels: Array, window: Region, leeway: int, backend: str) -> None:
    """Improve a window's labels near its seams, and near detail that the coarse level missed."""
    unary, current = energy.unary(window), labels[window]
    missed = at_labels(unary, current) - unary.min(axis=0) > energy.objective.least_gain
    free = missed | _on_seams(current, energy.covered[window])
    if not free.any():
        return
    free = scipy_for(free).maximum_filter(free, 2 * leeway + 1)
    rows, columns = window
    # The border keeps its labels, since the edges that leave the window are not in its model.
    free[0] &= rows.start == 0
    free[-1] &= rows.stop >= labels.shape[0]
    free[:, 0] &= columns.start == 0
    free[:, -1] &= columns.stop >= labels.shape[1]
    if not free.any():
        return

    box = bounds(free, margin=1)
    unary, current, free, missed = unary[:, *box], current[box], free[box], missed[box]
    wanted = np.bincount(current.ravel(), minlength=len(unary)) > 0
    if missed.any():
        wanted[unary[:, missed].argmin(axis=0)] = True
    is_other = current != namespace(current).arange(len(unary))[:, None, None]
    np.copyto(unary, np.inf, where=~free & is_other)
    top, left = rows.start + box[0].start, columns.start + box[1].start
    images, weights = energy.seams(np.s_[top : top + free.shape[0], left : left + free.shape[1]])
    start = (np.cumsum(wanted) - 1)[current]
    chosen = _expand(unary[wanted], images[wanted], weights, start, 1, backend)
    current[...] = np.flatnonzero(wanted)[chosen]


def _on_seams(labels: Array, covered: Array) -> Array:
    found = np.zeros_like(covered)
    for kind in range(2):
        is_seam = np.not_equal(*FOUR_NEIGHBOURS.edge_ends(labels, kind))
        leaving, _ = FOUR_NEIGHBOURS.edge_ends(found, kind)
        leaving |= is_seam & np.logical_and(*FOUR_NEIGHBOURS.edge_ends(covered, kind))
    return found


def _expand(
    unary: Array, images: Array, weights: list[Array], start: Array, passes: int, backend: str
) -> Array:
    mrf = GridMRF(np.moveaxis(unary, 0, -1), Seam(np.moveaxis(images, 1, -1)), weights=weights)
    return graph_cut(mrf, init=start, max_iter=passes, tol=_TOLERANCE, backend=backend).labels


def _pool(reduction: np.ufunc, values: Array, size: int) -> Array:
    """Reduce the last two axes over blocks of `size`, the last of which may be smaller."""
    for _ in range(2):
        blocks = values[..., ::size].copy(order="K")
        for offset in range(1, size):
            lines = values[..., offset::size]
            whole = blocks[..., : lines.shape[-1]]
            reduction(whole, lines, out=whole)
        values = blocks.swapaxes(-1, -2)
    return values
