"""The scikit-learn estimator for restricted Boltzmann machines."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.memory import require_memory
from latticemrf.backends.public_calls import public_methods
from latticemrf.boltzmann import annealing, inputs, partition
from latticemrf.boltzmann.bipartite import Bipartite
from latticemrf.boltzmann.layer import Layer
from latticemrf.boltzmann.partition import PartitionEstimate
from latticemrf.boltzmann.rbm_training import ResumeState, TrainedRBM, require_room, train_rbm
from latticemrf.boltzmann.training import all_or_nothing
from latticemrf.boltzmann.units.settings import RandomStream

_N_CHAINS, _N_TEMPERATURES = 128, 10_000


@public_methods
class RBM(Layer):
    """A restricted Boltzmann machine, with binary hidden units h.

    ``P(v, h) = exp(-E(v, h)) / Z``, where for binary and for Gaussian visible units::

        E = -b.v - c.h - h.W v
        E = |z - b|^2 / 2 - c.h - h.W z,    z = (v - mean_) / scale_

    ``X`` has shape ``(n_samples, n_features)``. Binary units take values from 0 to 1, and Gaussian
    ones data of any scale. Work is in float32.

    Parameters
    ----------
    n_components : int
        The number of hidden units.
    visible : {"binary", "gaussian"}
        The kind of visible unit.
    algorithm : {"pcd", "cd"}
        Persistent contrastive divergence keeps its chains from one update to the next. Plain CD
        starts them at the data, which gives better reconstructions and a worse likelihood.
    n_steps : int
        The Gibbs sweeps in an update: the k of CD-k.
    learning_rate : float or None
        The first step size. None chooses it from the kind and the number of units.
    learning_rate_decay : float
        The share of the rate that `fit` has taken off by its end, linearly. 0 keeps it constant.
    momentum : float
        From 0 to below 1. Steps follow a running mean of the gradients that keeps this share of its
        past, so it does not change their size.
    weight_decay : float
        The weight of the penalty ``|W|^2 / 2`` against the mean log-likelihood.
    sparsity_target : float or None
        The mean activity to pull each hidden unit towards.
    sparsity_weight : float
        The strength of that pull: a bias's gradient gains this times the shortfall.
    batch_size : int
        The samples in a minibatch, and the number of persistent chains.
    n_iter : int or None
        The passes over the data. None is 10, or enough for 3,000 updates if that is more.
    random_state : int, RandomState, Generator or None
        It seeds training, and `score`.
    backend : {"cuda", "numba", "numpy"} or None
    progress : bool
        Draw a bar while training and while estimating log Z.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        W.
    intercept_hidden_ : ndarray of shape (n_components,)
        c.
    intercept_visible_ : ndarray of shape (n_features,)
        b.
    mean_, scale_ : ndarray of shape (n_features,)
        The mean and standard deviation of the first data that Gaussian units saw. They are 0 and 1
        for binary units.
    h_samples_ : ndarray of shape (n_chains, n_components)
        The hidden states of the persistent chains.
    n_iter_ : int
        The passes that were run.

    References
    ----------
    Hinton, "Training products of experts by minimizing contrastive divergence", Neural Computation,
    2002.

    Tieleman, "Training restricted Boltzmann machines using approximations to the likelihood
    gradient", ICML 2008.

    Montavon and Müller, "Deep Boltzmann machines and the centering trick", in Neural Networks:
    Tricks of the Trade, 2012.

    Examples
    --------
    >>> from latticemrf.boltzmann import RBM
    >>> X = [[1, 1, 0, 0], [0, 0, 1, 1]]
    >>> rbm = RBM(n_components=3, random_state=0).fit(X)
    >>> rbm.complete([[1, 0, 0, 0]], missing=[False, True, False, True], rng=0).round()
    array([[1., 1., 0., 0.]], dtype=float32)
    """

    h_samples_: Array
    n_features_in_: int
    _resume_state: ResumeState | None  # None until it has seen data

    def __init__(
        self,
        n_components: int = 256,
        *,
        visible: str = "binary",
        algorithm: str = "pcd",
        n_steps: int = 1,
        learning_rate: float | None = None,
        learning_rate_decay: float = 1.0,
        momentum: float = 0.0,
        weight_decay: float = 1e-4,
        sparsity_target: float | None = None,
        sparsity_weight: float = 5.0,
        batch_size: int = 100,
        n_iter: int | None = None,
        random_state: Any = None,
        backend: str | None = None,
        progress: bool = False,
    ) -> None:
        self.n_components = n_components
        self.visible = visible
        self.algorithm = algorithm
        self.n_steps = n_steps
        self.learning_rate = learning_rate
        self.learning_rate_decay = learning_rate_decay
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.sparsity_target = sparsity_target
        self.sparsity_weight = sparsity_weight
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.random_state = random_state
        self.backend = backend
        self.progress = progress

    @classmethod
    def from_parameters(
        cls,
        components: ArrayLike,
        intercept_hidden: ArrayLike,
        intercept_visible: ArrayLike,
        **options: Any,
    ) -> Self:
        """Return a fitted RBM with these W, c and b. Its Gaussian units have variance 1.

        `components` has shape ``(n_components, n_features)``. `options` go to the constructor.
        """
        weights = inputs.read_parameter(components, "components", (None, None))
        n_hidden, n_visible = weights.shape
        rbm = cls(n_hidden, **options)
        rbm._gaussian = rbm._wants_gaussian()
        rbm.components_ = weights
        rbm.intercept_hidden_ = inputs.read_parameter(
            intercept_hidden, "intercept_hidden", (n_hidden,)
        )
        rbm.intercept_visible_ = inputs.read_parameter(
            intercept_visible, "intercept_visible", (n_visible,)
        )
        rbm.mean_, rbm.scale_ = np.zeros(n_visible), np.ones(n_visible)
        rbm.h_samples_ = np.zeros((0, n_hidden), np.float32)
        rbm.n_features_in_, rbm.n_iter_, rbm._resume_state = n_visible, 0, None
        return rbm

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn the parameters from `X`, starting afresh. `y` is ignored.

        Raises
        ------
        ValueError
            If training diverges.
        """
        self.__dict__.pop("components_", None)
        return self._train(X, one_pass=False)

    @all_or_nothing
    def partial_fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Make one more pass over `X` in minibatches, at the undecayed `learning_rate`."""
        return self._train(X, one_pass=True)

    def transform(self, X: ArrayLike) -> ArrayLike:
        """Return ``P(h_j = 1 | v)``, of shape ``(n_samples, n_components)``."""
        with self._open_on_data(X) as (model, visible, origin):
            return origin.give_back(model.hidden_means(visible))

    def inverse_transform(self, X: ArrayLike) -> ArrayLike:
        """Return ``E[v | h]`` for hidden values `X` of shape ``(n_samples, n_components)``."""
        check_is_fitted(self)
        hidden, origin = arrays.take_in(X, "X")
        if hidden.ndim != 2 or hidden.shape[1] != len(self.components_):
            wanted = f"(n_samples, {len(self.components_)})"
            raise ValueError(f"X must have shape {wanted}, one column per unit, not {hidden.shape}")
        hidden = inputs.unit_values(hidden, "X", "binary")
        with self._open(origin, len(hidden)) as model:
            means = model.visible_means(model.backend.asarray(hidden))
            return origin.give_back(self._unstandardised(means))

    def reconstruct(self, X: ArrayLike) -> ArrayLike:
        """Return ``inverse_transform(transform(X))``."""
        with self._open_on_data(X) as (model, visible, origin):
            means = model.visible_means(model.hidden_means(visible))
            return origin.give_back(self._unstandardised(means))

    def sample(
        self,
        n_samples: int | None = None,
        *,
        n_sweeps: int = 1000,
        init: ArrayLike | None = None,
        rng: Any = None,
    ) -> ArrayLike:
        """Return the visible states ``(n_samples, n_features)`` of independent Gibbs chains.

        Chains start at the rows of `init`. Without it there are `n_samples`, by default 1, which
        spend the first half of their `n_sweeps` in annealing from independent units.
        """
        n_sweeps, stream = (
            checks.whole_number(n_sweeps, "n_sweeps"),
            RandomStream(checks.generator(rng)),
        )
        if init is not None:
            with self._open_on_data(init, "init") as (model, visible, origin):
                if n_samples not in (None, len(visible)):
                    raise ValueError(f"n_samples is {n_samples}, but init has {len(visible)} rows")
                visible = model.sweep(visible.copy(), n_sweeps, stream)
                return origin.give_back(self._unstandardised(visible))
        n_samples = checks.whole_number(1 if n_samples is None else n_samples, "n_samples", 1)
        with self._open(Origin(), n_samples) as model:
            base = annealing.base_bias(model, stream)
            visible, _ = annealing.anneal(model, base, n_samples, n_sweeps // 2, stream)
            visible = model.sweep(visible, n_sweeps - n_sweeps // 2, stream)
            return arrays.to_host(self._unstandardised(visible))

    def complete(
        self, X: ArrayLike, missing: ArrayLike, *, n_sweeps: int = 200, rng: Any = None
    ) -> ArrayLike:
        """Return `X` with its missing values replaced by ``E[v_i | the known values]``.

        `missing` is True where a value is unknown, and broadcasts to `X`, which may hold anything
        there, NaN included. The means are taken over the last half of `n_sweeps` Gibbs sweeps.
        """
        check_is_fitted(self)
        n_sweeps = checks.whole_number(n_sweeps, "n_sweeps", 1)
        rows, origin = inputs.read_rows(self, X, reset=False)
        with self._open(origin, len(rows)) as model:
            xp, rows = model.backend.xp, model.backend.asarray(rows)
            mask = inputs.read_mask(missing, "missing", rows)
            known = xp.where(mask, xp.asarray(self.mean_), rows)
            stream = RandomStream(checks.generator(rng))
            means = model.complete(self._standardised(known), mask, n_sweeps, stream)
            whole = xp.where(mask, self._unstandardised(means), known)
            return origin.give_back(whole.astype(np.float32, order="C"))

    def free_energy(self, X: ArrayLike) -> ArrayLike:
        """Return ``F(v) = -log sum_h exp(-E(v, h))`` for each sample, in float64."""
        with self._open_on_data(X) as (model, visible, origin):
            return origin.give_back(model.free_energy(visible))

    def estimate_log_partition(
        self, *, n_chains: int = _N_CHAINS, n_temperatures: int = _N_TEMPERATURES, rng: Any = None
    ) -> PartitionEstimate:
        """Return log Z with its error.

        It is exact if a binary layer has at most 20 units. Otherwise `n_chains` chains are annealed
        from independent units through `n_temperatures` steps, with one Gibbs sweep each. Too few
        steps tend to underestimate Z, and so to flatter the likelihood.

        References
        ----------
        Neal, "Annealed importance sampling", Statistics and Computing, 2001.

        Salakhutdinov and Murray, "On the quantitative analysis of deep belief networks", ICML 2008.
        """
        n_chains = checks.whole_number(n_chains, "n_chains", 2)
        n_temperatures = checks.whole_number(n_temperatures, "n_temperatures", 1)
        stream, progress = (
            RandomStream(checks.generator(rng)),
            checks.flag(self.progress, "progress"),
        )
        with self._open(Origin(), n_chains) as model:
            found = partition.estimate(model, n_chains, n_temperatures, stream, progress)
        total = found.log_partition + float(np.log(self.scale_).sum())
        return dataclasses.replace(found, log_partition=total)

    def log_partition(
        self, *, n_chains: int = _N_CHAINS, n_temperatures: int = _N_TEMPERATURES, rng: Any = None
    ) -> float:
        """Return log Z alone, as `estimate_log_partition` finds it."""
        found = self.estimate_log_partition(
            n_chains=n_chains, n_temperatures=n_temperatures, rng=rng
        )
        return found.log_partition

    def log_likelihood(
        self, X: ArrayLike, *, log_partition: float | None = None, rng: Any = None
    ) -> ArrayLike:
        """Return ``log P(v) = -F(v) - log Z`` for each sample.

        Unless `log_partition` is given, each call finds it anew with the method's defaults.
        """
        energies = self.free_energy(X)
        if log_partition is None:
            log_partition = self.log_partition(rng=rng)
        with arrays.device_of(energies):
            return -energies - checks.real_number(log_partition, "log_partition")

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """Return the mean of `log_likelihood`, seeded by `random_state`. `y` is ignored."""
        values = self.log_likelihood(X, rng=inputs.seeded_generator(self.random_state))
        with arrays.device_of(values):
            return float(values.mean())

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _train(self, X: ArrayLike, *, one_pass: bool) -> Self:
        fresh, gaussian = not self.__sklearn_is_fitted__(), self._wants_gaussian()
        n_hidden = checks.whole_number(self.n_components, "n_components", 1)
        if not fresh and (n_hidden, gaussian) != (len(self.components_), self._gaussian):
            raise ValueError("n_components or visible has changed since training began: call fit")
        rows, origin = inputs.read_rows(self, X, reset=fresh)
        past = None
        if not fresh:
            past = TrainedRBM(self._parameters, self.h_samples_, self._resume_state, self.n_iter_)
        with inputs.open_backend(self.backend, origin, rows.size) as backend:
            require_room(self, backend, rows.shape)
            rows = backend.asarray(rows)
            if fresh:
                self._learn_units(rows)
            data = self._standardised(rows)
            trained = train_rbm(self, backend, data, past, gaussian=gaussian, one_pass=one_pass)
        parameters, self.h_samples_, self._resume_state, self.n_iter_ = trained
        self.components_, self.intercept_hidden_, self.intercept_visible_ = parameters
        return self

    @property
    def _parameters(self) -> tuple[Array, Array, Array]:
        """W, c and b, which users may have replaced, checked, since compiled steps do not check."""
        shape = (len(self.components_), self.n_features_in_)
        return (
            inputs.read_parameter(self.components_, "components_", shape),
            inputs.read_parameter(self.intercept_hidden_, "intercept_hidden_", shape[:1]),
            inputs.read_parameter(self.intercept_visible_, "intercept_visible_", shape[1:]),
        )

    @contextmanager
    def _open(self, origin: Origin, n_rows: int) -> Iterator[Bipartite]:
        check_is_fitted(self)
        parameters = self._parameters
        n_values = n_rows * sum(parameters[0].shape)
        with inputs.open_backend(self.backend, origin, n_values) as backend:
            require_memory(backend.xp, 8 * n_values, f"work on {n_rows:,} samples")
            weights, hidden_bias, visible_bias = map(backend.asarray, parameters)
            yield Bipartite(backend, weights, hidden_bias, visible_bias, self._gaussian)

    @contextmanager
    def _open_on_data(
        self, X: ArrayLike, name: str = "X"
    ) -> Iterator[tuple[Bipartite, Array, Origin]]:
        check_is_fitted(self)
        rows, origin = inputs.read_rows(self, X, reset=False)
        with self._open(origin, len(rows)) as model:
            yield model, self._standardised(model.backend.asarray(rows), name), origin
