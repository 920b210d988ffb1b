"""What all solvers share: the backend, the loop with its stopping rule, and the result."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.progress import progress_bar
from latticemrf.backends.selection import Backend, choose_backend
from latticemrf.grid.energy.totals import energy_of
from latticemrf.grid.irregular.model import GraphMRF
from latticemrf.grid.model import GridMRF
from latticemrf.grid.results import Labeling
from latticemrf.grid.terms import Terms

Callback: TypeAlias = Callable[[int, ArrayLike], Any]
# Runs iteration n. If told to check, it returns each item's change as a host array.
Iteration: TypeAlias = Callable[[int, bool], Array | None]

# A check waits for the GPU. All backends keep this interval, so that they stop together.
CHECK_INTERVAL = 4
# Waiting this often keeps the GPU's queue short, so the bar is accurate and Ctrl-C is answered.
_WAIT_INTERVAL = 32


@dataclass(frozen=True)
class Outcome:
    """How a loop ended. `converged` is a host array with one entry per item."""

    n_iter: int
    converged: Array


@contextmanager
def open_call(
    mrf: GridMRF,
    backend: str | None,
    *,
    not_periodic: str | None = None,
) -> Iterator["Call"]:
    """Choose a backend and make it current. A solver that refuses a torus passes its name."""
    if not isinstance(mrf, GridMRF):
        hint = ": only graph_cut, icm and marginals take one" if isinstance(mrf, GraphMRF) else ""
        raise TypeError(f"mrf must be a GridMRF, not {type(mrf).__name__}{hint}")
    if not_periodic and mrf.periodic:
        raise ValueError(f"{not_periodic} does not take a periodic grid: use max_product or anneal")
    terms = mrf._terms
    chosen = choose_backend(backend, terms.origin, math.prod(terms.shape) * terms.n_labels)
    with arrays.device_of(terms.unary), chosen.activate():
        yield Call(terms, chosen)


def check_stopping(max_iter: int, tol: float) -> tuple[int, float]:
    """Check the two options that stop an iterative solver."""
    max_iter, tol = checks.whole_number(max_iter, "max_iter"), checks.real_number(tol, "tol")
    if tol < 0:
        raise ValueError(f"tol must be at least 0, not {tol}")
    return max_iter, tol


def check_damping(damping: float) -> float:
    damping = checks.real_number(damping, "damping")
    if not 0 <= damping < 1:
        raise ValueError(f"damping must be at least 0 and below 1, not {damping}")
    return damping


class Loop:
    """A solver's loop over `shape`, whose last `n_axes` are spatial, and its results."""

    def __init__(
        self, shape: tuple[int, ...], origin: Origin, backend: Backend, n_axes: int = 2
    ) -> None:
        self.shape, self.origin, self.backend = shape, origin, backend
        self.batch_shape, self.sides = shape[:-n_axes], shape[-n_axes:]

    def iterate(
        self,
        iteration: Iteration,
        labels: Callable[[], Array],
        *,
        name: str,
        max_iter: int,
        tol: float | None,
        callback: Callback | None,
        progress: bool,
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> Outcome:
        """Loop until every item's change is within `tol`. With None, nothing is checked."""
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function of (n_iter, labels), not {callback!r}")
        converged, n_iter = np.zeros(math.prod(self.batch_shape), bool), 0
        with progress_bar(name, max_iter, checks.flag(progress, "progress")) as advance:
            for n_iter in range(1, max_iter + 1):
                due = n_iter == max_iter or (bool(tol) and n_iter % CHECK_INTERVAL == 0)
                change = iteration(n_iter, due and tol is not None)
                if change is not None:
                    converged = change <= tol
                elif n_iter % _WAIT_INTERVAL == 0:
                    self.backend.synchronize()
                advance()
                stopped = callback is not None and _is_true(
                    callback(n_iter, self.give_back(labels()))
                )
                if stopped or out_of_time() or (change is not None and converged.all()):
                    break
        return Outcome(n_iter, converged)

    def give_back(self, array: Array) -> ArrayLike:
        """Return an array whose first axis is the flat batch, as the caller expects it."""
        shape = (*self.batch_shape, *array.shape[1:])
        return self.origin.give_back(array.reshape(shape))

    def report(self, outcome: Outcome) -> dict[str, Any]:
        """Return the fields that every result has."""
        n_iter, converged = outcome.n_iter, bool(outcome.converged[0])
        if self.batch_shape:
            n_iter = self.give_back(np.full(len(outcome.converged), outcome.n_iter))
            converged = self.give_back(outcome.converged)
        return {"n_iter": n_iter, "converged": converged, "backend": self.backend.name}


class Call(Loop):
    """One call of a solver."""

    def __init__(self, terms: Terms, backend: Backend) -> None:
        super().__init__(terms.shape, terms.origin, backend, terms.neighbourhood.n_axes)
        self.terms = terms

    def initial_labels(self, init: ArrayLike) -> Array:
        """Check `init`, and return it as ``(batch, *sides)`` on the backend."""
        terms = self.terms
        labels = checks.label_array(init, "init", terms.unary, terms.n_labels)
        fits = checks.broadcasts_to(labels.shape, terms.shape)
        if labels.shape[-len(self.sides) :] != self.sides or not fits:
            raise ValueError(f"init must have shape {terms.shape}, not {labels.shape}")
        labels = arrays.namespace(labels).broadcast_to(labels, terms.shape)
        if float(terms.unary.max()) == math.inf:
            forbidden = terms.unary_costs(labels) == math.inf
            checks.refuse_where(forbidden, labels, "init", "unary forbids that label there")
        return self.backend.asarray(labels.reshape(-1, *self.sides))

    def result(
        self,
        labels: Array,
        outcome: Outcome,
        bound: Callable[[Array], Array] | None = None,
        energy: Array | None = None,
    ) -> Labeling:
        """Build a result from labels ``(batch, *sides)``.

        `bound` maps the host energies, one per item, to their lower bounds. `energy` is given
        if it is known.
        """
        terms, lower_bound = self.terms, None
        labels = arrays.beside(labels, terms.unary)
        if energy is None:
            energy = energy_of(terms, labels.reshape(terms.shape)).reshape(-1)
        if bound is not None:
            energies = arrays.to_host(energy)
            lower_bound = self.give_back(np.minimum(bound(energies), energies))
        return Labeling(
            labels=self.give_back(labels),
            energy=self.give_back(energy),
            lower_bound=lower_bound,
            **self.report(outcome),
        )


def relative(change: Array, energy: Array) -> Array:
    """Return ``change / energy`` for energies that are at least 0."""
    return change / np.maximum(energy, 1e-200)


def _is_true(answer: Any) -> bool:
    """Tell whether a callback returned True itself, and not merely a truthy count or array."""
    is_scalar_bool = "bool" in str(getattr(answer, "dtype", "")) and answer.ndim == 0
    return answer is True or (is_scalar_bool and bool(answer))
