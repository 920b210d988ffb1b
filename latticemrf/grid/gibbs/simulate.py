"""Record the energy and the label counts along a Markov chain."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.memory import require_memory
from latticemrf.backends.public_calls import public, warn
from latticemrf.grid.call import Callback
from latticemrf.grid.gibbs.autocorrelation import integrated_time
from latticemrf.grid.gibbs.chains import open_chains
from latticemrf.grid.model import GridMRF

# A run of fewer autocorrelation times than this tends to underestimate them.
_LEAST_TIMES = 50
# The sweeps hold costs over the temperature in float32, which underflows not far below this.
_LEAST_COST = 1e-30


@dataclass(frozen=True, eq=False, kw_only=True)
class Simulation:
    """What `simulate` recorded after each sweep.

    Attributes
    ----------
    energies : float64 array of shape (..., n_sweeps)
        E(x), not divided by the temperature. It is summed from costs in float32.
    label_counts : int64 array of shape (..., n_sweeps, L)
        The number of pixels with each label. An Ising model's magnetisation is the second
        count minus the first.
    labels : int32 array of shape (..., [D,] H, W)
        The labels after the last sweep. Pass them as `init` to carry on.
    backend : str
        The backend that did the work.
    """

    energies: ArrayLike
    label_counts: ArrayLike
    labels: ArrayLike
    backend: str

    @functools.cached_property
    def autocorrelation_time(self) -> ArrayLike:
        """The integrated autocorrelation time in sweeps: a float, or an array of shape (...).

        It is ``tau = 1/2 + sum_t rho(t)``, summed up to a lag of ``6 tau``. The run is worth
        ``n_sweeps / (2 tau)`` independent samples. This is the longest such time of the energy,
        of each label's count, and of the largest count, which is the order parameter. It is NaN
        if none of them ever changed. A run shorter than ``50 tau`` gives a warning.
        """
        energies, origin = arrays.take_in(self.energies, "energies")
        counts = arrays.to_host(arrays.take_in(self.label_counts, "label_counts")[0])
        series = arrays.to_host(energies), counts.max(axis=-1), *np.moveaxis(counts, -1, 0)
        times = np.asarray(functools.reduce(np.fmax, map(integrated_time, series)))
        if (_LEAST_TIMES * times > energies.shape[-1]).any():
            warn(
                f"the run of {energies.shape[-1]:,} sweeps is under {_LEAST_TIMES} times its "
                f"autocorrelation time of {np.nanmax(times):.3g}, so the true time may be much "
                "longer: raise n_sweeps"
            )
        return origin.give_back(times)


@public
def simulate(
    mrf: GridMRF,
    *,
    n_sweeps: int = 1000,
    burn_in: int = 100,
    method: str = "heat_bath",
    init: ArrayLike | None = None,
    temperature: ArrayLike = 1.0,
    rng: Any = None,
    callback: Callback | None = None,
    progress: bool = False,
    backend: str | None = None,
) -> Simulation:
    """Sample ``P(x) ∝ exp(-E(x) / temperature)``, and record E(x) and the label counts.

    The chain is that of `sample`. The sweeps do the recording themselves, which is far quicker
    than a callback.

    Parameters
    ----------
    mrf : GridMRF
    n_sweeps : int
        The number of sweeps recorded.
    burn_in : int
        The number of sweeps discarded before those.
    method : {"heat_bath", "cluster"}
        As for `sample`.
    temperature : float or array_like
        An array broadcasts with the model's batch axes, and each item of the result is an
        independent chain. So one model with K temperatures gives K chains.
    init, rng, progress, backend
        As for `sample`.
    callback : callable, optional
        Called as ``callback(n_iter, labels)`` after each sweep recorded. Returning True stops.

    Returns
    -------
    Simulation

    References
    ----------
    Sokal, "Monte Carlo methods in statistical mechanics: foundations and new algorithms", in
    Functional Integration, Plenum, 1997.

    Examples
    --------
    >>> import latticemrf as lm
    >>> mrf = lm.GridMRF.ising((16, 16), periodic=True)
    >>> run = lm.simulate(mrf, method="cluster", temperature=[1.5, 4.0], rng=0)
    >>> run.label_counts.shape
    (2, 1000, 2)
    >>> (run.energies.mean(axis=-1) / 16**2).round(1)
    array([-2. , -0.6])
    """
    n_sweeps = checks.whole_number(n_sweeps, "n_sweeps", 1)
    burn_in = checks.whole_number(burn_in, "burn_in")
    with open_chains(
        mrf, backend, temperature=temperature, method=method, init=init, rng=rng
    ) as chains:
        call, lattice = chains.call, chains.lattice
        if (lattice.strength or call.scale) < _LEAST_COST:
            raise ValueError(
                f"temperature is over {1 / _LEAST_COST:g} times the costs, so the energies would "
                "round to 0: lower it"
            )
        n_bytes = 16.0 * lattice.batch * n_sweeps * (1 + lattice.n_labels)
        require_memory(lattice.xp, n_bytes, f"recording {n_sweeps:,} sweeps")
        trace = chains.new_trace(n_sweeps)
        chains.advance("burn-in", burn_in, None, progress)
        n_iter = chains.advance("simulate", n_sweeps, callback, progress, trace=trace).n_iter
        counts = trace[:, :n_iter, 1:].astype(np.int64)
        if lattice.binary:
            counts = lattice.xp.concatenate([math.prod(lattice.sides) - counts, counts], axis=2)
        return Simulation(
            energies=call.give_back(trace[:, :n_iter, 0] / call.scale + call._offset[:, None]),
            label_counts=call.give_back(counts),
            labels=call.give_back(chains.labels()),
            backend=call.backend.name,
        )
