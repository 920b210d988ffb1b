"""The maximum flow of Boykov and Kolmogorov (2004), on a grid with no graph to build.

A node is one row of the int32 array `nodes`: four fields, then an arc for each direction. Its
neighbours lie at fixed `offsets`, and an arc that would leave the grid is 0. Two search trees
grow from the excesses and the deficits. Where they meet, flow is pushed, and the nodes that
this cuts off are adopted again.
"""

from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.numba.compiling import entry_point, inlined

# A node's fields. STAMP is when its DEPTH in the tree was last known to be right.
TERMINAL, NEXT, STAMP, DEPTH, ARCS = range(5)
# A node's state is its tree, plus the direction of its parent or one of two marks.
FREE, SOURCE, SINK = 0, 16, 32
_TREE, _PARENT, _ROOT, _ORPHAN = 48, 15, 8, 9
# A search's cursor. No node has the number 0, so that ends a queue.
HEAD, TAIL, CLOCK = range(3)
_FAR = 1 << 30


class Network(NamedTuple):
    nodes: Array
    states: Array
    offsets: tuple[int, ...]


@inlined
def at(node: int) -> np.uintp:
    """Return an index that needs no test for being negative."""
    return np.uintp(node)


@inlined
def push(network: Network, node: int, direction: int, flow: int) -> None:
    """Move `flow` along one arc, leaving the terminals alone."""
    network.nodes[at(node), at(ARCS + direction)] -= flow
    network.nodes[at(node + network.offsets[direction]), at(ARCS + (direction ^ 1))] += flow


@inlined
def activate(network: Network, cursor: Array, node: int) -> None:
    """Queue a node unless it is queued. The last in the queue points to itself."""
    if network.nodes[at(node), NEXT] == 0:
        network.nodes[at(node), NEXT] = node
        if cursor[HEAD]:
            network.nodes[at(cursor[TAIL]), NEXT] = node
        else:
            cursor[HEAD] = node
        cursor[TAIL] = node


@entry_point
def plant_trees(network: Network, cursor: Array, first: int, stop: int, trees: int) -> None:
    """Make roots of the nodes `first` to `stop`, and queue those in `trees` that can grow."""
    nodes, states, offsets = network
    # Most flow only has to reach a neighbour, and needs no tree for that.
    for node in range(first, stop):
        excess = nodes[at(node), TERMINAL]
        if excess > 0:
            for direction in range(len(offsets)):
                room = min(nodes[at(node), ARCS + direction], excess)
                if room > 0:
                    other = node + offsets[direction]
                    flow = max(min(room, -nodes[at(other), TERMINAL]), 0)
                    push(network, node, direction, flow)
                    nodes[at(other), TERMINAL] += flow
                    excess -= flow
            nodes[at(node), TERMINAL] = excess
    for node in range(first, stop):
        terminal = nodes[at(node), TERMINAL]
        states[at(node)] = (terminal > 0) * (SOURCE | _ROOT) + (terminal < 0) * (SINK | _ROOT)
    for node in range(first, stop):
        tree = states[at(node)] & _TREE
        if tree & trees:
            grows = False
            for direction in range(len(offsets)):
                other = states[at(node + offsets[direction])] & _TREE
                grows |= (other != tree) & (_room(network, tree, node, direction) > 0)
            if grows:
                activate(network, cursor, node)


@entry_point
def search(network: Network, cursor: Array, orphans: Array, trees: int, budget: int) -> None:
    """Grow `trees` and push flow, until the queue is empty or about `budget` steps are spent.

    The flow is maximal once the sink's tree cannot grow, so the source's need not grow at all.
    """
    nodes, states, offsets = network
    while cursor[HEAD] and budget > 0:
        node = cursor[HEAD]
        tree, bridge = states[at(node)] & _TREE, -1
        budget -= 1
        for direction in range(len(offsets) if tree & trees else 0):
            if _room(network, tree, node, direction) == 0:
                continue
            other = node + offsets[direction]
            other_tree = states[at(other)] & _TREE
            if other_tree == FREE:
                _attach(network, other, tree, direction ^ 1, node)
                activate(network, cursor, other)
            elif other_tree != tree:
                bridge = direction
                break
            elif (
                nodes[at(other), STAMP] <= nodes[at(node), STAMP]
                and nodes[at(other), DEPTH] > nodes[at(node), DEPTH] + 1
            ):
                _attach(network, other, tree, direction ^ 1, node)
        if bridge < 0:
            following = nodes[at(node), NEXT]
            cursor[HEAD], nodes[at(node), NEXT] = 0 if following == node else following, 0
            continue
        if tree == SINK:
            node, bridge = node + offsets[bridge], bridge ^ 1
        cursor[CLOCK] += 1
        n_orphans, length = _augment(network, orphans, node, bridge)
        budget -= length + _adopt(network, cursor, orphans, n_orphans, trees)


@inlined
def _room(network: Network, tree: int, node: int, direction: int) -> int:
    """Return the capacity by which a node in `tree` could be its neighbour's parent."""
    if tree == SINK:
        node, direction = node + network.offsets[direction], direction ^ 1
    room: int = network.nodes[at(node), at(ARCS + direction)]
    return room


