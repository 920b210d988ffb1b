"""The maximum flow of Boykov and Kolmogorov (2004), on either kind of network.

Two search trees grow from the excesses and the deficits. Where they meet, flow is pushed. The nodes
that this cuts off from their tree are orphans, which are then adopted by new parents.
"""

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.maxflow.cpu.network import (
    DEPTH,
    NEXT,
    STAMP,
    TERMINAL,
    Network,
    arcs_of,
    capacity,
    follow,
    opposite,
    pairing,
    unsigned,
    widen,
)

# A node's state is its tree and a flag for orphans. The higher bits hold the arc to its parent.
FREE, SOURCE, SINK = 0, 1, 2
TREE, _ORPHAN, _ARC_SHIFT = 3, 4, 3
# A cursor's fields: the ends of the queue of active nodes, the time, and the steps spent.
HEAD, TAIL, CLOCK, SPENT = range(4)
FAR = 1 << 30
_ARCS_PER_STEP = 32  # so that visits to a hub count for what they cost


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
    """Make roots of the nodes `first` to `stop`, and queue all that `trees` can grow from."""
    nodes, states, (step, reach) = network.nodes, network.states, pairing(network)
    # Most flow only has to reach a neighbour. That needs no tree, and no branch to mispredict.
    pushed = max(stop - reach, first) if trees & SOURCE else first
    for node in range(first, pushed):
        terminal, (begin, end) = nodes[unsigned(node), TERMINAL], arcs_of(network, node)
        for arc in range(begin, end, step):
            other, back = follow(network, node, arc)
            theirs = nodes[unsigned(other), TERMINAL]
            forwards = max(min(-theirs, capacity(network, node, arc)), 0)
            backwards = min(max(-theirs, -capacity(network, other, back)), 0)
            flow = min(terminal, forwards) if terminal > 0 else max(terminal, backwards)
            widen(network, node, arc, -flow)
            widen(network, other, back, flow)
            nodes[unsigned(other), TERMINAL], terminal = theirs + flow, terminal - flow
        nodes[unsigned(node), TERMINAL], states[unsigned(node)] = terminal, root_state(terminal)
    for node in range(pushed, stop):
        states[unsigned(node)] = root_state(nodes[unsigned(node), TERMINAL])
        if states[unsigned(node)] & trees:
            activate(network, cursor, node)
    # Where that was done, no arc joins two roots, and they can grow only into free nodes. It is
    # quicker for each of those to look for a root than for all the roots to look for them.
    for node in range(first, stop if trees & SOURCE else first):
        if states[unsigned(node)] == FREE:
            _join_a_root(network, cursor, node)


@inlined
def _join_a_root(network: Network, cursor: Array, node: int) -> None:
    best, most, (begin, end) = -1, 0, arcs_of(network, node)
    for arc in range(begin, end):
        other, back = follow(network, node, arc)
        terminal = network.nodes[unsigned(other), TERMINAL]
        room = max(
            min(terminal, capacity(network, other, back)),
            min(-terminal, capacity(network, node, arc)),
        )
        best, most = arc if room > most else best, max(room, most)
    if best >= 0:
        root, _ = follow(network, node, best)
        _attach(network, node, network.states[unsigned(root)], best, root)
        activate(network, cursor, node)


@inlined
def root_state(terminal: int) -> int:
    return (terminal > 0) * SOURCE + (terminal < 0) * SINK


@entry_point
def search(network: Network, cursor: Array, orphans: Array, trees: int, budget: int) -> None:
    """Grow `trees` and push flow, until the queue is empty or about `budget` steps are spent.

    The flow is maximal once the sink's tree cannot grow, so the source's need not grow at all.
    """
    nodes, states = network.nodes, network.states
    cursor[SPENT] += budget
    while cursor[HEAD] and budget > 0:
        node = cursor[HEAD]
        tree, bridge, other = states[unsigned(node)] & TREE, -1, 0
        begin, end = arcs_of(network, node)
        budget -= 1 + (end - begin) // _ARCS_PER_STEP
        for arc in range(begin, end if tree & trees else begin):
            other, back = follow(network, node, arc)
            if residual(network, tree, node, arc, other, back) == 0:
                continue
            other_tree = states[unsigned(other)] & TREE
            if other_tree == FREE:
                _attach(network, other, tree, back, node)
                activate(network, cursor, other)
            elif other_tree != tree:
                bridge = arc
                break
            elif (
                nodes[unsigned(other), STAMP] <= nodes[unsigned(node), STAMP]
                and nodes[unsigned(other), DEPTH] > nodes[unsigned(node), DEPTH] + 1
            ):
                _attach(network, other, tree, back, node)
        if bridge < 0:
            following = nodes[unsigned(node), NEXT]
            cursor[HEAD], nodes[unsigned(node), NEXT] = 0 if following == node else following, 0
            continue
        if tree == SINK:
            node, other, bridge = other, node, opposite(network, bridge)
        cursor[CLOCK] += 1
        n_orphans, length = _augment(network, orphans, node, bridge, other)
        budget -= length + adopt(network, cursor, orphans, n_orphans, trees)
    cursor[SPENT] -= budget


