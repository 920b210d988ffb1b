"""Shortest paths on a grid, by SciPy's Dijkstra."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.neighbourhood import with_edge_kinds

__all__ = ["shortest_paths"]


def shortest_paths(costs: Array, sources: Array) -> Array:
    """Return each pixel's float64 distance from the mask `sources`.

    `costs` ``(n_kinds, ...)`` are those of the edges that leave each pixel, by kind. The outermost
    pixels are padding, and all their edges cost infinity.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    kinds, tails = np.nonzero(np.isfinite(costs.reshape(len(costs), -1)))
    strides = np.cumprod((1, *sources.shape[:0:-1]))[::-1]
    jumps = np.array(with_edge_kinds(len(costs)).offsets[::2]) @ strides
    ends = tails.astype(np.int32), (tails + jumps[kinds]).astype(np.int32)
    graph = csr_array((costs[np.isfinite(costs)].astype(np.float64), ends), (sources.size,) * 2)
    distances = dijkstra(graph, directed=False, indices=np.flatnonzero(sources), min_only=True)
    return distances.reshape(sources.shape)
