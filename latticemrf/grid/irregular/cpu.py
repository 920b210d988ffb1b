"""The steps that `reference` defines."""

from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.grid.graph_cut.cpu.network import round_arcs
from latticemrf.grid.graph_cut.move_model import MAX_ARC, Cut
from latticemrf.grid.irregular.terms import GraphTerms
from latticemrf.maxflow.cpu.network import CAPACITY, TERMINAL, SparseNetwork, unsigned
from latticemrf.maxflow.cpu.sparse import maximise_flow, new_network

__all__ = ["cut_graph", "link", "move_costs", "move_gain"]

_NO_FLOWS = np.zeros(0, np.int32)


class _Links(NamedTuple):
    edges: Array
    network: SparseNetwork
    pairs: Array  # each edge's two arcs


def link(n_nodes: int, edges: Array) -> _Links:
    return _Links(edges, *new_network(n_nodes, edges))


def move_costs(terms: GraphTerms, current: Array, proposal: Array) -> tuple[Array, Array]:
    differences, costs = np.empty(len(current)), np.empty((4, len(terms.edges)))
    model = terms.unary, terms.edges, terms.weights, terms.tables
    _move_costs(*model, current, proposal, differences, costs)
    return differences, costs


def cut_graph(
    links: _Links, differences: Array, costs: Array, scale: float, flows: Array | None
) -> Cut:
    (edges, network, pairs), flows = links, _NO_FLOWS if flows is None else flows
    arcs, errors = np.empty((2, len(edges)), np.int32), np.zeros(len(edges))
    network.nodes[:], sums = 0, np.zeros((len(differences), 2), np.int64)
    deficit, rounding = _build(links, differences, costs, scale, flows, arcs, errors, sums)
    switched = maximise_flow(network, nearly_done=bool(flows[::16].any()))
    if len(flows):
        _read_flows(network.arcs, pairs, arcs[0], flows)
    value = deficit + np.minimum(network.nodes[:, TERMINAL], 0).sum()
    return Cut(switched, np.array([value], float), np.array([rounding + errors.sum()]))


def move_gain(terms: GraphTerms, current: Array, moved: Array) -> float:
    return _move_gain(terms.unary, terms.edges, terms.weights, terms.tables, current, moved)


@inlined
def _cost(tables: Array, edge: int, first: int, second: int) -> float:
    if tables.shape[1] == 1:
        first, second = 0, abs(first - second)
    cost: float = tables[unsigned(min(edge, len(tables) - 1)), unsigned(first), unsigned(second)]
    return cost


@entry_point
def _move_costs(
    unary: Array,
    edges: Array,
    weights: Array,
    tables: Array,
    current: Array,
    proposal: Array,
    differences: Array,
    costs: Array,
) -> None:
    for node in range(len(unary)):
        old, new = unsigned(current[node]), unsigned(proposal[node])
        differences[node] = unary[node, new] - unary[node, old]
    for edge in range(len(edges)):
        tail, head, weight = unsigned(edges[edge, 0]), unsigned(edges[edge, 1]), weights[edge]
        a, b, new_a, new_b = current[tail], current[head], proposal[tail], proposal[head]
        costs[0, edge] = weight * _cost(tables, edge, a, b)
        costs[1, edge] = weight * _cost(tables, edge, a, new_b)
        costs[2, edge] = weight * _cost(tables, edge, new_a, b)
        costs[3, edge] = weight * _cost(tables, edge, new_a, new_b)


@entry_point
def _build(
    links: _Links,
    differences: Array,
    costs: Array,
    scale: float,
    flows: Array,
    arcs: Array,
    errors: Array,
    sums: Array,
) -> tuple[int, float]:
    """Fill the network after sending `flows`. Return the deficits and the terminals' rounding."""
    edges, nodes, residuals, pairs = (
        links.edges,
        links.network.nodes,
        links.network.arcs,
        links.pairs,
    )
    round_arcs(costs, len(edges), scale, MAX_ARC, arcs, errors)
    for edge in range(len(edges)):
        flow = max(min(flows[edge], arcs[0, edge]), -arcs[1, edge]) if len(flows) else 0
        for end in range(2):
            node, sent = unsigned(edges[edge, end]), (1 - 2 * end) * flow
            differences[node] += costs[2 - 2 * end, edge]
            sums[node, 0] += arcs[end, edge]
            sums[node, 1] += arcs[1 - end, edge]
            nodes[unsigned(edges[edge, end] + 1), TERMINAL] -= sent
            residuals[unsigned(pairs[edge, end]), CAPACITY] = arcs[end, edge] - sent
    deficit, rounding = 0, 0.0
    for index in range(len(differences)):
        scaled = max(min(differences[index] * scale, sums[index, 0] + 1.0), -1.0 - sums[index, 1])
        whole = int(np.rint(scaled))
        nodes[index + 1, TERMINAL] += whole
        deficit, rounding = deficit - min(whole, 0), rounding + abs(scaled - whole)
    return deficit, rounding


@entry_point
def _read_flows(residuals: Array, pairs: Array, full_arcs: Array, flows: Array) -> None:
    for edge in range(len(flows)):
        flows[edge] = full_arcs[edge] - residuals[unsigned(pairs[edge, 0]), CAPACITY]


@entry_point
def _move_gain(
    unary: Array, edges: Array, weights: Array, tables: Array, current: Array, moved: Array
) -> float:
    gain = 0.0
    for node in range(len(unary)):
        if current[node] != moved[node]:
            gain += unary[node, unsigned(current[node])] - unary[node, unsigned(moved[node])]
    for edge in range(len(edges)):
        tail, head = unsigned(edges[edge, 0]), unsigned(edges[edge, 1])
        if (current[tail] != moved[tail]) | (current[head] != moved[head]):
            before = weights[edge] * _cost(tables, edge, current[tail], current[head])
            gain += before - weights[edge] * _cost(tables, edge, moved[tail], moved[head])
    return gain
