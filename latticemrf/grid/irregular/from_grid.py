"""A grid's model as a graph's."""

import math

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.grid.irregular.terms import GraphTerms, simplified
from latticemrf.grid.terms import Terms

_BYTES_PER_EDGE = 150


def graph_of(terms: Terms, item: tuple[int, ...]) -> GraphTerms:
    """Return one item of a batch, with its pixels in raster order."""
    shared, n_labels, n_pixels = terms.shared_host_costs(), terms.n_labels, math.prod(terms.sides)
    edge_bytes = _BYTES_PER_EDGE + (16 * n_labels**2 if shared is None else 0)
    n_bytes = n_pixels * (8 * n_labels + len(terms.kinds) * edge_bytes)
    require_memory(np, n_bytes, f"label costs on {n_pixels:,} pixels")

    def of_item(array: Array, core: tuple[int, ...]) -> Array:
        return np.broadcast_to(arrays.to_host(array), (*terms.batch_shape, *core))[item]

    pixels = np.arange(n_pixels, dtype=np.int32).reshape(terms.sides)
    edges, weights, tables = [], [], []
    for kind in terms.kinds:
        shape = terms.edge_shape(kind)
        edges.append(np.stack(terms.edge_ends(pixels, kind), axis=-1).reshape(-1, 2))
        weights.append(
            of_item(terms.weights[kind] if terms.weights else np.ones(()), shape).ravel()
        )
        if shared is None:
            labels = [arrays.beside(np.full(shape, a), terms.unary) for a in range(n_labels)]
            costs = [
                of_item(terms.unweighted_costs(kind, a, b), shape) for a in labels for b in labels
            ]
            tables.append(np.stack(costs, axis=-1).reshape(-1, n_labels, n_labels))
    unary = of_item(terms.unary, (*terms.sides, n_labels)).reshape(n_pixels, -1).astype(np.float64)
    joined = (
        np.concatenate(tables, dtype=np.float64) if shared is None else np.atleast_2d(shared)[None]
    )
    graph = GraphTerms(
        terms.origin,
        unary,
        np.concatenate(edges),
        np.concatenate(weights, dtype=np.float64),
        joined,
    )
    return simplified(graph) if terms.periodic else graph  # a side of 2 has each edge twice
