"""The graph of an image, whose shortest paths are its geodesics."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.selection import Backend
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.imaging.segmentation.sizes import Spacing

_COST_OF_LENGTH = 0.1


class GeodesicGraph:
    """The graph that joins each pixel of `values` ``(C, ...)`` to its 8 or 26 neighbours.

    A step costs ``sqrt(|change of value|² + (length / 10)²)``. `backend` works on the host.
    """

    def __init__(self, values: Array, backend: Backend, spacing: Spacing = None) -> None:
        shape = values.shape[1:]
        neighbourhood, self._inner = (
            Neighbourhood.of(3 ** len(shape) - 1),
            (np.s_[1:-1],) * len(shape),
        )
        costs = np.full((neighbourhood.n_kinds, *np.add(shape, 2)), np.inf, np.float32)
        for kind in neighbourhood.kinds:
            squares = np.square(np.subtract(*neighbourhood.edge_ends(values, kind))).sum(axis=0)
            leaving, _ = neighbourhood.edge_ends(costs[kind][self._inner], kind)
            leaving[...] = np.sqrt(
                squares + (_COST_OF_LENGTH * neighbourhood.edge_length(kind, spacing)) ** 2
            )
        self._costs, self._steps = costs, backend.steps("imaging.segmentation.geodesic")

    def distance_from(self, sources: Array) -> Array:
        """Return each pixel's distance from a mask that is not empty."""
        distances = self._steps.shortest_paths(self._costs, np.pad(sources, 1))
        return distances[self._inner].astype(np.float32)
