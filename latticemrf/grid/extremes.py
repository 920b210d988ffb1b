"""The least and the greatest cost of each pixel and edge of a model."""

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.grid.last_axis.reductions import reduce_last_axis
from latticemrf.grid.pairwise import Seam
from latticemrf.grid.terms import Terms, seam_ceiling
from latticemrf.grid.tree_reweighted.chains import FLOAT32_ERROR


def least_unary_costs(terms: Terms) -> Array:
    """Return each pixel's least cost, with the axes that `terms.unary` has."""
    return reduce_last_axis(terms.unary, "min")


def pair_cost_ranges(terms: Terms) -> list[tuple[Array, Array]]:
    """Return, for each kind, float64 arrays between which each edge's weighted costs lie.

    They have the spatial axes, and broadcast to the shape of the edges.
    """
    xp, pairwise, ranges = arrays.namespace(terms.unary), terms.pairwise, []
    shared = terms.shared_host_costs()
    if isinstance(pairwise, Seam):  # the lattice rounds this ceiling to float32
        shared = np.array([0.0, seam_ceiling(pairwise.images) * (1 + 2 * FLOAT32_ERROR)])
    for kind in terms.kinds:
        if isinstance(pairwise, tuple):
            *edges, rows, columns = pairwise[kind].shape
            tables = pairwise[kind].reshape(*edges, rows * columns)
            ends = [reduce_last_axis(tables, "min"), reduce_last_axis(tables, "max")]
        else:
            ends = [shared.min(), shared.max()]  # type: ignore[union-attr]
        weight = (
            terms.weights[kind].astype(np.float64)
            if terms.weights
            else xp.ones((1,) * len(terms.sides))
        )
        first, second = (weight * end for end in ends)
        ranges.append((xp.minimum(first, second), xp.maximum(first, second)))
    return ranges
