"""The scikit-learn estimator for Hopfield memories."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.memory import require_memory
from latticemrf.backends.public_calls import public_methods, warn
from latticemrf.backends.selection import Backend
from latticemrf.boltzmann import inputs, storage
from latticemrf.boltzmann.training import all_or_nothing

# This many values are processed in one step, after which Ctrl-C is answered.
_WORK_PER_STEP = 1 << 26
_ROWS = 256


@public_methods
class Hopfield(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A memory of binary patterns, with energy ``E = -s.W s / 2 - b.s`` for spins ``s = 2x - 1``.

    ``X`` has shape ``(n_samples, n_features)`` and holds 0 and 1. In a cue (a row to recall
    from), a value between them is the probability of a 1.

    Parameters
    ----------
    algorithm : {"pseudo_likelihood", "hebbian"}
        The first minimises ``-sum log P(s_i | the other spins) + c2 |W|^2``. The second sets
        ``W = sum s s' / n_features`` off the diagonal, and confuses correlated patterns.
    c2 : float
        The weight of the penalty, above 0.
    max_iter : int
        The most iterations of L-BFGS.
    backend : {"cuda", "numba", "numpy"} or None

    Attributes
    ----------
    weights_ : ndarray of shape (n_features, n_features)
        W, which is symmetric with a zero diagonal.
    intercept_ : ndarray of shape (n_features,)
        b.
    mean_ : ndarray of shape (n_features,)
        The mean pattern, where missing values start.
    n_iter_ : int
        The iterations that were run.

    References
    ----------
    Hopfield, "Neural networks and physical systems with emergent collective computational
    abilities", PNAS, 1982.

    Besag, "Statistical analysis of non-lattice data", The Statistician, 1975.

    Examples
    --------
    >>> from latticemrf.boltzmann import Hopfield
    >>> memory = Hopfield().fit([[1, 1, 1, 0, 0], [0, 0, 0, 1, 1]])
    >>> memory.transform([[1, 0, 1, 0, 0]])
    array([[1., 1., 1., 0., 0.]], dtype=float32)
    """

    weights_: Array
    intercept_: Array
    mean_: Array
    n_iter_: int
    n_features_in_: int

    def __init__(
        self,
        *,
        algorithm: str = "pseudo_likelihood",
        c2: float = 0.1,
        max_iter: int = 1000,
        backend: str | None = None,
    ) -> None:
        self.algorithm = algorithm
        self.c2 = c2
        self.max_iter = max_iter
        self.backend = backend

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Store the rows of `X`. `y` is ignored."""
        algorithm = inputs.one_of(self.algorithm, "algorithm", ("pseudo_likelihood", "hebbian"))
        c2 = checks.positive_number(self.c2, "c2")
        max_iter = checks.whole_number(self.max_iter, "max_iter", 1)
        rows, origin = inputs.read_rows(self, X, reset=True)
        n_units = rows.shape[1]
        with inputs.open_backend(self.backend, origin, rows.size) as backend:
            n_bytes = 8 * n_units**2 + 64 * rows.size + 200 * min(rows.shape) * n_units
            require_memory(backend.xp, n_bytes, f"a memory of {n_units:,} units")
            rows = inputs.unit_values(backend.asarray(rows), "X", "binary")
            rule = "a pattern holds only 0 and 1, so pass X > 0.5"
            checks.refuse_where((rows != 0) & (rows != 1), rows, "X", rule)
            if algorithm == "hebbian":
                (weights, biases), n_iter = storage.hebbian(2 * rows - 1), 0
            else:
                weights, biases, n_iter = storage.pseudo_likelihood(2 * rows - 1, c2, max_iter)
            learned = map(arrays.to_host, (weights, biases, rows.mean(axis=0)))
            (self.weights_, self.intercept_, self.mean_), self.n_iter_ = learned, n_iter
        if n_iter == max_iter:
            message = f"Hopfield stopped at max_iter={max_iter}: raise it, or raise c2"
            warn(message, ConvergenceWarning)
        return self

    def transform(self, X: ArrayLike) -> ArrayLike:
        """Recall a pattern from each noisy row: flip the best spin until none lowers the energy."""
        return self._descend(X, None)

    def complete(self, X: ArrayLike, missing: ArrayLike) -> ArrayLike:
        """Recall as `transform` does, but change only the values that are `missing`.

        `missing` broadcasts to `X`, which may hold anything there, NaN included.
        """
        return self._descend(X, arrays.take_in(missing, "missing")[0])

    def energy(self, X: ArrayLike) -> ArrayLike:
        """Return E for each sample, in float64."""
        with self._open_on_data(X) as (backend, weights, rows, origin):
            spins, biases = _spins(rows), backend.asarray(self._vector("intercept_"))
            fields, _ = _fields(weights, biases, spins)
            return origin.give_back((spins * (fields + biases)).sum(axis=1) / -2)

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """Return the mean over samples of ``sum_i log P(s_i | the other spins)``."""
        with self._open_on_data(X) as (backend, weights, rows, _):
            spins = _spins(rows)
            fields = _fields(weights, backend.asarray(self._vector("intercept_")), spins)[0]
            return -float(backend.xp.logaddexp(0, -2 * spins * fields).sum()) / len(rows)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def _vector(self, name: str) -> Array:
        """Check and return an attribute, since users may replace it and compiled steps trust it."""
        return inputs.read_parameter(getattr(self, name), name, (self.n_features_in_,))

    def _descend(self, X: ArrayLike, missing: Array | None) -> ArrayLike:
        with self._open_on_data(X) as (backend, weights, rows, origin):
            xp = backend.xp
            free = xp.ones(rows.shape, bool)
            if missing is not None:
                free = inputs.read_mask(missing, "missing", rows).copy()
                rows = xp.where(free, backend.asarray(self._vector("mean_")), rows)
            spins = _spins(rows)
            fields, margins = _fields(weights, backend.asarray(self._vector("intercept_")), spins)
            n_moves = max(1, _WORK_PER_STEP // (len(weights) * min(len(rows), _ROWS)))
            for first in range(0, len(rows), _ROWS):
                state = [each[first : first + _ROWS] for each in (spins, fields, free)]
                made = n_moves
                while made == n_moves:
                    counts = backend.steps("boltzmann.coupling").descend(
                        weights, margins, *state, n_moves
                    )
                    made = int(counts.max())
            return origin.give_back(((spins + 1) / 2).astype(np.float32))

    @contextmanager
    def _open_on_data(self, X: ArrayLike) -> Iterator[tuple[Backend, Array, Array, Origin]]:
        check_is_fitted(self)
        rows, origin = inputs.read_rows(self, X, reset=False)
        weights = inputs.read_parameter(self.weights_, "weights_", (rows.shape[1],) * 2)
        # With other weights, recall could cycle for ever.
        bad = weights != weights.T
        np.fill_diagonal(bad, weights.diagonal() != 0)
        checks.refuse_where(bad, weights, "weights_", "it must be symmetric, with a zero diagonal")
        with inputs.open_backend(self.backend, origin, rows.size) as backend:
            require_memory(backend.xp, 40 * rows.size, f"work on {len(rows):,} samples")
            yield backend, backend.asarray(weights), backend.asarray(rows), origin


def _spins(rows: Array) -> Array:
    return 2 * inputs.unit_values(rows, "X", "binary").astype(np.float64).clip(0, 1) - 1


def _fields(weights: Array, biases: Array, spins: Array) -> tuple[Array, Array]:
    """Return ``W s + b``, and for each unit the gain that rounding cannot account for."""
    xp = arrays.namespace(spins)
    fields, sizes = xp.empty(spins.shape), abs(biases).astype(np.float64)
    for first in range(0, len(weights), _ROWS):
        units = slice(first, first + _ROWS)
        block = weights[units].astype(np.float64)
        fields[:, units] = spins @ block.T + biases[units]
        sizes[units] += abs(block).sum(axis=1)
    return fields, sizes * 2.0**-22
