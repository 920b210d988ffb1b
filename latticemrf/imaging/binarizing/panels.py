"""Read light writing on a bar or a box.

The network sees too little to know that the far end of a bar belongs with the words on it.
"""

import numpy as np
from scipy import ndimage

from latticemrf.backends.arrays import Array
from latticemrf.imaging.binarizing.page import smoothed

# With paper at 1: the palest panel, and the level below which a panel is itself ink.
_PALEST, _SOLID = 0.86, 0.29
_LEAST_AREA = 600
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
    smooth = smoothed(grey)
    regions, _ = ndimage.label(smooth < _PALEST)
    for number, box in enumerate(ndimage.find_objects(regions), 1):
        if paper[box].size < _LEAST_AREA:
            continue
        box = tuple(slice(max(side.start - _RIM, 0), side.stop + _RIM) for side in box)
        region = regions[box] == number
        samples = smooth[box][::2, ::2][region[::2, ::2]]
        if 32 * samples.size < region.size:  # a frame, or a line of joined letters
            continue
        low, level, high = np.quantile(samples, (0.25, 0.5, 0.75))
        if high - low > _MOST_SPREAD * (1 - level):
            continue
        panel = _filled(region)
        inner = ndimage.minimum_filter(panel, 2 * _RIM + 1, mode="constant")
        light = inner & (grey[box] > (1 + level) / 2)
        if not (_is_writing(light, int(panel.sum())) and is_convex(panel)):
            continue
        if level < _SOLID:
            paper[box][inner] = light[inner]
        else:
            panel = ndimage.maximum_filter(panel, 2 * _RIM + 1)
            paper[box][panel] = ~(light | (smooth[box] < 0.6 * level))[panel]


def _filled(region: Array) -> Array:
    # As ndimage.binary_fill_holes, whose time grows faster than the area.
    pieces, _ = ndimage.label(np.pad(~region, 1, constant_values=True))
    return pieces[1:-1, 1:-1] != pieces[0, 0]


def _is_writing(marks: Array, panel_area: int) -> bool:
    area = np.count_nonzero(marks)
    if area < _LEAST_WRITING:
        return False
    pieces, _ = ndimage.label(marks, np.ones((3, 3)))
    outlines = np.bincount(pieces[marks], (4 - _marked_neighbours(marks))[marks])
    n_marks = np.count_nonzero(outlines > _LEAST_WRITING / 2)
    if area > min(n_marks * _MOST_PER_MARK, _MOST_WRITING) * panel_area:
        return False
    return bool(np.square(outlines).sum() > _LEAST_ELONGATION * area)


def _marked_neighbours(marks: Array) -> Array:
    padded = np.pad(marks, 1).view(np.uint8)
    return padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2]


def is_convex(panel: Array) -> bool:
    """Tell whether a region is about as compact as a rectangle."""
    places = np.nonzero(panel)
    spread = np.cov(places, bias=True) + np.eye(2) / 12  # each pixel is a square
    return bool(len(places[0]) > _LEAST_FILL * 12 * np.sqrt(np.linalg.det(spread)))
