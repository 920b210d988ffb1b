"""The scikit-learn estimator for Boltzmann machines of any connectivity."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.memory import require_memory
from latticemrf.backends.public_calls import public_methods
from latticemrf.boltzmann import inputs
from latticemrf.boltzmann.network import BoltzmannNetwork, every_pair, read_symmetric
from latticemrf.boltzmann.training import Schedule, all_or_nothing, train
from latticemrf.boltzmann.units.settings import RandomStream, Update

_LEAST_UPDATES = 2000
_N_CHAINS = 96
_MEAN_FIELD_SWEEPS = 30
_WEIGHT_DEVIATION = 0.05


@public_methods
class BoltzmannMachine(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Binary units with any symmetric links, some of them hidden.

    The states s, visible units first, have the probability ``exp(s.W s / 2 + b.s) / Z``. Training
    follows ``<s_i s_j> with the data clamped - <s_i s_j> running freely``, where both come from
    Gibbs sampling, and the free chains persist.

    ``X`` has shape ``(n_samples, n_features)`` and values from 0 to 1.

    Parameters
    ----------
    n_components : int
        The number of hidden units, which may be 0.
    connectivity : dense or sparse array of shape (n_units, n_units), optional
        Symmetric, and not 0 where two units are linked. The diagonal is ignored. By default
        every pair is linked.
    n_steps : int
        The Gibbs sweeps of each phase in an update.
    learning_rate : float or None
        The first step size. None is 0.5, and less if a unit has more than 16 links.
    learning_rate_decay, momentum, weight_decay, batch_size, random_state, backend, progress
        As for `RBM`.
    n_iter : int or None
        The passes over the data. None is 10, or enough for 2,000 updates if that is more.

    Attributes
    ----------
    weights_ : scipy.sparse.csr_array of shape (n_units, n_units)
        W.
    intercept_ : ndarray of shape (n_units,)
        b.
    n_iter_ : int
        The passes that were run.

    References
    ----------
    Ackley, Hinton and Sejnowski, "A learning algorithm for Boltzmann machines", Cognitive Science,
    1985.

    Examples
    --------
    >>> from latticemrf.boltzmann import BoltzmannMachine
    >>> machine = BoltzmannMachine(0, n_iter=200, random_state=0).fit([[0, 0], [1, 1]])
    >>> machine.complete([[1, 0]], missing=[False, True], rng=0).round()
    array([[1., 1.]], dtype=float32)
    """

    weights_: sparse.csr_array
    intercept_: Array
    n_iter_: int
    n_features_in_: int

    def __init__(
        self,
        n_components: int = 16,
        *,
        connectivity: Any = None,
        n_steps: int = 5,
        learning_rate: float | None = None,
        learning_rate_decay: float = 1.0,
        momentum: float = 0.0,
        weight_decay: float = 1e-4,
        batch_size: int = 100,
        n_iter: int | None = None,
        random_state: Any = None,
        backend: str | None = None,
        progress: bool = False,
    ) -> None:
        self.n_components = n_components
        self.connectivity = connectivity
        self.n_steps = n_steps
        self.learning_rate = learning_rate
        self.learning_rate_decay = learning_rate_decay
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.random_state = random_state
        self.backend = backend
        self.progress = progress

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn W and b from `X`. `y` is ignored. Divergence raises `ValueError`."""
        n_hidden = checks.whole_number(self.n_components, "n_components")
        n_steps = checks.whole_number(self.n_steps, "n_steps", 1)
        rows, origin = inputs.read_rows(self, X, reset=True)
        n_units, rng = rows.shape[1] + n_hidden, inputs.seeded_generator(self.random_state)
        matrix = self._first_weights(n_units, rng)
        rate = 0.5 * (16 / max(16, int(np.diff(matrix.indptr).max()))) ** 0.5
        schedule = Schedule.of(self, len(rows), default_rate=rate, least_updates=_LEAST_UPDATES)
        with inputs.open_backend(self.backend, origin, len(rows) * n_units) as backend:
            xp, stream = backend.xp, RandomStream(rng)
            n_bytes = 64 * matrix.nnz + 32 * (_N_CHAINS + schedule.batch_size) * n_units
            require_memory(xp, n_bytes, f"training {n_units:,} units")
            data = inputs.unit_values(backend.asarray(rows), "X", "binary")
            totals = arrays.to_host(data.sum(axis=0, dtype=np.float64)).clip(0, len(data))
            rates = np.r_[(totals + 0.5) / (len(data) + 1), np.full(n_hidden, 0.5)]
            biases = np.log(rates / (1 - rates)) - matrix @ rates
            network = BoltzmannNetwork.of(backend, matrix, biases.astype(np.float32))
            centre = backend.asarray(rates.astype(np.float32))
            chains = xp.tile(centre, (_N_CHAINS, 1))
            everything, parameters = xp.ones(chains.shape, bool), (network.weights, network.biases)
            velocities = [xp.zeros_like(each) for each in parameters]

            def learn(batch: Array, update: Update) -> None:
                # A small batch is repeated, so that its hidden units are drawn as often.
                copies = max(1, _N_CHAINS // len(batch)) if n_hidden else 1
                clamped, hidden = _with_hidden(xp.tile(batch, (copies, 1)), n_units)
                network.sweep(clamped, hidden, n_steps if n_hidden else 0, stream)
                network.sweep(chains, everything, n_steps, stream)
                gradients = network.gradients(clamped, chains, centre)
                updates = update, update.undecayed
                for step in zip(parameters, velocities, gradients, updates, strict=True):
                    if step[0].size:
                        backend.steps("boltzmann.units").ascend(*step)

            train("BoltzmannMachine", data, schedule, rng, learn, parameters)
            matrix.data, self.intercept_ = map(arrays.to_host, parameters)
        self.n_iter_, self.weights_ = schedule.n_iter, matrix
        return self

    def transform(self, X: ArrayLike) -> ArrayLike:
        """Return mean-field estimates of ``P(h_j = 1 | v)``, ``(n_samples, n_components)``."""
        check_is_fitted(self)
        rows, origin = inputs.read_rows(self, X, reset=False)
        with self._open(origin, len(rows)) as network:
            visible = inputs.unit_values(network.backend.asarray(rows), "X", "binary")
            states, hidden = _with_hidden(visible, len(self.intercept_))
            network.sweep(states, hidden, _MEAN_FIELD_SWEEPS, None)
            return origin.give_back(states[:, self.n_features_in_ :].copy())

    def sample(self, n_samples: int = 1, *, n_sweeps: int = 1000, rng: Any = None) -> ArrayLike:
        """Return the visible states ``(n_samples, n_features)`` of independent Gibbs chains."""
        check_is_fitted(self)
        shape = checks.whole_number(n_samples, "n_samples", 1), len(self.intercept_)
        n_sweeps, generator = checks.whole_number(n_sweeps, "n_sweeps"), checks.generator(rng)
        with self._open(Origin(), n_samples) as network:
            backend = network.backend
            states = backend.asarray(generator.integers(2, size=shape).astype(np.float32))
            network.sweep(states, backend.xp.ones(shape, bool), n_sweeps, RandomStream(generator))
            return arrays.to_host(states[:, : self.n_features_in_].copy())

    def complete(
        self, X: ArrayLike, missing: ArrayLike, *, n_sweeps: int = 200, rng: Any = None
    ) -> ArrayLike:
        """Return `X` with its `missing` values replaced by their means, as `RBM.complete` does."""
        check_is_fitted(self)
        n_sweeps, stream = (
            checks.whole_number(n_sweeps, "n_sweeps", 1),
            RandomStream(checks.generator(rng)),
        )
        rows, origin = inputs.read_rows(self, X, reset=False)
        with self._open(origin, len(rows)) as network:
            xp, rows = network.backend.xp, network.backend.asarray(rows)
            mask, n_kept = inputs.read_mask(missing, "missing", rows), n_sweeps - n_sweeps // 2
            known = inputs.unit_values(xp.where(mask, 0.5, rows), "X", "binary")
            states, free = _with_hidden(known, len(self.intercept_))
            free[:, : rows.shape[1]], total = mask, xp.zeros(rows.shape)
            network.sweep(states, free, n_sweeps // 2, stream)
            for _ in range(n_kept):
                network.sweep(states, free, 1, stream)
                total += states[:, : rows.shape[1]]
            return origin.give_back((total / n_kept).astype(np.float32))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    @property
    def _n_features_out(self) -> int:
        return len(self.intercept_) - self.n_features_in_

    def _first_weights(self, n_units: int, rng: np.random.Generator) -> sparse.csr_array:
        if self.connectivity is None:
            links = every_pair(n_units)
        else:
            links = read_symmetric(self.connectivity, "connectivity", n_units)
        upper = sparse.triu(links, format="csr")
        upper.data = _WEIGHT_DEVIATION * rng.standard_normal(upper.nnz, np.float32)
        upper.data[upper.data == 0] = _WEIGHT_DEVIATION  # a zero would drop its link
        return sparse.csr_array(upper + upper.T)

    @contextmanager
    def _open(self, origin: Origin, n_rows: int) -> Iterator[BoltzmannNetwork]:
        biases = inputs.read_parameter(self.intercept_, "intercept_", (None,))
        matrix = read_symmetric(self.weights_, "weights_", len(biases))
        with inputs.open_backend(self.backend, origin, n_rows * len(biases)) as backend:
            require_memory(backend.xp, 32 * n_rows * len(biases), f"work on {n_rows:,} samples")
            yield BoltzmannNetwork.of(backend, matrix, biases)


def _with_hidden(visible: Array, n_units: int) -> tuple[Array, Array]:
    """Return states with undecided hidden units after `visible`, and a mask of those units."""
    xp, shape = arrays.namespace(visible), (len(visible), n_units)
    states, hidden = xp.full(shape, 0.5, np.float32), xp.ones(shape, bool)
    states[:, : visible.shape[1]], hidden[:, : visible.shape[1]] = visible, False
    return states, hidden
