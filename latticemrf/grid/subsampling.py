"""Pick a sample of an image's pixels with no random numbers."""

import functools

import numpy as np

from latticemrf.backends.arrays import Array, beside

GOLDEN_RATIO = (5**0.5 - 1) / 2


def spread_places(count: int, length: int) -> Array:
    """Return `count` places below `length`, evenly spread but jittered so as to miss no stripes."""
    return (_jittered(count) * (length / count)).astype(np.intp)


def spread_choice(index: Array, most: int) -> Array:
    """Return all the entries of `index`, or `most` from all along it."""
    return index if len(index) <= most else index[beside(spread_places(most, len(index)), index)]


@functools.lru_cache(maxsize=16)
def _jittered(count: int) -> Array:
    steps = np.arange(count)
    return steps + steps * GOLDEN_RATIO % 1
