"""A graph and its evidence as the approximate solvers take them, on the host."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from latticemrf.backends.arrays import Array
from latticemrf.backends.colouring import greedy_colours
from latticemrf.backends.memory import require_memory
from latticemrf.graphs.loopy.buckets import group_by
from latticemrf.graphs.store import FREE, Evidence, FactorBlock, Store, impossible, join_alike

# The least finite log of a table or a message. Sums of very many cannot overflow.
FLOOR = -1e200


class LoopyModel:
    """Groups of log tables, cut at the evidence, whose largest entry is 0.

    An observed variable is left with one unary factor, which holds it at its state.
    """

    def __init__(self, store: Store, evidence: Evidence | None) -> None:
        self.sizes, self.observed = store.sizes(), store.observed(evidence)
        # Where each variable's states begin, when all lie end to end.
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.n_states = int(self.sizes.sum())
        self.groups: list[FactorBlock] = []
        self.offset = 0.0  # the sum of what was taken out of the tables
        self.spread = 0.0  # the largest difference of two finite entries of one table
        groups = store.groups()
        n_entries = sum(len(group.values) * int(np.prod(group.shape)) for group in groups)
        require_memory(np, 24 * n_entries + 64 * self.n_states, "the graph's tables and marginals")
        cut: list[FactorBlock] = []
        for group in groups:
            cut += _at_evidence(group.scopes, group.log_tables(store.weights), self.observed)
        for group in join_alike(cut):
            self._add(group.scopes, group.values)
        seen = self.observed != FREE
        for size in np.unique(self.sizes[seen]):
            members = np.flatnonzero(seen & (self.sizes == size))[:, None]
            self._add(members, np.where(self.observed[members] == np.arange(size), 0.0, -np.inf))

    def _add(self, scopes: Array, tables: Array) -> None:
        peaks = tables.max(axis=tuple(range(1, tables.ndim)), keepdims=True)
        if (peaks == -np.inf).any():
            raise impossible(self.observed)
        self.offset += float(peaks.sum()) * (len(scopes) // len(tables))
        tables = tables - peaks
        self.spread = max(self.spread, -float(tables.min(initial=0, where=tables > -np.inf)))
        if self.spread > -FLOOR:
            raise ValueError(
                f"the log potentials of a factor differ by {self.spread:g}, but the limit is "
                f"{-FLOOR:g}: use -inf to forbid a state"
            )
        if scopes.shape[1]:
            self.groups.append(FactorBlock(scopes, tables))

    @property
    def n_message_values(self) -> int:
        return sum(len(group.scopes) * sum(group.shape) for group in self.groups)

    @property
    def work(self) -> int:
        """The table entries of all factors, counting a shared table once for each."""
        return sum(len(group.scopes) * group.values[0].size for group in self.groups)

    @property
    def stiffness(self) -> float:
        """The largest range of a log table that joins variables. A zero makes it inf."""
        joining = (group for group in self.groups if len(group.shape) > 1)
        return max((-float(group.values.min()) for group in joining), default=0.0)

    @cached_property
    def least_log_odds(self) -> float:
        """A bound below the log odds of any two possible states of a variable."""
        bound = -float(np.log(self.sizes).sum())
        for group in self.groups:
            tables = group.values.reshape(len(group.values), -1)
            least = tables.min(axis=1, initial=0, where=tables > -np.inf)
            bound += float(least.sum()) * (len(group.scopes) // len(tables))
        return max(bound, FLOOR)

    @cached_property
    def neighbours(self) -> sparse.csr_array:
        """The symmetric matrix that is nonzero where two variables share a factor."""
        pairs = [np.zeros((0, 2), np.int64)]
        for group in self.groups:
            places = itertools.permutations(range(len(group.shape)), 2)
            pairs += [group.scopes[:, pair] for pair in places]
        ends = np.concatenate(pairs).T.astype(np.int32)
        return sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (len(self.sizes),) * 2)

    @cached_property
    def components(self) -> Array:
        """The number of each variable's connected component."""
        return csgraph.connected_components(self.neighbours, connection="strong")[1]

    @cached_property
    def colours(self) -> Array:
        """One colour per variable. No factor has two variables of one colour."""
        return greedy_colours(self.neighbours)

    def score(self, labels: Array) -> float:
        """Return the sum of the log tables at `labels`."""
        total = 0.0
        for group in self.groups:
            rows = np.arange(len(group.scopes)) % len(group.values)
            total += float(group.values[(rows, *labels[group.scopes].T)].sum())
        return total


def _at_evidence(scopes: Array, tables: Array, observed: Array) -> Iterator[FactorBlock]:
    """Split a group by which axes are observed, and keep the tables' slices at those states."""
    states = observed[scopes]
    if (states == FREE).all():
        yield FactorBlock(scopes, tables)
        return
    for rows in group_by(*(states == FREE).T):
        is_free = states[rows[0]] == FREE
        free, held = np.flatnonzero(is_free), np.flatnonzero(~is_free)
        index = np.column_stack([rows % len(tables), states[rows][:, held]])
        if (index == index[0]).all():  # a shared table stays shared
            index = index[:1]
        turned = tables.transpose(0, *(held + 1), *(free + 1))
        n_entries = len(index) * math.prod(turned.shape[1 + len(held) :])
        require_memory(np, 24 * n_entries, "the tables at the evidence")
        yield FactorBlock(scopes[rows][:, free], turned[tuple(index.T)])
