"""A labeling's energy as a sum for each row, so that a few rows can be summed again."""

from functools import partial

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.pieces import Piece, part
from latticemrf.grid.pairwise import Truncated
from latticemrf.grid.terms import Terms, by_rows


class RowEnergies:
    """Float64 sums over each row of pixels, and over each row of each kind of edge."""

    def __init__(self, terms: Terms, labels: Array) -> None:
        form = terms.pairwise
        is_potts = isinstance(form, Truncated) and (terms.n_labels <= 2 or form.limit <= 1)
        self._potts = form.weight * min(form.limit, 1) if is_potts else None  # type: ignore[union-attr]
        self._axes = tuple(range(1 - terms.neighbourhood.n_axes, 0))  # those of an item's rows
        self._unary = by_rows(partial(_unary_sums, terms, labels), labels)
        self._pairs = [
            by_rows(partial(self._pair_sums, terms, kind, ends), ends[0])
            for kind in terms.kinds
            for ends in [terms.edge_ends(labels, kind)]
        ]

    def update(self, terms: Terms, labels: Array, piece: Piece) -> None:
        """Sum again the pixels of a piece, and the edges that leave them."""
        self._unary[piece] = _unary_sums(terms, labels, piece)
        for kind, sums in enumerate(self._pairs):
            if sums[piece].size:
                sums[piece] = self._pair_sums(terms, kind, terms.edge_ends(labels, kind), piece)

    def total(self) -> Array:
        total = self._unary.sum(axis=self._axes)
        for sums in self._pairs:
            total = total + (1.0 if self._potts is None else self._potts) * sums.sum(
                axis=self._axes
            )
        return total

    def _pair_sums(self, terms: Terms, kind: int, ends: tuple[Array, Array], piece: Piece) -> Array:
        first, second = (end[piece] for end in ends)
        if self._potts is None:
            costs = terms.pair_costs(kind, first, second, piece)
        elif terms.weights is None:
            costs = first != second
        else:
            costs = (first != second) * part(terms.weights[kind], piece)
        return costs.sum(axis=-1, dtype=np.float64)


def _unary_sums(terms: Terms, labels: Array, piece: Piece) -> Array:
    return terms.unary_costs_of_piece(labels, piece).sum(axis=-1, dtype=np.float64)
