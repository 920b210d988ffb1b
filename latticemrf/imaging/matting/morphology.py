"""Grow and shrink masks by shifting them, which is many times faster than `scipy.ndimage`."""

import numpy as np

from latticemrf.backends.arrays import Array


def dilate(mask: Array, radius: int, *, square: bool = False) -> Array:
    """Add what lies within an octagon, or a square, of `radius` around each pixel."""
    n_box_steps = radius if square else (2 * radius + 2) // 5
    grown = mask.copy()
    for view in (grown, grown.T):
        reach = 0
        while reach < n_box_steps:  # a run that has grown can be shifted further
            shift = min(reach + 1, n_box_steps - reach)
            _spread(view, view.copy(order="K"), shift)
            reach += shift
    for _ in range(radius - n_box_steps):
        before = grown.copy()
        _spread(grown, before, 1)
        _spread(grown.T, before.T, 1)
    return grown


def erode(mask: Array, radius: int, *, square: bool = False) -> Array:
    """Shrink a mask, but not from the photo's border."""
    return ~dilate(~mask, radius, square=square)


def near_outline(mask: Array, radius: int) -> Array:
    """Mark the pixels within `radius` of the other side."""
    return dilate(mask, radius) & dilate(~mask, radius)


def skeleton(mask: Array, radius: int) -> Array:
    """Mark the middle of the parts that an erosion by `radius` would remove (Lantuéjoul)."""
    middle = np.zeros_like(mask)
    for _ in range(radius):
        inner = erode(mask, 1)
        middle |= mask & ~dilate(inner, 2)
        mask = inner
    return middle


def _spread(grown: Array, before: Array, shift: int) -> None:
    grown[shift:] |= before[:-shift]
    grown[:-shift] |= before[shift:]
