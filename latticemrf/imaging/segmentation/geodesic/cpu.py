"""The shortest paths that `reference` defines, by sweeps down and up the grid."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.grid.neighbourhood import with_edge_kinds
from latticemrf.imaging.segmentation.geodesic import reference

__all__ = ["shortest_paths"]

# A path needs a sweep for each turn, so a maze is left to Dijkstra.
_MOST_SWEEPS = 100


def shortest_paths(costs: Array, sources: Array) -> Array:
    # A volume's rows are numbered z * H + y, so each kind of edge jumps some rows and columns.
    offsets, width = np.array(with_edge_kinds(len(costs)).offsets[::2]), sources.shape[-1]
    row_jumps = offsets[:, :-1] @ np.cumprod((1, *sources.shape[-2:0:-1]))[::-1]
    jumps = np.stack([row_jumps, offsets[:, -1]], axis=1)
    by_row, distances = costs.reshape(len(costs), -1, width), np.where(sources, 0.0, np.inf)
    # The last sweep in which each row's distances fell.
    fell_in = np.where(sources.any(axis=-1).ravel(), 0, -2)
    for sweep in range(_MOST_SWEEPS):
        _sweep(by_row, jumps, row_jumps.max(), distances.reshape(-1, width), fell_in, sweep)
        if fell_in.max() < sweep:
            return distances
    return reference.shortest_paths(costs, sources)


@entry_point
def _sweep(
    costs: Array, jumps: Array, margin: int, distances: Array, fell_in: Array, sweep: int
) -> None:
    """Relax each row from its neighbours that fell lately, and then along itself."""
    (n_rows, width), heading = distances.shape, -1 if sweep % 2 else 1
    for step in range(margin, n_rows - margin):
        y = step if heading > 0 else n_rows - 1 - step
        row, fell = distances[y], fell_in[y] == sweep
        for kind in range(1, len(jumps)):
            # Only rows that this sweep has passed. The next sweep comes from the other side.
            other = y - heading * jumps[kind, 0]
            if fell_in[other] >= sweep - 1:
                shift = -heading * jumps[kind, 1]
                edges = costs[kind, other, 1 + shift :] if heading > 0 else costs[kind, y, 1:]
                fell |= _relax(row[1:-1], distances[other, 1 + shift :], edges)
        if fell:
            fell_in[y], along = sweep, costs[0, y]
            for x in range(1, width - 1):
                if row[x - 1] + along[x - 1] < row[x]:
                    row[x] = row[x - 1] + along[x - 1]
            for x in range(width - 2, 0, -1):
                if row[x + 1] + along[x] < row[x]:
                    row[x] = row[x + 1] + along[x]


@inlined
def _relax(row: Array, other: Array, edges: Array) -> bool:
    n_fallen = 0
    for x in range(len(row)):
        old, new = row[x], other[x] + edges[x]
        n_fallen += new < old
        row[x] = new if new < old else old  # min() would not be vectorised
    return n_fallen > 0
