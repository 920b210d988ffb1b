"""Read light writing on a bar or a box.

The network sees too little to know that the far end of a bar belongs with the words on it.
"""

from collections.abc import Iterator

import numpy as np

from latticemrf.backends.arrays import Array, namespace, to_host
from latticemrf.backends.cuda.scipy import scipy_for
from latticemrf.imaging.binarizing.page import smoothed
from latticemrf.imaging.windows import widened

# With paper at 1: the palest panel, and the level below which a panel is itself ink.
_PALEST, _SOLID = 0.86, 0.29
_LEAST_AREA = 600
# Every fourth pixel is a sample. A box with more pixels for each holds a frame, or joined letters.
_PIXELS_PER_SAMPLE = 32
# A panel's area over that of a rectangle with the same second moments. A letter's is lower.
_LEAST_FILL = 0.96
# The middle half of a panel's pixels lie within this share of its contrast with the paper.
_MOST_SPREAD = 0.2
# The square of a stroke's outline over its area. A hole or a speck has about 16.
_LEAST_ELONGATION = 35
# Shares of a panel's area. The counters of a bold letter, or a page on a table, take up more.
_MOST_PER_MARK, _MOST_WRITING = 0.06, 0.35
_LEAST_WRITING, _RIM = 25, 2  # pixels


def read_panels(grey: Array, paper: Array) -> None:
    """Redo `paper` within each flat, convex, dark region that bears light strokes."""
    ndimage, smooth = scipy_for(grey), smoothed(grey)
    for box, region, level in _flat_regions(smooth):
        panel = _filled(region)
        inner = ndimage.minimum_filter(panel, 2 * _RIM + 1, mode="constant")
        light = inner & (grey[box] > (1 + level) / 2)
        if not (_is_writing(light, int(panel.sum())) and is_convex(panel)):
            continue
        if level < _SOLID:
            np.copyto(paper[box], light, where=inner)
        else:
            panel = ndimage.maximum_filter(panel, 2 * _RIM + 1)
            np.copyto(paper[box], ~(light | (smooth[box] < 0.6 * level)), where=panel)


def _flat_regions(smooth: Array) -> Iterator[tuple[tuple[slice, ...], Array, float]]:
    """Yield the box, the mask within it and the median of each large, flat, dark region.

    All regions are measured at once, since a page has thousands, and few of them are flat.
    """
    xp, ndimage = namespace(smooth), scipy_for(smooth)
    regions, n_regions = ndimage.label(smooth < _PALEST)
    is_dark = regions[::2, ::2] > 0
    owners = regions[::2, ::2][is_dark]
    counts = xp.bincount(owners, minlength=n_regions + 1)
    numbers = xp.flatnonzero(_PIXELS_PER_SAMPLE * counts >= _LEAST_AREA)
    if not len(numbers):
        return
    # The values are below 1, so this sorts by region and then by value.
    ranked = xp.sort(owners + smooth[::2, ::2][is_dark].astype(np.float64))
    starts, counts = (counts.cumsum() - counts)[numbers], counts[numbers]
    low, level, high = (ranked[starts + (k * (counts - 1) + 2) // 4] - numbers for k in (1, 2, 3))
    flat = xp.flatnonzero(high - low <= _MOST_SPREAD * (1 - level))
    if not len(flat):
        return
    renumbered = xp.zeros(n_regions + 1, np.int32)
    renumbered[numbers[flat]] = xp.arange(1, len(flat) + 1, dtype=np.int32)
    regions = renumbered.take(regions)
    found = zip(
        ndimage.find_objects(regions), counts[flat].tolist(), level[flat].tolist(), strict=True
    )
    for number, (tight, count, median) in enumerate(found, 1):
        box = widened(tight, _RIM)
        if regions[tight].size >= _LEAST_AREA and regions[box].size <= _PIXELS_PER_SAMPLE * count:
            yield box, regions[box] == number, median


def _filled(region: Array) -> Array:
    # As ndimage.binary_fill_holes, whose time grows faster than the area.
    pieces, _ = scipy_for(region).label(np.pad(~region, 1, constant_values=True))
    return pieces[1:-1, 1:-1] != pieces[0, 0]


def _is_writing(marks: Array, panel_area: int) -> bool:
    area = int(np.count_nonzero(marks))
    if area < _LEAST_WRITING:
        return False
    pieces, _ = scipy_for(marks).label(marks, np.ones((3, 3)))
    outlines = np.bincount(pieces[marks], (4.0 - _marked_neighbours(marks))[marks])
    n_marks = int(np.count_nonzero(outlines > _LEAST_WRITING / 2))
    if area > min(n_marks * _MOST_PER_MARK, _MOST_WRITING) * panel_area:
        return False
    return bool(np.square(outlines).sum() > _LEAST_ELONGATION * area)


def _marked_neighbours(marks: Array) -> Array:
    padded = np.pad(marks, 1).view(np.uint8)
    return padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2]


def is_convex(panel: Array) -> bool:
    """Tell whether a region is about as compact as a rectangle."""
    y, x = (places - places.mean() for places in np.nonzero(panel))
    yy, xx, xy = to_host(np.stack([(y * y).mean(), (x * x).mean(), (x * y).mean()]))
    determinant = (yy + 1 / 12) * (xx + 1 / 12) - xy * xy  # each pixel is a square
    return bool(len(y) > _LEAST_FILL * 12 * np.sqrt(determinant))