@inlined
def _attach(network: Network, node: int, tree: int, direction: int, parent: int) -> None:
    network.states[at(node)] = tree | direction
    network.nodes[at(node), STAMP] = network.nodes[at(parent), STAMP]
    network.nodes[at(node), DEPTH] = network.nodes[at(parent), DEPTH] + 1


@inlined
def _parent(network: Network, node: int, direction: int) -> int:
    # A table in memory, since indexing a tuple by a variable compiles to branches.
    return int(node + network.nodes[0, at(ARCS + direction)])


@inlined
def _augment(network: Network, orphans: Array, start: int, bridge: int) -> tuple[int, int]:
    """Saturate the path through an arc between the trees. Return the orphans and its length."""
    nodes, states, _ = network
    end = _parent(network, start, bridge)
    flow, length = nodes[at(start), at(ARCS + bridge)], 0
    node = start
    while states[at(node)] != SOURCE | _ROOT:
        direction = states[at(node)] & _PARENT
        node = _parent(network, node, direction)
        flow, length = min(flow, nodes[at(node), at(ARCS + (direction ^ 1))]), length + 1
    flow, node = min(flow, nodes[at(node), TERMINAL]), end
    while states[at(node)] != SINK | _ROOT:
        direction = states[at(node)] & _PARENT
        flow, length = min(flow, nodes[at(node), at(ARCS + direction)]), length + 1
        node = _parent(network, node, direction)
    flow = min(flow, -nodes[at(node), TERMINAL])

    nodes[at(start), at(ARCS + bridge)] -= flow
    nodes[at(end), at(ARCS + (bridge ^ 1))] += flow
    count = _push_in_tree(network, orphans, 0, SOURCE, start, flow)
    return _push_in_tree(network, orphans, count, SINK, end, -flow), length


@inlined
def _push_in_tree(
    network: Network, orphans: Array, count: int, tree: int, node: int, flow: int
) -> int:
    """Send `flow` from a node's root down to it, and list the nodes that lose their link."""
    nodes, states, _ = network
    while True:
        direction = states[at(node)] & _PARENT
        if direction == _ROOT:
            left = nodes[at(node), TERMINAL] = nodes[at(node), TERMINAL] - flow
            parent = 0
        else:
            parent = _parent(network, node, direction)
            up = nodes[at(node), at(ARCS + direction)] + flow
            down = nodes[at(parent), at(ARCS + (direction ^ 1))] - flow
            nodes[at(node), at(ARCS + direction)] = up
            nodes[at(parent), at(ARCS + (direction ^ 1))] = down
            left = down if tree == SOURCE else up
        if left == 0:
            states[at(node)], orphans[at(count)] = tree | _ORPHAN, node
            count += 1
        if parent == 0:
            return count
        node = parent


@inlined
def _adopt(network: Network, cursor: Array, orphans: Array, waiting: int, trees: int) -> int:
    """Find each orphan a parent with a path to a root, or free it. Return the steps spent.

    Those nearest a root go first, each followed by the orphans that it makes, in order.
    """
    nodes, states, offsets = network
    clock, steps = cursor[CLOCK], 0
    # The later orphans queue in a ring, in the part of `orphans` that the first ones leave.
    ring = head = tail = waiting
    while waiting or head != tail:
        if head != tail:
            node, head = orphans[at(head)], head + 1 if head + 1 < len(orphans) else ring
        else:
            ring = head = tail = waiting = waiting - 1
            node = orphans[at(waiting)]
        tree, best, least = states[at(node)] & _TREE, -1, _FAR
        for direction in range(len(offsets)):
            other = node + offsets[direction]
            if states[at(other)] & _TREE == tree and _room(network, tree, other, direction ^ 1):
                depth = _depth(network, other, clock)
                if depth < least:
                    best, least = direction, depth
        steps += 4
        if best >= 0:
            states[at(node)] = tree | best
            nodes[at(node), STAMP], nodes[at(node), DEPTH] = clock, least + 1
            continue
        states[at(node)] = FREE
        for direction in range(len(offsets)):
            other = node + offsets[direction]
            state = states[at(other)]
            if state & _TREE != tree:
                continue
            if tree & trees and _room(network, tree, other, direction ^ 1):
                activate(network, cursor, other)
            if state & _PARENT == direction ^ 1:
                states[at(other)], orphans[at(tail)] = tree | _ORPHAN, other
                tail = tail + 1 if tail + 1 < len(orphans) else ring
    return steps


@inlined
def _depth(network: Network, start: int, clock: int) -> int:
    """Return a node's distance from its root and stamp the path, or `_FAR` if it has no root."""
    nodes, states, _ = network
    node, depth = start, 0
    while nodes[at(node), STAMP] != clock:
        direction = states[at(node)] & _PARENT
        if direction == _ORPHAN:
            return _FAR
        if direction == _ROOT:
            nodes[at(node), STAMP], nodes[at(node), DEPTH] = clock, 0
            break
        node, depth = _parent(network, node, direction), depth + 1
    depth += nodes[at(node), DEPTH]
    node, left = start, depth
    while nodes[at(node), STAMP] != clock:
        nodes[at(node), STAMP], nodes[at(node), DEPTH] = clock, left
        node, left = _parent(network, node, states[at(node)] & _PARENT), left - 1
    return int(depth)
