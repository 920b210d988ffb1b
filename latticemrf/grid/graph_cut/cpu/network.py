"""Write a move's network, as `reference` defines it, one row at a time.

Each pass over a row touches few arrays, so that LLVM vectorises it.
"""

from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined, subroutine
from latticemrf.backends.cpu.reals import real_at
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.grid.graph_cut.cpu.costs import (
    CostArrays,
    EdgeRow,
    edge_row,
    item_of,
    label_row,
    pair_cost,
    rows_reached,
)
from latticemrf.maxflow.cpu.network import ARCS, TERMINAL, unsigned

# The indices of a row's totals.
DEFICIT, ROUNDING = range(2)


class Scratch(NamedTuple):
    """One row of values per edge, and a ring of rows for the pixels that edges have reached."""

    costs: Array  # (4, width): an edge's cost if no end switches, its head, its tail or both
    arcs: Array  # (3, width): its arcs along and against it, and its flow
    reals: Array  # (ring, 2, width): a pixel's shift and rounding
    sums: Array  # (ring, 3, width): its arcs out, its arcs in, and the flow that it receives
    residuals: Array  # (ring, directions, width)


def new_scratch(costs: CostArrays) -> Scratch:
    ring, width = rows_reached(costs) + 1, costs.unary.shape[2]
    return Scratch(
        np.empty((4, width)),
        np.empty((3, width), np.int32),
        np.zeros((ring, 2, width)),
        np.zeros((ring, 3, width), np.int32),
        np.zeros((ring, 2 * len(costs.steps), width), np.int32),
    )


@entry_point
def build_rows(
    costs: CostArrays,
    current: Array,
    proposal: Array,
    is_constant: bool,
    scales: Array,
    flows: Array,
    first: int,
    stop: int,
    scratch: Scratch,
    pixels: Array,
    full_arcs: Array,
    totals: Array,
) -> None:
    """Write the nodes of rows `first` to `stop` after sending `flows`, and the arcs before it.

    `pixels` holds those rows alone.
    """
    _, height, width, _, _ = costs.unary.shape
    arcs, reals, sums, residuals = scratch.arcs, scratch.reals, scratch.sums, scratch.residuals
    for index in range(max(first - len(reals) + 1, 0), stop):
        (item, y), now = divmod(index, height), index % len(reals)
        for kind in range(len(costs.steps)):
            row = edge_row(costs, kind, y)
            if row.size == 0 or index + row.next_y - y < first:
                continue
            then, size = (index + row.next_y - y) % len(reals), row.size
            tails, heads = slice(row.first, width), slice(row.next_first, width)
            _edge_costs(costs, current, proposal, is_constant, item, kind, row, scratch.costs)
            round_arcs(scratch.costs, size, scales[item], costs.max_arc, arcs, reals[now, 1, tails])
            _add(reals[now, 0, tails], scratch.costs[2], size)
            _add(reals[then, 0, heads], scratch.costs[0], size)
            for end in range(2):
                _add(sums[now, end, tails], arcs[end], size)
                _add(sums[then, end, heads], arcs[1 - end], size)
            if len(flows):
                if index >= first:
                    _copy(full_arcs[item, kind, y, tails], arcs[0], size)
                _send(flows[item, kind, y, tails], size, arcs, sums[now, 2, tails])
                _add(sums[then, 2, heads], arcs[2], size)
            _copy(residuals[now, 2 * kind, tails], arcs[0], size)
            _copy(residuals[then, 2 * kind + 1, heads], arcs[1], size)
        if index >= first:
            unary, differences = costs.unary[item_of(costs.unary, item), y], reals[now, 0]
            olds, news = (
                current[label_row(current, item, y)],
                proposal[label_row(proposal, item, y)],
            )
            for x in range(width):
                differences[x] += real_at(unary, (x, news[x])) - real_at(unary, (x, olds[x]))
            _round_terminals(reals[now], sums[now], scales[item], arcs[0], totals[item, y])
            _write_nodes(arcs[0], residuals[now], pixels[index - first])
        _clear(reals[now])
        _clear(sums[now])
        _clear(residuals[now])


@subroutine
def _add(total: Array, values: Array, size: int) -> None:
    for index in range(size):
        total[index] += values[index]


@subroutine
def _copy(target: Array, values: Array, size: int) -> None:
    for index in range(size):
        target[index] = values[index]


@subroutine
def _clear(rows: Array) -> None:
    for row in range(len(rows)):
        for index in range(rows.shape[1]):
            rows[row, index] = 0


