"""The distributions that a sweep draws from, for many variables at once.

Each block is drawn by bucket elimination. A table belongs to the first of the block's variables
that it has. On the way up, each variable sums itself out of its tables, into a message, which is a
table of the later variables. On the way down, each is drawn from its tables, given the later ones.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import Backend
from latticemrf.graphs.gibbs.blocks import Blocks
from latticemrf.graphs.loopy.buckets import buckets
from latticemrf.graphs.loopy.factors import log_sum, subtract_max
from latticemrf.graphs.loopy.model import LoopyModel
from latticemrf.graphs.store import FREE

# Stands for -inf, far below any sum of finite logs. A possible assignment never moves to an
# impossible one, and an impossible one moves to fewer zeros.
PENALTY = -1e250


class Conditionals(NamedTuple):
    """Where n variables that share no table find their entries, in D tables each."""

    variables: Array  # (n,)
    entries: Array  # (states, ..., D, n): indices in the tables if all other labels were 0
    others: Array  # (arity - 1, D, n): each table's other variables
    strides: Array  # (arity - 1, D, n)

    def logs(self, tables: Array, labels: Array) -> Array:
        """Return the unnormalised log probabilities, ``(states, ..., n)``."""
        shifts = (labels[self.others] * self.strides).sum(axis=0)
        return tables[self.entries + shifts].sum(axis=-2)

    def on(self, backend: Backend) -> "Conditionals":
        return Conditionals(*(backend.asarray(np.ascontiguousarray(part)) for part in self))


class Messages(NamedTuple):
    """The messages of n variables, over the S joint states of each one's separator."""

    terms: Conditionals  # with entries (states, S, D, n)
    places: Array  # (S, n), in the tables

    def send(self, tables: Array, labels: Array) -> None:
        tables[self.places] = subtract_max(log_sum(self.terms.logs(tables, labels)))


class _Tables(NamedTuple):
    """F tables of one shape."""

    scopes: Array  # (F, arity)
    shape: tuple[int, ...]
    firsts: Array  # (F,): where each begins, when all lie end to end


