"""Simulated annealing."""

from typing import Any

import numpy as np

from latticemrf.backends import checks
from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.public_calls import public
from latticemrf.grid.call import CHECK_INTERVAL, Callback, Outcome
from latticemrf.grid.gibbs.chains import Chains
from latticemrf.grid.gibbs.icm import LOCAL_MINIMUM, descend
from latticemrf.grid.model import GridMRF
from latticemrf.grid.packed.best import BestLabels
from latticemrf.grid.packed.call import open_packed_call
from latticemrf.grid.packed.lattice import MAX_STRENGTH, Lattice
from latticemrf.grid.packed.scales import pair_cost_scales
from latticemrf.grid.results import Labeling

_MAX_DESCENT_SWEEPS = 1000


@public
def anneal(
    mrf: GridMRF,
    *,
    n_sweeps: int = 200,
    start_temperature: float | None = None,
    end_temperature: float | None = None,
    init: ArrayLike | None = None,
    rng: Any = None,
    callback: Callback | None = None,
    progress: bool = False,
    backend: str | None = None,
) -> Labeling:
    """Lower the energy by Gibbs sampling at a falling temperature (Geman and Geman 1984).

    Sweep t of n samples at ``start * (end / start) ** (t / (n - 1))``. `icm` then takes
    the best labels seen to a local minimum.

    Parameters
    ----------
    mrf : GridMRF
    n_sweeps : int
        The number of sampling sweeps.
    start_temperature, end_temperature : float, optional
        The defaults follow the pair costs, from about where the grid melts to where it is
        frozen. A batch shares one schedule, which covers the range of every item.
    init : array_like of shape (..., [D,] H, W), optional
        The labels to start from. The result is never worse than they are.
    rng, callback, progress, backend
        As for `sample`.

    Returns
    -------
    Labeling
        `n_iter` counts the sampling sweeps. `converged` tells whether all of them ran and
        the descent reached a local minimum.

    References
    ----------
    Geman and Geman, "Stochastic relaxation, Gibbs distributions, and the Bayesian restoration of
    images", IEEE Transactions on Pattern Analysis and Machine Intelligence 6(6), 1984.

    Examples
    --------
    >>> import latticemrf as lm
    >>> float(lm.anneal(lm.GridMRF.ising((4, 4), coupling=1.0), rng=0).energy)
    -24.0
    """
    n_sweeps = checks.whole_number(n_sweeps, "n_sweeps")
    given = {"start_temperature": start_temperature, "end_temperature": end_temperature}
    hot, cold = (
        None if value is None else checks.positive_number(value, name)
        for name, value in given.items()
    )
    if hot and cold and cold > hot:
        raise ValueError(f"end_temperature ({cold}) is above start_temperature ({hot})")
    with open_packed_call(mrf, backend, temperature=None, state_planes=0, site_bytes=10) as call:
        first, last = _schedule(call.lattice, hot and hot * call.scale, cold and cold * call.scale)
        chain = Chains(call, np.full(call.lattice.batch, 1 / first), "heat_bath", init, rng)
        best = BestLabels(call)
        if init is not None:
            best.offer(chain.packed)

        def iteration(n_iter: int, check: bool) -> None:
            chain.betas[:] = (first / last) ** ((n_iter - 1) / max(n_sweeps - 1, 1)) / first
            chain.sweep()
            if n_iter % CHECK_INTERVAL == 0:
                best.offer(chain.packed)

        n_iter = call.iterate(
            iteration,
            chain.labels,
            name="anneal",
            max_iter=n_sweeps,
            tol=None,
            callback=callback,
            progress=progress,
        ).n_iter
        descend(call, chain.packed, _MAX_DESCENT_SWEEPS, LOCAL_MINIMUM, None, False)
        best.offer(chain.packed)
        descent = descend(call, best.packed, _MAX_DESCENT_SWEEPS, LOCAL_MINIMUM, None, False)
        return call.labeling(best.packed, Outcome(n_iter, descent.converged & (n_iter == n_sweeps)))


def _schedule(lattice: Lattice, hot: float | None, cold: float | None) -> tuple[float, float]:
    """Return the first and the last temperature, in the lattice's units."""
    small, usual = pair_cost_scales(lattice)
    first = hot or max(usual.max() * lattice.n_directions / 4, cold or 0.0)
    last = cold or min(0.2 * small.min(), first)
    first, last = np.clip([first, last], 1 / MAX_STRENGTH, MAX_STRENGTH).tolist()
    return first, last