@inlined
def _edge_costs(
    costs: CostArrays,
    current: Array,
    proposal: Array,
    is_constant: bool,
    item: int,
    kind: int,
    row: EdgeRow,
    out: Array,
) -> None:
    weights, tables = costs.weights[kind], costs.edge_tables[kind]
    tails, heads = (
        current[label_row(current, item, row.y)],
        current[label_row(current, item, row.next_y)],
    )
    new_tails, new_heads = (
        proposal[label_row(proposal, item, row.y)],
        proposal[label_row(proposal, item, row.next_y)],
    )
    # Between two constant labelings, as in a binary cut, one look-up serves the whole row.
    is_even = costs.has_table and is_constant
    for edge in short_range(1 if is_even else row.size, 1):
        x, tail, head = unsigned(edge), unsigned(row.first + edge), unsigned(row.next_first + edge)
        a, b, new_a, new_b = tails[tail], heads[head], new_tails[tail], new_heads[head]
        out[0, x] = pair_cost(costs, tables, item, row, edge, a, b)
        out[1, x] = pair_cost(costs, tables, item, row, edge, a, new_b)
        out[2, x] = pair_cost(costs, tables, item, row, edge, new_a, b)
        out[3, x] = pair_cost(costs, tables, item, row, edge, new_a, new_b)
    for part in short_range(4, 1):
        if is_even:
            _fill(out[part], out[part, 0])
        if len(weights):
            _weigh(out[part], weights[item_of(weights, item), row.place], row.size)


@subroutine
def _fill(costs: Array, cost: float) -> None:
    for edge in range(len(costs)):
        costs[edge] = cost


@subroutine
def _weigh(costs: Array, weights: Array, size: int) -> None:
    for edge in range(size):
        costs[edge] *= real_at(weights, (edge,))


@inlined
def _lesser(first: float, second: float) -> float:
    return first if first < second else second


@inlined
def _greater(first: float, second: float) -> float:
    return first if first > second else second


@subroutine
def round_arcs(
    costs: Array, size: int, scale: float, max_arc: int, arcs: Array, rounding: Array
) -> None:
    """Write the arcs. Rows 0 and 2 of `costs` become the head's and the tail's shifts."""
    for edge in range(size):
        neither, only_head, only_tail, both = (
            costs[0, edge],
            costs[1, edge],
            costs[2, edge],
            costs[3, edge],
        )
        forward, backward = only_head - neither, only_tail - both
        third, fourth = only_head - both, only_tail - neither
        total = forward + backward if abs(forward) <= abs(third) else third + fourth
        head = _lesser(forward, 0.0) - _lesser(backward, 0.0)
        tail = (only_tail if backward < 0 else both) - (only_head if forward < 0 else neither)
        costs[0, edge] = 0.5 * (forward - backward) if total < 0 else head
        costs[2, edge] = 0.5 * (fourth - third) if total < 0 else tail
        along = _lesser(_greater(_lesser(forward, total) * scale, 0.0), float(max_arc))
        against = _lesser(_greater(_lesser(backward, total) * scale, 0.0), float(max_arc))
        rounding[edge] += abs(along - np.rint(along)) + abs(against - np.rint(against))
        arcs[0, edge], arcs[1, edge] = np.int32(np.rint(along)), np.int32(np.rint(against))


@subroutine
def _send(flows: Array, size: int, arcs: Array, received: Array) -> None:
    for edge in range(size):
        flow = max(min(flows[edge], arcs[0, edge]), np.int32(-arcs[1, edge]))
        arcs[0, edge], arcs[1, edge], arcs[2, edge] = (
            arcs[0, edge] - flow,
            arcs[1, edge] + flow,
            flow,
        )
        received[edge] -= flow


@subroutine
def _round_terminals(
    reals: Array, sums: Array, scale: float, terminals: Array, totals: Array
) -> None:
    deficit, rounding = 0, 0.0
    for x in range(len(terminals)):
        scaled = _greater(_lesser(reals[0, x] * scale, sums[0, x] + 1.0), -1.0 - sums[1, x])
        whole = np.int32(np.rint(scaled))
        reals[1, x] += abs(scaled - whole)
        terminals[x] = whole + sums[2, x]
        deficit -= min(int(whole), 0)
    for x in range(len(terminals)):
        rounding += reals[1, x]
    totals[DEFICIT], totals[ROUNDING] = deficit, rounding


@subroutine
def _write_nodes(terminals: Array, residuals: Array, nodes: Array) -> None:
    """Interleave the rows into nodes. Their other fields, and the padding, are 0."""
    for x in range(len(terminals)):
        for field in range(ARCS):
            nodes[x, field] = terminals[x] if field == TERMINAL else 0
        for direction in range(4):
            nodes[x, ARCS + direction] = residuals[direction, x]
    for direction in range(4, len(residuals)):
        for x in range(len(terminals)):
            nodes[x, ARCS + direction] = residuals[direction, x]
    _clear(nodes[len(terminals) :])
