"""Replicas of a model in spins."""

import numpy as np

from latticemrf.backends.arrays import Array, aligned_zeros
from latticemrf.backends.memory import require_memory
from latticemrf.backends.philox import draw_key
from latticemrf.backends.selection import Backend
from latticemrf.grid.marginals.ensemble import SWEEPS_PER_STEP
from latticemrf.grid.marginals.spins.model import N_LANES, SPINS_PER_PART, SpinModel


class SpinEnsemble:
    """An `Ensemble` whose replicas keep their lanes, and exchange their numbers.

    It counts each spin's chance given its neighbours, which varies less than the spin itself.
    """

    n_swappable = 2

    def __init__(
        self,
        model: SpinModel,
        backend: Backend,
        generator: np.random.Generator,
        n_chains: int,
        n_rungs: int,
    ) -> None:
        self._model, self._n_rungs, self._key = model, n_rungs, draw_key(generator)
        self._draw, couplings = backend.steps("grid.marginals.spins").draw_spins, model.couplings
        n, n_groups = len(model.pins), -(-n_chains * n_rungs // N_LANES)
        n_bytes = n * (n_groups * N_LANES * (64 if backend.name == "numpy" else 9) + 16 * n_chains)
        require_memory(np, n_bytes, f"sampling {n:,} variables with {n_chains * n_rungs} replicas")
        self._spins, self._chances = (aligned_zeros(np, (n_groups, n, N_LANES)) for _ in range(2))
        self._parts = aligned_zeros(np, (n_groups, 2, -(-n // SPINS_PER_PART), N_LANES))
        self._lanes = np.arange(n_chains * n_rungs)  # of each replica, through all the groups
        self._counts, self._n_counted, self._n_drawn = np.zeros((n_chains, n)), 0, 0
        owners = np.arange(n).repeat(np.diff(couplings.starts))
        self.coupling = 2 * float(np.bincount(owners, abs(couplings.values), n).max())
        self.cost = (n + len(owners) / 4) * max(1, N_LANES / n_chains)

    def _by_lane(self, values: Array, spare: float) -> Array:
        """Lay a value for each replica out as ``(groups, 1, lanes)``."""
        lanes = aligned_zeros(np, (len(self._spins), 1, N_LANES))
        lanes[...] = spare
        lanes.ravel()[self._lanes] = values
        return lanes

    def start_ordered(self, replicas: Array, ranks: Array) -> None:
        groups, lanes = np.divmod(self._lanes[replicas], N_LANES)
        cheaper = -1 if self._model.couplings.fields.sum() > 0 else 1
        self._spins[groups, :, lanes] = np.where(ranks % 2, -cheaper, cheaper)[:, None]

    def step(self, betas: Array, counted: bool) -> None:
        sweeps = range(self._n_drawn, self._n_drawn + SWEEPS_PER_STEP)
        state = self._model.couplings, self._spins, self._by_lane(betas, 0), self._key
        self._draw(*state, sweeps, self._chances, self._parts)
        self._n_drawn = sweeps.stop
        # The energies of the fields and of the pairs, by lane.
        self._energies = self._parts.sum(axis=2, dtype=np.float64).swapaxes(0, 1).reshape(2, -1)
        if counted:
            groups, lanes = np.divmod(self._lanes[:: self._n_rungs], N_LANES)
            self._counts += self._chances[groups, :, lanes]
            self._n_counted += SWEEPS_PER_STEP

    def energies(self) -> Array:
        return self._energies.sum(axis=0)[self._lanes]

    def swap_labels(self, first: int, second: int, chosen: Array) -> None:
        signs = self._by_lane(np.where(chosen, -1, 1), 1)
        self._spins *= signs
        self._energies[0] *= signs.ravel()

    def permute(self, sources: Array) -> None:
        self._lanes = self._lanes[sources]

    def clear_counts(self) -> None:
        self._counts[...], self._n_counted = 0, 0

    def frequencies(self, chain: int) -> Array:
        pins = self._model.pins
        ups = np.where(pins, pins > 0, self._counts[chain, self._model.turns] / self._n_counted)
        return np.stack([1 - ups, ups], axis=1).ravel()

    def is_certain(self) -> Array:
        return (self._model.pins != 0).repeat(2)
