"""Enlarge labels from a thumbnail to full size, cutting again only near their boundaries."""

import math
from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from latticemrf.backends.arrays import Array, beside, namespace, to_host
from latticemrf.backends.cuda.scipy import scipy_for
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.imaging.segmentation.colours import ByteImage
from latticemrf.imaging.segmentation.cuts import Cutter, outline_weights
from latticemrf.imaging.segmentation.marks import UNMARKED, Marks
from latticemrf.imaging.segmentation.mixture import Mixtures, fit_mixtures, monomials, spread_sample
from latticemrf.imaging.segmentation.sizes import Shape, box_mask, cell_of, cells_at, resample
from latticemrf.imaging.segmentation.thumbnail import narrowed
from latticemrf.imaging.segmentation.tiles import tile_rows_over
from latticemrf.imaging.windows import Window

# By the number of axes. A volume takes smaller steps, which keeps the band that is cut thin.
_MAX_ZOOM = {2: 5.0, 3: 2.5}
_CONNECTIVITY = {2: 8, 3: 6}
_POTTS_FACTOR = {2: 2.0, 3: 1.0}
_REACH = 1  # how far a boundary may move, in pixels of the smaller scale
_N_COMPONENTS = 8
_MIN_VARIANCE = 1.0
_COST_LIMIT = 10.0
_RELABEL_COST = 6.0  # the cost of changing a label, which keeps a boundary where nothing places it


def pyramid(image: ByteImage, coarsest: Shape) -> list[ByteImage]:
    """Return the image at each size that `sharpen` visits after `coarsest`, ending with its own."""
    levels = [image]
    for shape in reversed(_scales(coarsest, image.shape)[:-1]):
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

    Given a `zone` of the shape of `labels`, only the boundaries in it are cut again. These two may
    be on the host, and the result is where the `levels` and the `marks` are.
    """
    xp = namespace(marks.labels)
    labels = beside(labels.astype(marks.labels.dtype), marks.labels)
    zone = None if zone is None else beside(zone, labels)
    for image in levels:
        fixed = marks.image(image.shape)
        if box is not None:
            fixed[~box_mask(box, marks.shape, image.shape, xp) & (fixed == UNMARKED)] = 0
        labels = _recut_boundaries(image, labels, fixed, marks.n_labels, cutter, zone)
    return labels


def _scales(start: Shape, full: Shape) -> list[Shape]:
    """Return the shapes on the way from `start` to `full`, with the same zoom at each step."""
    zooms = [end / size for size, end in zip(start, full, strict=True)]
    n_steps = max(1, math.ceil(math.log(max(zooms), _MAX_ZOOM[len(full)])))
    return [
        tuple(round(size * zoom**share) for size, zoom in zip(start, zooms, strict=True))
        for share in (np.arange(1, n_steps + 1) / n_steps).tolist()
    ]


def _recut_boundaries(
    image: ByteImage, coarse: Array, fixed: Array, n_labels: int, cutter: Cutter, zone: Array | None
) -> Array:
    """Enlarge `coarse` to the image, and solve the tiles that a boundary crosses."""
    mixtures = _fit_mixtures(image, coarse, fixed, n_labels)
    labels = resample(coarse, image.shape)
    # The pixels that may change: near a boundary, or near a mark that the labels contradict.
    unsure = namespace(coarse).zeros(coarse.shape, bool)
    faces = Neighbourhood.of(2 * coarse.ndim)
    for kind in faces.kinds:
        differs = np.not_equal(*faces.edge_ends(coarse, kind))
        for end in faces.edge_ends(unsure, kind):
            end |= differs
    wrong = np.unravel_index(np.flatnonzero((fixed != UNMARKED) & (fixed != labels)), labels.shape)
    unsure[cells_at(wrong, labels.shape, coarse.shape)] = True
    labels[wrong] = fixed[wrong]
    unsure = scipy_for(unsure).maximum_filter(unsure, 2 * _REACH + 1)
    if zone is not None:
        unsure &= resample(zone, coarse.shape)
    free = resample(unsure, image.shape) & (fixed == UNMARKED)
    if image.counted is not None:
        free &= image.counted

    refined, image = labels.copy(), image.select(namespace(free).ascontiguousarray)
    widths = _blur_widths(image, coarse.shape)
    for tile_row in tile_rows_over(free):
        tiles = image.select(tile_row.read)
        blurs = [beside(blur, free) for blur in map(_blur_matrix, tile_row.sides, widths)]
        solved = _cut_tiles(
            tiles, tile_row.read(labels), tile_row.read(free), blurs, mixtures, cutter
        )
        tile_row.write(solved, refined)
    return refined


def _fit_mixtures(image: ByteImage, coarse: Array, fixed: Array, n_labels: int) -> Mixtures:
    """Model each label's colours at this scale, where they vary more than at the coarser one."""
    ndimage = scipy_for(coarse)
    stride = max(1, int((coarse.size >> 15) ** (1 / coarse.ndim)))
    axes = zip(coarse.shape, image.shape, strict=True)
    centres = [beside(cell_of(*sizes)[::stride], coarse) for sizes in axes]
    grid = coarse[(np.s_[::stride],) * coarse.ndim]
    interior = ndimage.minimum_filter(grid, 3) == ndimage.maximum_filter(grid, 3)
    counted = True if image.counted is None else image.counted[np.ix_(*centres)]
    samples = []
    for label in range(n_labels):
        region = (grid == label) & counted
        if region.any():
            inner = region & interior
            index = spread_sample(inner if 4 * inner.sum() > region.sum() else region)
            place = tuple(map(np.take, centres, np.unravel_index(index, grid.shape)))
        else:  # only the label's marks are left, or it is absent and will never be chosen
            marked = fixed == label
            marked = narrowed(marked if marked.any() else ~marked, image.counted)
            place = np.unravel_index(spread_sample(marked), fixed.shape)
        samples.append(image.select(itemgetter(place)).on_host().colours())
    return fit_mixtures(np.stack(samples, axis=1), _N_COMPONENTS, _MIN_VARIANCE)


