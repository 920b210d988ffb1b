"""Factors laid out for sweeps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from latticemrf.backends.arrays import Array
from latticemrf.backends.colouring import greedy_colours
from latticemrf.backends.memory import require_memory
from latticemrf.grid.marginals.factors.blocks import Factors, total_spans
from latticemrf.grid.marginals.junction_tree.planning import adjacency


class Layout(NamedTuple):
    """Every table end to end, and each variable's factors in the order of a sweep.

    A chain keeps the place in `tables` of each factor's present entry. A variable's next state
    lies one stride further on.
    """

    tables: Array  # float64
    weights: Array  # (F,) float64
    firsts: Array  # (F,): where each table begins. Factor v is the unary one of variable v.
    order: Array  # (n,): the variables, by colour and then by size
    sizes: Array  # (n,), in that order
    groups: Array  # where each run of one colour and size begins in the order, and then n
    starts: Array  # (n + 1,): where each one's factors begin in the next two
    factors: Array
    strides: Array


class FactorModel:
    """The factors laid out for sweeps. Each variable has one of its own, which alone may be inf."""

    def __init__(self, sizes: Array, blocks: Sequence[Factors], penalty: float) -> None:
        n, self.sizes, self.starts = len(sizes), sizes, np.cumsum(sizes) - sizes
        n_entries = sum(block.tables.size + 8 * block.scopes.size for block in blocks)
        require_memory(np, 24 * (n_entries + int(sizes.sum())), "the graph's tables")
        self.unary = self._sum_unary([block for block in blocks if block.scopes.shape[1] == 1])
        joining = [block for block in blocks if block.scopes.shape[1] > 1]
        self.is_zero = np.concatenate(
            [np.zeros(len(self.unary), bool), *(each.tables.ravel() == np.inf for each in joining)]
        )
        self.has_zeros = bool(self.is_zero.any())
        joining = [_softened(block, penalty) for block in joining]
        self.coupling = float(total_spans(n, joining).max())

        # A row of this matrix, times the labels, is a factor's place after that of its table.
        matrices, firsts, first = [sparse.eye_array(n, dtype=np.int64)], [self.starts], sizes.sum()
        weights = [np.ones(n)]
        for scopes, tables, factors in joining:
            (count, arity), shape = scopes.shape, tables.shape[1:]
            steps = np.tile([math.prod(shape[axis + 1 :]) for axis in range(arity)], count)
            rows = np.arange(count).repeat(arity)
            matrices.append(sparse.coo_array((steps, (rows, scopes.ravel())), (count, n)))
            firsts.append(first + np.arange(count) % len(tables) * math.prod(shape))
            weights.append(np.ones(count) if factors is None else factors)
            first += tables.size
        self.strides = sparse.vstack(matrices, format="csr", dtype=np.int64)
        self.firsts = np.concatenate(firsts)

        colours = greedy_colours(adjacency([each.scopes for each in joining], np.ones(n, bool)))
        order = np.lexsort((sizes, colours))
        is_first = np.diff(colours[order], prepend=-1) | np.diff(sizes[order], prepend=0)
        columns = self.strides.tocsc()[:, order]
        indices = [self.firsts, order, sizes[order], np.append(np.flatnonzero(is_first), n)]
        indices += [columns.indptr, columns.indices, columns.data]
        self.layout = Layout(
            np.concatenate([self.unary, *(each.tables.ravel() for each in joining)]),
            np.concatenate(weights),
            *(each.astype(np.int64) for each in indices),
        )

    def _sum_unary(self, blocks: Sequence[Factors]) -> Array:
        unary = np.zeros(self.sizes.sum())
        for block in blocks:
            states = self.starts[block.scopes] + np.arange(block.tables.shape[1])
            np.add.at(unary, states, np.broadcast_to(block.costs(), states.shape))
        least = np.minimum.reduceat(unary, self.starts)
        if (least == np.inf).any():
            raise ValueError("no assignment is possible: zeros forbid every state of a variable")
        return unary - least.repeat(self.sizes)

    def places(self, labels: Array) -> Array:
        """Return the place of each factor's entry, for labels ``(replicas, n)``."""
        return np.ascontiguousarray((self.strides @ labels.T).T) + self.firsts


def _softened(block: Factors, penalty: float) -> Factors:
    """Take out each table's least cost, and put the penalty in the place of inf."""
    tables = block.tables - block.tables.min(axis=tuple(range(1, block.tables.ndim)), keepdims=True)
    return block._replace(tables=np.where(tables == np.inf, penalty, tables))
