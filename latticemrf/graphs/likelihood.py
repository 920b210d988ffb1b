"""The conditional likelihood of examples, as a function of the weights that their graphs share.

An example's loss is log Z given its graph's evidence, minus log Z given its states too. So the
total is a sum of log partitions, each with a count, and equal ones are computed once.

The log potentials of all graphs lie end to end in one vector, ``features @ weights + fixed``.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.lbfgs import dot
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import Backend
from latticemrf.graphs.store import FREE, LARGEST_LOG, FactorBlock, Store
from latticemrf.grid.marginals.junction_tree.planning import JunctionTree, plan
from latticemrf.grid.marginals.junction_tree.propagation import sum_out

# A larger batch saves no more of Python's time.
_BATCH_BYTES = 1 << 25
# Arrays as large as the factors' tables: places, potentials, marginals, and their cut copies.
_TABLE_COPIES = 8


class _Graph(NamedTuple):
    sizes: Array
    blocks: list[FactorBlock]
    first: int  # its place in the vector of log potentials
    structure: Hashable


class _Term(NamedTuple):
    """One log partition."""

    graph: _Graph
    observed: Array
    example: int  # the first that needs it


class _Batch(NamedTuple):
    """Terms of one structure, in which the same variables are observed."""

    tree: JunctionTree
    terms: list[_Term]
    counts: Array
    n_bytes: int


class GraphLikelihood:
    """The loss ``-sum_i log P(states[i] | evidence of stores[i])``. States are indices or FREE.

    `features` has a row for each log potential, and `shares` says how often a uniform draw of
    every example would meet that row.
    """

    def __init__(
        self, stores: Sequence[Store], states: Sequence[Array], n_weights: int, max_memory: float
    ) -> None:
        uses = Counter(stores)
        graphs = self._lay_out(uses, n_weights)
        evidence = {store: store.observed() for store in uses}
        alike: dict[Hashable, dict[Hashable, _Term]] = {}
        counts: Counter[Hashable] = Counter()
        for example, (store, known) in enumerate(zip(stores, states, strict=True)):
            graph = graphs[store]
            for observed, sign in (evidence[store], 1), (known, -1):
                key = store, observed.tobytes()
                terms = alike.setdefault((graph.structure, (observed == FREE).tobytes()), {})
                terms.setdefault(key, _Term(graph, observed, example))
                counts[key] += sign

        self._batches: list[_Batch] = []
        self._seen = np.zeros(len(self._fixed))  # terms with nothing to sum out are linear
        for terms in alike.values():
            weights = np.array([counts[key] for key in terms], np.float64)
            self._add_terms(list(terms.values()), weights, max_memory)
        self._possible = np.flatnonzero(self._seen)

    @property
    def clique_size(self) -> int:
        """The most values that one array operation works on, on average over a tree."""
        sizes = (
            len(b.terms) * b.tree.n_entries // (len(b.tree.cliques) or 1) for b in self._batches
        )
        return max(sizes, default=0)

    def evaluate(self, weights: Array, backend: Backend) -> tuple[float, Array]:
        """Return the loss and its gradient, on the host."""
        potentials = self.features @ weights
        if not (abs(potentials) <= LARGEST_LOG).all():
            raise ValueError(f"features times weights pass {LARGEST_LOG:g}: scale them down")
        potentials += self._fixed
        loss = dot(self._seen[self._possible], potentials[self._possible])
        expected = self._seen.copy()
        for tree, terms, counts, n_bytes in self._batches:
            require_memory(backend.xp, n_bytes, f"learning at treewidth {tree.width}")
            places = list(_places(terms, whole=True))
            tables = [backend.asarray(potentials[each]) for each in places]
            beliefs = sum_out(backend.xp, tree, tables, factors=True)
            log_partitions = arrays.to_host(beliefs.log_partition)
            _require_possible(terms, log_partitions)
            loss += dot(log_partitions, counts)
            for each, marginals in zip(places, beliefs.factors, strict=True):
                np.add.at(expected, each.ravel(), (arrays.to_host(marginals) * counts).ravel())
        return loss, expected @ self.features

    def _lay_out(self, uses: Counter[Store], n_weights: int) -> dict[Store, _Graph]:
        graphs, first = {}, 0
        features, fixed, shares = [], [], []
        for store, n_uses in uses.items():
            sizes, blocks = store.sizes(), store.groups()
            structure = [(b.scopes.shape, b.scopes.tobytes(), len(b.values)) for b in blocks]
            graphs[store] = _Graph(sizes, blocks, first, (sizes.tobytes(), *structure))
            for block in blocks:
                block_features, block_fixed = _without_constants(block, n_weights)
                features.append(block_features)
                fixed.append(block_fixed)
                shares.append(
                    np.full(len(block_fixed), n_uses * len(block.scopes) / len(block_fixed))
                )
                first += len(block_fixed)
        self.features = sparse.vstack(features, format="csr")
        self._fixed, self.shares = np.concatenate(fixed), np.concatenate(shares)
        return graphs

    def _add_terms(self, terms: list[_Term], counts: Array, max_memory: float) -> None:
        (sizes, blocks, _, _), observed, _ = terms[0]
        if not blocks:
            return
        tree, n_bytes = None, 8 * len(sizes) + 8 * sum(block.scopes.size + 1 for block in blocks)
        if (observed == FREE).any():
            scopes = [block.scopes for block in blocks]
            tree = plan(sizes, scopes, np.minimum(observed, 0), max_memory)
            n_entries = sum(len(block.scopes) * math.prod(block.shape) for block in blocks)
            n_bytes += tree.n_bytes + 8 * _TABLE_COPIES * n_entries
        step = max(int(min(_BATCH_BYTES, max_memory) // n_bytes), 1)
        for start in range(0, len(terms), step):
            batch_terms, batch_counts = terms[start : start + step], counts[start : start + step]
            if tree is not None:
                self._batches.append(
                    _Batch(tree, batch_terms, batch_counts, n_bytes * len(batch_terms))
                )
                continue
            for places in _places(batch_terms, whole=False):
                _require_possible(
                    batch_terms, self._fixed[places].reshape(-1, len(batch_terms)).min(axis=0)
                )
                np.add.at(
                    self._seen, places.ravel(), np.broadcast_to(batch_counts, places.shape).ravel()
                )


def _without_constants(block: FactorBlock, n_weights: int) -> tuple[Array, Array]:
    """Return a block's rows, minus each table's constant, which would only add rounding."""
    size = math.prod(block.shape)
    n_rows = len(block.values) * size
    if not block.has_features:
        tables = block.values.reshape(-1, size)
        tops = np.nan_to_num(tables.max(axis=1, keepdims=True))
        return sparse.csr_array((n_rows, n_weights)), (tables - tops).ravel()
    require_memory(np, 32 * block.values.size, "a sparse copy of the features")
    tables = block.values.reshape(len(block.values), size, n_weights)
    tables = tables - tables[:, :1]  # leaves a constant feature at exactly 0
    tables -= tables.mean(axis=1, keepdims=True)
    return sparse.csr_array(tables.reshape(n_rows, n_weights)), np.zeros(n_rows)


def _places(terms: list[_Term], whole: bool) -> Iterator[Array]:
    """Yield where each block's log potentials are, ``(F, *shape, B)``, or only the first of each.

    An observed variable's axis is rolled to start at its state, so one junction tree serves a batch
    whose evidence has different states.
    """
    firsts = np.array([term.graph.first for term in terms])
    rolls = np.maximum([term.observed for term in terms], 0).T
    for block in terms[0].graph.blocks:
        stride = size = math.prod(block.shape)
        rows = np.arange(len(block.scopes)) % len(block.values)
        places = (firsts + size * rows[:, None])[:, None]
        for variables, n_states in zip(block.scopes.T, block.shape, strict=True):
            stride //= n_states
            states = rolls[variables, None] + np.arange(n_states if whole else 1)[:, None]
            places = places[:, :, None] + stride * (states % n_states)[:, None]
            places = places.reshape(len(rows), -1, len(terms))
        yield places.reshape(len(rows), *(block.shape if whole else ()), len(terms))
        firsts = firsts + size * len(block.values)


def _require_possible(terms: list[_Term], log_scores: Array) -> None:
    if (bad := arrays.first_index(log_scores == -np.inf)) is not None:
        raise ValueError(
            f"states[{terms[bad[0]].example}] is impossible: every assignment that agrees with "
            "it and with its graph's evidence has potential 0"
        )
