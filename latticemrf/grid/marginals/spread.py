"""Standard errors from the spread between independent chains."""

from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.grid.marginals.ensemble import Ensemble

# Energies that differ by under about 0.1 count as equal.
_LEAST_ENERGY_VARIANCE = 0.01


class Spread(NamedTuple):
    probabilities: Array
    standard_error: Array


def unmixed_share(energies: Array) -> float:
    """Return the share of the variance of ``(steps, chains)`` energies that lies between chains.

    It is ``1 - 1 / R²`` for Gelman and Rubin's R. Each chain's halves count as two chains, so that
    a drift that they all share shows too.
    """
    half = len(energies) // 2
    halves = np.hstack([energies[:half], energies[-half:]])
    between = halves.mean(axis=0).var(ddof=1)
    return float(between / (between + halves.var(axis=0).mean() + _LEAST_ENERGY_VARIANCE))


def measure_spread(ensemble: Ensemble, n_chains: int, n_sweeps: int, unmixed: float) -> Spread:
    """Return the mean of the chains' frequencies over `n_sweeps`, and its standard error.

    With a variance B between R chains that mix, the error's square is B / R. Chains that are stuck
    weigh the modes wrongly, and more of them would not help: there it is B. Between the two it is
    ``B (1 / R + u (1 - 1 / R))``, where u is the share of the variance that lies between chains,
    for this state or for the energy (`unmixed`), whichever is more.
    """
    mean = ensemble.frequencies(0)
    xp = namespace(mean)
    between = xp.zeros_like(mean)
    for chain in range(1, n_chains):  # Welford's updates need one chain's frequencies at a time
        change = ensemble.frequencies(chain) - mean
        mean += change / (chain + 1)
        between += change * change * (chain / (chain + 1) / (n_chains - 1))
    mean = xp.clip(mean, 0, 1)
    stuck = between * xp.clip(between / xp.maximum(mean * (1 - mean), 1e-12), unmixed, 1)
    # All chains may agree by chance: on a rare state, or in missing a mode as others are missed.
    unseen = (n_chains * n_sweeps) ** -2.0 + float(stuck.mean(dtype=np.float64)) / n_chains
    errors = xp.sqrt((between + (n_chains - 1) * stuck) / n_chains + unseen)
    return Spread(mean, xp.minimum(errors, 0.5) * ~ensemble.is_certain())
