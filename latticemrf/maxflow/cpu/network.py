"""The two layouts of a network, and the functions through which a search sees either.

A node is one row of `nodes`. On a grid that row also holds an arc for each direction, the
neighbours lie at fixed `offsets`, and an arc that would leave the grid is 0. On a sparse graph the
arcs are numbered, node by node. Node 0 is never used, and means none.
"""

from typing import Any, NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import inlined
from latticemrf.backends.cpu.dispatch import by_tuple_class

# A node's fields. STAMP is when its DEPTH in the tree was last known to be right.
TERMINAL, NEXT, STAMP, DEPTH, ARCS = range(5)


class GridNetwork(NamedTuple):
    nodes: Array  # int32
    states: Array  # uint8
    parents: Array  # 0 for a root or an orphan. They make a step toward a root one load.
    offsets: tuple[int, ...]


class SparseNetwork(NamedTuple):
    nodes: Array  # int64, since a hub's terminal can be as large as all its arcs together
    states: Array  # int64
    parents: Array
    starts: Array  # the first arc of each node, and then the number of arcs
    arcs: Array  # int32 (arcs, 3): the head, the opposite arc and the residual capacity


HEAD_NODE, OPPOSITE, CAPACITY = range(3)
# A `GridNetwork` or a `SparseNetwork`.
Network = Any


# Numba does not test such an index for being negative.
unsigned = np.uintp


def _sparse_arcs_of(network: SparseNetwork, node: int) -> tuple[int, int]:
    return network.starts[unsigned(node)], network.starts[unsigned(node + 1)]


@by_tuple_class(SparseNetwork, _sparse_arcs_of)
def arcs_of(network: Network, node: int) -> tuple[int, int]:
    """Return the first arc that leaves a node, and the one after its last."""
    return 0, len(network.offsets)


def _sparse_follow(network: SparseNetwork, node: int, arc: int) -> tuple[int, int]:
    row = unsigned(arc)
    return int(network.arcs[row, HEAD_NODE]), int(network.arcs[row, OPPOSITE])


@by_tuple_class(SparseNetwork, _sparse_follow)
def follow(network: Network, node: int, arc: int) -> tuple[int, int]:
    """Return the node that an arc enters, and the arc that leads back."""
    return node + network.offsets[arc], arc ^ 1


def _sparse_opposite(network: SparseNetwork, arc: int) -> int:
    return int(network.arcs[unsigned(arc), OPPOSITE])


@by_tuple_class(SparseNetwork, _sparse_opposite)
def opposite(network: Network, arc: int) -> int:
    return arc ^ 1


def _sparse_place(network: SparseNetwork, node: int, arc: int) -> tuple[Array, Any]:
    return network.arcs, (unsigned(arc), CAPACITY)


@by_tuple_class(SparseNetwork, _sparse_place)
def _place(network: Network, node: int, arc: int) -> tuple[Array, Any]:
    return network.nodes, (unsigned(node), unsigned(ARCS + arc))


@inlined
def capacity(network: Network, node: int, arc: int) -> int:
    """Return what an arc can still carry."""
    array, index = _place(network, node, arc)
    return int(array[index])


@inlined
def widen(network: Network, node: int, arc: int, amount: int) -> int:
    """Add to an arc's capacity, and return the sum."""
    array, index = _place(network, node, arc)
    total: int = array[index] + amount
    array[index] = total
    return total


def _sparse_pairing(network: SparseNetwork) -> tuple[int, int]:
    return 1, 0


@by_tuple_class(SparseNetwork, _sparse_pairing)
def pairing(network: Network) -> tuple[int, int]:
    """Return a step through a node's arcs that meets every edge, and how far ahead they reach."""
    reach = 0
    for offset in network.offsets:
        reach = max(reach, offset)
    return 2, reach