@inlined
def residual(network: Network, tree: int, node: int, arc: int, other: int, back: int) -> int:
    """Return the capacity that would let `node` be the parent of `other`, where `arc` leads."""
    if tree == SINK:
        node, arc = other, back
    return capacity(network, node, arc)


@inlined
def _attach(network: Network, node: int, tree: int, arc: int, parent: int) -> None:
    network.states[unsigned(node)] = tree | arc << _ARC_SHIFT
    network.parents[unsigned(node)] = parent
    network.nodes[unsigned(node), STAMP] = network.nodes[unsigned(parent), STAMP]
    network.nodes[unsigned(node), DEPTH] = network.nodes[unsigned(parent), DEPTH] + 1


@inlined
def _augment(network: Network, path: Array, start: int, bridge: int, end: int) -> tuple[int, int]:
    """Saturate the path through an arc between the trees.

    Return the number of new orphans, which are left at the start of `path`, and the path's length.
    """
    nodes, states, parents = network.nodes, network.states, network.parents
    flow, node, middle = capacity(network, start, bridge), start, 0
    while parents[unsigned(node)]:
        path[unsigned(middle)], middle = node, middle + 1
        down = opposite(network, states[unsigned(node)] >> _ARC_SHIFT)
        node = parents[unsigned(node)]
        flow = min(flow, capacity(network, node, down))
    source, node, length = node, end, middle
    while parents[unsigned(node)]:
        path[unsigned(length)], length = node, length + 1
        flow = min(flow, capacity(network, node, states[unsigned(node)] >> _ARC_SHIFT))
        node = parents[unsigned(node)]
    sink = node
    flow = min(flow, nodes[unsigned(source), TERMINAL], -nodes[unsigned(sink), TERMINAL])

    widen(network, start, bridge, -flow)
    widen(network, end, opposite(network, bridge), flow)
    count = 0
    for place in range(length):
        node, downward = int(path[place]), flow if place < middle else -flow
        arc, parent = states[unsigned(node)] >> _ARC_SHIFT, int(parents[unsigned(node)])
        up = widen(network, node, arc, downward)
        down = widen(network, parent, opposite(network, arc), -downward)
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
    network.states[unsigned(node)] |= _ORPHAN
    network.parents[unsigned(node)], orphans[unsigned(place)] = 0, node
    return place + 1


@inlined
def adopt(network: Network, cursor: Array, orphans: Array, waiting: int, trees: int) -> int:
    """Find each orphan a parent with a path to a root, or free it. Return the steps spent.

    Those nearest a root go first. Each is followed by the orphans that freeing it creates.
    """
    states, clock, steps = network.states, cursor[CLOCK], 0
    # Those later orphans wait in a ring buffer, in the part of `orphans` that is not in use.
    ring = head = tail = waiting
    while waiting or head != tail:
        if head != tail:
            node, head = int(orphans[unsigned(head)]), head + 1 if head + 1 < len(orphans) else ring
        else:
            ring = head = tail = waiting = waiting - 1
            node = int(orphans[unsigned(waiting)])
        tree, best, parent, least = states[unsigned(node)] & TREE, -1, 0, FAR
        begin, end = arcs_of(network, node)
        for arc in range(begin, end):
            other, back = follow(network, node, arc)
            if states[unsigned(other)] & TREE == tree and residual(
                network, tree, other, back, node, arc
            ):
                depth = _depth(network, other, clock)
                if depth < least:
                    best, parent, least = arc, other, depth
        steps += 4 + (end - begin) // _ARCS_PER_STEP
        if best >= 0:
            _attach(network, node, tree, best, parent)
            continue
        states[unsigned(node)] = FREE
        for arc in range(begin, end):
            other, back = follow(network, node, arc)
            state = states[unsigned(other)]
            if state & trees and residual(network, state & TREE, other, back, node, arc):
                activate(network, cursor, other)
            if state >> _ARC_SHIFT == back and network.parents[unsigned(other)] == node:
                make_orphan(network, orphans, tail, other)
                tail = tail + 1 if tail + 1 < len(orphans) else ring
    return steps


@inlined
def _depth(network: Network, start: int, clock: int) -> int:
    """Return a node's distance from its root and stamp the path, or `FAR` if it has no root."""
    nodes, states, parents = network.nodes, network.states, network.parents
    node, depth = start, 0
    while nodes[unsigned(node), STAMP] != clock:
        if parents[unsigned(node)]:
            node, depth = parents[unsigned(node)], depth + 1
        elif states[unsigned(node)] & _ORPHAN:
            return FAR
        else:
            nodes[unsigned(node), STAMP], nodes[unsigned(node), DEPTH] = clock, 0
    depth += nodes[unsigned(node), DEPTH]
    node, left = start, depth
    while nodes[unsigned(node), STAMP] != clock:
        nodes[unsigned(node), STAMP], nodes[unsigned(node), DEPTH] = clock, left
        node, left = parents[unsigned(node)], left - 1
    return int(depth)
