"""Binary moves on the CPU."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point
from latticemrf.backends.cpu.reals import real_at
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.backends.rehearsals import rehearsed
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
from latticemrf.maxflow.cpu.bands import GridLayout, maximise_flow, new_network, rehearse_flow
from latticemrf.maxflow.cpu.network import ARCS, TERMINAL, unsigned
from latticemrf.maxflow.cpu.search import SINK

_NO_FLOWS = np.zeros((0,) * 4, np.int32)
PIXEL_WORK = 32


class MoveNetwork:
    """The network of a move. `pixels` and `states` are views of it, by row of the whole batch."""

    def __init__(self, model: MoveModel, current: Array, proposal: Array, scales: Array) -> None:
        self.layout = layout = GridLayout(model.shape, model.neighbourhood.offsets)
        self.shape, self.scales, self.pitch = _by_row(model.shape), scales, layout.pitch
        self._labelings = _read_only_rows(current), _read_only_rows(proposal)
        self._is_constant = not any(current.strides + proposal.strides)
        self.network = new_network(layout)
        inner = slice(*layout.span)
        self.pixels = self.network.nodes[inner].reshape(layout.n_rows, self.pitch, -1)
        self.states = self.network.states[inner].reshape(layout.n_rows, self.pitch)
        self.totals = np.zeros((*self.shape[:2], 2))

    def build(
        self,
        costs: CostArrays,
        first: int,
        pixels: Array,
        flows: Array = _NO_FLOWS,
        full_arcs: Array = _NO_FLOWS,
    ) -> None:
        """Write the nodes of the rows from `first` on into `pixels`, and their totals."""
        scratch, stop = new_scratch(costs), first + len(pixels)
        arrays = scratch, pixels, full_arcs, self.totals
        move = *self._labelings, self._is_constant, self.scales
        with rehearsed(rehearse_flow, tuple(self.layout.offsets)):
            build_rows(costs, *move, flows, first, stop, *arrays)

    def for_each_band(self, run_band: Callable[[int, int], None], work: int = PIXEL_WORK) -> None:
        for_each_band(run_band, len(self.pixels), work * self.shape[2])

    def read(self, flows: Array = _NO_FLOWS, full_arcs: Array = _NO_FLOWS) -> Cut:
        """Return the cut that a maximum flow has left, and write that flow into `flows`."""
        switched, totals = np.empty(self.shape, bool), self.totals.copy()
        read = partial(_read_rows, self.pixels, self.states, full_arcs, switched, flows, totals)
        self.for_each_band(read, PIXEL_WORK // 4)
        return Cut(switched.reshape(self.layout.shape), *totals.sum(axis=1).T)


def cut_move(
    model: MoveModel, current: Array, proposal: Array, scales: Array, flows: Array | None
) -> Cut:
    costs, move = as_cost_arrays(model), MoveNetwork(model, current, proposal, scales)
    flows = _NO_FLOWS if flows is None else flows.reshape(*flows.shape[:2], *move.shape[1:])
    # Bands read each other's old flows, so the arcs that give the new ones are kept separately.
    full_arcs = np.zeros_like(flows)
    nearly_done = bool(flows[..., :: max(1, model.shape[-1] // 8)].any())
    move.for_each_band(
        lambda first, stop: move.build(costs, first, move.pixels[first:stop], flows, full_arcs)
    )
    maximise_flow(move.network, move.layout, nearly_done=nearly_done)
    return move.read(flows, full_arcs)


def move_gains(model: MoveModel, current: Array, proposal: Array, switched: Array) -> Array:
    costs, switched = as_cost_arrays(model), switched.reshape(_by_row(model.shape))
    gains, moved = np.zeros(switched.shape[:2]), switched.any(axis=2)
    labelings = _read_only_rows(current), _read_only_rows(proposal)
    for_each_band(
        lambda first, stop: _row_gains(costs, *labelings, switched, moved, first, stop, gains),
        gains.size,
        4 * model.shape[-1],
    )
    return gains.sum(axis=1)


def rehearse_move(model: MoveModel) -> None:
    labels = model.constant(0)
    move = MoveNetwork(model, labels, labels, np.ones(1))
    move.build(as_cost_arrays(model), 0, move.pixels)
    move_gains(model, labels, labels, move.read().switched)
    rehearse_flow(tuple(move.layout.offsets))


def _by_row(shape: tuple[int, ...]) -> tuple[int, int, int]:
    return shape[0], math.prod(shape[1:-1]), shape[-1]


def _read_only_rows(labels: Array) -> Array:
    """Return contiguous labels of one Numba type, with one row if a constant was broadcast."""
    rows = labels if any(labels.strides) else labels[(slice(1),) * (labels.ndim - 1)]
    rows = np.ascontiguousarray(rows).reshape(_by_row(rows.shape))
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
    moved: Array,
    first: int,
    stop: int,
    gains: Array,
) -> None:
    _, height, width = switched.shape
    for index in range(first, stop):
        item, y = divmod(index, height)
        unary, tails, gain = costs.unary[item_of(costs.unary, item), y], switched[item, y], 0.0
        olds, news = current[label_row(current, item, y)], proposal[label_row(proposal, item, y)]
        for x in range(width if moved[item, y] else 0):
            if tails[x]:
                gain += real_at(unary, (x, olds[x])) - real_at(unary, (x, news[x]))
        for kind in range(len(costs.steps)):
            row, weights, tables = (
                edge_row(costs, kind, y),
                costs.weights[kind],
                costs.edge_tables[kind],
            )
            if not moved[item, y] | moved[item, row.next_y]:
                continue
            heads = switched[item, row.next_y]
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
                    real_at(weights, (item_of(weights, item), row.place, edge))
                    if len(weights)
                    else 1.0
                )
                before = weight * pair_cost(costs, tables, item, row, edge, a, b)
                gain += before - weight * pair_cost(costs, tables, item, row, edge, new_a, new_b)
        gains[item, y] = gain
