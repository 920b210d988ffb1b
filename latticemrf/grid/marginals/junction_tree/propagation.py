"""Pass messages on a planned junction tree.

`tables` has one array of log potentials for each block of the plan, ``(F or 1, *shape, B)``, on
the device of `xp`. Its last axis is a batch of B models on the one structure.

The pass up is in log space, with each message's largest value taken out. The pass down multiplies
P(variable | separator) by P(separator), which are probabilities and so cannot overflow.

To save memory, the pass up keeps only the messages and the small tables, and the pass down builds
the large tables again.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.marginals.junction_tree.ordering import KEPT_ENTRIES
from latticemrf.grid.marginals.junction_tree.planning import FREE, Bundle, Clique, JunctionTree

# Stands for a largest value of -inf, which could not be subtracted.
_FLOOR = float(np.finfo(np.float64).min)


class Beliefs(NamedTuple):
    """Exact results. Where `log_partition` is -inf, the marginals mean nothing."""

    log_partition: Array  # (B,)
    variables: Array  # (total of the sizes, B): the variables' marginals, end to end
    factors: list[Array]  # (F, *shape, B) per block, if they were asked for


def sum_out(
    xp: Any,
    tree: JunctionTree,
    tables: Sequence[Array],
    *,
    factors: bool = False,
    advance: Callable[[], None] = lambda: None,
) -> Beliefs:
    """Return log Z and the marginals of the variables, and of the `factors` if asked.

    `advance` is called twice for each clique.
    """
    with np.errstate(divide="ignore", over="ignore", under="ignore"):
        passes = _Passes(xp, tree, tables, advance)
        log_partition = passes.up(maximise=False)
        variables, bundles = passes.down(factors)
    return Beliefs(log_partition, variables, _uncut(xp, tree, tables, bundles) if factors else [])


def maximise(xp: Any, tree: JunctionTree, tables: Sequence[Array]) -> tuple[float, Array]:
    """Return the best log score of one model, and host labels that reach it."""
    with np.errstate(over="ignore"):
        passes = _Passes(xp, tree, tables)
        best = float(passes.up(maximise=True)[0])
    states = [0] * len(tree.cliques)
    for step in reversed(range(len(states))):
        given = [states[other] for other in tree.cliques[step].separator]
        states[step] = int(passes.kept.pop(step)[(*given, 0)])
    labels = tree.fixed.copy()
    labels[tree.order] = states
    return best, labels


class _Passes:
    def __init__(
        self,
        xp: Any,
        tree: JunctionTree,
        tables: Sequence[Array],
        advance: Callable[[], None] = lambda: None,
    ) -> None:
        self.xp, self.tree, self.advance = xp, tree, advance
        self.batch = max((table.shape[-1] for table in tables), default=1)
        self.messages: dict[int, Array] = {}
        self.kept: dict[int, Array] = {}
        self.bundles, self.constant = [], xp.zeros(self.batch)
        for bundle in tree.bundles:
            cut, count = _cut(xp, bundle, tables[bundle.block]), len(bundle.rows)
            # A factor's constant must not round away the others' differences.
            top = cut.max(axis=tuple(range(1, cut.ndim - 1)), keepdims=True)
            self.constant += top.reshape(len(top), -1).sum(axis=0) * (count // len(top))
            cut = cut - xp.maximum(top, _FLOOR)
            self.bundles.append(xp.broadcast_to(cut, (count, *cut.shape[1:])))

    def up(self, maximise: bool) -> Array:
        """Send every message to its parent, and return the total or best log score."""
        xp = self.xp
        tops = xp.empty((len(self.tree.cliques), self.batch))
        for step, clique in enumerate(self.tree.cliques):
            table = self._table(clique)
            if maximise:
                self.kept[step], message = table.argmax(axis=0), table.max(axis=0)
                for child, _ in clique.children:
                    del self.messages[child]
            else:
                message = self._normalise(table)
                if table.size <= KEPT_ENTRIES * self.batch:
                    self.kept[step] = table
            tops[step] = top = message.reshape(-1, self.batch).max(axis=0)
            message -= xp.maximum(top, _FLOOR)
            self.messages[step] = message
            self.advance()
        return self.constant + tops.sum(axis=0)

    def down(self, factors: bool) -> tuple[Array, list[Array]]:
        """Return the marginals of the variables, and of the bundles if `factors`."""
        xp, tree, messages = self.xp, self.tree, self.messages
        starts = tree.sizes.cumsum() - tree.sizes
        variables = xp.zeros((int(tree.sizes.sum()), self.batch))
        variables[xp.asarray((starts + tree.fixed)[tree.fixed != FREE])] = 1.0
        bundles = [xp.ones((*cut.shape[:-1], self.batch)) for cut in self.bundles if factors]
        for step, start in reversed(list(enumerate(starts[tree.order].tolist()))):
            clique = tree.cliques[step]
            belief = self.kept.pop(step, None)
            if belief is None:
                belief = self._table(clique)
                self._normalise(belief)
            if clique.separator:
                belief *= messages.pop(step)
            size = clique.shape[0]
            variables[start : start + size] = belief.reshape(size, -1, self.batch).sum(axis=1)
            for child, alignment in clique.children:  # P(separator) takes the place of its message
                messages[child] = _marginal(belief, alignment.absent)
            for bundle, row, alignment in clique.factors if factors else ():
                bundles[bundle][row] = _marginal(belief, alignment.absent)
            self.advance()
        return variables, bundles

    def _table(self, clique: Clique) -> Array:
        """Return a new array with the sum of a clique's factors and of its children's messages."""
        terms = [
            self.bundles[bundle][row].reshape(alignment.shape)
            for bundle, row, alignment in clique.factors
        ]
        terms += [
            self.messages[child].reshape(alignment.shape) for child, alignment in clique.children
        ]
        terms.sort(key=lambda term: term.size)  # the sum grows to full size late
        total = terms[0] if len(terms) > 1 else 0.0
        for term in terms[1:-1]:
            total = total + term
        table = self.xp.empty((*clique.shape, self.batch))
        if terms:
            return self.xp.add(total, terms[-1], out=table)
        table.fill(0.0)
        return table

    def _normalise(self, table: Array) -> Array:
        """Turn log scores into P(first axis | the rest) in place, and return the log totals."""
        xp = self.xp
        top = xp.maximum(table.max(axis=0), _FLOOR)
        table -= top
        totals = xp.exp(table, out=table).sum(axis=0)
        top += xp.log(totals)
        table /= xp.maximum(totals, 1.0, out=totals)  # a total is 0, or at least 1
        return top


def _marginal(belief: Array, absent: tuple[int, ...]) -> Array:
    return belief.sum(axis=absent) if absent else belief.copy()


def _in_bundle_order(bundle: Bundle, array: Array) -> Array:
    return array.transpose(0, *(axis + 1 for axis in bundle.axes), array.ndim - 1)


def _cut(xp: Any, bundle: Bundle, table: Array) -> Array:
    """Return a bundle's tables at the observed states, ``(rows or 1, *free axes, B)``."""
    table = _in_bundle_order(bundle, table)
    if len(table) == 1 and not len(bundle.states):
        return table
    return table[tuple(map(xp.asarray, (bundle.rows % len(table), *bundle.states)))]


def _uncut(
    xp: Any, tree: JunctionTree, tables: Sequence[Array], marginals: list[Array]
) -> list[Array]:
    """Put the bundles' marginals back in the blocks' shapes."""
    counts = [0] * len(tables)
    for bundle in tree.bundles:
        counts[bundle.block] += len(bundle.rows)
    blocks = [
        xp.zeros((count, *table.shape[1:-1], marginals[0].shape[-1]))
        for count, table in zip(counts, tables, strict=True)
    ]
    for bundle, marginal in zip(tree.bundles, marginals, strict=True):
        place = tuple(map(xp.asarray, (bundle.rows, *bundle.states)))
        _in_bundle_order(bundle, blocks[bundle.block])[place] = marginal
    return blocks
