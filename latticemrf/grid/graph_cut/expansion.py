"""Lower a labeling's energy by expansion and fusion moves."""

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.grid.energy.totals import energy_of
from latticemrf.grid.extremes import pair_cost_ranges
from latticemrf.grid.graph_cut.moves import Moves, over_edges


class Expansion:
    """Labels ``(batch, height, width)`` whose energy only falls.

    `excess` is each item's energy above `floor`, the sum of its pixels' and edges' least costs.
    """

    def __init__(self, moves: Moves, labels: Array | None = None) -> None:
        self.moves, xp, terms = moves, moves.backend.xp, moves.terms
        cheapest = xp.broadcast_to(terms.unary.argmin(axis=-1), terms.shape)
        self.labels = (cheapest if labels is None else labels).astype(np.int32, order="C")
        batch, ranges = terms.shape[0], pair_cost_ranges(terms)
        self.floor = over_edges(terms.unary_costs(cheapest).astype(np.float64), batch, "sum")
        self._largest_arcs = np.zeros(batch)
        for kind, (least, greatest) in enumerate(ranges):
            self.floor += over_edges(
                xp.broadcast_to(least, (batch, *terms.edge_shape(kind))), batch, "sum"
            )
            self._largest_arcs = np.maximum(
                self._largest_arcs, 2 * over_edges(greatest - least, batch, "max")
            )
        self.excess = self._measure_excess()
        self._flows: dict[int, Array] = {}
        self._settled: set[int] = set()  # labels whose move is known to change nothing

    def expand(self, label: int) -> Array:
        """Make the best expansion move for `label`, and return each item's fall in energy."""
        if label in self._settled:
            return np.zeros_like(self.excess)
        model = self.moves.model
        if label not in self._flows:
            self._flows[label] = model.zero_flows()
        gains = self.fuse(model.constant(label), self._flows[label])
        if not gains.any():
            self._settled.add(label)
        return gains

    def fuse(self, proposal: Array, flows: Array | None = None) -> Array:
        """Make the best fusion move with `proposal`, and return each item's fall in energy."""
        moves = self.moves
        switched, _ = moves.cut(self.labels, proposal, self._largest_arcs, flows)
        # The network is rounded, so the exact costs decide whether the move is kept.
        gains = np.maximum(moves.steps.move_gains(moves.model, self.labels, proposal, switched), 0)
        if gains.any():
            switched &= moves.backend.asarray(gains > 0).reshape(-1, 1, 1)
            moves.backend.xp.copyto(self.labels, proposal, where=switched)
            self.excess = np.maximum(self.excess - gains, 0)
            if (gains > 1024 * self.excess).any():  # what is left may be mere rounding error
                self.excess = self._measure_excess()
            self._settled.clear()
        return gains

    def _measure_excess(self) -> Array:
        return np.maximum(arrays.to_host(energy_of(self.moves.terms, self.labels)) - self.floor, 0)
