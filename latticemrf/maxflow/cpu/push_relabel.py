"""The maximum preflow of Goldberg and Tarjan (1988), for networks on which a search runs long.

A search follows one path for each excess, so many small excesses far from a deficit make it
quadratic. Here they merge on the way. The fields are those of `search`: DEPTH holds a node's
height, and NEXT the queue. The pushes start from the side called `tree`: excesses are pushed
forwards, or deficits backwards.
"""

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point
from latticemrf.maxflow.cpu.network import (
    DEPTH,
    NEXT,
    TERMINAL,
    Network,
    arcs_of,
    follow,
    unsigned,
    widen,
)
from latticemrf.maxflow.cpu.search import FAR, HEAD, SINK, SOURCE, activate, residual


@entry_point
def lighter_side(network: Network, first: int, stop: int) -> int:
    """Return the side whose terminals sum to less, so that less is pushed about in vain."""
    total = 0
    for node in range(first, stop):
        total += network.nodes[unsigned(node), TERMINAL]
    return SINK if total > 0 else SOURCE


@entry_point
def push_round(
    network: Network, cursor: Array, order: Array, first: int, stop: int, tree: int
) -> bool:
    """Measure all heights, and push until they are stale. Return whether anything could move."""
    nodes, sign = network.nodes, 1 if tree == SOURCE else -1
    count = cursor[HEAD] = 0
    for node in range(first, stop):
        is_target = sign * nodes[unsigned(node), TERMINAL] < 0
        nodes[unsigned(node), NEXT], nodes[unsigned(node), DEPTH] = 0, 0 if is_target else FAR
        order[unsigned(count)], count = node, count + is_target
    place, n_useful = 0, 0
    while place < count:
        node, place = int(order[unsigned(place)]), place + 1
        if sign * nodes[unsigned(node), TERMINAL] > 0:
            n_useful = place
        begin, end = arcs_of(network, node)
        for arc in range(begin, end):
            other, back = follow(network, node, arc)
            if (
                residual(network, tree, other, back, node, arc)
                and nodes[unsigned(other), DEPTH] == FAR
            ):
                nodes[unsigned(other), DEPTH] = nodes[unsigned(node), DEPTH] + 1
                order[unsigned(count)], count = other, count + 1
    # The highest go first, so that a single pass gathers all that lies along a path.
    for place in range(n_useful - 1, -1, -1):
        activate(network, cursor, order[unsigned(place)])

    budget = n_useful + 2 * (stop - first)
    while cursor[HEAD] and budget > 0:
        node, budget = cursor[HEAD], budget - 1
        following = nodes[unsigned(node), NEXT]
        cursor[HEAD], nodes[unsigned(node), NEXT] = 0 if following == node else following, 0
        excess, height = sign * nodes[unsigned(node), TERMINAL], nodes[unsigned(node), DEPTH]
        if excess <= 0:
            continue
        lowest, (begin, end) = FAR - 1, arcs_of(network, node)
        for arc in range(begin, end):
            other, back = follow(network, node, arc)
            room = residual(network, tree, node, arc, other, back)
            if room == 0:
                continue
            if nodes[unsigned(other), DEPTH] >= height:
                lowest = min(lowest, nodes[unsigned(other), DEPTH])
                continue
            flow = min(excess, room)
            excess -= flow
            widen(network, node, arc, -sign * flow)
            widen(network, other, back, sign * flow)
            nodes[unsigned(other), TERMINAL] += sign * flow
            activate(network, cursor, other)
            if excess == 0:
                break
        nodes[unsigned(node), TERMINAL] = sign * excess
        if excess:
            nodes[unsigned(node), DEPTH] = lowest + 1
            if lowest + 1 < FAR:
                activate(network, cursor, node)
    return n_useful > 0
