"""What the queries of a factor graph return."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.graphs.store import Store


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphMarginals:
    """Each variable's distribution. ``result[name]`` is that of one variable.

    Attributes
    ----------
    marginals : list of float64 arrays
        P(x_i = a | evidence), one array per variable, in the graph's order.
    standard_error : list of float64 arrays, or None
        The likely error of each of `marginals`, from `FactorGraph.marginals`. It is 0 where they
        are exact. The other queries give None.
    log_partition : float or None
        The natural log of the total potential of the assignments that agree with the evidence:
        exact from `exact`, Bethe's estimate from `sum_product`, and None from a sampler or from
        messages that are far from settled.
    n_iter : int
        The iterations or sweeps run, which is 1 for `exact`.
    converged : bool
        Whether the stopping rule was met. `gibbs` has none, and reports False.
    backend : str
        The backend that did the work.
    """

    marginals: list[ArrayLike] = field(repr=False)
    standard_error: list[ArrayLike] | None = field(default=None, repr=False)
    log_partition: float | None
    n_iter: int
    converged: bool
    backend: str
    _numbers: dict[Hashable, int] = field(repr=False)

    __iter__ = None  # else Python would iterate by looking up 0, 1, ...

    def __getitem__(self, name: Hashable) -> ArrayLike:
        return self.marginals[self._numbers[name]]


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphLabeling:
    """One state per variable. ``result[name]`` is that of one variable.

    Attributes
    ----------
    labels : int32 array of shape (n,)
        The index of each variable's state, in the graph's order.
    states : dict
        Each variable's state by name, in the form that `evidence` takes.
    log_score : float
        The sum of the log potentials at these states.
    n_iter : int
        The iterations run, which is 1 for `exact_map`.
    converged : bool
        Whether the stopping rule was met. It means the best score only for `exact_map`, or on
        a forest.
    backend : str
        The backend that did the work.
    """

    labels: ArrayLike
    states: dict[Any, Any] = field(repr=False)
    log_score: float
    n_iter: int
    converged: bool
    backend: str

    __iter__ = None

    def __getitem__(self, name: Hashable) -> Any:
        return self.states[name]


def make_marginals(
    store: Store,
    probabilities: Array,
    log_partition: float | None,
    *,
    n_iter: int,
    converged: bool,
    backend: str,
    standard_error: Array | None = None,
) -> GraphMarginals:
    """Build the result from all variables' probabilities, laid end to end on any device."""

    def by_variable(values: Array) -> list[ArrayLike]:
        with arrays.device_of(values):
            flat = store.origin.give_back(values.astype(np.float64, copy=False))
        bounds = itertools.pairwise(itertools.accumulate(map(len, store.states), initial=0))
        return [flat[start:stop] for start, stop in bounds]

    return GraphMarginals(
        marginals=by_variable(probabilities),
        standard_error=None if standard_error is None else by_variable(standard_error),
        log_partition=log_partition,
        n_iter=n_iter,
        converged=converged,
        backend=backend,
        _numbers=dict(store.numbers),
    )


def make_labeling(
    store: Store, labels: Array, *, n_iter: int, converged: bool, backend: str
) -> GraphLabeling:
    """Build the result from one label per variable, on any device."""
    labels = arrays.to_host(labels).astype(np.int32)
    variables = zip(store.names, store.states, labels.tolist(), strict=True)
    return GraphLabeling(
        labels=store.origin.give_back(labels),
        states={name: states[label] for name, states, label in variables},
        log_score=store.log_score(labels),
        n_iter=n_iter,
        converged=converged,
        backend=backend,
    )
