"""The Gaussian Markov random field."""

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.blas import one_blas_thread
from latticemrf.backends.memory import require_memory
from latticemrf.backends.public_calls import public_methods
from latticemrf.backends.selection import Backend, choose_backend
from latticemrf.graphs.gaussian import lattice
from latticemrf.graphs.gaussian.conjugate import Stopping
from latticemrf.graphs.gaussian.precision import Precision, VariableError, check_precision
from latticemrf.graphs.gaussian.unknowns import SMALL, TOO_LARGE, Unknowns, refuse_indefinite
from latticemrf.grid.neighbourhood import (
    Neighbourhood,
)

_DEFAULT_SAMPLES = 64
_MEAN_TOL = 1e-8
# The peak of building the solver and running it, for each variable and each weight.
_BYTES_PER_ENTRY = 100


@dataclass(frozen=True, eq=False)
class GaussianField:
    """A model's arrays, on the host. Channels share the precision and the mask."""

    origin: Origin
    sites: tuple[int, ...]  # (n,) or (H, W)
    channels: tuple[int, ...]  # () or (C,)
    precision: Precision
    information: Array  # (C, n)
    observed: Array  # (n,)
    values: Array  # (C, n), and 0 where not observed

    @functools.cached_property
    def unknowns(self) -> Unknowns:
        return Unknowns(self.precision.submatrix(~self.observed))

    def __getstate__(self) -> dict[str, Any]:
        """Leave the solver out of a pickle, since SuperLU's factors cannot go in one."""
        return {name: value for name, value in vars(self).items() if name != "unknowns"}

    def mean(self, backend: Backend, stopping: Stopping) -> Array:
        free, means = ~self.observed, self.values.copy()
        if free.any():
            right_sides = (self.information + (self.precision.weights @ self.values.T).T)[:, free]
            means[:, free] = self.unknowns.solve(right_sides, backend, stopping)
        return means

    def give_back(self, results: Array) -> ArrayLike:
        """Turn ``(..., C, n)`` into the caller's shape and kind of array."""
        if not np.isfinite(results).all():
            raise ValueError(TOO_LARGE)
        shape = (*results.shape[:-2], *self.sites, *self.channels)
        return self.origin.give_back(np.array(results.swapaxes(-1, -2), order="C").reshape(shape))

    @contextmanager
    def naming_variables_in_errors(self) -> Iterator[None]:
        """Turn a solver's index of an unknown into the caller's pixel or variable."""
        try:
            with one_blas_thread(), np.errstate(over="ignore", under="ignore", invalid="ignore"):
                yield
        except VariableError as error:
            index = int(np.flatnonzero(~self.observed)[error.variable])
            is_image = len(self.sites) == 2
            name = f"pixel {divmod(index, self.sites[-1])}" if is_image else f"variable {index}"
            raise error.kind(error.message.format(name)) from None


