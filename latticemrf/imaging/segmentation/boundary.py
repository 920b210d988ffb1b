"""Enlarge labels from a thumbnail to full size, cutting again only near their boundaries."""

import math
from collections.abc import Sequence

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.segmentation.colours import ByteImage
from latticemrf.imaging.segmentation.cuts import Cutter, outline_weights
from latticemrf.imaging.segmentation.marks import UNMARKED, Marks, cell_of, resample
from latticemrf.imaging.segmentation.mixture import Mixtures, fit_mixtures, monomials, spread_sample
from latticemrf.imaging.segmentation.thumbnail import narrowed
from latticemrf.imaging.segmentation.tiles import SIDE, tile_rows_over

_MAX_ZOOM = 5.0
_REACH = 1  # how far a boundary may move, in pixels of the smaller scale
_N_COMPONENTS = 8
_MIN_VARIANCE = 1.0
_COST_LIMIT = 10.0
_POTTS_FACTOR = 2.0
_RELABEL_COST = 6.0  # the cost of changing a label, which keeps a boundary where nothing places it

Window = tuple[slice, slice]


def pyramid(image: ByteImage, coarsest: tuple[int, int]) -> list[ByteImage]:
    """Return the image at each size that `sharpen` visits after `coarsest`, ending with its own."""
    levels = [image]
    for shape in reversed(scales(coarsest, image.shape)[:-1]):
        levels.insert(0, levels[0].shrink(shape))
    return levels


def sharpen(
    levels: Sequence[ByteImage],
    labels: Array,
    marks: Marks,
    cutter: Cutter,
    box: Window | None = None,
    zone: Array | None = None,
) -> Array:
    """Return `labels` at the last level's size, in agreement with `marks`, and 0 outside `box`.

    Given a `zone` of the shape of `labels`, only the boundaries in it are cut again.
    """
    labels = labels.astype(marks.labels.dtype)
    for image in levels:
        fixed = marks.image(image.shape)
        if box is not None:
            fixed[~box_mask(box, marks.shape, image.shape) & (fixed == UNMARKED)] = 0
        labels = _recut_boundaries(image, labels, fixed, marks.n_labels, cutter, zone)
    return labels


def bounds(mask: Array, margin: int = 0) -> Window:
    """Return the window around a mask that is not empty, as far as it lies in the image."""
    rows, columns = (
        slice(max(int(index[0]) - margin, 0), min(int(index[-1]) + 1 + margin, side))
        for axis, side in zip((1, 0), mask.shape, strict=True)
        for index in [np.flatnonzero(mask.any(axis=axis))]
    )
    return rows, columns


def scales(start: tuple[int, int], full: tuple[int, int]) -> list[tuple[int, int]]:
    """Return the shapes on the way from `start` to `full`, with the same zoom at each step."""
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
    if len(rows) and len(columns):
        mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = True
    return mask


def _recut_boundaries(
    image: ByteImage, coarse: Array, fixed: Array, n_labels: int, cutter: Cutter, zone: Array | None
) -> Array:
    """Enlarge `coarse` to the image, and solve the tiles that a boundary crosses."""
    from scipy import ndimage

    mixtures = _fit_mixtures(image, coarse, fixed, n_labels)
    labels = resample(coarse, image.shape)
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
    if zone is not None:
        unsure &= resample(zone, coarse.shape)
    free = resample(unsure, image.shape) & (fixed == UNMARKED)
    if image.counted is not None:
        free &= image.counted

    refined, image = labels.copy(), image.select(np.ascontiguousarray)
    zoom = math.sqrt(labels.size / coarse.size)
    for tile_row in tile_rows_over(free):
        tiles = image.select(tile_row.read)
        solved = _cut_tiles(
            tiles, tile_row.read(labels), tile_row.read(free), zoom, mixtures, cutter
        )
        tile_row.write(solved, refined)
    return refined


def _fit_mixtures(image: ByteImage, coarse: Array, fixed: Array, n_labels: int) -> Mixtures:
    """Model each label's colours at this scale, where they vary more than at the coarser one."""
    from scipy import ndimage

    stride = max(1, math.isqrt(coarse.size >> 15))
    rows, columns = (
        cell_of(*sizes)[::stride] for sizes in zip(coarse.shape, image.shape, strict=True)
    )
    grid = coarse[::stride, ::stride]
    interior = ndimage.minimum_filter(grid, 3) == ndimage.maximum_filter(grid, 3)
    counted = True if image.counted is None else image.counted[np.ix_(rows, columns)]
    samples = []
    for label in range(n_labels):
        region = (grid == label) & counted
        if region.any():
            inner = region & interior
            index = spread_sample(inner if 4 * inner.sum() > region.sum() else region)
            place = rows[index // len(columns)], columns[index % len(columns)]
        else:  # only the label's marks are left, or it is absent and will never be chosen
            marked = fixed == label
            marked = narrowed(marked if marked.any() else ~marked, image.counted)
            place = np.divmod(spread_sample(marked), fixed.shape[1])
        samples.append(image.colours(place))
    return fit_mixtures(np.stack(samples, axis=1), _N_COMPONENTS, _MIN_VARIANCE)


def _cut_tiles(
    tiles: ByteImage, labels: Array, free: Array, zoom: float, mixtures: Mixtures, cutter: Cutter
) -> Array:
    """Relabel the `free` pixels of a row of tiles. Each tile keeps to the labels that it has."""
    present = np.flatnonzero(np.bincount(labels.ravel()))
    if len(present) < 2:
        return labels
    colours = tiles.colours()
    terms = monomials(colours.reshape(len(colours), -1).compress(free.ravel(), axis=1))
    by_colour = mixtures.select(present).costs(terms, _COST_LIMIT)
    holds = labels == present.astype(labels.dtype)[:, None, None]
    costs = np.where(holds, np.float32(0), np.float32(np.inf))
    # Blurring rounds off the cells' corners, and lets the outline move most freely nearby.
    distance = abs(np.arange(SIDE) - np.arange(SIDE)[:, None])
    blur = np.exp(-0.5 * (distance / zoom) ** 2).clip(1e-9).astype(np.float32)
    blur /= blur.sum(axis=1, keepdims=True)
    for cost, held, colour_cost in zip(costs, holds, by_colour, strict=True):
        share = ((blur @ held.astype(np.float32)).reshape(-1, SIDE) @ blur.T).reshape(SIDE, -1)
        share = share[free]
        cost[free] = np.where(share > 0, colour_cost - _RELABEL_COST * share, np.inf)
    init = holds.argmax(axis=0) if len(present) > 2 else None
    weights = outline_weights(colours, tiles, 8, SIDE)
    return present[cutter.cut(costs, weights, _POTTS_FACTOR, init)]
