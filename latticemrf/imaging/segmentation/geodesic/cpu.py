"""The shortest paths that `reference` defines, by sweeps down and up the grid."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point
from latticemrf.imaging.segmentation.geodesic import reference

__all__ = ["shortest_paths"]

# A path needs a sweep for each turn, so a maze is left to Dijkstra.
_MOST_SWEEPS = 100


def shortest_paths(costs: Array, sources: Array) -> Array:
    distances = np.where(sources, 0.0, np.inf)
    stale = np.ones(len(distances), np.uint8)
    for sweep in range(_MOST_SWEEPS):
        if not _sweep(costs, distances, stale, sweep % 2):
            return distances
    return reference.shortest_paths(costs, sources)


@entry_point
def _sweep(costs: Array, distances: Array, stale: Array, upward: int) -> bool:
    """Relax the `stale` rows from the rows beside them, and then along themselves."""
    (height, width), any_fell = distances.shape, False
    for step in range(1, height - 1):
        y = height - 1 - step if upward else step
        if not stale[y]:
            continue
        row, above, below, fell = distances[y], distances[y - 1], distances[y + 1], False
        for x in range(1, width - 1):
            before = min(
                above[x - 1] + costs[2, y - 1, x - 1], above[x + 1] + costs[3, y - 1, x + 1]
            )
            after = min(below[x + 1] + costs[2, y, x], below[x - 1] + costs[3, y, x])
            straight = min(above[x] + costs[1, y - 1, x], below[x] + costs[1, y, x])
            least = min(min(before, after), min(straight, row[x - 1] + costs[0, y, x - 1]))
            if least < row[x]:
                row[x], fell = least, True
        for x in range(width - 2, 0, -1):
            if row[x + 1] + costs[0, y, x] < row[x]:
                row[x], fell = row[x + 1] + costs[0, y, x], True
        stale[y] = 0
        if fell:
            stale[y - 1] = stale[y + 1] = any_fell = True
    return any_fell
