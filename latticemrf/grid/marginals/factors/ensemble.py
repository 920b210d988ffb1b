"""Replicas of a model with any factors, swept on the host."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import Backend
from latticemrf.grid.marginals.ensemble import LARGEST_PENALTY, SWEEPS_PER_STEP
from latticemrf.grid.marginals.factors.model import FactorModel


class FactorEnsemble:
    """An `Ensemble` of any model. A replica's first n places give its labels too."""

    def __init__(
        self,
        model: FactorModel,
        backend: Backend,
        generator: np.random.Generator,
        n_chains: int,
        n_rungs: int,
    ) -> None:
        self._model, self._generator, self._n_rungs = model, generator, n_rungs
        self._draw = backend.steps("grid.marginals.factors").draw_variables
        layout, n_replicas = model.layout, n_chains * n_rungs
        n_terms = int(np.diff(layout.starts) @ layout.sizes)
        n_bytes = n_replicas * (32 * len(model.firsts) + (backend.name == "numpy") * 24 * n_terms)
        n_bytes += (8 * n_chains + 64) * len(model.unary)
        require_memory(np, n_bytes, f"sampling this graph with {n_replicas} replicas")
        self.cost = float(n_terms + 6 * len(model.unary))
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
        merits = np.bincount(states, np.maximum(LARGEST_PENALTY - model.unary, 0))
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