class Schedule:
    """The steps of a sweep, and the tables that they read."""

    def __init__(self, model: LoopyModel, blocks: Blocks, backend: Backend) -> None:
        self.model, self.blocks, self.backend = model, blocks, backend
        n = len(model.sizes)
        self._colours, (self._levels, self._message_firsts) = (
            blocks.colours(),
            np.zeros((2, n), int),
        )
        self._tables: list[_Tables] = []
        self._n_entries = 0
        for group in model.groups:
            self._append(group.scopes, group.shape, len(group.values))
        self._separators = {bucket.variable: bucket.separator for bucket in blocks.buckets}
        self._kinds = np.full(n, -1)  # equal where messages have one shape; -1 with no message
        by_shape: dict[tuple[int, ...], list[int]] = defaultdict(list)
        sizes = model.sizes.tolist()
        for variable, level, separator in blocks.buckets:
            self._levels[variable] = level
            if separator:
                by_shape[tuple(sizes[other] for other in separator)].append(variable)
        for kind, (shape, senders) in enumerate(by_shape.items()):
            self._append(np.array([self._separators[v] for v in senders]), shape, len(senders))
            self._kinds[senders], self._message_firsts[senders] = kind, self._tables[-1].firsts
        self._edges = self._find_edges()

    def flat_tables(self) -> Array:
        """Return all tables end to end, room for the messages, and a 0 for the tables that pad."""
        tables, first = np.zeros(self._n_entries + 1), 0
        for group in self.model.groups:
            tables[first : (first := first + group.values.size)] = group.values.ravel()
        return self.backend.asarray(np.maximum(tables, PENALTY, out=tables))

    def messages(self, closed: bool) -> Iterator[tuple[int, Messages]]:
        """Yield the messages of the closed or the open blocks with their colours, upwards."""
        is_wanted = (self._kinds >= 0) & (self.blocks.is_closed == closed)
        for part in self._parts(is_wanted, self._levels, self._kinds):
            separators = np.array([self._separators[v] for v in part.variables.tolist()]).T
            shape = self.model.sizes[separators[:, 0]].tolist()
            n_bytes = 24 * part.entries.size * math.prod(shape)
            require_memory(np, n_bytes, "the tables of variables that are sampled together")
            entries, strides = part.entries[:, None], part.strides
            for variables, size in zip(separators, shape, strict=True):
                is_axis = part.others == variables
                steps = np.arange(size)[:, None, None] * (strides * is_axis).sum(axis=0)
                entries = (entries[:, :, None] + steps).reshape(len(entries), -1, *steps.shape[1:])
                strides = strides * ~is_axis
            terms = part._replace(entries=entries, strides=strides).on(self.backend)
            places = self._message_firsts[part.variables] + np.arange(math.prod(shape))[:, None]
            yield self._colours[part.variables[0]], Messages(terms, self.backend.asarray(places))

    def draws(self) -> Iterator[tuple[int, Conditionals]]:
        """Yield the variables that are not observed with their colours, downwards."""
        for part in self._parts(self.model.observed == FREE, -self._levels):
            yield self._colours[part.variables[0]], part.on(self.backend)

    def _parts(self, is_wanted: Array, *keys: Array) -> Iterator[Conditionals]:
        if not is_wanted.any():
            return
        firsts, arities, scopes, strides = self._edges
        sizes = self.model.sizes
        keys = is_wanted, self._colours, *keys, sizes
        for variables, edges in buckets(scopes[0, :-1], len(sizes), *keys):
            if is_wanted[variables[0]]:
                states = np.arange(sizes[variables[0]])[:, None, None]
                entries = firsts[edges] + states * strides[0, edges]
                rest = slice(1, arities[edges].max())
                yield Conditionals(variables, entries, scopes[rest, edges], strides[rest, edges])

    def _append(self, scopes: Array, shape: tuple[int, ...], n_tables: int) -> None:
        firsts = self._n_entries + np.arange(len(scopes)) % n_tables * math.prod(shape)
        self._tables.append(_Tables(scopes, shape, firsts))
        self._n_entries += n_tables * math.prod(shape)

    def _find_edges(self) -> tuple[Array, Array, Array, Array]:
        """Describe each table once for each variable that owns it, which comes first, then a pad.

        Returns the table's place, the arity, and scopes and strides of shape ``(arity, edges)``.
        """
        owned = []
        for tables in self._tables:
            leaders, levels = self.blocks.leaders[tables.scopes], self._levels[tables.scopes]
            for axis in range(len(tables.shape)):
                is_earlier = (leaders == leaders[:, [axis]]) & (levels < levels[:, [axis]])
                owned.append((tables, axis, np.flatnonzero(~is_earlier.any(axis=1))))
        n_edges = sum(len(rows) for _, _, rows in owned) + 1
        widest = max((len(tables.shape) for tables in self._tables), default=1)
        n_values = self.model.n_message_values + self.model.n_states + 2 * widest * n_edges
        for xp in {np, self.backend.xp}:
            require_memory(xp, 32 * n_values + 8 * self._n_entries, "Gibbs sampling")
        firsts, arities = np.zeros((2, n_edges), np.int64)
        scopes, strides = np.zeros((2, widest, n_edges), np.int64)
        edge = 0
        for tables, axis, rows in owned:
            arity, part, edge = len(tables.shape), slice(edge, edge + len(rows)), edge + len(rows)
            steps = [math.prod(tables.shape[later:]) for later in range(1, arity + 1)]
            firsts[part], arities[part] = tables.firsts[rows], arity
            scopes[:arity, part] = np.roll(tables.scopes[rows].T, -axis, axis=0)
            strides[:arity, part] = np.roll(steps, -axis)[:, None]
        firsts[-1], arities[-1] = self._n_entries, 1
        return firsts, arities, scopes, strides
