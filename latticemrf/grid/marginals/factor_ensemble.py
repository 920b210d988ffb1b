"""Replicas of a model with any factors, swept on the host."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from latticemrf.backends.arrays import Array
from latticemrf.backends.colouring import greedy_colours
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import Backend
from latticemrf.grid.irregular.call import host_backend
from latticemrf.grid.marginals import sampling
from latticemrf.grid.marginals.ensemble import SWEEPS_PER_STEP
from latticemrf.grid.marginals.estimate import Estimate
from latticemrf.grid.marginals.factors import Factors, Layout
from latticemrf.grid.marginals.junction_tree.planning import adjacency
from latticemrf.grid.marginals.options import Options

# A zero costs this much more than the finite costs that could be gained by entering it.
_PENALTY_MARGIN = 20.0


def sample_factors(
    sizes: Array, blocks: Sequence[Factors], options: Options, backend: str | None
) -> Estimate:
    """Sample variables of these `sizes`, whose tables hold no -inf and each something finite.

    An infinite cost in a table of several variables becomes a finite penalty, which high
    temperatures melt. Leaving out the samples that pay one restores the distribution. The
    penalty first outweighs one variable's costs, and all costs if that proves too little.
    """
    chosen = host_backend(backend, "a graph that must be sampled")
    n_chains = sampling.count_chains(int(sizes.sum()), options)
    with chosen.activate():
        for reach in (np.max, np.sum):
            penalty = float(reach(_total_spans(len(sizes), blocks))) + _PENALTY_MARGIN
            model = _Model(sizes, blocks, penalty)
            start = functools.partial(FactorEnsemble, model, chosen, options.generator)
            probabilities, errors, n_iter, converged = sampling.sample(start, n_chains, options)
            if not np.isnan(probabilities).any():
                done = np.array([n_iter]), np.array([converged])
                return Estimate(probabilities[None], errors[None], None, *done, chosen.name)
    raise ValueError(
        "a chain found no assignment that the zeros in the tables allow, and there may be none: "
        "raise n_sweeps, or use gibbs or sum_product"
    )


def _total_spans(n_variables: int, blocks: Sequence[Factors]) -> Array:
    """Return the sum of the finite ranges of each variable's factors."""
    totals = np.zeros(n_variables)
    for block in blocks:
        spans = block.spans().repeat(block.scopes.shape[1])
        totals += np.bincount(block.scopes.ravel(), spans, n_variables)
    return totals


class _Model:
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
        self.coupling = float(_total_spans(n, joining).max())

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


class FactorEnsemble:
    """An `Ensemble` of any model. A replica's first n places give its labels too."""

    def __init__(
        self,
        model: _Model,
        backend: Backend,
        generator: np.random.Generator,
        n_chains: int,
        n_rungs: int,
    ) -> None:
        self._model, self._generator, self._n_rungs = model, generator, n_rungs
        self._draw = backend.steps("grid.marginals").draw_variables
        layout, n_replicas = model.layout, n_chains * n_rungs
        n_terms = int(np.diff(layout.starts) @ layout.sizes)
        n_bytes = n_replicas * (32 * len(model.firsts) + (backend.name == "numpy") * 24 * n_terms)
        n_bytes += (8 * n_chains + 64) * len(model.unary)
        require_memory(np, n_bytes, f"sampling this graph with {n_replicas} replicas")
        self.cost = float(n_terms + 4 * len(model.unary))
        self.coupling, self.n_swappable = model.coupling, int(model.sizes.max())
        self._counts = np.zeros((n_chains, len(model.unary)))
        noise = generator.gumbel(size=len(model.unary))
        draws = [self._cheapest(model.unary - generator.permutation(noise)) for _ in self._counts]
        self._places = model.places(np.repeat(draws, n_rungs, axis=0))

    def _cheapest(self, costs: Array) -> Array:
        """Return each variable's state of least cost."""
        model = self._model
        is_least = costs == np.minimum.reduceat(costs, model.starts).repeat(model.sizes)
        states = np.where(is_least, np.arange(len(costs)), 0)
        return np.maximum.reduceat(states, model.starts) - model.starts

    def _labels(self) -> Array:
        return self._places[:, : len(self._model.sizes)] - self._model.starts

    def _allows(self, label: Array | int) -> Array:
        model = self._model
        costs = model.unary[model.starts + np.minimum(label, model.sizes - 1)]
        return (label < model.sizes) & (costs < np.inf)

    def start_ordered(self, replicas: Array, ranks: Array) -> None:
        model, labels = self._model, self._labels()
        states = np.arange(len(model.unary)) - model.starts.repeat(model.sizes)
        merits = np.bincount(states, _PENALTY_MARGIN - np.minimum(model.unary, _PENALTY_MARGIN))
        wanted = np.argsort(-merits, kind="stable")[ranks % len(merits), None]
        labels[replicas] = np.where(self._allows(wanted), wanted, labels[replicas])
        self._places = model.places(labels)

    def step(self, betas: Array, counted: bool) -> None:
        model, n = self._model, len(self._model.sizes)
        for _ in range(SWEEPS_PER_STEP):
            uniforms = self._generator.random((len(betas), n), np.float32)
            self._draw(model.layout, self._places, np.array(betas, np.float64), uniforms)
            if counted:
                cold, chains = self._places[:: self._n_rungs], np.arange(len(self._counts))
                if model.has_zeros:
                    chains = chains[~model.is_zero[cold].any(axis=1)]
                self._counts[chains[:, None], cold[chains, :n]] += 1

    def energies(self) -> Array:
        layout = self._model.layout
        return np.einsum("rf,f->r", layout.tables.take(self._places), layout.weights)

    def swap_labels(self, first: int, second: int, chosen: Array) -> None:
        labels = self._labels()[chosen]
        moves = self._allows(first) & self._allows(second)
        moves = moves & ((labels == first) | (labels == second))
        self._places[chosen] = self._model.places(np.where(moves, first + second - labels, labels))

    def permute(self, sources: Array) -> None:
        self._places = self._places[sources]

    def clear_counts(self) -> None:
        self._counts[...] = 0

    def frequencies(self, chain: int) -> Array:
        counts = self._counts[chain]
        return counts / (counts[: self._model.sizes[0]].sum() or np.nan)

    def is_certain(self) -> Array:
        model = self._model
        allowed = model.unary < np.inf
        n_allowed = np.add.reduceat(allowed, model.starts, dtype=np.int64)
        return ~allowed | (n_allowed == 1).repeat(model.sizes)
