"""Colour a graph, so that the nodes of one colour can be updated together."""

import numpy as np
from scipy import sparse

from latticemrf.backends.arrays import Array


def greedy_colours(matrix: sparse.csr_array) -> Array:
    """Give each node the least colour that no earlier neighbour has. `matrix` is symmetric."""
    starts, neighbours = matrix.indptr, matrix.indices
    colours = np.full(matrix.shape[0], -1)
    for node in range(len(colours)):
        taken = set(colours[neighbours[starts[node] : starts[node + 1]]].tolist())
        colours[node] = next(colour for colour in range(len(taken) + 1) if colour not in taken)
    return colours
