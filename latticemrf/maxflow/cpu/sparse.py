"""A minimum cut of any graph, by the search that grids use."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point
from latticemrf.maxflow.cpu.hybrid import advance, new_cursors
from latticemrf.maxflow.cpu.network import ARCS, HEAD_NODE, OPPOSITE, SparseNetwork, unsigned
from latticemrf.maxflow.cpu.search import HEAD, SINK, SOURCE, plant_trees


def new_network(n_nodes: int, edges: Array) -> tuple[SparseNetwork, Array]:
    """Return a network for int32 `edges` ``(E, 2)``, and each edge's arcs along it and against it.

    Node i of the graph is node i + 1 of the network. No edge may be a loop.
    """
    starts = np.zeros(n_nodes + 2, np.int64)
    np.cumsum(np.bincount(edges.ravel(), minlength=n_nodes), out=starts[2:])
    arcs, pairs = np.empty((edges.size, 3), np.int32), np.empty(edges.shape, np.int32)
    _link(edges, starts[1:].copy(), arcs, pairs)
    nodes, states = np.zeros((n_nodes + 1, ARCS), np.int64), np.zeros(n_nodes + 1, np.int64)
    return SparseNetwork(nodes, states, np.zeros(n_nodes + 1, np.int32), starts, arcs), pairs


def maximise_flow(network: SparseNetwork, *, nearly_done: bool) -> Array:
    """Leave a maximum flow in `network`, and return which of the graph's nodes reach the sink."""
    (cursor,), stop = new_cursors(1), len(network.nodes)
    orphans, trees = np.empty(stop + 1, np.int32), SINK if nearly_done else SOURCE | SINK
    network.parents[:] = 0
    plant_trees(network, cursor, 1, stop, trees)
    while cursor[HEAD]:
        advance(network, cursor, orphans, 1, stop, trees)
    return network.states[1:] & SINK != 0


@entry_point
def _link(edges: Array, unused: Array, arcs: Array, pairs: Array) -> None:
    for edge in range(len(edges)):
        for end in range(2):
            node = unsigned(edges[edge, end])
            pairs[edge, end], unused[node] = unused[node], unused[node] + 1
        for end in range(2):
            arc = unsigned(pairs[edge, end])
            arcs[arc, HEAD_NODE], arcs[arc, OPPOSITE] = (
                edges[edge, 1 - end] + 1,
                pairs[edge, 1 - end],
            )
