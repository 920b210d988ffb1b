"""Binary moves, in which each pixel keeps its label or switches to a proposed one.

A move's energy is the value of a cut of a network, and the pixels on the sink side switch. A
pixel's terminal is the cost of switching minus that of staying. It is an excess if positive, and a
deficit if negative. The arc from p to q is paid when p stays and q switches. Capacities are costs
times a power of two, rounded to int32.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.neighbourhood import Neighbourhood

# Arcs saturate here. An edge's two arcs, summed over eight edges and then doubled for the
# terminal, stay below 2**31.
MAX_ARC = (1 << 26) - 1
# So with 26 neighbours they saturate sooner.
_MAX_ARC_OF_26 = (1 << 24) - 1
# A cut is redone only at a scale that is at least this much finer.
WORTH_REDOING = 16
# So a cut whose scaled value is at least this is never redone.
FINAL_FLOW = MAX_ARC / (2 * WORTH_REDOING)


def max_arc(neighbourhood: Neighbourhood) -> int:
    return MAX_ARC if neighbourhood.n_directions <= 8 else _MAX_ARC_OF_26


@dataclass(frozen=True)
class MoveModel:
    """A batch of open grids with their costs exactly as given, on one backend.

    The arrays are contiguous, and their batch axis may have length 1. V is given by one of
    `table`, `edge_tables` and `photos`.
    """

    xp: Any
    shape: tuple[int, ...]  # (batch, *sides)
    n_labels: int
    neighbourhood: Neighbourhood
    unary: Array  # (batch, *sides, labels)
    weights: tuple[Array, ...]  # empty, or (batch, *edges) for each kind
    table: Array | None  # float64 (labels, labels); or (labels,), by the labels' distance
    edge_tables: tuple[Array, ...]  # empty, or (batch, *edges, labels, labels)
    photos: Array | None  # (height, width, labels, channels)
    unary_costs: Callable[[Array], Array]  # of labels
    pair_costs: Callable[[int, Array, Array], Array]  # of (kind, first, second), weighted

    @property
    def max_arc(self) -> int:
        return max_arc(self.neighbourhood)

    def constant(self, label: int) -> Array:
        """Return a labeling with `label` everywhere, broadcast so that it takes no memory."""
        return self.xp.broadcast_to(
            self.xp.full((1,) * len(self.shape), label, np.int32), self.shape
        )

    def zero_flows(self) -> Array:
        batch, *sides = self.shape
        return self.xp.zeros((batch, self.neighbourhood.n_kinds, *sides), np.int32)


@dataclass
class Changes:
    """What has happened to the unary costs since a network was last cut."""

    rows: Array  # on the host, True for each row of the whole batch in which costs have changed
    n_costs: int = 0  # how many have
    is_afresh: bool = False  # whether so much has changed that the old flow would be in the way

    def add(self, later: "Changes") -> None:
        self.rows |= later.rows
        self.n_costs += later.n_costs
        self.is_afresh |= later.is_afresh


@dataclass(frozen=True)
class Cut:
    """A minimum cut with the smallest sink side. The totals are host arrays, in scaled units."""

    switched: Array  # bool (batch, *sides): the pixels on the sink side
    value: Array
    rounding: Array  # the sum of the rounding errors of all capacities