def _cut_tiles(
    tiles: ByteImage,
    labels: Array,
    free: Array,
    blurs: list[Array],
    mixtures: Mixtures,
    cutter: Cutter,
) -> Array:
    """Relabel the `free` pixels of a row of tiles. Each tile keeps to the labels that it has."""
    present = np.flatnonzero(np.bincount(labels.ravel().astype(np.intp)))
    if len(present) < 2:
        return labels
    colours = tiles.colours()
    terms = monomials(colours.reshape(len(colours), -1).compress(free.ravel(), axis=1))
    by_colour = mixtures.select(to_host(present)).costs(terms, _COST_LIMIT)
    holds = labels == present.astype(labels.dtype).reshape(-1, *(1,) * labels.ndim)
    costs = np.where(holds, np.float32(0), np.float32(np.inf))
    # Blurring rounds off the cells' corners, and lets the outline move most freely nearby.
    for cost, held, colour_cost in zip(costs, holds, by_colour, strict=True):
        share = _blurred(held.astype(np.float32), blurs)[free]
        cost[free] = np.where(share > 0, colour_cost - _RELABEL_COST * share, np.inf)
    init = holds.argmax(axis=0) if len(present) > 2 else None
    weights = outline_weights(colours, tiles, _CONNECTIVITY[labels.ndim], len(blurs[-1]))
    return present[cutter.cut(costs, weights, _POTTS_FACTOR[labels.ndim], init)]


def _blur_widths(image: ByteImage, coarse: Shape) -> list[float]:
    """Return the size of a coarse cell, in pixels along each axis. Thick slices hardly mix."""
    if image.spacing is None:
        return [math.sqrt(math.prod(image.shape) / math.prod(coarse))] * 2
    zooms = np.divide(image.shape, coarse)
    return list(np.minimum(np.sort(zooms * image.spacing)[-2] / image.spacing, zooms).tolist())


def _blur_matrix(side: int, width: float) -> Array:
    distance = abs(np.arange(side) - np.arange(side)[:, None])
    blur = np.exp(-0.5 * (distance / width) ** 2).clip(1e-9).astype(np.float32)
    return blur / blur.sum(axis=1, keepdims=True)


def _blurred(tile_row: Array, blurs: list[Array]) -> Array:
    """Multiply each tile by one matrix along each axis."""
    shape = tile_row.shape
    for axis, blur in enumerate(blurs[:-1]):
        tile_row = blur @ tile_row.reshape(*shape[: axis + 1], -1)
    return (tile_row.reshape(-1, len(blurs[-1])) @ blurs[-1].T).reshape(shape)
