"""Resume a finished search after some terminals have changed (Kohli and Torr 2007)."""

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point
from latticemrf.maxflow.cpu.hybrid import advance
from latticemrf.maxflow.cpu.network import DEPTH, STAMP, TERMINAL, GridNetwork, unsigned
from latticemrf.maxflow.cpu.search import (
    CLOCK,
    FREE,
    HEAD,
    SINK,
    SOURCE,
    SPENT,
    TREE,
    activate,
    adopt,
    make_orphan,
    root_state,
)


def resume_search(
    network: GridNetwork, cursor: Array, orphans: Array, changed: Array, first: int, stop: int
) -> None:
    """Maximise the flow again. Both trees were fully grown before the nodes `changed` changed."""
    cursor[SPENT] = 0
    _repair_trees(network, cursor, orphans, changed)
    while cursor[HEAD]:
        advance(network, cursor, orphans, first, stop, SOURCE | SINK)


@entry_point
def _repair_trees(network: GridNetwork, cursor: Array, orphans: Array, changed: Array) -> None:
    nodes, states, parents, offsets = network
    cursor[CLOCK] += 1
    n_orphans = 0
    for node in changed:
        if nodes[unsigned(node), TERMINAL]:
            states[unsigned(node)] = root_state(nodes[unsigned(node), TERMINAL])
            parents[unsigned(node)] = 0
            nodes[unsigned(node), STAMP], nodes[unsigned(node), DEPTH] = cursor[CLOCK], 0
        elif states[unsigned(node)] != FREE and not parents[unsigned(node)]:
            n_orphans = make_orphan(network, orphans, n_orphans, node)
    for node in changed:
        tree = states[unsigned(node)] & TREE
        activate(network, cursor, node)
        for direction in range(len(offsets)):
            other = node + offsets[direction]
            if states[unsigned(other)] != FREE and states[unsigned(other)] & TREE != tree:
                # It may have to grow into `node`, should that be freed later.
                activate(network, cursor, other)
                if parents[unsigned(other)] == node:
                    n_orphans = make_orphan(network, orphans, n_orphans, other)
    adopt(network, cursor, orphans, n_orphans, SOURCE | SINK)
