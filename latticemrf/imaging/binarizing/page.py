"""Measure a scan as a whole: the brightness of its paper, and how dark and crisp its writing is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.scipy import scipy_for

# The measurements are made on square cells of this side.
CELL = 4
# Darkness that is wider than this many cells is a shadow or a margin, and no stroke.
_WIDEST_STROKE = 15
# The strongest cells stand for the writing. They are this share of all, so that dust cannot decide.
_STRONG_SHARE, _FEWEST_STRONG = 0.004, 30
# A mark counts for no more than this many times its steepest step, or a soft shadow could
# outvote crisp, pale writing.
_SOFTEST_EDGE = 4.0
_LEAST_DEPTH, _LEAST_SHARPNESS, _DARKEST_GROUND = 0.04, 0.04, 0.25
_USUAL_DEPTH, _USUAL_STEEPNESS = 0.65, 0.3  # shares of the strongest writing's
_DECISIVE = 1.6  # the ratio at which strokes of one polarity outweigh the others


@dataclass(frozen=True)
class Page:
    """`grey` is float32 with typical paper at 1, and `ground` is each cell's level without strokes.

    The strongest writing is darker than its ground by the share `depth`. The steepest step from
    one pixel to the next is the share `sharpness` of that. `usual_sharpness` is the same for all
    writing that is not far paler or softer.
    """

    grey: Array
    ground: Array
    depth: float
    sharpness: float
    usual_sharpness: float

    @classmethod
    def of(cls, grey: Array) -> "Page":
        smooth = smoothed(grey)
        ground = _ground_within(per_cell(smooth, np.maximum))
        depths = ground - per_cell(smooth, np.minimum)
        steps = np.zeros_like(smooth)
        steps[1:] = abs(np.diff(smooth, axis=0))
        np.maximum(steps[:, 1:], abs(np.diff(smooth, axis=1)), out=steps[:, 1:])
        steepest = scipy_for(grey).maximum_filter(per_cell(steps, np.maximum), 3)

        strong = _strongest(np.minimum(depths, _SOFTEST_EDGE * steepest), _STRONG_SHARE)
        usual = strong | (depths > _USUAL_DEPTH * np.median(depths[strong])) & (
            steepest > _USUAL_STEEPNESS * np.median(steepest[strong])
        )
        ground, ratios = np.maximum(ground, _DARKEST_GROUND), steepest / np.maximum(depths, 1e-3)
        depth = max(float(np.median(depths[strong] / ground[strong])), _LEAST_DEPTH)
        sharpness = float(np.median(ratios[strong]).clip(_LEAST_SHARPNESS, 0.7))
        return cls(
            grey, ground, depth, sharpness, max(float(np.median(ratios[usual])), _LEAST_SHARPNESS)
        )

    @cached_property
    def ground_per_pixel(self) -> Array:
        ground = scipy_for(self.ground).uniform_filter(self.ground, 3, mode="nearest")
        return per_pixel(ground, self.grey.shape)


def paper_level(smooth: Array) -> float:
    """Return the brightness of typical paper. A flat border says nothing about it."""
    brightest = per_cell(smooth, np.maximum)
    has_detail = brightest > per_cell(smooth, np.minimum)
    if not has_detail.any():
        return float(brightest.max())
    # The cells around a flawless stroke are flat, and are its paper.
    return float(np.quantile(brightest[scipy_for(smooth).maximum_filter(has_detail, 3)], 0.85))


def has_light_writing(smooth: Array) -> bool:
    """Tell whether the strokes of most of the page are lighter than their ground."""
    brightest, darkest = per_cell(smooth, np.maximum), per_cell(smooth, np.minimum)
    mean = scipy_for(smooth).uniform_filter(smooth[::CELL, ::CELL], _WIDEST_STROKE)
    # The gaps in dense writing are strokes too, but they lie nearer the mean.
    light = brightest - np.maximum(-_ground_within(-darkest), mean)
    dark = np.minimum(_ground_within(brightest), mean) - darkest
    # If the many strongest cells are mere grain, the few strongest decide.
    for share in (3 * _STRONG_SHARE, 0):
        lightest = _strongest(light, share)
        rise, fall = np.median(light[lightest]), np.median(dark[_strongest(dark, share)])
        if max(rise, fall) > _DECISIVE * min(rise, fall):
            midway = np.median(brightest[lightest]) - rise / 2
            return bool(rise > fall and np.median(mean) < midway)
    return False


def _ground_within(brightest: Array) -> Array:
    """Close the dark strokes, and then widen the margins by the cells that their edges cross."""
    reach = _WIDEST_STROKE // 2  # a margin goes on beyond the scan, however little of it shows
    ndimage = scipy_for(brightest)
    closed = ndimage.grey_closing(np.pad(brightest, reach, "edge"), _WIDEST_STROKE)
    return ndimage.minimum_filter(closed[reach:-reach, reach:-reach], 3)


def _strongest(strength: Array, share: float) -> Array:
    count = min(max(round(share * strength.size), _FEWEST_STRONG), strength.size)
    return strength >= np.partition(strength, -count, axis=None)[-count]


def smoothed(grey: Array) -> Array:
    """Filter with 1 2 1 along both axes."""
    padded = np.pad(grey, 1, "edge")
    rows = padded[1:] + padded[:-1]
    rows = rows[1:] + rows[:-1]
    columns = rows[:, 1:] + rows[:, :-1]
    return (columns[:, 1:] + columns[:, :-1]) * np.float32(1 / 16)


def per_cell(image: Array, reduce: Any) -> Array:
    """Reduce each cell with a ufunc such as `np.maximum`. The last cells may be smaller."""
    for _ in range(2):
        cells = image[::CELL].copy(order="K")
        for offset in range(1, CELL):
            lines = image[offset::CELL]
            reduce(cells[: len(lines)], lines, out=cells[: len(lines)])
        image = cells.T
    return image


def per_pixel(cells: Array, shape: tuple[int, ...]) -> Array:
    """Give each pixel the value of its cell."""
    return cells.repeat(CELL, axis=1)[:, : shape[1]].repeat(CELL, axis=0)[: shape[0]]
