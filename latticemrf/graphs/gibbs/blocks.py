"""Choose which variables are drawn together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from latticemrf.backends.arrays import Array
from latticemrf.backends.colouring import greedy_colours
from latticemrf.graphs.gibbs.barriers import barriers, gaps, spans
from latticemrf.graphs.gibbs.elimination import Bucket, eliminate, eliminate_narrowly
from latticemrf.graphs.loopy.buckets import group_by
from latticemrf.graphs.loopy.model import LoopyModel

# Single moves cross a dip of this many nats too rarely. A copy that is 95% sure has such a dip.
_STEEP = 2.9
# A gap of about 100 to 1 makes a table nearly deterministic. Several such can trap a chain.
_WIDE_GAP = 4.5
# A block's tables may have L² entries for each variable of L states, as a tree's do, within these.
_ENTRIES_PER_VARIABLE = 64, 1024
# They may also draw on a shared reserve. Closed blocks have more, since they are summed once.
_OPEN_RESERVE, _CLOSED_RESERVE = 1 << 14, 1 << 23
# Planning a larger block would take longer than a run.
_MOST_VARIABLES = 200_000
# A sweep through more levels would take tens of milliseconds.
_MOST_LEVELS = 1000


class _Ties(NamedTuple):
    """The factors of one group, which join two or more variables."""

    scopes: Array  # (F, arity)
    spans: Array  # (F,)
    barriers: Array  # (F,)
    is_tight: Array  # (F,): whether it has a steep barrier or a wide gap


class Blocks:
    """A partition of the variables. A block is closed if no factor joins it to another.

    A connected component with any strong coupling is one block if that fits. Failing that, blocks
    are tried for ever fewer of its factors, down to those that single moves can never cross.
    """

    def __init__(self, model: LoopyModel) -> None:
        n = len(model.sizes)
        self._model, self._sizes = model, model.sizes.tolist()
        self._ties = ties = list(_ties(model))
        self._reserves = {False: _OPEN_RESERVE, True: _CLOSED_RESERVE}
        self.leaders = np.arange(n)  # one variable of each variable's block
        self.is_closed, self._is_placed = np.zeros((2, n), bool)
        self.buckets: list[Bucket] = []  # of the blocks with two or more variables

        coupling = np.zeros(n)
        for each in ties:
            coupling += np.bincount(each.scopes.ravel(), each.spans.repeat(each.scopes.shape[1]), n)
        is_strong = np.isin(model.components, model.components[coupling >= _STEEP])
        self._place([is_strong[each.scopes[:, 0]] for each in ties])
        self._place([each.is_tight for each in ties])
        self._place([each.barriers >= _STEEP for each in ties])
        self._place([each.barriers == np.inf for each in ties])

    def colours(self) -> Array:
        """Return each variable's colour. Blocks that share a factor differ in colour."""
        if not self._is_placed.any():
            return self._model.colours
        links = self._model.neighbours.tocoo()
        ends = self.leaders[links.row], self.leaders[links.col]
        return greedy_colours(sparse.csr_array((links.data, ends), links.shape))[self.leaders]

    def locked(self) -> Array:
        """Return the variables of tables that single moves cannot cross and no block holds."""
        return self._variables(
            [
                (each.barriers == np.inf) & (np.ptp(self.leaders[each.scopes], axis=1) > 0)
                for each in self._ties
            ]
        )

    def doubtful(self, zeros_only: bool) -> Array:
        """Return the variables of tight tables that are not drawn exactly, in a closed block."""
        variables = self._variables(
            [each.spans == np.inf if zeros_only else each.is_tight for each in self._ties]
        )
        return variables[~self.is_closed[variables]]

    def _variables(self, chosen: list[Array]) -> Array:
        is_member = np.zeros(len(self.leaders), bool)
        for each, rows in zip(self._ties, chosen, strict=True):
            is_member[each.scopes[rows]] = True
        return np.flatnonzero(is_member)

    def _place(self, chosen: list[Array]) -> None:
        """Make a block of each new set of variables that the chosen factors connect, if it fits."""
        pairs = [np.zeros((0, 2), np.int32)]
        for each, rows in zip(self._ties, chosen, strict=True):
            scopes = each.scopes[rows & ~self._is_placed[each.scopes[:, 0]]]
            pairs += [scopes[:, [0, axis]].astype(np.int32) for axis in range(1, scopes.shape[1])]
        ends, n = np.concatenate(pairs).T, len(self.leaders)
        if ends.size:
            links = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (n, n))
            parts, variables = csgraph.connected_components(links)[1], np.unique(ends)
            for members in group_by(parts[variables]):
                if len(members) <= _MOST_VARIABLES:
                    self._try_block(variables[members])

    def _try_block(self, members: Array) -> None:
        links, inside = self._model.neighbours, set(members.tolist())
        near, is_closed = {}, True
        for variable in sorted(inside):
            others = links.indices[links.indptr[variable] : links.indptr[variable + 1]].tolist()
            near[variable] = inside.intersection(others)
            is_closed = is_closed and len(near[variable]) == len(others)
        allowance = int(np.clip(self._model.sizes[members] ** 2, *_ENTRIES_PER_VARIABLE).sum())
        budget = allowance + self._reserves[is_closed]
        found = eliminate(near, self._sizes, budget)
        if not found and is_closed and len(members) <= _MOST_LEVELS:
            found = eliminate_narrowly(links, members, self._model.sizes, budget)
        if found:
            buckets, n_entries = found
            self._reserves[is_closed] -= max(n_entries - allowance, 0)
            self.buckets += buckets
            self.leaders[members], self.is_closed[members] = members[0], is_closed
            self._is_placed[members] = True


def _ties(model: LoopyModel) -> Iterator[_Ties]:
    for group in model.groups:
        if len(group.shape) > 1:
            ranges = spans(group.values)
            dips, widest = np.zeros((2, len(ranges)))
            if (steep := ranges >= _STEEP).any():
                tables = group.values[steep]
                dips[steep], widest[steep] = barriers(tables), gaps(tables)
            measures = ranges, dips, (dips >= _STEEP) | (widest >= _WIDE_GAP)
            yield _Ties(group.scopes, *(np.broadcast_to(m, len(group.scopes)) for m in measures))
