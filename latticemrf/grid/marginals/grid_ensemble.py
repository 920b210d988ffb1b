"""Replicas of a grid, swept on the packed lattice."""

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.selection import Backend
from latticemrf.grid.clusters.solver import obstacle
from latticemrf.grid.gibbs.chains import open_chains
from latticemrf.grid.marginals import tempering
from latticemrf.grid.marginals.ensemble import LARGEST_PENALTY, SWEEPS_PER_STEP
from latticemrf.grid.model import GridMRF
from latticemrf.grid.packed.lattice import Form

# One step in this many ends in a cluster sweep, which costs this much for each site.
_CLUSTER_INTERVAL, _CLUSTER_COST = 2, 12
# The CPU updates this many pixels of a row at once, and takes no less time for fewer.
_LEAST_WIDTH = 32
# Each row costs this much besides its pixels.
_ROW_COST = 200
# What a label costs under the forms that read no table.
_FORM_COSTS = {Form.BINARY: 1, Form.POTTS: 1, Form.LINEAR: 1.5, Form.QUADRATIC: 1.5}


class GridEnsemble:
    """An `Ensemble` of one grid. Strong couplings that all attract add cluster sweeps."""

    def __init__(
        self,
        mrf: GridMRF,
        temperature: float,
        backend: Backend,
        generator: np.random.Generator,
        n_chains: int,
        n_rungs: int,
    ) -> None:
        self._terms, self._temperature, self._n_rungs = mrf._terms, temperature, n_rungs
        with open_chains(
            mrf,
            backend.name,
            temperature=np.full(n_chains * n_rungs, temperature),
            method="heat_bath",
            init=None,
            rng=generator,
            state_planes=9 if backend.name == "numpy" else 3,  # the counts, and clusters' sums
            site_bytes=80 if backend.name == "numpy" else 24,
        ) as chains:  # the caller keeps the backend current
            self._chains, self._beta = chains, float(chains.betas[0])
        self._lattice = lattice = chains.lattice
        self._counts, self._n_counted, self._n_steps = lattice.zeros(lattice.planes), 0, 0
        self.coupling = self._beta * lattice.strength * lattice.n_directions
        self.n_swappable = 2 if lattice.binary else 0
        self.cost = lattice.rows * (
            _ROW_COST + max(lattice.width, _LEAST_WIDTH) * self._site_cost()
        )
        self._has_clusters = obstacle(lattice) is None and tempering.hottest_beta(self) < 1
        if self._has_clusters:
            share = 1 / (_CLUSTER_INTERVAL * SWEEPS_PER_STEP)
            self.cost += share * lattice.rows * lattice.width * (_CLUSTER_COST + lattice.planes)

    def _site_cost(self) -> float:
        lattice = self._lattice
        return lattice.planes * (4 + lattice.n_directions) / 8 * _FORM_COSTS.get(lattice.form, 6)

    def start_ordered(self, replicas: Array, ranks: Array) -> None:
        lattice, xp, unary = self._lattice, self._lattice.xp, self._terms.unary
        costs = (unary - unary.min(axis=-1, keepdims=True)).reshape(-1, unary.shape[-1])
        costs = costs.clip(0, min(LARGEST_PENALTY * self._temperature, 1e30))
        totals = np.broadcast_to(arrays.to_host(costs.sum(axis=0, dtype="f8")), lattice.n_labels)
        labels = np.argsort(totals, kind="stable")[ranks % lattice.n_labels]
        for label in np.unique(labels).tolist():  # the first sweep redraws a forbidden label
            uniform = lattice.pack_labels(xp.full((1, *lattice.sides), label, np.int32))
            self._chains.packed[xp.asarray(replicas[labels == label])] = uniform

    def step(self, betas: Array, counted: bool) -> None:
        chains, counts = self._chains, self._counts if counted else None
        self._n_steps += 1
        self._n_counted += SWEEPS_PER_STEP * counted
        n_clusters = int(self._has_clusters and self._n_steps % _CLUSTER_INTERVAL == 0)
        chains.betas = self._beta * betas
        chains.method = "heat_bath"
        chains.sweep(SWEEPS_PER_STEP - n_clusters, counts)
        chains.method = "cluster"
        chains.sweep(n_clusters, counts)

    def energies(self) -> Array:
        return self._beta * self._chains.energies()

    def swap_labels(self, first: int, second: int, chosen: Array) -> None:
        signs = np.where(chosen, -1, 1).astype(np.int8).reshape(-1, 1, 1, 1, 1)
        self._chains.packed *= self._lattice.xp.asarray(signs)

    def permute(self, sources: Array) -> None:
        packed = self._chains.packed
        packed[...] = packed[self._lattice.xp.asarray(sources)]

    def clear_counts(self) -> None:
        self._counts[...], self._n_counted = 0, 0

    def frequencies(self, chain: int) -> Array:
        shares = self._counts[chain * self._n_rungs][None] / np.float32(self._n_counted)
        return self._lattice.unpack_probabilities(shares).ravel()

    def is_certain(self) -> Array:
        terms, xp = self._terms, self._lattice.xp
        shape = (*terms.sides, terms.n_labels)
        forbidden = xp.broadcast_to(arrays.beside(terms.unary == np.inf, self._counts), shape)
        return (forbidden | ((~forbidden).sum(axis=-1, keepdims=True) == 1)).ravel()
