"""Distances along paths that pay for every change of colour."""

import numpy as np

from latticemrf.backends.arrays import Array

_STEPS = ((0, 1), (1, -1), (1, 0), (1, 1))
_COST_OF_LENGTH = 0.1


class Terrain:
    """Eight-neighbour steps over `values` ``(C, H, W)``, at sqrt(|change|² + (length / 10)²)."""

    def __init__(self, values: Array) -> None:
        from scipy.sparse import csr_array

        self._shape = height, width = values.shape[1:]
        # A step off the image becomes a loop, so that every pixel has eight arcs.
        index = np.arange(height * width, dtype=np.int32).reshape(height, width)
        ends = np.repeat(index[..., None], 8, axis=2)
        costs = np.ones((height, width, 8))
        for kind, (down, right) in enumerate(_STEPS):
            here = slice(height - down), slice(max(-right, 0), width - max(right, 0))
            there = slice(down, height), slice(max(right, 0), width - max(-right, 0))
            squares = np.square(values[:, *here] - values[:, *there]).sum(axis=0)
            cost = np.sqrt(squares + _COST_OF_LENGTH**2 * (down**2 + right**2))
            costs[*here, kind] = costs[*there, 4 + kind] = cost
            ends[*here, kind], ends[*there, 4 + kind] = index[there], index[here]
        starts = np.arange(0, ends.size + 1, 8, dtype=np.int32)
        self._graph = csr_array((costs.ravel(), ends.ravel(), starts), (index.size, index.size))

    def distance_from(self, sources: Array) -> Array:
        """Return each pixel's distance ``(H, W)`` from a mask that is not empty."""
        from scipy.sparse.csgraph import dijkstra

        distances = dijkstra(self._graph, indices=np.flatnonzero(sources), min_only=True)
        return distances.reshape(self._shape).astype(np.float32)
