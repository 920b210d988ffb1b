"""Search while that is quick, and hand a search that runs long to push-relabel."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.maxflow.cpu.network import ARCS, NEXT, Network
from latticemrf.maxflow.cpu.push_relabel import lighter_side, push_round
from latticemrf.maxflow.cpu.search import HEAD, SPENT, plant_trees, search

# Python gets control back after this many steps of a search, so that Ctrl-C is answered.
_BUDGET = 1 << 23
# A search may spend this many steps per node. Push-relabel costs about as much.
_PATIENCE = 30
# A search that is this short is over sooner than push-relabel could be loaded.
_LEAST_STEPS = 1 << 20
# A cursor's field: the side from which pushes start, or 0 during a search.
_PUSHING = SPENT + 1


def new_cursors(count: int) -> Array:
    """Return the states of some searches, each a cache line or more from the next."""
    return np.zeros((count, 16), np.int64)


def advance(
    network: Network, cursor: Array, scratch: Array, first: int, stop: int, trees: int
) -> None:
    """Work for a moment on the nodes `first` to `stop`. The cursor's HEAD is 0 once all is done."""
    allowed = max(_PATIENCE * (stop - first), _LEAST_STEPS)
    if cursor[SPENT] < allowed:
        search(network, cursor, scratch, trees, min(_BUDGET, allowed - int(cursor[SPENT])))
        return
    if not cursor[HEAD]:
        return
    cursor[_PUSHING] = cursor[_PUSHING] or lighter_side(network, first, stop)
    if push_round(network, cursor, scratch, first, stop, int(cursor[_PUSHING])):
        cursor[HEAD] = first
        return
    # No flow is left to find, so new trees only have to grow.
    network.nodes[first:stop, NEXT:ARCS] = network.parents[first:stop] = 0
    cursor[SPENT] = cursor[_PUSHING] = 0
    plant_trees(network, cursor, first, stop, trees)
