"""Launches of kernels/maxflow/push_relabel.cu, repeated until every item has finished."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda import runtime
from latticemrf.backends.cuda.launcher import Kernel

# As in kernels/maxflow/tile.cuh and kernels/maxflow/schedule.cuh, by the number of directions.
_TILES = {4: (1, 32, 32), 8: (1, 32, 32), 6: (8, 8, 16), 26: (4, 8, 8)}
_UNREACHED = 0x7FFF0000
_SCHEDULE_WORDS = 5

# As in kernels/maxflow/colours.cuh: the step along each kind of edge, and how far apart the cells
# of one colour lie along each axis.
_IN_IMAGE = ((0, 1), (1, 0), (1, 1), (1, -1))
_IN_VOLUME = (
    *((0, 0, 1), (0, 1, 0), (1, 0, 0), (0, 1, 1), (0, 1, -1)),
    *((1, dy, dx) for dy in (1, 0, -1) for dx in (1, 0, -1) if dy or dx),
)
_EDGES = {4: _IN_IMAGE[:2], 8: _IN_IMAGE, 6: _IN_VOLUME[:3], 26: _IN_VOLUME}
_SPACINGS = {4: (1, 1, 2), 8: (1, 2, 2), 6: (1, 1, 2), 26: (2, 2, 2)}
_VARIANTS = {
    tuple(tuple(sign * step for step in edge) for edge in edges for sign in (1, -1))
    for edges in _EDGES.values()
}

# The length of an arc between tiles. It exceeds that of most paths inside one tile, so that flow
# uses up the paths in its own tile first.
_CROSSING = 128
_MAX_BLOCKS = 1 << 22
_MAX_LAUNCHES_UNCHECKED = 64

_PUSH_RELABEL = Kernel(
    "maxflow/push_relabel",
    "push_relabel",
    f"{'int32* ' * 4} int64* uint64* {'int32 ' * 5} int64 int64 int32",
    [(n_directions,) for n_directions in _TILES],
)


def min_cut(terminals: Array, capacities: Array, offsets: Sequence[tuple[int, ...]]) -> Array:
    """Return the smallest sink side of all minimum cuts, as bool ``(batch, *sides)``.

    `terminals` is int32 of that shape: capacity from the source if positive, and to the sink if
    negative. `capacities` is int32 ``(batch, directions, *sides)``, by the directions of
    `offsets`, and 0 for arcs that leave the grid. The size of a terminal and the arcs into
    and out of its pixel must sum to less than 2**31. Both arrays are overwritten with the residual
    network of a maximum preflow.
    """
    rounds = push_and_relabel(terminals, capacities, offsets)
    return sink_side(next(heights for heights, done in rounds if int(done) == len(terminals)))


def sink_side(heights: Array) -> Array:
    """Return what `min_cut` does, from the heights of items that have finished."""
    return heights < _UNREACHED


def push_and_relabel(
    terminals: Array, capacities: Array, offsets: Sequence[tuple[int, ...]]
) -> Iterator[tuple[Array, Array]]:
    """Launch rounds of `min_cut` without end, and never wait for the device.

    Each round yields the heights and a uint64 count of the finished items, both on the device.
    """
    if tuple(offsets) not in _VARIANTS:
        raise ValueError(f"the kernel has no variant for neighbours at {offsets}")
    cupy = runtime.cupy()
    batch, n_directions = capacities.shape[:2]
    sides = (1, *capacities.shape[2:])[-3:]
    tile, spacing = _TILES[n_directions], _SPACINGS[n_directions]
    n_colours, tiles = math.prod(spacing), _count_boxes(sides, tile)
    slots = math.prod(_count_boxes(tiles, spacing))
    n_blocks, block = batch * slots, (math.prod(tile) // n_colours,)
    # A path through every pixel must still be shorter than _UNREACHED.
    crossing = max(1, min(_CROSSING, _UNREACHED // math.prod(sides)))

    heights = cupy.empty(terminals.shape, np.int32)
    flags = cupy.zeros((batch, *tiles), np.int32)
    schedules = cupy.zeros((batch, 2, _SCHEDULE_WORDS), np.int64)
    n_finished = cupy.zeros((), np.uint64)
    first_arguments = [terminals, capacities, heights, flags, schedules, n_finished]
    launch = _PUSH_RELABEL.prepare(
        (n_directions,), block, [*first_arguments, slots, *sides, crossing]
    )

    n_launches = 0
    while True:
        # A check stalls the device, and launches after the end are wasted, so keep both rare.
        for _ in range(min(max(4 * n_colours, n_launches // 4), _MAX_LAUNCHES_UNCHECKED)):
            for first in range(0, n_blocks, _MAX_BLOCKS):
                launch(min(n_blocks - first, _MAX_BLOCKS), n_launches, *divmod(first, slots))
            n_launches += 1
        yield heights, n_finished


def _count_boxes(sides: Sequence[int], box: Sequence[int]) -> tuple[int, ...]:
    """Count, along each axis, the boxes that it takes to cover `sides`."""
    return tuple(-(-side // length) for side, length in zip(sides, box, strict=True))
