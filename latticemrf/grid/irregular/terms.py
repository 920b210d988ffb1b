"""The checked copy of a graph's arrays, and the energy that they define."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.memory import require_memory
from latticemrf.grid.pairwise import EdgeTables, Potts, Seam, Truncated, TruncatedLinear
from latticemrf.grid.terms import MAX_LABELS, require_valid_unary

_MAX_NODES, _MAX_EDGES = 2**31 - 2 - MAX_LABELS, 2**29
_BYTES_PER_EDGE = 150  # while they are merged, and later for a cut


@dataclass(frozen=True, eq=False)
class GraphTerms:
    """A model's float64 arrays on the host. No edge is a loop, and none is there twice."""

    origin: Origin
    unary: Array  # (N, L)
    edges: Array  # int32 (E, 2)
    weights: Array  # (E,)
    # (1 or E, L, L); or (1, 1, L), which is indexed by the labels' distance.
    tables: Array

    @property
    def n_labels(self) -> int:
        return int(self.unary.shape[1])

    def unary_costs(self, labels: Array) -> Array:
        return self.unary[np.arange(len(self.unary)), labels]

    def pair_costs(self, first: Array, second: Array, edges: Any = slice(None)) -> Array:
        """Return the weighted cost of some `edges`, given the labels of their two ends."""
        if len(self.tables) != 1:
            rows = np.arange(len(self.edges))[edges] if isinstance(edges, slice) else edges
            costs = self.tables[rows, first, second]
        elif self.tables.shape[1] == 1:
            costs = self.tables[0, 0][abs(first - second)]
        else:
            costs = self.tables[0][first, second]
        return costs * self.weights[edges]

    def energy(self, labels: Array) -> Array:
        """Return the energy of labels ``(..., N)``."""
        ends = (labels.take(nodes, axis=-1) for nodes in self.edges.T)
        return self.unary_costs(labels).sum(axis=-1) + self.pair_costs(*ends).sum(axis=-1)

    def pair_cost_range(self) -> tuple[Array, Array]:
        """Return each edge's least and greatest weighted cost."""
        ends = self.weights * [self.tables.min(axis=(1, 2)), self.tables.max(axis=(1, 2))]
        return ends.min(axis=0), ends.max(axis=0)


def check_graph(
    unary: ArrayLike, edges: ArrayLike, pairwise: Any, weights: ArrayLike | None
) -> GraphTerms:
    """Check and copy the arguments of `GraphMRF`."""
    unary, origin = arrays.take_in(unary, "unary")
    if unary.ndim != 2 or 0 in unary.shape:
        raise ValueError(f"unary must have shape (N, L), neither of them 0, not {unary.shape}")
    if unary.shape[1] > MAX_LABELS or len(unary) > _MAX_NODES:
        raise ValueError(
            f"unary has shape {unary.shape}, and the limits are {_MAX_NODES:,} nodes and "
            f"{MAX_LABELS:,} labels"
        )
    require_memory(np, 8 * unary.size, "a copy of unary")
    unary = arrays.to_host(unary).astype(np.float64, order="C")
    require_valid_unary(unary, "node")
    edges = _check_edges(edges, len(unary))
    tables = _check_tables(pairwise, len(edges), unary.shape[1])
    terms = GraphTerms(origin, unary, edges, _check_weights(weights, len(edges)), tables)
    if not np.isfinite(np.abs(terms.pair_cost_range()).sum()):
        raise ValueError("pairwise costs times weights overflow float64: scale the costs down")
    return simplified(terms)


def simplified(terms: GraphTerms) -> GraphTerms:
    """Fold loops into the unary costs, in place, and sum repeated edges."""
    (tails, heads), weights, tables = terms.edges.T, terms.weights, terms.tables
    if len(loops := np.flatnonzero(tails == heads)):
        labels = np.arange(terms.n_labels)[:, None]
        np.add.at(terms.unary, tails[loops], terms.pair_costs(labels, labels, loops).T)
    keys = np.minimum(tails, heads).astype(np.int64) << 32 | np.maximum(tails, heads)
    order = np.argsort(keys)
    order = order[(tails != heads)[order]]
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    if len(firsts) == len(order):  # sorted all the same, which keeps a node's arcs together
        tables = tables if len(tables) == 1 else tables[order]
        return GraphTerms(terms.origin, terms.unary, terms.edges[order], weights[order], tables)

    edges = np.sort(terms.edges[order[firsts]], axis=1)
    if len(tables) == 1 and (tables.shape[1] == 1 or np.array_equal(tables, tables.mT)):
        return GraphTerms(
            terms.origin, terms.unary, edges, np.add.reduceat(weights[order], firsts), tables
        )
    require_memory(np, 24 * len(weights) * tables[0].size, "summing the tables of repeated edges")
    turned = np.where((tails > heads)[:, None, None], tables.mT, tables) * weights[:, None, None]
    return GraphTerms(
        terms.origin,
        terms.unary,
        edges,
        np.ones(len(edges)),
        np.add.reduceat(turned[order], firsts),
    )


def _check_edges(value: ArrayLike, n_nodes: int) -> Array:
    edges = arrays.to_host(arrays.take_in(value, "edges")[0])
    if edges.size == 0:
        return np.zeros((0, 2), np.int32)
    if edges.ndim != 2 or edges.shape[1] != 2:
        hint = ". Transpose it" if edges.ndim == 2 and len(edges) == 2 else ""
        raise ValueError(f"edges must have shape (E, 2), not {edges.shape}{hint}")
    if len(edges) > _MAX_EDGES:
        raise ValueError(f"edges has {len(edges):,} rows, and the limit is {_MAX_EDGES:,}")
    require_memory(np, _BYTES_PER_EDGE * len(edges), f"a graph of {len(edges):,} edges")
    is_node = (edges >= 0) & (edges < np.int64(n_nodes))
    if edges.dtype.kind == "f":
        is_node &= edges == np.floor(edges)
    rule = f"a node is a whole number from 0 to {n_nodes - 1}, since unary has {n_nodes} rows"
    checks.refuse_where(~is_node, edges, "edges", rule)
    return edges.astype(np.int32, order="C")


def _check_weights(value: ArrayLike | None, n_edges: int) -> Array:
    if value is None:
        return np.ones(n_edges)
    weights = arrays.to_host(arrays.take_in(value, "weights")[0]).astype(np.float64)
    if weights.shape != (n_edges,):
        raise ValueError(
            f"weights must have one value per edge, shape {(n_edges,)}, not {weights.shape}"
        )
    checks.require_finite(weights, "weights")
    return weights


def _check_tables(pairwise: Any, n_edges: int, n_labels: int) -> Array:
    if isinstance(pairwise, Potts):
        pairwise = TruncatedLinear(pairwise.weight, 1.0)
    if isinstance(pairwise, Truncated):
        return pairwise._costs(np.arange(n_labels), 0).reshape(1, 1, -1)
    if isinstance(pairwise, EdgeTables | Seam):
        raise TypeError(f"{type(pairwise).__name__} is for grids: give a graph an array (E, L, L)")
    tables, square = arrays.to_host(arrays.take_in(pairwise, "pairwise")[0]), (n_labels, n_labels)
    if tables.shape not in (square, (n_edges, *square)):
        raise ValueError(
            f"pairwise must be a form such as Potts(weight), a table of shape {square}, or one for "
            f"each edge, shape {(n_edges, *square)}, not an array of shape {tables.shape}"
        )
    checks.require_finite(tables, "pairwise")
    return tables.astype(np.float64, order="C").reshape(-1, *square)
