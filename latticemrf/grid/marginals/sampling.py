"""Run independent chains from unlike starts, until they agree or their sweeps are spent."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.progress import progress_bar
from latticemrf.grid.marginals import tempering
from latticemrf.grid.marginals.ensemble import SWEEPS_PER_STEP, Ensemble
from latticemrf.grid.marginals.options import Options
from latticemrf.grid.marginals.spread import measure_spread, unmixed_share

# By default all chains together may spend this much `Ensemble.cost`, within these sweeps of each.
_WORK = 1 << 32
_LEAST_SWEEPS, _MOST_SWEEPS = 256, 1 << 20
# A small model's time goes into Python, so by default the steps are limited too.
_MOST_STEPS = 1 << 13
# A model with more states than this gets the fewer chains.
_LARGE_MODEL, _FEWER_CHAINS, _MORE_CHAINS = 1 << 17, 8, 16
# Chains agree on the energy up to this `unmixed_share`, which is an R of 1.05.
_MOST_UNMIXED = 0.1
_FIRST_WINDOW = 32
_RESPACINGS = 3
# A replica goes up and down a ladder several times in this many steps for each rung.
_STEPS_PER_RUNG = 32
# Swaps of labels that never succeed in the burn-in are then offered only once in this many steps.
_RARELY = 16


class Sampled(NamedTuple):
    probabilities: Array
    standard_error: Array
    n_iter: int
    converged: bool


def count_chains(n_states: int, options: Options) -> int:
    return options.n_chains or (_FEWER_CHAINS if n_states > _LARGE_MODEL else _MORE_CHAINS)


def sample(start: Callable[[int, int], Ensemble], n_chains: int, options: Options) -> Sampled:
    """Estimate one model's marginals. ``start(n_chains, n_rungs)`` gives its replicas."""
    ensemble = start(n_chains, 1)
    affordable = int(_WORK / (ensemble.cost * n_chains))
    n_sweeps = options.n_sweeps or min(max(affordable, _LEAST_SWEEPS), _MOST_SWEEPS)
    ladder = tempering.choose_ladder(ensemble, n_chains, n_sweeps)
    if len(ladder) > 1:
        ensemble = start(n_chains, len(ladder))
    n_steps = n_sweeps // (SWEEPS_PER_STEP * len(ladder))
    if options.n_sweeps is None:
        n_steps = min(n_steps, _MOST_STEPS)
    with progress_bar("marginals", n_steps, options.progress) as advance:
        run = _Run(ensemble, np.tile(ladder, (n_chains, 1)), options.generator, advance)
        run.burn_in(n_steps)
        window, energies = run.n_steps if len(ladder) > 1 else run.n_steps // 3, []
        window = max(window, _FIRST_WINDOW)
        while True:
            left = n_steps - run.n_steps
            for _ in range(left if left < 2 * window else window):
                energies.append(run.step(run.betas, counted=True)[:, 0].copy())
            unmixed, is_last = unmixed_share(np.array(energies)), run.n_steps == n_steps
            window *= 2
            if unmixed > _MOST_UNMIXED and not is_last:  # this was burn-in too
                ensemble.clear_counts()
                energies.clear()
                continue
            found = measure_spread(ensemble, n_chains, SWEEPS_PER_STEP * len(energies), unmixed)
            agree = unmixed <= _MOST_UNMIXED and float(found.standard_error.max()) <= options.tol
            if is_last or (agree and options.tol):
                return Sampled(*found, run.n_steps * SWEEPS_PER_STEP * len(ladder), agree)


class _Run:
    """Replicas with their target `betas`, ``(chains, rungs)``, and the steps taken so far."""

    def __init__(
        self,
        ensemble: Ensemble,
        betas: Array,
        generator: np.random.Generator,
        advance: Callable[[], None],
    ) -> None:
        self.ensemble, self.betas, self.n_steps = ensemble, betas, 0
        self._generator, self._advance = generator, advance
        self._swap_interval, self._last_swap = 2, -1

    def burn_in(self, n_steps: int) -> None:
        """Start every second chain in order, and anneal the others, in up to half of `n_steps`.

        Annealing errs towards disorder, and the ordered starts are there to show that. One that
        stays far above the annealed energies is only stuck, since annealing would have found such
        a phase first. A ladder melts it. With no ladder, it is annealed too.
        """
        n_chains, n_rungs = self.betas.shape
        is_ordered = np.arange(n_chains) % 2 == 1
        replicas = np.flatnonzero(is_ordered.repeat(n_rungs))
        self.ensemble.start_ordered(replicas, replicas // (2 * n_rungs))
        length = min(n_steps // 4, _FIRST_WINDOW)
        if n_rungs > 1:
            length = min(n_steps // 6, _STEPS_PER_RUNG * n_rungs)
        elif tempering.hottest_beta(self.ensemble) < 1:
            length = max(length, n_steps // 8)
        energies = self._anneal(~is_ordered, length)[:, 0]
        annealed = energies[~is_ordered]
        is_stuck = energies > annealed.max() + 3 * annealed.std() + 3
        if n_rungs == 1 and is_stuck.any():
            self._anneal(is_stuck, length)
        # The pilot cooled too fast to see how the energy falls at the cold end.
        for _ in range(_RESPACINGS if n_rungs > 1 else 0):
            series = [self.step(self.betas, counted=False) for _ in range(length // _RESPACINGS)]
            means = np.mean(series, axis=(0, 1))
            self.betas[...] = tempering.space_evenly(self.betas[0], means, n_rungs)
        # This is fixed from here on, since a chain that adapts has the wrong distribution.
        self._swap_interval = 1 if self._last_swap >= self.n_steps - length // 2 else _RARELY

    def step(self, betas: Array, counted: bool) -> Array:
        """Sweep, offer the moves on whole replicas, and return the energies."""
        ensemble, generator = self.ensemble, self._generator
        ensemble.step(betas.ravel(), counted)
        energies = ensemble.energies().reshape(betas.shape)
        if ensemble.n_swappable > 1 and self.n_steps % self._swap_interval == 0:
            energies, has_swapped = tempering.swap_two_labels(ensemble, betas, energies, generator)
            self._last_swap = self.n_steps if has_swapped else self._last_swap
        if betas.shape[1] > 1:
            parity = self.n_steps % 2
            energies = tempering.exchange_rungs(ensemble, betas, energies, parity, generator)
        self.n_steps += 1
        self._advance()
        return energies

    def _anneal(self, chosen: Array, n_steps: int) -> Array:
        """Cool the chosen chains from the hottest beta, and rest for the last quarter."""
        hottest = tempering.hottest_beta(self.ensemble)
        for beta in hottest ** np.maximum(np.linspace(1, -1 / 3, n_steps), 0):
            betas = np.where(chosen[:, None], np.minimum(self.betas, beta), self.betas)
            energies = self.step(betas, counted=False)
        return energies
