"""Binary moves on the CPU."""

from collections.abc import Callable
from functools import partial

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.grid.graph_cut.cpu.costs import (
    CostArrays,
    as_cost_arrays,
    edge_row,
    item_of,
    label_row,
    pair_cost,
)
from latticemrf.grid.graph_cut.cpu.network import DEFICIT, build_rows, new_scratch
from latticemrf.grid.graph_cut.move_model import Cut, MoveModel
from latticemrf.maxflow.cpu.bands import margin_of, maximise_flow, new_network, pitch_of
from latticemrf.maxflow.cpu.search import ARCS, SINK, TERMINAL, unsigned

_NO_FLOWS = np.zeros((0,) * 4, np.int32)
PIXEL_WORK = 32


class MoveNetwork:
    """The network of a move. `pixels` and `states` are views of it, by row of the whole batch."""

    def __init__(self, model: MoveModel, current: Array, proposal: Array, scales: Array) -> None:
        (batch, height, width), self.offsets = model.shape, model.neighbourhood.offsets
        self.shape, self.scales, self.pitch = model.shape, scales, pitch_of(width)
        self._labelings = _read_only_rows(current), _read_only_rows(proposal)
        self.network = new_network(batch * height, self.pitch, self.offsets)
        inner = slice(margin_of(self.pitch), -margin_of(self.pitch))
        self.pixels = self.network.nodes[inner].reshape(batch * height, self.pitch, -1)
        self.states = self.network.states[inner].reshape(batch * height, self.pitch)
        self.totals = np.zeros((batch, height, 2))

    def build(
        self,
        costs: CostArrays,
        first: int,
        pixels: Array,
        flows: Array = _NO_FLOWS,
        full_arcs: Array = _NO_FLOWS,
    ) -> None:
        """Write the nodes of the rows from `first` on into `pixels`, and their totals."""
        scratch, stop = new_scratch(costs.n_kinds, self.shape[2]), first + len(pixels)
        arrays = scratch, pixels, full_arcs, self.totals
        build_rows(costs, *self._labelings, self.scales, flows, first, stop, *arrays)

    def for_each_band(self, run_band: Callable[[int, int], None], work: int = PIXEL_WORK) -> None:
        for_each_band(run_band, len(self.pixels), work * self.shape[2])

    def read(self, flows: Array = _NO_FLOWS, full_arcs: Array = _NO_FLOWS) -> Cut:
        """Return the cut that a maximum flow has left, and write that flow into `flows`."""
        switched, totals = np.empty(self.shape, bool), self.totals.copy()
        read = partial(_read_rows, self.pixels, self.states, full_arcs, switched, flows, totals)
        self.for_each_band(read, PIXEL_WORK // 4)
        return Cut(switched, *totals.sum(axis=1).T)


def cut_move(
    model: MoveModel, current: Array, proposal: Array, scales: Array, flows: Array | None
) -> Cut:
    costs, flows = as_cost_arrays(model), _NO_FLOWS if flows is None else flows
    move = MoveNetwork(model, current, proposal, scales)
    # Bands read each other's old flows, so the arcs that give the new ones are kept separately.
    full_arcs = np.zeros_like(flows)
    nearly_done = bool(flows[..., :: max(1, model.shape[2] // 8)].any())
    move.for_each_band(
        lambda first, stop: move.build(costs, first, move.pixels[first:stop], flows, full_arcs)
    )
    maximise_flow(move.network, move.pitch, move.offsets, nearly_done=nearly_done)
    return move.read(flows, full_arcs)


def move_gains(model: MoveModel, current: Array, proposal: Array, switched: Array) -> Array:
    costs, gains = as_cost_arrays(model), np.zeros(model.shape[:2])
    labelings = _read_only_rows(current), _read_only_rows(proposal)
    for_each_band(
        lambda first, stop: _row_gains(costs, *labelings, switched, first, stop, gains),
        gains.size,
        4 * model.shape[2],
    )
    return gains.sum(axis=1)


def _read_only_rows(labels: Array) -> Array:
    """Return contiguous labels of one Numba type, with one row if a constant was broadcast."""
    rows = np.ascontiguousarray(labels if any(labels.strides) else labels[:1, :1]).view()
    rows.flags.writeable = False
    return rows


@entry_point
def _read_rows(
    pixels: Array,
    states: Array,
    full_arcs: Array,
    switched: Array,
    flows: Array,
    totals: Array,
    first: int,
    stop: int,
) -> None:
    """Read off the sink side and the flows, and leave each row's absorbed flow in `totals`."""
    _, height, width = switched.shape
    for index in range(first, stop):
        item, y = divmod(index, height)
        nodes, unmet = pixels[index], 0
        for x in range(width):
            switched[item, y, x] = states[index, x] & SINK != 0
            unmet += max(-nodes[x, TERMINAL], 0)
        totals[item, y, DEFICIT] -= unmet
        for kind in range(flows.shape[1]):
            flow, full = flows[item, kind, y], full_arcs[item, kind, y]
            for x in range(width):
                flow[x] = full[x] - nodes[x, ARCS + 2 * kind]


@entry_point
def _row_gains(
    costs: CostArrays,
    current: Array,
    proposal: Array,
    switched: Array,
    first: int,
    stop: int,
    gains: Array,
) -> None:
    _, height, width = switched.shape
    for index in range(first, stop):
        item, y = divmod(index, height)
        unary, tails, gain = costs.unary[item_of(costs.unary, item), y], switched[item, y], 0.0
        olds, news = current[label_row(current, item, y)], proposal[label_row(proposal, item, y)]
        below, moved = switched[item, min(y + 1, height - 1)], False
        for x in range(width):
            moved |= tails[x] | below[x]
        if not moved:
            continue
        for x in range(width):
            if tails[x]:
                gain += np.float64(unary[x, olds[x]]) - unary[x, news[x]]
        for kind in range(costs.n_kinds):
            row, weights, tables = (
                edge_row(costs, kind, y),
                costs.weights[kind],
                costs.edge_tables[kind],
            )
            heads = switched[item, min(row.next_y, height - 1)]
            next_olds, next_news = (
                current[label_row(current, item, row.next_y)],
                proposal[label_row(proposal, item, row.next_y)],
            )
            for edge in range(row.size):
                tail, head = unsigned(row.first + edge), unsigned(row.next_first + edge)
                if not tails[tail] | heads[head]:
                    continue
                a, b = olds[tail], next_olds[head]
                new_a, new_b = (
                    news[tail] if tails[tail] else a,
                    next_news[head] if heads[head] else b,
                )
                weight = (
                    np.float64(weights[item_of(weights, item), y, edge]) if len(weights) else 1.0
                )
                before = weight * pair_cost(costs, tables, item, row, edge, a, b)
                gain += before - weight * pair_cost(costs, tables, item, row, edge, new_a, new_b)
        gains[item, y] = gain
