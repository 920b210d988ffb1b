"""The maximum flow of Boykov and Kolmogorov (2004), on a grid with no graph to build.

A node is one row of the int32 array `nodes`: four fields, then an arc for each direction. Its
neighbours lie at fixed `offsets`, and an arc that would leave the grid is 0. Two search trees
grow from the excesses and the deficits. Where they meet, flow is pushed. The nodes that this cuts
off from their tree are orphans, which are then adopted by new parents.
"""

from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined

# A node's fields. STAMP is when its DEPTH in the tree was last known to be right.
TERMINAL, NEXT, STAMP, DEPTH, ARCS = range(5)
# A node's state is its tree, plus the direction of its parent, or else _ROOT or _ORPHAN.
FREE, SOURCE, SINK = 0, 16, 32
TREE, _PARENT, _ROOT, _ORPHAN = 48, 15, 8, 9
# A cursor's fields: the ends of the queue of active nodes, the time, and the steps spent.
# Node 0 means none.
HEAD, TAIL, CLOCK, SPENT = range(4)
FAR = 1 << 30


class Network(NamedTuple):
    nodes: Array
    states: Array
    parents: Array  # 0 for a root or an orphan. They make a step toward a root one load.
    offsets: tuple[int, ...]


@inlined
def unsigned(node: int) -> np.uintp:
    """Return an unsigned index, which Numba does not test for being negative."""
    return np.uintp(node)


@inlined
def activate(network: Network, cursor: Array, node: int) -> None:
    """Queue a node unless it is already queued. The last in the queue points to itself."""
    if network.nodes[unsigned(node), NEXT] == 0:
        network.nodes[unsigned(node), NEXT] = node
        if cursor[HEAD]:
            network.nodes[unsigned(cursor[TAIL]), NEXT] = node
        else:
            cursor[HEAD] = node
        cursor[TAIL] = node


@entry_point
def plant_trees(network: Network, cursor: Array, first: int, stop: int, trees: int) -> None:
    """Make roots of the nodes `first` to `stop`, and queue those in `trees` that can grow."""
    nodes, states, _, offsets = network
    # Most flow only has to reach a neighbour. That needs no tree, and no branch to mispredict.
    for node in range(first, stop - max(offsets) if trees & SOURCE else first):
        terminal = nodes[unsigned(node), TERMINAL]
        for arc in range(ARCS, ARCS + len(offsets), 2):
            other = unsigned(node + offsets[arc - ARCS])
            along, against, theirs = (
                nodes[unsigned(node), arc],
                nodes[other, arc + 1],
                nodes[other, TERMINAL],
            )
            flow = max(min(terminal, -theirs, along), 0) - max(min(-terminal, theirs, against), 0)
            nodes[unsigned(node), arc], nodes[other, arc + 1] = along - flow, against + flow
            nodes[other, TERMINAL], terminal = theirs + flow, terminal - flow
        nodes[unsigned(node), TERMINAL] = terminal
    for node in range(first, stop):
        states[unsigned(node)] = root_state(nodes[unsigned(node), TERMINAL])
    for node in range(first, stop):
        state, differs = states[unsigned(node)], False
        for direction in range(len(offsets)):
            differs |= states[unsigned(node + offsets[direction])] != state
        if differs & (state & trees != 0):
            activate(network, cursor, node)


@inlined
def root_state(terminal: int) -> int:
    return (terminal > 0) * (SOURCE | _ROOT) + (terminal < 0) * (SINK | _ROOT)


@entry_point
def search(network: Network, cursor: Array, orphans: Array, trees: int, budget: int) -> None:
    """Grow `trees` and push flow, until the queue is empty or about `budget` steps are spent.

    The flow is maximal once the sink's tree cannot grow, so the source's need not grow at all.
    """
    nodes, states, _, offsets = network
    cursor[SPENT] += budget
    while cursor[HEAD] and budget > 0:
        node = cursor[HEAD]
        tree, bridge, other = states[unsigned(node)] & TREE, -1, 0
        budget -= 1
        for direction in range(len(offsets) if tree & trees else 0):
            if residual(network, tree, node, direction) == 0:
                continue
            other = node + offsets[direction]
            other_tree = states[unsigned(other)] & TREE
            if other_tree == FREE:
                _attach(network, other, tree, direction ^ 1, node)
                activate(network, cursor, other)
            elif other_tree != tree:
                bridge = direction
                break
            elif (
                nodes[unsigned(other), STAMP] <= nodes[unsigned(node), STAMP]
                and nodes[unsigned(other), DEPTH] > nodes[unsigned(node), DEPTH] + 1
            ):
                _attach(network, other, tree, direction ^ 1, node)
        if bridge < 0:
            following = nodes[unsigned(node), NEXT]
            cursor[HEAD], nodes[unsigned(node), NEXT] = 0 if following == node else following, 0
            continue
        if tree == SINK:
            node, other, bridge = other, node, bridge ^ 1
        cursor[CLOCK] += 1
        n_orphans, length = _augment(network, orphans, node, bridge, other)
        budget -= length + adopt(network, cursor, orphans, n_orphans, trees)
    cursor[SPENT] -= budget


@inlined
def residual(network: Network, tree: int, node: int, direction: int) -> int:
    """Return the residual capacity of the arc that would make `node` its neighbour's parent."""
    if tree == SINK:
        node, direction = node + network.offsets[direction], direction ^ 1
    capacity: int = network.nodes[unsigned(node), unsigned(ARCS + direction)]
    return capacity


