"""Lower a labeling's energy by expansion and fusion moves."""

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.grid.moves import Moves, over_edges
from latticemrf.grid.pairwise import Seam
from latticemrf.grid.terms import seam_ceiling


class Expansion:
    """Labels ``(batch, height, width)`` whose energy only falls.

    `excess` is each item's energy above `floor`, the sum of its pixels' and edges' least costs.
    """

    def __init__(self, moves: Moves, labels: Array | None = None) -> None:
        self.moves, xp, terms = moves, moves.backend.xp, moves.terms
        cheapest = xp.broadcast_to(terms.unary.argmin(axis=-1), terms.shape)
        self.labels = (cheapest if labels is None else labels).astype(np.int32, order="C")
        floor, self._largest_arcs = _pair_extremes(moves)
        floor += over_edges(terms.unary_costs(cheapest).astype(np.float64), len(floor), "sum")
        self.floor, self.excess = (
            floor,
            np.maximum(arrays.to_host(terms.energy(self.labels)) - floor, 0),
        )
        self._flows: dict[int, Array] = {}
        self._settled: set[int] = set()  # labels whose move is known to change nothing

    def expand(self, label: int) -> Array:
        """Let any pixels take `label`, and return what each item gains."""
        if label in self._settled:
            return np.zeros_like(self.excess)
        model = self.moves.model
        if label not in self._flows:
            shape = (model.shape[0], model.n_kinds, *model.shape[1:])
            self._flows[label] = model.xp.zeros(shape, np.int32)
        gains = self.fuse(self.moves.constant(label), self._flows[label])
        if not gains.any():
            self._settled.add(label)
        return gains

    def fuse(self, proposal: Array, flows: Array | None = None) -> Array:
        """Let any pixels take their label in `proposal`, and return what each item gains."""
        moves = self.moves
        takes, _ = moves.cut(self.labels, proposal, self._largest_arcs, flows)
        # The network is rounded, so the exact costs have the last word.
        gains = np.maximum(
            moves.backend.steps.move_gains(moves.model, self.labels, proposal, takes), 0
        )
        if gains.any():
            takes &= moves.backend.asarray(gains > 0).reshape(-1, 1, 1)
            moves.backend.xp.copyto(self.labels, proposal, where=takes)
            self.excess = np.maximum(self.excess - gains, 0)
            self._settled.clear()
        return gains


def _pair_extremes(moves: Moves) -> tuple[Array, Array]:
    """Return each item's sum of the edges' smallest costs, and twice their widest range."""
    terms, xp = moves.terms, moves.backend.xp
    floor, widest = np.zeros((2, terms.shape[0]))
    shared = terms.shared_costs()
    if isinstance(terms.pairwise, Seam):
        shared = xp.asarray([0.0, seam_ceiling(terms.pairwise.images)])
    for kind in terms.kinds:
        if shared is None:
            tables = moves.model.edge_tables[kind]
            tables = tables.reshape(*tables.shape[:3], terms.n_labels**2)
            ends = tables.min(axis=3), tables.max(axis=3)
        else:
            ends = shared.min(), shared.max()
        weight = terms.weights[kind] if terms.weights else xp.ones((1, *terms.edge_shape(kind)))
        low, high = (end * weight.astype(np.float64) for end in ends)
        floor += over_edges(xp.minimum(low, high), len(floor), "sum")
        widest = np.maximum(widest, over_edges(abs(high - low), len(floor), "max"))
    return floor, 2 * widest
