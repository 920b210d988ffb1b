"""Mean-field inference."""

import math

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.public_calls import public
from latticemrf.grid.call import Callback, check_stopping
from latticemrf.grid.last_axis.reductions import reduce_last_axis
from latticemrf.grid.model import GridMRF
from latticemrf.grid.packed.call import PackedCall, open_packed_call
from latticemrf.grid.results import Marginals


@public
def mean_field(
    mrf: GridMRF,
    *,
    init: ArrayLike | None = None,
    temperature: float = 1.0,
    max_iter: int = 100,
    tol: float = 1e-4,
    callback: Callback | None = None,
    progress: bool = False,
    backend: str | None = None,
) -> Marginals:
    """Approximate the marginals by independent pixels.

    Each colour of the checkerboard in turn takes::

        q_p(a) ∝ exp(-(unary[p, a] + sum_n w_pn sum_b V(a, b) q_n(b)) / temperature)

    No update lowers the bound ``H(q) - E_q[E] / temperature <= log Z``. The marginals tend
    to be too confident.

    Parameters
    ----------
    mrf : GridMRF
    init : array_like of shape (..., [D,] H, W) or (..., [D,] H, W, L), optional
        Labels or probabilities to start from. If the shape fits both, floats are
        probabilities. The default uses the unary costs alone.
    temperature : float
    max_iter : int
        The most sweeps to run.
    tol : float
        Stop when a sweep changes no probability by more than this. 0 runs exactly
        `max_iter` sweeps.
    callback, progress, backend
        As for `sample`.

    Returns
    -------
    Marginals
        `log_partition` is the bound.

    References
    ----------
    Geiger and Girosi, "Parallel and deterministic algorithms from MRFs: surface reconstruction",
    IEEE Transactions on Pattern Analysis and Machine Intelligence 13(5), 1991.

    Examples
    --------
    >>> import latticemrf as lm
    >>> lm.mean_field(lm.GridMRF([[[0, 3], [2, 1], [0, 3]]], lm.Potts(2.0))).labels
    array([[0, 0, 0]], dtype=int32)
    """
    max_iter, tol = check_stopping(max_iter, tol)
    temperature = checks.positive_number(temperature, "temperature")
    with open_packed_call(
        mrf, backend, temperature=temperature, state_planes=2, site_bytes=12
    ) as call:
        distributions, per_site = _initial_distributions(call, init), call.lattice.zeros()
        steps = call.backend.steps("grid.mean_field")

        def iteration(n_iter: int, check: bool) -> Array | None:
            call.sweep(steps.update_distributions, distributions, per_site if check else None)
            return call.largest(per_site) if check else None

        outcome = call.iterate(
            iteration,
            lambda: call.lattice.likeliest_labels(distributions),
            name="mean field",
            max_iter=max_iter,
            tol=tol,
            callback=callback,
            progress=progress,
        )
        call.sweep(steps.free_energies, distributions, per_site)
        return call.marginals(distributions, per_site, outcome)


def _initial_distributions(call: PackedCall, init: ArrayLike | None) -> Array:
    lattice, terms = call.lattice, call.terms
    if init is None:
        distributions = lattice.zeros(lattice.planes)
        for colour in lattice.colours:
            call.backend.steps("grid.mean_field").update_distributions(
                lattice.uncoupled(), distributions, colour, None
            )
        return distributions
    values, _ = arrays.take_in(init, "init")
    full, site_shape = (*terms.shape, terms.n_labels), (*terms.sides, terms.n_labels)
    as_labels, as_probabilities = (
        values.shape[-len(core) :] == core and checks.broadcasts_to(values.shape, shape)
        for core, shape in ((terms.sides, terms.shape), (site_shape, full))
    )
    if as_labels and not (as_probabilities and values.dtype.kind == "f"):
        one_hot = call.initial_labels(values)[..., None] == lattice.xp.arange(terms.n_labels)
        return lattice.pack_probabilities(one_hot.view(np.int8))
    if not as_probabilities:
        raise ValueError(
            f"init must be labels of shape {terms.shape} or probabilities of shape {full}, "
            f"not of shape {values.shape}"
        )
    values = arrays.beside(values, terms.unary).astype(np.float32)
    xp = arrays.namespace(values)
    checks.refuse_where(~((values >= 0) & (values < math.inf)), values, "init", "not a probability")
    totals = reduce_last_axis(values, "sum")
    checks.refuse_where(abs(totals - 1) > 0.01, totals, "the sum of init", "it must be 1")
    values /= totals[..., None]
    values = xp.broadcast_to(values, full)
    forbidden = (values > 0) & (terms.unary == math.inf)
    checks.refuse_where(forbidden, values, "init", "unary forbids that label, so it must be 0")
    return lattice.pack_probabilities(call.backend.asarray(values.reshape(-1, *site_shape)))
