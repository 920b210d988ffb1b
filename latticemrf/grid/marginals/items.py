"""One item of a batch of grids, in the form that is quickest to sweep."""

from dataclasses import replace

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.grid.pairwise import Truncated, TruncatedLinear, recognise
from latticemrf.grid.terms import Terms

# Larger pair costs, once moved into the unary ones, would round those away in float32.
_MOST_MOVED = 1000.0


def item_of(terms: Terms, index: tuple[int, ...]) -> Terms:
    """Return the model at an index of the batch."""

    def pick(array: Array, label_axes: int) -> Array:
        leading = array.shape[: array.ndim - len(terms.sides) - label_axes]
        places = index[len(index) - len(leading) :]
        return array[tuple(place % size for place, size in zip(places, leading, strict=True))]

    pairwise = terms.pairwise
    return replace(
        terms,
        shape=terms.sides,
        unary=pick(terms.unary, 1),
        pairwise=tuple(pick(each, 2) for each in pairwise)
        if isinstance(pairwise, tuple)
        else pairwise,
        weights=terms.weights and tuple(pick(each, 0) for each in terms.weights),
    )


def in_ising_form(terms: Terms, temperature: float) -> Terms:
    """Write a two-label item's tables as Potts weights, which take cluster moves.

    Any 2×2 table is a constant, a cost for each end's label 1, and a cost for differing.
    """
    if terms.n_labels != 2 or isinstance(terms.pairwise, Truncated):
        return terms
    shared = terms.shared_host_costs()
    if shared is not None and recognise(shared):
        return terms
    xp, neighbourhood = arrays.namespace(terms.unary), terms.neighbourhood
    field, weights = xp.zeros(terms.sides), []
    for kind in terms.kinds:
        labels = [xp.full(terms.edge_shape(kind), label) for label in (0, 1)]
        neither, second, first, both = (
            terms.pair_costs(kind, a, b) for a in labels for b in labels
        )
        weights.append(((first - neither) + (second - both)) / 2)
        leaving, entering = first - neither - weights[-1], second - neither - weights[-1]
        if leaving.size and not (
            float(xp.maximum(abs(leaving), abs(entering)).max()) <= _MOST_MOVED * temperature
        ):
            return terms
        if terms.periodic:
            axes = tuple(range(neighbourhood.n_axes))
            field += leaving + xp.roll(entering, neighbourhood.edge_offset(kind), axis=axes)
        else:
            for end, costs in zip(terms.edge_ends(field, kind), (leaving, entering), strict=True):
                end += costs
    unary = xp.broadcast_to(terms.unary, (*terms.sides, 2)).astype(np.float64, order="C")
    unary -= unary.min(axis=-1, keepdims=True)
    unary[..., 1] += field
    return replace(terms, unary=unary, pairwise=TruncatedLinear(1.0, 1.0), weights=tuple(weights))
