"""Checkerboard Gibbs sampling."""

from typing import Any

from latticemrf.backends import checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.philox import draw_key
from latticemrf.grid.call import Callback, Outcome
from latticemrf.grid.model import GridMRF
from latticemrf.grid.packed.call import PackedCall, open_packed_call
from latticemrf.grid.results import Marginals

# Counts are kept in float32, which holds whole numbers up to here.
MAX_KEPT_SWEEPS = 1 << 24
# Sweeps whose labels are not needed go to the backend in groups, so threads synchronise less.
_SWEEPS_PER_CALL = 16


def sample(
    mrf: GridMRF,
    *,
    n_sweeps: int = 100,
    init: ArrayLike | None = None,
    temperature: float = 1.0,
    rng: Any = None,
    callback: Callback | None = None,
    progress: bool = False,
    backend: str | None = None,
) -> ArrayLike:
    """Draw labels from ``P(x) ∝ exp(-E(x) / temperature)`` by Gibbs sampling.

    A sweep redraws each colour of the checkerboard in turn, every pixel from its
    distribution given its neighbours. Strongly coupled models need many sweeps.

    Parameters
    ----------
    mrf : GridMRF
    n_sweeps : int
        The number of sweeps.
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

    Examples
    --------
    >>> import latticemrf as lm
    >>> lm.sample(lm.GridMRF.ising((64, 64), coupling=0.3), n_sweeps=50, rng=0).shape
    (64, 64)
    """
    n_sweeps = checks.whole_number(n_sweeps, "n_sweeps")
    temperature = checks.positive_number(temperature, "temperature")
    with open_packed_call(
        mrf, backend, temperature=temperature, state_planes=0, site_bytes=6
    ) as call:
        chain = GibbsChain(call, init, rng)
        chain.advance("sample", n_sweeps, callback, progress)
        return call.give_back(chain.labels())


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
    with open_packed_call(
        mrf, backend, temperature=temperature, state_planes=2, site_bytes=10
    ) as call:
        chain = GibbsChain(call, init, rng)
        counts = call.lattice.zeros(call.lattice.planes)
        chain.advance("burn-in", burn_in, None, progress)
        outcome = chain.advance("gibbs", n_sweeps, callback, progress, counts)
        counts /= outcome.n_iter
        return call.marginals(counts, None, outcome)


class GibbsChain:
    """The labels of a Markov chain, and its place in the random stream."""

    def __init__(
        self, call: PackedCall, init: ArrayLike | None, rng: Any, beta: float = 1.0
    ) -> None:
        self.call, self.key, self.n_drawn = call, draw_key(checks.generator(rng)), 0
        lattice, self._steps = call.lattice, call.backend.steps("grid.gibbs")
        if init is not None:
            self.packed = lattice.pack_labels(call.initial_labels(init))
            return
        self.packed, uncoupled = lattice.zeros(1, lattice.label_dtype), lattice.uncoupled()
        for colour in lattice.colours:
            self._steps.draw_labels(uncoupled, self.packed, colour, beta, self.key, 0, None)

    def sweep(self, beta: float = 1.0, counts: Array | None = None) -> None:
        self.n_drawn += 1
        self.call.sweep(self._steps.draw_labels, self.packed, beta, self.key, self.n_drawn, counts)

    def advance(
        self,
        name: str,
        n_sweeps: int,
        callback: Callback | None,
        progress: bool,
        counts: Array | None = None,
    ) -> Outcome:
        unwatched, call = callback is None and counts is None and progress is False, self.call

        def iteration(n_iter: int, check: bool) -> None:
            if not unwatched:
                self.sweep(counts=counts)
            elif n_iter % _SWEEPS_PER_CALL == 0 or n_iter == n_sweeps:
                sweeps = range(self.n_drawn + 1, self.n_drawn + 2 + (n_iter - 1) % _SWEEPS_PER_CALL)
                self._steps.draw_sweeps(call.lattice, self.packed, self.key, sweeps)
                self.n_drawn = sweeps[-1]

        return call.iterate(
            iteration,
            self.labels,
            name=name,
            max_iter=n_sweeps,
            tol=None,
            callback=callback,
            progress=progress,
        )

    def labels(self) -> Array:
        return self.call.lattice.unpack_labels(self.packed)
