"""Binary moves on the CPU. The network of `reference.moves` is written a row at a time."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.moves import MAX_ARC, Cut, MoveModel
from latticemrf.backends.numba.compiling import entry_point, inlined, subroutine
from latticemrf.backends.numba.max_flow import ARCS, DEPTH, NEXT, SINK, STAMP, TERMINAL, at
from latticemrf.backends.numba.min_cut import margin_of, maximise_flow, new_network
from latticemrf.backends.numba.move_costs import (
    Costs,
    EdgeRow,
    as_costs,
    edge_row,
    item_of,
    pair_cost,
    shared_cost,
)
from latticemrf.backends.numba.threads import for_each_band

_NO_FLOWS = np.zeros((0,) * 4, np.int32)
# Rows of float64 scratch: an edge's differences, then what it adds to the terminals at its ends.
_FORWARD, _BACKWARD, _TAIL, _HEAD, _ERROR = range(5)
# A row's totals.
_DEFICIT, _ROUNDING = range(2)
_PIXEL_WORK = 32


def cut_move(
    model: MoveModel, current: Array, proposal: Array, scales: Array, flows: Array | None
) -> Cut:
    (batch, height, width), n_kinds = model.shape, model.n_kinds
    costs, flows = as_costs(model), _NO_FLOWS if flows is None else flows
    labelings = _read_only_rows(current), _read_only_rows(proposal)
    network, margin = new_network(batch * height, width, 2 * n_kinds), margin_of(width)
    pixels = network.nodes[margin:-margin].reshape(batch, height, width, -1)
    states = network.states[margin:-margin].reshape(model.shape)
    totals, takes = np.zeros((batch, height, 2)), np.empty(model.shape, bool)
    # Bands read each other's flows, so the arcs that will give the new ones wait elsewhere.
    full_arcs = np.empty_like(flows)

    def build(first: int, stop: int) -> None:
        reals = np.zeros((2, n_kinds, 5, width + 2))
        integers = np.zeros((2, n_kinds, 3, width + 2), np.int32)
        outputs = pixels, full_arcs, totals
        _build_rows(costs, *labelings, scales, flows, first, stop, reals, integers, *outputs)

    def read(first: int, stop: int) -> None:
        _read_rows(pixels, states, full_arcs, first, stop, takes, flows, totals)

    nearly_done = bool(flows[..., :: max(1, width // 8)].any())
    for_each_band(build, batch * height, _PIXEL_WORK * width)
    maximise_flow(network, width, nearly_done=nearly_done)
    for_each_band(read, batch * height, _PIXEL_WORK * width // 4)
    return Cut(takes, *totals.sum(axis=1).T)


def move_gains(model: MoveModel, current: Array, proposal: Array, takes: Array) -> Array:
    costs, gains = as_costs(model), np.zeros(model.shape[:2])
    labelings = _read_only_rows(current), _read_only_rows(proposal)
    for_each_band(
        lambda first, stop: _row_gains(costs, *labelings, takes, first, stop, gains),
        gains.size,
        4 * model.shape[2],
    )
    return gains.sum(axis=1)


def _read_only_rows(labels: Array) -> Array:
    """Return contiguous labels of one Numba type, with one row if a constant was broadcast."""
    rows = np.ascontiguousarray(labels if any(labels.strides) else labels[:1, :1]).view()
    rows.flags.writeable = False
    return rows


@inlined
def _row(labels: Array, item: int, y: int, x: int) -> tuple[np.uintp, np.uintp, np.uintp]:
    return item_of(labels, item), at(min(y, labels.shape[1] - 1)), at(x)


@entry_point
def _build_rows(
    costs: Costs,
    current: Array,
    proposal: Array,
    scales: Array,
    flows: Array,
    first: int,
    stop: int,
    reals: Array,
    integers: Array,
    pixels: Array,
    full_arcs: Array,
    totals: Array,
) -> None:
    """Scratch holds the edges that leave this row and the last, by column plus 1."""
    _, height, width, _ = pixels.shape
    for index in range(max(first - 1, 0), stop):
        item, y = divmod(index, height)
        scale, now = scales[item], index & 1
        for kind in range(costs.n_kinds):
            row, real, integer = edge_row(costs, kind, y), reals[now, kind], integers[now, kind]
            if row.size == 0:
                real[:], integer[:] = 0, 0
                continue
            _edge_differences(costs, current, proposal, item, kind, row, real)
            _round_arcs(real, integer, scale, row.first + 1, row.size)
            if len(flows):
                flow, span = flows[item, kind, y], integer[:, 1:]
                for x in range(width):
                    span[2, x] = max(min(flow[x], span[0, x]), -span[1, x])
        if index < first:
            continue
        for kind in range(costs.n_kinds if len(flows) else 0):
            for x in range(width):
                full_arcs[item, kind, y, x] = integers[now, kind, 0, x + 1]
        labelings = current[_row(current, item, y, 0)[:2]], proposal[_row(proposal, item, y, 0)[:2]]
        unary, nodes = costs.unary[item_of(costs.unary, item), y], pixels[item, y]
        edges = reals[now], reals[1 - now], integers[now], integers[1 - now]
        if costs.n_kinds == 2:
            _write_nodes(unary, labelings, edges, scale, 2, nodes, totals[item, y])
        else:
            _write_nodes(unary, labelings, edges, scale, 4, nodes, totals[item, y])


@subroutine
def _edge_differences(
    costs: Costs, current: Array, proposal: Array, item: int, kind: int, row: EdgeRow, real: Array
) -> None:
    weights, tables, table = costs.weights[kind], costs.edge_tables[kind], costs.table
    tails, new_tails = (
        current[_row(current, item, row.y, 0)[:2]],
        proposal[_row(proposal, item, row.y, 0)[:2]],
    )
    heads, new_heads = (
        current[_row(current, item, row.next_y, 0)[:2]],
        proposal[_row(proposal, item, row.next_y, 0)[:2]],
    )
    for edge in range(row.size):
        x, next_x, place = at(row.first + edge), at(row.next_first + edge), at(row.first + edge + 1)
        a, b, new_a, new_b = tails[x], heads[next_x], new_tails[x], new_heads[next_x]
        if len(table):
            neither, both = shared_cost(table, a, b), shared_cost(table, new_a, new_b)
            only_head, only_tail = shared_cost(table, a, new_b), shared_cost(table, new_a, b)
        else:
            neither = pair_cost(costs, tables, item, row, edge, a, b)
            both = pair_cost(costs, tables, item, row, edge, new_a, new_b)
            only_head = pair_cost(costs, tables, item, row, edge, a, new_b)
            only_tail = pair_cost(costs, tables, item, row, edge, new_a, b)
        weight = (
            np.float64(weights[item_of(weights, item), at(row.y), edge]) if len(weights) else 1.0
        )
        real[_FORWARD, place] = weight * only_head - weight * neither
        real[_BACKWARD, place] = weight * only_tail - weight * both
        real[_TAIL, place] = weight * both - weight * neither


@inlined
def _lesser(first: float, second: float) -> float:
    return first if first < second else second


@inlined
def _greater(first: float, second: float) -> float:
    return first if first > second else second


@subroutine
def _round_arcs(real: Array, integer: Array, scale: float, first: int, size: int) -> None:
    for edge in range(size):
        place = at(first + edge)
        forward, backward = real[_FORWARD, place], real[_BACKWARD, place]
        shift = _lesser(forward, 0.0) - _lesser(backward, 0.0)
        shift = 0.5 * (forward - backward) if forward + backward < 0 else shift
        along = _lesser(_greater((forward - shift) * scale, 0.0), float(MAX_ARC))
        against = _lesser(_greater((backward + shift) * scale, 0.0), float(MAX_ARC))
        real[_TAIL, place] -= shift
        real[_HEAD, place] = shift
        real[_ERROR, place] = abs(along - np.rint(along)) + abs(against - np.rint(against))
        integer[0, place], integer[1, place] = np.int32(np.rint(along)), np.int32(np.rint(against))


@inlined
def _write_nodes(
    unary: Array,
    labelings: tuple[Array, Array],
    edges: tuple[Array, Array, Array, Array],
    scale: float,
    n_kinds: int,
    nodes: Array,
    totals: Array,
) -> None:
    """Each edge's integers are its arc, the arc against it, and the flow to start from."""
    real, last_real, integer, last_integer = edges
    deficit, rounding = 0, 0.0
    for x in range(len(nodes)):
        terminal = np.float64(unary[x, at(labelings[1][x])]) - unary[x, at(labelings[0][x])]
        outflow = inflow = received = 0
        for kind in range(n_kinds):
            # The edge that enters this pixel left the one behind it.
            behind = at(x + (1 if kind == 1 else 2 if kind == 3 else 0))
            shifts, entering = (last_real, last_integer) if kind else (real, integer)
            terminal = terminal + real[kind, _TAIL, x + 1] + shifts[kind, _HEAD, behind]
            rounding += real[kind, _ERROR, x + 1]
            along, flow_out = integer[kind, 0, x + 1], integer[kind, 2, x + 1]
            back, flow_in = entering[kind, 1, behind], entering[kind, 2, behind]
            nodes[x, ARCS + 2 * kind], nodes[x, ARCS + 2 * kind + 1] = (
                along - flow_out,
                back + flow_in,
            )
            outflow += along + back
            inflow += integer[kind, 1, x + 1] + entering[kind, 0, behind]
            received += flow_in - flow_out
        scaled = _greater(_lesser(terminal * scale, outflow + 1.0), -1.0 - inflow)
        whole = np.rint(scaled)
        rounding += abs(scaled - whole)
        deficit += max(-int(whole), 0)
        nodes[x, TERMINAL] = int(whole) + received
        nodes[x, NEXT] = nodes[x, STAMP] = nodes[x, DEPTH] = 0
    totals[_DEFICIT], totals[_ROUNDING] = deficit, rounding


