"""Tell an image's content from its outliers: hot pixels, dead pixels and padding.

Both lie beyond a wide gap in the sorted values. A real object there has many values, from its
noise or its soft edge. Outliers are lone pixels, a few pixels, or a few constants.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.grid.subsampling import spread_places
from latticemrf.grid.white_level import white_level

# Pixels ``(..., C)``, and a mask ``(...)`` of those that count or None for all.
Part = tuple[Array, Array | None]

_SAMPLE_PIXELS = 1 << 14
_BAND_VALUES = 1 << 22
_GAP = 1 / 3  # of the content's span
# A drawing's few flat values have wide gaps of their own.
_DRAWING_VALUES, _DRAWING_GAP = 16, 32
# Each end may shed this many pixels, where any number of equal ones count as `_CONSTANT_COST`.
_MAX_SHED, _CONSTANT_COST = 30, 10
_RARE_SHARE = 1e-3
_TAIL_CONSTANTS = 5
_TAIL_SHARE = _TAIL_CONSTANTS * _RARE_SHARE


class Content(NamedTuple):
    """Sorted, distinct float64 values on the host: a sample, its extremes and all far values."""

    values: Array
    outliers: Array


class Reader:
    """Reads an image in memory. Lazy arrays override each method."""

    def fetch(self, *values: Array) -> tuple[Array, ...]:
        """Return small arrays that were derived from the image, in one pass over it."""
        return values

    def per_block(self, summarise: Callable[[Array, Array | None], Any], part: Part) -> list[Any]:
        """Apply a function to each block of a cover, so that temporaries stay small."""
        pixels, mask = part
        step = max(1, _BAND_VALUES * len(pixels) // pixels.size)
        bands = (slice(top, top + step) for top in range(0, len(pixels), step))
        return [summarise(pixels[band], None if mask is None else mask[band]) for band in bands]


def find_content(parts: Sequence[Part], reader: Reader | None = None) -> Content:
    """Split the values of one or more images. All that count must be finite, and some must count.

    A sample finds the bulk. The images are searched only if they reach well beyond it, so that an
    object too small for the sample is still seen.
    """
    reader = reader or Reader()
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        sample, ends, n_values = _sample(parts, reader)
        values, counts = np.unique(sample, return_counts=True)
        bulk = _bulk(values, counts)
        if ends is not None:
            known = np.union1d(values, ends)
            if len(known) <= 2 or is_near(ends, *bulk).all():
                return Content(known, known[:0])

        is_far = ~is_near(values, *bulk)
        # Padding may cover most of the image, so the search leaves out what the sample has counted.
        is_constant = is_far & (counts >= max(_RARE_SHARE * len(sample), _CONSTANT_COST))
        search = partial(_search, bulk, values[is_constant].tolist())
        found = [block for part in parts for block in reader.per_block(search, part)]
        joined, lone = (np.concatenate(each) for each in zip(*found, strict=True))
        if len(lone) > _TAIL_SHARE * n_values:
            joined, lone = np.append(joined, lone), lone[:0]

        is_sampled = ~is_far | is_constant
        estimates = counts[is_sampled] * (n_values / max(len(sample), 1))
        values, index = np.unique(np.append(values[is_sampled], joined), return_inverse=True)
        counts = np.bincount(index, np.append(estimates, np.ones(len(joined))))
        known = np.union1d(values, lone)
        if len(values) < 2:
            return Content(known, known[:0])
        is_content = is_near(known, *_without_outliers(values, counts))
        return Content(known[is_content], known[~is_content])


def is_near(values: Array, low: float, high: float) -> Array:
    """Mark the values that no wide gap parts from the range of `low` to `high`."""
    gap = 2 * _GAP * (high / 2 - low / 2)
    # As float64, since a bound may overflow the values' own dtype.
    return (values >= np.float64(float(low) - gap)) & (values <= np.float64(float(high) + gap))


def _on_host(values: Array) -> Array:
    return arrays.to_host(values).astype(np.float64).ravel()


def _sample(parts: Sequence[Part], reader: Reader) -> tuple[Array, Array | None, float]:
    """Return a sample of the values, their extremes unless masked, and about how many there are."""
    samples, ends, n_values = [], [], 0.0
    for pixels, mask in parts:
        index = _sample_index(pixels.shape[:-1], _SAMPLE_PIXELS // len(parts))
        if mask is None:
            picked, *extremes = reader.fetch(_pick(pixels, index), pixels.min(), pixels.max())
            sample = picked
            ends += [float(end) for end in extremes]
        else:
            picked, counted = reader.fetch(_pick(pixels, index), _pick(mask, index))
            sample = picked[counted]
        if arrays.on_gpu(sample) and sample.itemsize == 1:  # a histogram is fewer bytes to fetch
            values, counts = np.unique(sample, return_counts=True)
            sample = np.repeat(arrays.to_host(values), arrays.to_host(counts))
        samples.append(_on_host(sample))
        n_values += pixels.size * sample.size / picked.size
    has_ends = len(ends) == 2 * len(parts)
    return np.concatenate(samples), np.array(ends) if has_ends else None, n_values


def _sample_index(shape: tuple[int, ...], n_pixels: float) -> dict[int, Array]:
    """Return places along the axes that are too long to take whole."""
    index = {}
    for done, axis in enumerate(np.argsort(shape).tolist()):
        count = min(shape[axis], math.ceil(max(n_pixels, 1) ** (1 / (len(shape) - done))))
        n_pixels /= count
        if count < shape[axis]:
            index[axis] = np.unique(spread_places(count, shape[axis]))
    return index


def _pick(image: Array, index: dict[int, Array]) -> Array:
    for axis in sorted(index):
        image = image[(slice(None),) * axis + (index[axis],)]
    return image


def _bulk(values: Array, counts: Array) -> tuple[float, float]:
    """Return a range that holds no outlier. However common a constant is, it weighs little."""
    if not len(values):
        return math.inf, -math.inf
    most = math.ceil(_RARE_SHARE * counts.sum())
    below = np.minimum(counts, most).cumsum()
    trimmed = min(_TAIL_CONSTANTS * most, (below[-1] - 1) // 2)
    first, last = np.searchsorted(below, [trimmed, below[-1] - 1 - trimmed], side="right")
    return float(values[first]), float(values[last])


def _search(
    bulk: tuple[float, float], constants: list[float], pixels: Array, mask: Array | None
) -> tuple[Array, Array]:
    """Return the values far from the bulk, and the extremes of the rest. Lone ones come second."""
    xp = arrays.namespace(pixels)
    is_usual = is_near(pixels, *bulk)
    is_far = ~is_usual
    for constant in constants:
        is_far &= pixels != np.float64(constant)
    if mask is not None:
        is_usual &= mask[..., None]
        is_far &= mask[..., None]
    is_lone = is_far
    for axis, side in enumerate(pixels.shape[:-1]):
        if side > 1:
            is_lone = is_lone & ~xp.roll(is_far, 1, axis)
    usual, far, is_lone = (
        pixels[is_usual],
        _on_host(pixels[is_far]),
        arrays.to_host(is_lone[is_far]),
    )
    ends = [float(usual.min()), float(usual.max())] if usual.size else []
    return np.append(far[~is_lone], ends), far[is_lone]


def _without_outliers(values: Array, counts: Array) -> tuple[float, float]:
    """Return the narrowest range that leaves out nothing but outliers."""
    costs, last = np.minimum(counts, _CONSTANT_COST), len(values) - 1
    n_below, n_above = (int((each.cumsum() <= _MAX_SHED).sum()) for each in (costs, costs[::-1]))
    least_gap = _GAP * max(values[max(last - n_above, 0)] - values[min(n_below, last)], 0)
    gaps = np.flatnonzero(np.diff(values) > least_gap)
    starts = [0, *(gaps[gaps < n_below] + 1).tolist()]
    ends = [last, *gaps[gaps >= last - n_above].tolist()]
    ranges = [(start, end) for start, end in itertools.product(starts, ends) if start < end]
    for start, end in sorted(ranges, key=lambda places: values[places[1]] - values[places[0]]):
        shed = np.r_[:start, end + 1 : last + 1]
        if _are_outliers(values[shed], counts[shed] / counts.sum(), values[start : end + 1]):
            break
    return float(values[start]), float(values[end])


def _are_outliers(values: Array, shares: Array, content: Array) -> bool:
    """Tell whether each of `values` is far from the `content`, and either rare or padding."""
    low, high = content[0], content[-1]
    if is_near(values, low, high).any():
        return False
    common = values[shares > _RARE_SHARE]
    if not len(common):
        return True
    # A saturated background is a constant too, but lies within the range of the rest.
    level = white_level(content)
    if level is not None and ((common >= 0) & (common <= level.white)).any():
        return False
    if len(content) > max(_DRAWING_VALUES, 4 * len(common)):
        return True
    return bool((np.maximum(low - common, common - high) > _DRAWING_GAP * (high - low)).all())
