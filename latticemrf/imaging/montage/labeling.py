"""Choose each pixel's photo by expansion moves, coarse to fine."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.graph_cut import graph_cut
from latticemrf.grid.model import GridMRF
from latticemrf.grid.pairwise import Seam
from latticemrf.imaging.montage.energy import Energy, forbid, seam_energy
from latticemrf.imaging.montage.stack import Region

# The most pixels that are solved at once.
MAX_PIXELS = 1 << 18
_WINDOW = 256
# Each window reaches this far into the next, which then frees the border that was held.
_OVERLAP = 16
_COARSE_PASSES = 4
_FINE_PASSES = 2
_TOLERANCE = 1e-3


def count_steps(shape: tuple[int, int]) -> int:
    """Return how often `choose_labels` reports progress."""
    return 1 + (len(_corners(shape)) if math.prod(shape) > MAX_PIXELS else 0)


def choose_labels(energy: Energy, backend: str, advance: Callable[[], None]) -> tuple[Array, float]:
    """Return int32 labels, which are -1 where no photo covers, and their energy."""
    height, width = energy.stack.shape
    shrink = math.ceil(math.sqrt(height * width / MAX_PIXELS))
    sampled = np.s_[::shrink, ::shrink]
    # Seams are sampled, since averaging would hide the fine detail in which photos differ.
    # Strokes are pooled, since sampling would miss thin ones.
    unary = forbid(
        _pool(np.add, energy.costs, shrink) / shrink,
        energy.stack.covers[:, *sampled],
        _pool(np.maximum, energy.pins, shrink),
    )
    images, weights = energy.seams(sampled)
    labels = _expand(unary, images, weights, unary.argmin(axis=0), _COARSE_PASSES, backend)
    advance()
    if shrink == 1:
        total = _settled_energy(unary, images, weights, labels, max(height, width))
    else:
        labels = labels[np.ix_(np.arange(height) // shrink, np.arange(width) // shrink)]
        total = 0.0
        for top, left in _corners((height, width)):
            reach = _WINDOW + _OVERLAP
            total += _refine(energy, labels, np.s_[top : top + reach, left : left + reach], backend)
            advance()
    labels[~energy.covered] = -1
    return labels, total


def _refine(energy: Energy, labels: Array, window: Region, backend: str) -> float:
    """Improve a window's labels in place, and return the energy that no later window changes."""
    unary, current = energy.unary(window), labels[window]
    cheapest = unary.argmin(axis=0)
    np.copyto(current, cheapest, where=np.isinf(_paid(unary, current)), casting="same_kind")
    # A photo that is neither here already nor better anywhere is left out, for speed.
    wanted = np.bincount(current.ravel(), minlength=len(unary)) > 0
    wanted[cheapest[unary.min(axis=0) < _paid(unary, current)]] = True
    if wanted.sum() == 1:
        return float(_paid(unary, current)[:_WINDOW, :_WINDOW].sum(dtype=float))

    rows, columns = window
    held = np.ones(current.shape, bool)
    height, width = labels.shape
    held[
        int(rows.start > 0) : -1 if rows.stop < height else None,
        int(columns.start > 0) : -1 if columns.stop < width else None,
    ] = False
    unary[held & (current != np.arange(len(unary))[:, None, None])] = np.inf
    images, weights = energy.seams(window)
    start = (np.cumsum(wanted) - 1)[current]
    chosen = _expand(unary[wanted], images[wanted], weights, start, _FINE_PASSES, backend)
    current[...] = np.flatnonzero(wanted)[chosen]
    return _settled_energy(unary, images, weights, current, _WINDOW)


def _expand(
    unary: Array, images: Array, weights: list[Array], start: Array, passes: int, backend: str
) -> Array:
    mrf = GridMRF(np.moveaxis(unary, 0, -1), Seam(np.moveaxis(images, 1, -1)), weights=weights)
    return graph_cut(mrf, init=start, max_iter=passes, tol=_TOLERANCE, backend=backend).labels


def _settled_energy(
    unary: Array, images: Array, weights: list[Array], labels: Array, size: int
) -> float:
    paid = float(_paid(unary, labels)[:size, :size].sum(dtype=float))
    return paid + seam_energy(images, weights, labels, size)


def _paid(unary: Array, labels: Array) -> Array:
    return np.take_along_axis(unary, labels[None], axis=0)[0]


def _corners(shape: tuple[int, int]) -> list[tuple[int, ...]]:
    return list(itertools.product(*(range(0, side, _WINDOW) for side in shape)))


def _pool(reduction: np.ufunc, values: Array, size: int) -> Array:
    """Reduce the last two axes over blocks of `size`, the last of which may be smaller."""
    for axis in -1, -2:
        values = reduction.reduceat(values, np.arange(0, values.shape[axis], size), axis=axis)
    return values