@inlined
def _attach(network: Network, node: int, tree: int, direction: int, parent: int) -> None:
    network.states[unsigned(node)], network.parents[unsigned(node)] = tree | direction, parent
    network.nodes[unsigned(node), STAMP] = network.nodes[unsigned(parent), STAMP]
    network.nodes[unsigned(node), DEPTH] = network.nodes[unsigned(parent), DEPTH] + 1


@inlined
def _augment(network: Network, path: Array, start: int, bridge: int, end: int) -> tuple[int, int]:
    """Saturate the path through an arc between the trees.

    Return the number of new orphans, which are left at the start of `path`, and the path's length.
    """
    nodes, states, parents, _ = network
    flow, node, middle = nodes[unsigned(start), unsigned(ARCS + bridge)], start, 0
    while parents[unsigned(node)]:
        path[unsigned(middle)], middle = node, middle + 1
        arc, node = (
            unsigned(ARCS + ((states[unsigned(node)] & _PARENT) ^ 1)),
            parents[unsigned(node)],
        )
        flow = min(flow, nodes[unsigned(node), arc])
    source, node, length = node, end, middle
    while parents[unsigned(node)]:
        path[unsigned(length)], length = node, length + 1
        flow = min(flow, nodes[unsigned(node), unsigned(ARCS + (states[unsigned(node)] & _PARENT))])
        node = parents[unsigned(node)]
    sink = node
    flow = min(flow, nodes[unsigned(source), TERMINAL], -nodes[unsigned(sink), TERMINAL])

    nodes[unsigned(start), unsigned(ARCS + bridge)] -= flow
    nodes[unsigned(end), unsigned(ARCS + (bridge ^ 1))] += flow
    count = 0
    for place in range(length):
        node, downward = path[place], flow if place < middle else -flow
        direction, parent = states[unsigned(node)] & _PARENT, unsigned(parents[unsigned(node)])
        up = nodes[unsigned(node), unsigned(ARCS + direction)] + downward
        down = nodes[parent, unsigned(ARCS + (direction ^ 1))] - downward
        (
            nodes[unsigned(node), unsigned(ARCS + direction)],
            nodes[parent, unsigned(ARCS + (direction ^ 1))],
        ) = up, down
        if (down if place < middle else up) == 0:
            count = make_orphan(network, path, count, node)
    nodes[unsigned(source), TERMINAL] -= flow
    nodes[unsigned(sink), TERMINAL] += flow
    for root in (source, sink):
        if nodes[unsigned(root), TERMINAL] == 0:
            count = make_orphan(network, path, count, root)
    return count, length


@inlined
def make_orphan(network: Network, orphans: Array, place: int, node: int) -> int:
    network.states[unsigned(node)] = network.states[unsigned(node)] & TREE | _ORPHAN
    network.parents[unsigned(node)], orphans[unsigned(place)] = 0, node
    return place + 1


@inlined
def adopt(network: Network, cursor: Array, orphans: Array, waiting: int, trees: int) -> int:
    """Find each orphan a parent with a path to a root, or free it. Return the steps spent.

    Those nearest a root go first. Each is followed by the orphans that freeing it creates.
    """
    _, states, _, offsets = network
    clock, steps = cursor[CLOCK], 0
    # Those later orphans wait in a ring buffer, in the part of `orphans` that is not in use.
    ring = head = tail = waiting
    while waiting or head != tail:
        if head != tail:
            node, head = orphans[unsigned(head)], head + 1 if head + 1 < len(orphans) else ring
        else:
            ring = head = tail = waiting = waiting - 1
            node = orphans[unsigned(waiting)]
        tree, best, parent, least = states[unsigned(node)] & TREE, -1, 0, FAR
        for direction in range(len(offsets)):
            other = node + offsets[direction]
            if states[unsigned(other)] & TREE == tree and residual(
                network, tree, other, direction ^ 1
            ):
                depth = _depth(network, other, clock)
                if depth < least:
                    best, parent, least = direction, other, depth
        steps += 4
        if best >= 0:
            _attach(network, node, tree, best, parent)
            continue
        states[unsigned(node)] = FREE
        for direction in range(len(offsets)):
            other = node + offsets[direction]
            state = states[unsigned(other)]
            if state & TREE != tree:
                continue
            if tree & trees and residual(network, tree, other, direction ^ 1):
                activate(network, cursor, other)
            if state & _PARENT == direction ^ 1:
                make_orphan(network, orphans, tail, other)
                tail = tail + 1 if tail + 1 < len(orphans) else ring
    return steps


@inlined
def _depth(network: Network, start: int, clock: int) -> int:
    """Return a node's distance from its root and stamp the path, or `FAR` if it has no root."""
    nodes, states, parents, _ = network
    node, depth = start, 0
    while nodes[unsigned(node), STAMP] != clock:
        if parents[unsigned(node)]:
            node, depth = parents[unsigned(node)], depth + 1
        elif states[unsigned(node)] & _PARENT == _ORPHAN:
            return FAR
        else:
            nodes[unsigned(node), STAMP], nodes[unsigned(node), DEPTH] = clock, 0
    depth += nodes[unsigned(node), DEPTH]
    node, left = start, depth
    while nodes[unsigned(node), STAMP] != clock:
        nodes[unsigned(node), STAMP], nodes[unsigned(node), DEPTH] = clock, left
        node, left = parents[unsigned(node)], left - 1
    return int(depth)
