"""Samples and marginals from a Markov chain."""

from typing import Any

from latticemrf.backends import checks
from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.public_calls import public
from latticemrf.grid.call import Callback
from latticemrf.grid.gibbs.chains import open_chains
from latticemrf.grid.model import GridMRF
from latticemrf.grid.results import Marginals

# Counts are kept in float32, which holds whole numbers up to here.
MAX_KEPT_SWEEPS = 1 << 24


@public
def sample(
    mrf: GridMRF,
    *,
    n_sweeps: int = 100,
    method: str = "heat_bath",
    init: ArrayLike | None = None,
    temperature: float = 1.0,
    rng: Any = None,
    callback: Callback | None = None,
    progress: bool = False,
    backend: str | None = None,
) -> ArrayLike:
    """Draw labels from ``P(x) ∝ exp(-E(x) / temperature)`` with a Markov chain.

    A heat-bath sweep redraws each colour of the checkerboard in turn, every pixel from its
    distribution given its neighbours. Strongly coupled models need many such sweeps.

    A cluster sweep (Swendsen and Wang 1987) bonds each pair of equal neighbours with probability
    ``1 - exp(-w / temperature)``, where w is what they would pay to differ. Each cluster of bonded
    pixels then draws one label from the sum of its unary costs. It takes longer than a heat-bath
    sweep, but far fewer are needed near a critical point.

    Parameters
    ----------
    mrf : GridMRF
    n_sweeps : int
        The number of sweeps.
    method : {"heat_bath", "cluster"}
        ``"cluster"`` needs a Potts or Ising model in which no neighbours repel. Its unary costs
        and its edges' weights may vary.
    init : array_like of shape (..., [D,] H, W), optional
        The labels to start from. The default is a draw from the unary costs alone.
    temperature : float
    rng : int, numpy.random.Generator or None
        A seed or a generator, as for `numpy.random.default_rng`.
    callback : callable, optional
        Called as ``callback(n_iter, labels)`` after each sweep. Returning True stops.
    progress : bool
        Whether to draw a progress bar.
    backend : {"cuda", "numba", "numpy"}, optional
        The default is the fastest that works.

    Returns
    -------
    int32 array of shape (..., [D,] H, W)
        The labels after the last sweep.

    References
    ----------
    Geman and Geman, "Stochastic relaxation, Gibbs distributions, and the Bayesian restoration of
    images", IEEE Transactions on Pattern Analysis and Machine Intelligence 6(6), 1984.

    Swendsen and Wang, "Nonuniversal critical dynamics in Monte Carlo simulations", Physical Review
    Letters 58(2), 1987.

    Examples
    --------
    >>> import latticemrf as lm
    >>> lm.sample(lm.GridMRF.ising((64, 64), coupling=0.3), n_sweeps=50, rng=0).shape
    (64, 64)
    """
    n_sweeps = checks.whole_number(n_sweeps, "n_sweeps")
    temperature = checks.positive_number(temperature, "temperature")
    with open_chains(
        mrf, backend, temperature=temperature, method=method, init=init, rng=rng
    ) as chains:
        chains.advance("sample", n_sweeps, callback, progress)
        return chains.call.give_back(chains.labels())


@public
def gibbs(
    mrf: GridMRF,
    *,
    n_sweeps: int = 1000,
    burn_in: int = 100,
    init: ArrayLike | None = None,
    temperature: float = 1.0,
    rng: Any = None,
    callback: Callback | None = None,
    progress: bool = False,
    backend: str | None = None,
) -> Marginals:
    """Estimate marginals as the share of Gibbs sweeps in which a pixel has each label.

    The estimate of ``P(x_p = a)`` is ``sum_t [x_p(t) == a] / n_sweeps``. It tends to the
    exact marginal, but slowly where the coupling is strong.

    Parameters
    ----------
    mrf : GridMRF
    n_sweeps : int
        The number of sweeps kept, at most ``2**24``.
    burn_in : int
        The number of sweeps discarded before those.
    init, temperature, rng, progress, backend
        As for `sample`.
    callback : callable, optional
        Called as ``callback(n_iter, labels)`` after each sweep kept. Returning True stops.

    Returns
    -------
    Marginals
        `n_iter` counts the sweeps kept. `log_partition` is None and `converged` is False,
        since a sampler cannot tell whether it has mixed.

    References
    ----------
    Geman and Geman, "Stochastic relaxation, Gibbs distributions, and the Bayesian restoration of
    images", IEEE Transactions on Pattern Analysis and Machine Intelligence 6(6), 1984.

    Examples
    --------
    >>> import latticemrf as lm
    >>> mrf = lm.GridMRF.ising((8, 8), coupling=0.2, field=1.0)
    >>> bool(lm.gibbs(mrf, n_sweeps=200, rng=0).labels.all())
    True
    """
    n_sweeps = checks.whole_number(n_sweeps, "n_sweeps", 1, MAX_KEPT_SWEEPS)
    burn_in = checks.whole_number(burn_in, "burn_in")
    temperature = checks.positive_number(temperature, "temperature")
    with open_chains(
        mrf,
        backend,
        temperature=temperature,
        method="heat_bath",
        init=init,
        rng=rng,
        state_planes=2,
        site_bytes=10,
    ) as chains:
        counts = chains.lattice.zeros(chains.lattice.planes)
        chains.advance("burn-in", burn_in, None, progress)
        outcome = chains.advance("gibbs", n_sweeps, callback, progress, counts)
        counts /= outcome.n_iter
        return chains.call.marginals(counts, None, outcome)