@entry_point
def _read_rows(
    pixels: Array,
    states: Array,
    full_arcs: Array,
    first: int,
    stop: int,
    takes: Array,
    flows: Array,
    totals: Array,
) -> None:
    """Read off the sink side and the flows, and leave the deficit that was met in `totals`."""
    _, height, width, _ = pixels.shape
    for index in range(first, stop):
        item, y = divmod(index, height)
        nodes, unmet = pixels[item, y], 0
        for x in range(width):
            takes[item, y, x] = states[item, y, x] & SINK != 0
            unmet += max(-nodes[x, TERMINAL], 0)
        totals[item, y, _DEFICIT] -= unmet
        for kind in range(flows.shape[1]):
            flow, full = flows[item, kind, y], full_arcs[item, kind, y]
            for x in range(width):
                flow[x] = full[x] - nodes[x, ARCS + 2 * kind]


@entry_point
def _row_gains(
    costs: Costs, current: Array, proposal: Array, takes: Array, first: int, stop: int, gains: Array
) -> None:
    _, height, width = takes.shape
    for index in range(first, stop):
        item, y = divmod(index, height)
        unary, gain = costs.unary[item_of(costs.unary, item), y], 0.0
        for x in range(width):
            if takes[item, y, x]:
                old, new = current[_row(current, item, y, x)], proposal[_row(proposal, item, y, x)]
                gain += np.float64(unary[x, old]) - unary[x, new]
        for kind in range(costs.n_kinds):
            row, weights, tables = (
                edge_row(costs, kind, y),
                costs.weights[kind],
                costs.edge_tables[kind],
            )
            tails, heads = takes[item, y], takes[item, min(row.next_y, height - 1)]
            for edge in range(row.size):
                x, next_x = row.first + edge, row.next_first + edge
                if not tails[at(x)] | heads[at(next_x)]:
                    continue
                a, b = (
                    current[_row(current, item, y, x)],
                    current[_row(current, item, row.next_y, next_x)],
                )
                new_a = proposal[_row(proposal, item, y, x)] if tails[x] else a
                new_b = proposal[_row(proposal, item, row.next_y, next_x)] if heads[next_x] else b
                weight = (
                    np.float64(weights[item_of(weights, item), y, edge]) if len(weights) else 1.0
                )
                before = weight * pair_cost(costs, tables, item, row, edge, a, b)
                gain += before - weight * pair_cost(costs, tables, item, row, edge, new_a, new_b)
        gains[item, y] = gain
