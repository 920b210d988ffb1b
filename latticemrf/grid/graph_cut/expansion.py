"""Lower a labeling's energy by expansion, swap and fusion moves, on a grid or on any graph."""

import itertools
from typing import Protocol

import numpy as np

from latticemrf.backends.arrays import Array, to_host
from latticemrf.backends.selection import Backend
from latticemrf.grid.subsampling import GOLDEN_RATIO


class BinaryMoves(Protocol):
    """The moves of a model. `Moves` describes each method."""

    backend: Backend
    n_labels: int
    label_costs: Array | None

    def constant(self, label: int) -> Array: ...
    def zero_flows(self) -> Array: ...
    def cheapest(self) -> Array: ...
    def extremes(self, cheapest: Array) -> tuple[Array, Array]: ...
    def energy(self, labels: Array) -> Array: ...
    def gains(self, current: Array, proposal: Array, switched: Array) -> Array: ...
    def cut(
        self, current: Array, proposal: Array, largest_arcs: Array, flows: Array | None = None
    ) -> tuple[Array, Array]: ...


class Expansion:
    """Labels ``(batch, *sides)`` whose energy only falls.

    `excess` is each item's energy above `floor`, the sum of its pixels' and edges' least costs.
    """

    def __init__(self, moves: BinaryMoves, labels: Array | None = None) -> None:
        self.moves, cheapest = moves, moves.cheapest()
        self.labels = (cheapest if labels is None else labels).astype(np.int32, order="C")
        self.floor, self._largest_arcs = moves.extremes(cheapest)
        self.excess = self._measure_excess()
        # Labels that lie far apart come first. A rough labeling is then found in a few moves.
        self.order = sorted(range(moves.n_labels), key=lambda a: (0.5 + a * GOLDEN_RATIO) % 1)
        self._flows: dict[int, Array] = {}
        self._settled: set[int] = set()  # labels whose move is known to change nothing

    def sweep(self, kind: str) -> Array:
        """Try every move of a kind once, and return each item's fall in energy."""
        gains, labels = np.zeros_like(self.excess), range(self.moves.n_labels)
        if kind == "swap":
            return sum(itertools.starmap(self.swap, itertools.combinations(labels, 2)), gains)
        return sum(map(self.expand, self.order), gains)

    def expand(self, label: int) -> Array:
        """Make the best expansion move for `label`, and return each item's fall in energy."""
        if label in self._settled:
            return np.zeros_like(self.excess)
        if label not in self._flows:
            self._flows[label] = self.moves.zero_flows()
        gains = self.fuse(self.moves.constant(label), self._flows[label])
        if not gains.any():
            self._settled.add(label)
        return gains

    def swap(self, first: int, second: int) -> Array:
        """Share out the pixels of two labels anew, and return each item's fall in energy."""
        xp, is_either = self.moves.backend.xp, (self.labels == first) | (self.labels == second)
        gains = np.zeros_like(self.excess)
        if not bool(is_either.any()):
            return gains
        merged = [xp.where(is_either, np.int32(label), self.labels) for label in (first, second)]
        switched, _ = self.moves.cut(merged[0], merged[1], self._largest_arcs)
        # A cut does not know that doing without a label saves its cost.
        extremes = [] if self.moves.label_costs is None else merged
        for proposal in (xp.where(switched, merged[1], merged[0]), *extremes):
            gains += self._accept(proposal, proposal != self.labels)
        return gains

    def fuse(self, proposal: Array, flows: Array | None = None) -> Array:
        """Make the best fusion move with `proposal`, and return each item's fall in energy."""
        switched, _ = self.moves.cut(self.labels, proposal, self._largest_arcs, flows)
        return self._accept(proposal, switched)

    def _accept(self, proposal: Array, switched: Array) -> Array:
        # The network is rounded, so the exact costs decide whether the move is kept.
        backend = self.moves.backend
        gains = np.maximum(self.moves.gains(self.labels, proposal, switched), 0)
        if gains.any():
            if not (gains > 0).all():
                switched &= backend.asarray(gains > 0).reshape(-1, *[1] * (switched.ndim - 1))
            backend.xp.copyto(self.labels, proposal, where=switched)
            self.excess = np.maximum(self.excess - gains, 0)
            if (gains > 1024 * self.excess).any():  # what is left may be mere rounding error
                self.excess = self._measure_excess()
            self._settled.clear()
        return gains

    def _measure_excess(self) -> Array:
        return np.maximum(to_host(self.moves.energy(self.labels)) - self.floor, 0)