@public_methods
class GaussianMRF:
    """A Gaussian in information form: ``p(x) ∝ exp(-x' J x / 2 + h' x)``.

    Use `lattice` for an image. A model never changes, and keeps its solver between queries.
    Results are float64.

    Parameters
    ----------
    precision : sparse matrix or array_like of shape (n, n)
        J, symmetric and positive definite. A singular one, such as a smoothness prior, answers
        no query until `condition` has made it definite.
    information : array_like of shape (n,) or (n, C), optional
        h, which is J times the mean. The default is 0. Channels are independent, and share J.

    Raises
    ------
    ValueError
        If `precision` is not symmetric or has a negative eigenvalue. One that is singular, or
        large and only just indefinite, raises at the first query instead.

    References
    ----------
    Rue and Held, "Gaussian Markov Random Fields: Theory and Applications", Chapman & Hall, 2005.

    Examples
    --------
    >>> from latticemrf.graphs import GaussianMRF
    >>> mrf = GaussianMRF([[2, -1], [-1, 2]], [3, 0])
    >>> mrf.mean().round(6)
    array([2., 1.])
    >>> mrf.condition([4, 0], observed=[True, False]).variances().round(6)
    array([0. , 0.5])
    """

    def __init__(self, precision: ArrayLike, information: ArrayLike | None = None) -> None:
        checked, origin = check_precision(precision)
        size = len(checked)
        vector, given = arrays.take_in(
            np.zeros(size) if information is None else information, "information"
        )
        if vector.shape[:1] != (size,) or vector.ndim > 2 or not vector.size:
            raise ValueError(
                f"information must have shape ({size},) or ({size}, C), not {vector.shape}"
            )
        vector = lattice.on_host(vector, "information", vector.shape)
        checks.require_finite(vector, "information")
        rows = vector.reshape(size, -1).T
        self._field = _unobserved(
            _first_non_numpy(given, origin), (size,), vector.shape[1:], checked, rows
        )
        with self._field.naming_variables_in_errors():
            refuse_indefinite(checked)

    @classmethod
    def lattice(
        cls,
        shape: Sequence[int],
        *,
        smoothness: float = 1.0,
        weights: Sequence[ArrayLike] | None = None,
        data: ArrayLike | None = None,
        data_precision: ArrayLike | None = None,
        connectivity: int = 4,
        periodic: bool = False,
    ) -> Self:
        """Return the field on an image's pixels with ``p(x) ∝ exp(-E(x))``, where::

            2 E(x) = smoothness * sum_(p,q) w_pq (x_p - x_q)**2
                     + sum_p data_precision_p (x_p - data_p)**2

        With no data it is improper until it is conditioned.

        Parameters
        ----------
        shape : (H, W) or (H, W, C)
            The shape of the results. Channels are independent, and share all precisions.
        smoothness : float
            The precision of the difference along an edge of weight 1.
        weights : tuple of arrays, optional
            As for `GridMRF`, with no batch, and at least 0. The default is 1.
        data : array_like of shape `shape`, optional
            Noisy measurements, which may be NaN where `data_precision` is 0. The default is 0.
        data_precision : float or array_like of shape (H, W), optional
            1 / the variance of the noise. The default is 1 with `data`, and 0 without.
        connectivity : {4, 8}
            The number of neighbours.
        periodic : bool
            Whether the grid wraps around.

        Examples
        --------
        >>> from latticemrf.graphs import GaussianMRF
        >>> GaussianMRF.lattice((1, 4)).condition([[1, float("nan"), float("nan"), 4]]).mean()
        array([[1., 2., 3., 4.]])
        """
        shape = lattice.check_shape(shape)
        smoothness = checks.positive_number(smoothness, "smoothness")
        neighbourhood = Neighbourhood.of(connectivity)
        periodic = checks.flag(periodic, "periodic")
        n_bytes = (
            shape[0] * shape[1] * (40 * neighbourhood.n_directions + 32 * math.prod(shape[2:]))
        )
        require_memory(np, n_bytes, f"a lattice of shape {shape}")
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            edges = lattice.edge_weights(
                shape[0], shape[1], weights, smoothness, neighbourhood, periodic
            )
            excess, information = lattice.data_terms(shape, data, data_precision)
            precision = Precision.network(edges, excess)
        checks.require_finite(precision.diagonal.reshape(shape[:2]), "the total precision")
        checks.require_finite(information.T.reshape(shape), "data times data_precision")
        given = data, data_precision, None if weights is None else next(iter(weights))
        origin = _first_non_numpy(
            *(arrays.take_in(each, "data")[1] for each in given if each is not None)
        )
        return cls._of(_unobserved(origin, shape[:2], shape[2:], precision, information))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of x."""
        return self._field.sites + self._field.channels

    def __repr__(self) -> str:
        return f"<GaussianMRF of shape {self.shape}, {self._field.observed.sum():,} observed>"

    def condition(self, values: ArrayLike, observed: ArrayLike | None = None) -> Self:
        """Return the model given that ``x[observed] = values[observed]``.

        It keeps its shape: observed variables take their values, with variance 0. Earlier
        observations stay, unless these replace them.

        Parameters
        ----------
        values : array_like of shape `shape`
            What is not observed is ignored, and may be NaN.
        observed : array_like of bool, of shape `shape` without the channels, optional
            True, 1 or 255 where the value is known. The default is where `values` is not NaN.
            It may have the channels too, if they agree.
        """
        field = self._field
        origin = _first_non_numpy(arrays.take_in(values, "values")[1], field.origin)
        values = lattice.on_host(values, "values", self.shape)
        if observed is None:
            mask = ~np.isnan(values).reshape(*field.sites, -1).all(axis=-1)
        else:
            mask = lattice.read_observed(observed, field.sites, field.channels)
        values = lattice.known_values(values, mask, "values", "where it is observed")
        values, mask = np.where(mask.ravel(), values, field.values), mask.ravel() | field.observed
        return self._of(replace(field, origin=origin, observed=mask, values=values))

    def mean(
        self, *, tol: float = _MEAN_TOL, max_iter: int = 500, backend: str | None = None
    ) -> ArrayLike:
        """Return the mean, ``J^-1 h``, which is also the likeliest x. It has shape `shape`.

        Parameters
        ----------
        tol : float
            The bound on an iterative solver's estimate of each error, relative to the largest
            value. For a lattice, that is measured from the best constant in each connected region.
            Where J has mixed signs or negative row sums, x_i is first scaled by ``sqrt(J_ii)``.
        max_iter : int
            The most iterations of one solve.
        backend : {"cuda", "numba", "numpy"}, optional
            Where the iterations run.

        Raises
        ------
        ValueError
            If the precision of the unobserved variables is not positive definite.
        RuntimeError
            If the solver does not converge.

        References
        ----------
        Hestenes and Stiefel, "Methods of conjugate gradients for solving linear systems", Journal
        of Research of the National Bureau of Standards, 1952.

        Notay, "An aggregation-based algebraic multigrid method", Electronic Transactions on
        Numerical Analysis, 2010.
        """
        with self._call(tol, max_iter, backend) as (chosen, stopping):
            return self._field.give_back(self._field.mean(chosen, stopping))

    def sample(
        self,
        n_samples: int | None = None,
        *,
        rng: Any = None,
        tol: float = 1e-6,
        max_iter: int = 500,
        progress: bool = False,
        backend: str | None = None,
    ) -> ArrayLike:
        """Draw exact, independent samples: the mean plus ``J^-1 e``, where ``cov(e) = J``.

        Each costs one solve per channel.

        Parameters
        ----------
        n_samples : int, optional
            If given, the result has shape ``(n_samples, *shape)``, and otherwise `shape`.
        rng : int or numpy.random.Generator, optional
            A seed gives the same samples on every backend, to within `tol`.
        tol, max_iter, backend
            As for `mean`. The error of the random part is relative to each variable's spread.
        progress : bool
            Whether to draw a bar.

        References
        ----------
        Papandreou and Yuille, "Gaussian sampling by local perturbations", NeurIPS 2010.
        """
        field, rng, progress = self._field, checks.generator(rng), checks.flag(progress, "progress")
        count = 1 if n_samples is None else checks.whole_number(n_samples, "n_samples")
        require_memory(np, 17 * count * field.values.size, f"n_samples={count:,}")
        with self._call(tol, max_iter, backend) as (chosen, stopping):
            mean = field.mean(chosen, stopping._replace(tol=min(stopping.tol, _MEAN_TOL)))
            rows, free = np.tile(mean, (count, 1)), ~field.observed
            if free.any():
                for at, block in field.unknowns.draws(len(rows), rng, chosen, stopping, progress):
                    rows[at, free] += arrays.to_host(block)
            samples = rows.reshape(count, *field.values.shape)
            return field.give_back(samples[0] if n_samples is None else samples)

    def variances(
        self,
        n_samples: int | None = None,
        *,
        rng: Any = None,
        tol: float | None = None,
        max_iter: int = 500,
        progress: bool = False,
        backend: str | None = None,
    ) -> ArrayLike:
        """Return the marginal variances, the diagonal of ``J^-1``, in shape `shape`.

        An estimate is ``1 / J_ii`` plus the variance, over samples, of the mean of x_i given its
        neighbours (Rao-Blackwellisation). It is unbiased, and for a true variance v its standard
        error is ``(v - 1 / J_ii) * sqrt(2 / n_samples)``: under 18% of v for 64 samples.

        Parameters
        ----------
        n_samples : int, optional
            Estimate from this many samples. The default is exact for up to 4,096 unobserved
            variables or pixels, and 64 samples for more.
        rng, tol, max_iter, progress, backend
            As for `sample`. The default `tol` is 1e-8 if exact, and 1e-3 for an estimate.

        References
        ----------
        Sidén, Lindgren, Bolin and Villani, "Efficient covariance approximations for large sparse
        precision matrices", Journal of Computational and Graphical Statistics, 2018.
        """
        field, rng, progress = self._field, checks.generator(rng), checks.flag(progress, "progress")
        count = _DEFAULT_SAMPLES if n_samples is None else n_samples
        count = checks.whole_number(count, "n_samples", least=1)
        variances, free = np.zeros(field.values.shape), ~field.observed
        is_exact = n_samples is None and 0 < free.sum() <= SMALL
        if tol is None:
            tol = 1e-8 if is_exact else 1e-3
        with self._call(tol, max_iter, backend) as (chosen, stopping):
            if is_exact:
                variances[:, free] = field.unknowns.exact_variances(chosen, stopping, progress)
            elif free.any():
                draws = field.unknowns.draws(count, rng, chosen, stopping, progress)
                variances[:, free] = field.unknowns.estimated_variances(draws, chosen)
            return field.give_back(variances)

    @classmethod
    def _of(cls, field: GaussianField) -> Self:
        model = cls.__new__(cls)
        model._field = field
        return model

    @contextmanager
    def _call(
        self, tol: float, max_iter: int, name: str | None
    ) -> Iterator[tuple[Backend, Stopping]]:
        field = self._field
        tol, max_iter = (
            checks.positive_number(tol, "tol"),
            checks.whole_number(max_iter, "max_iter", 1),
        )
        if tol >= 1:
            raise ValueError(f"tol is relative, so it must be under 1, not {tol}")
        backend = choose_backend(name, field.origin, int((~field.observed).sum()))
        entries = field.values.size + field.precision.weights.nnz
        for xp in {np, backend.xp}:
            with backend.activate():
                require_memory(xp, _BYTES_PER_ENTRY * entries, "solving this GaussianMRF")
        with backend.activate(), field.naming_variables_in_errors():
            yield backend, Stopping(tol, max_iter)


def _unobserved(
    origin: Origin,
    sites: tuple[int, ...],
    channels: tuple[int, ...],
    precision: Precision,
    rows: Array,
) -> GaussianField:
    nothing = np.zeros(len(precision), bool), np.zeros(rows.shape)
    return GaussianField(origin, sites, channels, precision, rows, *nothing)


def _first_non_numpy(*origins: Origin) -> Origin:
    """Return the first origin that is not NumPy, if there is one."""
    return next((origin for origin in origins if origin.library != "numpy"), Origin())
