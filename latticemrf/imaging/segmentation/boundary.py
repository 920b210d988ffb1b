"""Carry labels from a sketch to full size, cutting again only near their boundaries."""

import math
from collections.abc import Callable

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.segmentation.colours import Picture
from latticemrf.imaging.segmentation.cuts import Cutter, edge_weights
from latticemrf.imaging.segmentation.marks import UNMARKED, Marks, cell_of, resample
from latticemrf.imaging.segmentation.mixture import Mixture, fit_mixture, monomials, spread_sample
from latticemrf.imaging.segmentation.sketch import clipped_costs

_MAX_ZOOM = 5.0
_REACH = 2  # how far a boundary may move, in pixels of the smaller scale
_TILE = 48
_HALO = 6  # tiles overlap by this, so that their boundaries meet
_TILES_A_CUT = 128
_N_COMPONENTS = 8
_MIN_VARIANCE = 1.0
_COST_LIMIT = 10.0
_STIFFNESS = 3.0
_LOYALTY = 0.5  # the cost of changing a label, which keeps a boundary where nothing places it

Window = tuple[slice, slice]


def sharpen(
    picture: Picture,
    labels: Array,
    marks: Marks,
    cutter: Cutter,
    advance: Callable[[], None],
    box: Window | None = None,
) -> Array:
    """Return `labels` at the picture's size, true to `marks`, and 0 outside `box`."""
    labels = labels.astype(marks.labels.dtype)
    for shape in scales(labels.shape, picture.shape):
        fixed = marks.image(shape)
        if box is not None:
            fixed[~box_mask(box, picture.shape, shape)] = 0
        labels = _refine(picture.shrink(shape), labels, fixed, cutter)
        advance()
    return labels


def scales(start: tuple[int, int], full: tuple[int, int]) -> list[tuple[int, int]]:
    """Return the shapes on the way from `start` to `full`, in equal zooms."""
    zooms = [end / size for size, end in zip(start, full, strict=True)]
    n_steps = max(1, math.ceil(math.log(max(zooms), _MAX_ZOOM)))
    return [
        (round(start[0] * zooms[0] ** share), round(start[1] * zooms[1] ** share))
        for share in (np.arange(1, n_steps + 1) / n_steps).tolist()
    ]


def box_mask(box: Window, full: tuple[int, int], shape: tuple[int, int]) -> Array:
    """Return the cells of a shrunken image that hold a part of `box`."""
    rows, columns = (cell_of(*sizes)[side] for *sizes, side in zip(full, shape, box, strict=True))
    mask = np.zeros(shape, bool)
    mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = True
    return mask


def _refine(picture: Picture, coarse: Array, fixed: Array, cutter: Cutter) -> Array:
    """Enlarge `coarse` to the picture, and solve the tiles that a boundary crosses."""
    from scipy import ndimage

    mixtures = _fit_mixtures(picture, coarse)
    labels = resample(coarse, picture.shape)
    # The pixels that may change: near a boundary, or near a mark that the labels contradict.
    unsure = np.zeros(coarse.shape, bool)
    for here, there in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        differs = coarse[here] != coarse[there]
        unsure[here] |= differs
        unsure[there] |= differs
    wrong = np.divmod(np.flatnonzero((fixed != UNMARKED) & (fixed != labels)), labels.shape[1])
    cells = (cell_of(*sizes) for sizes in zip(labels.shape, coarse.shape, strict=True))
    unsure[*(cell[index] for cell, index in zip(cells, wrong, strict=True))] = True
    labels[wrong] = fixed[wrong]
    unsure = ndimage.maximum_filter(unsure, 2 * _REACH + 1)
    free = resample(unsure, picture.shape) & (fixed == UNMARKED)

    refined = labels.copy()
    corners = _busy_tiles(free)
    core = np.s_[:, _HALO:-_HALO, _HALO:-_HALO]
    for first in range(0, len(corners), _TILES_A_CUT):
        spans = corners[first : first + _TILES_A_CUT, :, None] + np.arange(-_HALO, _TILE + _HALO)
        # Tiles that overhang the image repeat its last pixels, which are then not written.
        rows, columns = (spans[:, axis].clip(0, size - 1) for axis, size in enumerate(free.shape))
        index = rows[:, :, None], columns[:, None]
        solved = _cut_tiles(picture.colours(index), labels[index], free[index], mixtures, cutter)
        for (top, left), tile in zip(spans[:, :, _HALO], solved[core], strict=True):
            target = refined[top : top + _TILE, left : left + _TILE]
            target[...] = tile[: target.shape[0], : target.shape[1]]
    return refined


def _fit_mixtures(picture: Picture, coarse: Array) -> dict[int, Mixture]:
    """Model each label's colours at this scale, where they vary more than in the last."""
    from scipy import ndimage

    stride = max(1, math.isqrt(coarse.size >> 15))
    rows, columns = (
        cell_of(*sizes)[::stride] for sizes in zip(coarse.shape, picture.shape, strict=True)
    )
    grid = coarse[::stride, ::stride]
    interior = ndimage.minimum_filter(grid, 3) == ndimage.maximum_filter(grid, 3)
    mixtures = {}
    for label in np.unique(grid).tolist():
        region = grid == label
        inner = region & interior
        y, x = np.divmod(
            spread_sample(inner if 4 * inner.sum() > region.sum() else region), len(columns)
        )
        colours = picture.colours((rows[y], columns[x]))
        mixtures[label] = fit_mixture(colours, _N_COMPONENTS, _MIN_VARIANCE)
    return mixtures


def _busy_tiles(free: Array) -> Array:
    """Return the corners ``(N, 2)`` of the tiles that hold a free pixel."""
    strips = np.stack([free[top : top + _TILE].any(axis=0) for top in range(0, len(free), _TILE)])
    lefts = np.arange(0, free.shape[1], _TILE)
    return _TILE * np.argwhere(np.logical_or.reduceat(strips, lefts, axis=1))


def _cut_tiles(
    colours: Array, labels: Array, free: Array, mixtures: dict[int, Mixture], cutter: Cutter
) -> Array:
    """Relabel the `free` pixels of a batch of tiles, each with the labels that it already has."""
    present = np.flatnonzero(np.bincount(labels.ravel()))
    if len(present) < 2 or not any(label in mixtures for label in present):
        return labels
    terms = monomials(colours.reshape(len(colours), -1).compress(free.ravel(), axis=1))
    unknown = np.full(terms.shape[1], np.inf, np.float32)
    by_colour = [mixtures[k].cost(terms) if k in mixtures else unknown for k in present]
    holds = labels == present[:, None, None, None]
    costs = np.where(holds, np.float32(0), np.float32(np.inf))
    clipped = clipped_costs(by_colour, _COST_LIMIT)
    for cost, held, colour_cost in zip(costs, holds, clipped, strict=True):
        cost[free] = colour_cost + _LOYALTY * ~held[free]
        cost[~held.any(axis=(1, 2))] = np.inf
    init = holds.argmax(axis=0) if len(present) > 2 else None
    return present[cutter.cut(costs, edge_weights(colours), _STIFFNESS, init)]
