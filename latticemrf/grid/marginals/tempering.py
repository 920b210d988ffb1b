"""Choose a ladder of temperatures, and make the Metropolis moves on whole replicas."""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.marginals.ensemble import Ensemble

# Mean-field theory, which orders sooner than any graph does, orders at this coupling.
_WEAK_COUPLING = 2.0
_PILOT_STEPS = 64
# A run of fewer sweeps has no time for a pilot, nor for a ladder.
_LEAST_SWEEPS = 4096
# Rungs lie this many standard deviations of the energy apart: 48% and 16% of exchanges succeed.
_BEST_SPACING, _WIDEST_SPACING = 1.0, 2.0
# A few trips up and down a ladder of K rungs take this many times K sweeps of each rung.
_SWEEPS_PER_RUNG = 48


def hottest_beta(ensemble: Ensemble) -> float:
    """Return a beta at which single moves mix quickly. It is 1 if the couplings are weak."""
    return _WEAK_COUPLING / max(ensemble.coupling, _WEAK_COUPLING)


def choose_ladder(pilot: Ensemble, n_chains: int, n_sweeps: int) -> Array:
    """Return betas from 1 downwards: just the 1 if no more are needed, or can be paid for.

    A quick annealing measures the energy against beta, and so how many rungs it takes.
    """
    if hottest_beta(pilot) == 1 or n_sweeps < _LEAST_SWEEPS:
        return np.ones(1)
    betas, energies = np.geomspace(hottest_beta(pilot), 1, _PILOT_STEPS), []
    for beta in betas:
        pilot.step(np.full(n_chains, beta), counted=False)
        energies.append(pilot.energies().mean())
    length = _lengths(betas, np.array(energies))[-1]
    n_gaps = min(math.ceil(length / _BEST_SPACING), math.isqrt(n_sweeps // _SWEEPS_PER_RUNG))
    if length > _WIDEST_SPACING * n_gaps:
        return np.ones(1)
    return space_evenly(betas[::-1], np.array(energies[::-1]), n_gaps + 1)


def space_evenly(betas: Array, energies: Array, n_rungs: int) -> Array:
    """Return a ladder with the ends of `betas`, which fall, given the mean energy at each."""
    lengths = _lengths(betas[::-1], energies[::-1])
    return np.exp(np.interp(np.linspace(lengths[-1], 0, n_rungs), lengths, np.log(betas[::-1])))


def _lengths(betas: Array, energies: Array) -> Array:
    """Return the distance to each of the rising `betas`, in standard deviations of the energy.

    The energy's slope against beta is minus its variance, so a step is ``sqrt(-dE dbeta)`` long.
    """
    steps = np.sqrt(-np.diff(np.minimum.accumulate(energies)) * np.diff(betas))
    # The small addition spreads the rungs where the energy has stopped falling.
    return np.append(0, np.cumsum(steps + 1 / len(steps)))


def exchange_rungs(
    ensemble: Ensemble, betas: Array, energies: Array, parity: int, generator: np.random.Generator
) -> Array:
    """Offer every second pair of rungs an exchange, and return the ``(chains, rungs)`` energies.

    Even and odd pairs take turns, so that a replica keeps its direction (Syed et al. 2022).
    """
    cold, hot = np.s_[:, parity:-1:2], np.s_[:, parity + 1 :: 2]
    gains = (betas[cold] - betas[hot]) * (energies[cold] - energies[hot])
    accepted = gains + generator.standard_exponential(gains.shape) > 0
    sources = np.arange(energies.size).reshape(energies.shape)
    sources[cold] += accepted
    sources[hot] -= accepted
    ensemble.permute(sources.ravel())
    return energies.ravel()[sources]


def swap_two_labels(
    ensemble: Ensemble, betas: Array, energies: Array, generator: np.random.Generator
) -> tuple[Array, bool]:
    """Offer each replica to swap two labels everywhere, which joins nearly symmetric phases.

    Returns the new energies, and whether any replica took the offer.
    """
    first, second = generator.choice(ensemble.n_swappable, 2, replace=False).tolist()
    ensemble.swap_labels(first, second, np.ones(energies.size, bool))
    swapped = ensemble.energies().reshape(energies.shape)
    accepted = betas * (swapped - energies) < generator.standard_exponential(energies.shape)
    ensemble.swap_labels(first, second, ~accepted.ravel())
    return np.where(accepted, swapped, energies), bool(accepted.any())
