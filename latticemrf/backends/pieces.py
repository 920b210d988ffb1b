"""Do array operations on the host a few rows at a time.

Their temporaries then stay small, and in the cache. On the GPU the whole array is one piece, since
each further piece would cost kernel launches.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from latticemrf.backends.arrays import Array, on_gpu

# One slice per leading axis of an array, the last of which selects rows. () is the whole array.
Piece: TypeAlias = tuple[slice, ...]

_VALUES = 1 << 16  # per piece, unless one row has more
_ALL = slice(None)
_MOST_RUNS = 16  # each costs its caller some work in Python


def pieces(like: Array, rows: tuple[int, ...], row_size: int) -> Iterator[Piece]:
    """Cover leading axes of shape `rows` with contiguous pieces, for the device of `like`."""
    if on_gpu(like) or math.prod(rows) * row_size <= _VALUES:
        return iter([(_ALL,) * len(rows)])
    room, slices = max(1, _VALUES // row_size), []
    for length in reversed(rows):
        slices.append([slice(first, first + room) for first in range(0, length, room)])
        room = max(1, room // length)
    return itertools.product(*reversed(slices))


def part(array: Array, piece: Piece, row_axes: int = 1) -> Array:
    """Return a piece of an array whose rows span `row_axes` axes. The others may broadcast."""
    leading = array.shape[: array.ndim - row_axes] if piece else ()
    slices = zip(piece[len(piece) - len(leading) :], leading, strict=True)
    return array[tuple(chosen if length > 1 else _ALL for chosen, length in slices)]


def assemble(
    compute: Callable[[Piece], Array], like: Array, rows: tuple[int, ...], row_size: int
) -> Array:
    """Return the array whose every piece is ``compute(piece)``."""
    whole = None
    for piece in pieces(like, rows, row_size):
        values = compute(piece)
        if values.shape[: len(rows)] == rows:
            return values
        if whole is None:
            whole = np.empty((*rows, *values.shape[len(rows) :]), values.dtype)
        whole[piece] = values
    return whole


def planes_first(array: Array, n_axes: int = 1) -> Array:
    """Move the last axes to the front, where NumPy reduces short ones many times faster."""
    first = array.ndim - n_axes
    moved = array.transpose(*range(first, array.ndim), *range(first))
    return moved if on_gpu(array) else np.ascontiguousarray(moved)


def runs_of(marked: Array) -> list[tuple[int, int]]:
    """Cover the True entries of a host vector with a few spans ``(first, stop)``."""
    places = np.flatnonzero(marked)
    if not len(places):
        return []
    gaps = np.diff(places)
    widest = np.sort(np.argsort(gaps, kind="stable")[-_MOST_RUNS + 1 :])
    breaks = widest[gaps[widest] > 1]
    firsts, lasts = places[np.append(0, breaks + 1)], places[np.append(breaks, -1)]
    return list(zip(firsts.tolist(), (lasts + 1).tolist(), strict=True))
