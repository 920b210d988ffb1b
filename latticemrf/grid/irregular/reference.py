"""The steps of a binary move on a graph. `grid.graph_cut.move_model` describes its network."""

from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.graph_cut.move_model import MAX_ARC, Cut
from latticemrf.grid.graph_cut.reference import split_edges
from latticemrf.grid.irregular.terms import GraphTerms
from latticemrf.maxflow.reference import min_cut_of_arcs

__all__ = ["cut_graph", "link", "move_costs", "move_gain"]


class _Links(NamedTuple):
    tails: Array
    heads: Array


def link(n_nodes: int, edges: Array) -> _Links:
    """Prepare `cut_graph` for int32 `edges` ``(E, 2)``. What it returns is the backend's own."""
    return _Links(*edges.T)


def move_costs(terms: GraphTerms, current: Array, proposal: Array) -> tuple[Array, Array]:
    """Return what each node pays to switch, and the edges' costs ``(4, E)``.

    Those are for no end switching, only the head, only the tail, and both.
    """
    tails, heads = terms.edges.T
    choices = [(a[tails], b[heads]) for a in (current, proposal) for b in (current, proposal)]
    differences = terms.unary_costs(proposal) - terms.unary_costs(current)
    return differences, np.array([terms.pair_costs(*ends) for ends in choices])


def cut_graph(
    links: _Links, differences: Array, costs: Array, scale: float, flows: Array | None
) -> Cut:
    """Cut the network of `move_costs`, which may be overwritten.

    `flows` ``(E,)`` is where the last such cut left its flow. Using it only saves time.
    """
    (tails, heads), n_nodes = links, len(differences)
    *arcs, tail_shifts, head_shifts = split_edges(*costs)
    differences = (
        differences
        + np.bincount(tails, tail_shifts, n_nodes)
        + np.bincount(heads, head_shifts, n_nodes)
    )
    scaled = np.clip(np.concatenate(arcs) * scale, 0, MAX_ARC)
    limits, starts, ends = np.rint(scaled), np.append(tails, heads), np.append(heads, tails)
    # A terminal larger than all opposing arcs together fixes its node, so it can be clamped.
    outflow, inflow = (np.bincount(nodes, limits, n_nodes) for nodes in (starts, ends))
    clamped = np.clip(differences * scale, -inflow - 1, outflow + 1)
    terminals = np.rint(clamped)
    switched, _ = min_cut_of_arcs(terminals, starts, ends, limits)
    paid = (
        terminals[switched & (terminals > 0)].sum() - terminals[~switched & (terminals < 0)].sum()
    )
    value = paid + limits[~switched[starts] & switched[ends]].sum()
    rounding = abs(scaled - limits).sum() + abs(clamped - terminals).sum()
    return Cut(switched, np.array([value]), np.array([rounding]))


def move_gain(terms: GraphTerms, current: Array, moved: Array) -> float:
    """Return how far the energy falls from one labeling to the other. Only changes are summed."""
    tails, heads = terms.edges.T
    before, after = (terms.pair_costs(labels[tails], labels[heads]) for labels in (current, moved))
    return float(
        (terms.unary_costs(current) - terms.unary_costs(moved)).sum() + (before - after).sum()
    )
