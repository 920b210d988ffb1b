"""Choose the method for a model's marginals, and give them its shape."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array
from latticemrf.backends.public_calls import public
from latticemrf.grid.irregular.from_grid import graph_of
from latticemrf.grid.irregular.model import GraphMRF
from latticemrf.grid.irregular.terms import GraphTerms
from latticemrf.grid.marginals.estimate import Estimate
from latticemrf.grid.marginals.factors.blocks import Factors, factors_of
from latticemrf.grid.marginals.items import item_of
from latticemrf.grid.marginals.options import Options, check_options
from latticemrf.grid.marginals.sample_grid import sample_grid
from latticemrf.grid.marginals.widths import may_be_narrow, require_narrow, sweep_order
from latticemrf.grid.model import GridMRF
from latticemrf.grid.results import Marginals
from latticemrf.grid.terms import Terms


@public
def marginals(
    mrf: GridMRF | GraphMRF,
    *,
    temperature: float = 1.0,
    method: str = "auto",
    n_sweeps: int | None = None,
    n_chains: int | None = None,
    tol: float = 0.02,
    rng: Any = None,
    progress: bool = False,
    backend: str | None = None,
) -> Marginals:
    """Find each pixel's probabilities and their standard errors, by the method that suits.

    The marginal ``P(x_p = a)`` is the sum of ``exp(-E(x) / temperature) / Z`` over all x with
    ``x_p = a``. A narrow model, such as a two-label grid up to 17×17, is solved exactly.

    Any other is sampled by independent chains. Half start with one label throughout, and half are
    annealed from a high temperature. Strong Potts couplings that all attract get cluster sweeps.
    Strong couplings of any kind get parallel tempering, if `n_sweeps` can pay for a ladder of
    temperatures. The run stops when the chains agree.

    With a variance B between the frequencies of R chains, the standard error is ``sqrt(B / R)`` if
    they mix. It grows to ``sqrt(B)`` if they are stuck, since they then weigh the modes wrongly.

    Parameters
    ----------
    mrf : GridMRF or GraphMRF
    temperature : float
    method : {"auto", "exact", "sample"}
        ``"auto"`` chooses from the model's shape, and never by the clock.
    n_sweeps : int, optional
        The most sweeps of each chain, from 64, with its burn-in and over all its temperatures.
        The default is a few seconds' work for each item of a batch, and at least 256.
    n_chains : int, optional
        From 4. The default is 16, or 8 if an item has more than ``2**17`` probabilities.
    tol : float
        The chains agree when their energies do, and no standard error is above this.
        0 runs all the sweeps.
    rng : int, numpy.random.Generator or None
        A seed or a generator, as for `numpy.random.default_rng`.
    progress : bool
        Whether to draw a progress bar.
    backend : {"cuda", "numba", "numpy"}, optional
        The default is the fastest that works. A `GraphMRF` is sampled on the CPU.

    Returns
    -------
    Marginals
        `probabilities` and `standard_error` have shape ``(..., [D,] H, W, L)``, or ``(N, L)`` for
        a graph. An exact result has errors of 0, a `log_partition`, and an `n_iter` of 1. If
        `converged` is False, go by `standard_error`, or raise `n_sweeps`.

    Raises
    ------
    MemoryError
        With ``method="exact"``, if the tables would take more than 4 GB.

    References
    ----------
    Gelman and Rubin, "Inference from iterative simulation using multiple sequences", Statistical
    Science 7(4), 1992.

    Hukushima and Nemoto, "Exchange Monte Carlo method and application to spin glass simulations",
    Journal of the Physical Society of Japan 65(6), 1996.

    Syed, Bouchard-Côté, Deligiannidis and Doucet, "Non-reversible parallel tempering: a scalable
    highly parallel MCMC scheme", Journal of the Royal Statistical Society B 84(2), 2022.

    Examples
    --------
    >>> import latticemrf as lm
    >>> found = lm.marginals(lm.GridMRF.ising((10, 10), coupling=1.0, field=0.01), rng=0)
    >>> round(float(found.probabilities[5, 5, 1]), 2), found.converged
    (0.88, True)
    """
    if not isinstance(mrf, GridMRF | GraphMRF):
        hint = ": call its own marginals method" if hasattr(mrf, "add_factor") else ""
        raise TypeError(f"mrf must be a GridMRF or a GraphMRF, not {type(mrf).__name__}{hint}")
    temperature = checks.positive_number(temperature, "temperature")
    options = check_options(method, n_sweeps, n_chains, tol, rng, progress)
    batch_shape: tuple[int, ...]
    with np.errstate(over="ignore", under="ignore"):
        if isinstance(mrf, GraphMRF):
            batch_shape, found = (), _of_graph(mrf._terms, temperature, options, backend)
        else:
            batch_shape = mrf._terms.batch_shape
            solved = _of_narrow_grid(mrf._terms, temperature, options, backend)
            found = solved or sample_grid(mrf, temperature, options, backend)
        with arrays.device_of(found.probabilities):
            return _result(
                found, batch_shape, (*mrf.shape, mrf.n_labels), mrf._terms.origin.give_back
            )


def _of_narrow_grid(
    terms: Terms, temperature: float, options: Options, backend: str | None
) -> Estimate | None:
    if options.method == "sample" or (options.method == "auto" and not may_be_narrow(terms)):
        return None
    require_narrow(terms)
    from latticemrf.grid.marginals import exact  # which imports SciPy

    def blocks_of(item: int) -> list[Factors]:
        with arrays.device_of(terms.unary):
            index = tuple(map(int, np.unravel_index(item, terms.batch_shape)))
            return factors_of(graph_of(item_of(terms, index), ()), temperature)

    def log_tables(items: range) -> list[Array]:
        costs = ([block.costs() for block in blocks_of(item)] for item in items)
        return [-np.stack(np.broadcast_arrays(*each), axis=-1) for each in zip(*costs, strict=True)]

    steps = np.argsort(sweep_order(terms))
    scopes = [steps[block.scopes] for block in blocks_of(0)]
    sizes = np.full(len(steps), terms.n_labels)
    # No order beats the sweep on an open grid. On a torus, min-fill may.
    tree = exact.plan_if_narrow(sizes, scopes, options.method, search=terms.periodic)
    if tree is None:
        return None
    n_items = math.prod(terms.batch_shape)
    found = exact.solve(tree, log_tables, n_items, terms.origin, options, backend)
    with arrays.device_of(found.probabilities):
        by_step = found.probabilities.reshape(n_items, len(steps), terms.n_labels)
        return found._replace(probabilities=by_step.take(arrays.beside(steps, by_step), axis=1))


def _of_graph(
    terms: GraphTerms, temperature: float, options: Options, backend: str | None
) -> Estimate:
    from latticemrf.grid.marginals import exact, sample_graph  # which import SciPy

    blocks, sizes = factors_of(terms, temperature), np.full(len(terms.unary), terms.n_labels)
    tree = exact.plan_if_narrow(sizes, [block.scopes for block in blocks], options.method)
    if tree is None:
        return sample_graph.sample_graph(sizes, blocks, options, backend)
    tables = [-block.costs()[..., None] for block in blocks]
    return exact.solve(tree, lambda items: tables, 1, terms.origin, options, backend)


def _result(
    found: Estimate,
    batch_shape: tuple[int, ...],
    shape: tuple[int, ...],
    give_back: Callable[[Array], Any],
) -> Marginals:
    def per_item(values: Array) -> Any:
        return give_back(values.reshape(batch_shape))

    probabilities = found.probabilities.astype(np.float32, copy=False).reshape(shape)
    return Marginals(
        probabilities=give_back(probabilities),
        standard_error=give_back(
            found.standard_error.astype(np.float32, copy=False).reshape(shape)
        ),
        labels=give_back(probabilities.argmax(axis=-1).astype(np.int32)),
        log_partition=None if found.log_partition is None else per_item(found.log_partition),
        n_iter=per_item(found.n_iter) if batch_shape else int(found.n_iter[0]),
        converged=per_item(found.converged) if batch_shape else bool(found.converged[0]),
        backend=found.backend,
    )
