"""The scikit-learn estimator for convolutional restricted Boltzmann machines."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.convolution import Draw, Filters, Wanted
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import Backend
from latticemrf.backends.units import Stream, Update
from latticemrf.boltzmann import inputs
from latticemrf.boltzmann.training import Schedule, train

_PIECE = 1 << 22  # values of patches and units that are worked on at once


class ConvRBM(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A convolutional RBM with probabilistic max-pooling (Lee et al. 2009), trained by CD-1.

    ``E = -sum_k h_k.(W_k * v + c_k) - b.v``, plus ``|v|^2 / 2`` for Gaussian units, which need
    standardised data. At most one unit h_k is on in a block; blocks at far edges may be smaller.
    ``X`` is ``(N, H, W)`` or ``(N, H, W, C)``, or flat rows of `image_shape`.

    Parameters
    ----------
    n_components, filter_size, pool_size : int
        The number of filters, their side, and the side of a pooling block.
    image_shape : tuple or None
        ``(H, W)`` or ``(H, W, C)`` of flat rows. Flat rows give flat features.

    The other parameters are those of `RBM`. The sparsity target is that of a pooling unit.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, filter_size, filter_size, C)
    intercept_hidden_, intercept_visible_ : ndarray of shapes (n_components,) and (C,)
    """

    def __init__(
        self,
        n_components: int = 32,
        *,
        filter_size: int = 7,
        pool_size: int = 2,
        image_shape: tuple[int, ...] | None = None,
        visible: str = "binary",
        learning_rate: float | None = None,
        learning_rate_decay: float = 1.0,
        momentum: float = 0.5,
        weight_decay: float = 1e-4,
        sparsity_target: float | None = 0.05,
        sparsity_weight: float = 5.0,
        batch_size: int = 16,
        n_iter: int | None = None,
        random_state: Any = None,
        backend: str | None = None,
        progress: bool = False,
    ) -> None:
        self.n_components = n_components
        self.filter_size = filter_size
        self.pool_size = pool_size
        self.image_shape = image_shape
        self.visible = visible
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

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn the filters from `X`, starting afresh. `y` is ignored."""
        count, side, pool = (
            checks.whole_number(getattr(self, name), name, 1)
            for name in ("n_components", "filter_size", "pool_size")
        )
        visible = inputs.one_of(self.visible, "visible", inputs.VISIBLE_UNITS)
        images, origin, _ = self._read(X, side, visible)
        taps, gaussian = (side, side, images.shape[3]), visible == "gaussian"
        rate = (2.5 if gaussian else 50) / max(49, math.prod(taps))
        schedule = Schedule.of(
            self, len(images), default_rate=rate, least_updates=3000, least_epochs=2
        )
        target, pull = (
            self.sparsity_target,
            inputs.number_within(self.sparsity_weight, "sparsity_weight", 0),
        )
        if target is not None:
            target = inputs.number_within(target, "sparsity_target", 0, 1) / pool**2
        rng = inputs.seeded_generator(self.random_state)
        with inputs.open_backend(self.backend, origin, images.size) as backend:
            size = schedule.batch_size * math.prod(images.shape[1:3]) * (count + math.prod(taps))
            require_memory(backend.xp, 16 * size + 32 * count * math.prod(taps), "a minibatch")
            steps, units, images = (
                backend.convolution_steps,
                backend.unit_steps,
                backend.asarray(images),
            )
            mean = arrays.to_host(images.mean(axis=(0, 1, 2), dtype=np.float64))
            on = mean.clip(1e-3, 1 - 1e-3)
            start = (
                rng.normal(0, 0.01, (*taps, count)),
                np.full(count, math.log(target or 0.05)),
                mean if gaussian else np.log(on / (1 - on)),
            )
            parameters = [backend.asarray(each.astype(np.float32)) for each in start]
            velocities, stream = [backend.xp.zeros_like(each) for each in parameters], Stream(rng)
            filters = Filters(parameters[0], parameters[1], pool)
            draw_visible = units.draw_gaussian if gaussian else units.draw_binary

            def learn(batch: Array, update: Update) -> None:
                up = steps.infer(
                    batch, filters, Wanted.MEANS | Wanted.STATES, Draw(*stream.take()[:2])
                )
                down = backend.xp.ascontiguousarray(
                    steps.project(up.states, filters).reshape(len(batch), -1)
                )
                bias = backend.xp.tile(parameters[2], down.shape[1] // taps[2])
                drawn = draw_visible(down, bias, stream.take()).reshape(batch.shape)
                products, totals = steps.correlations(batch, up.means)
                free = steps.correlations(drawn, steps.infer(drawn, filters, Wanted.MEANS).means)
                places = up.means.size // count
                by_bias = (totals - free[1]) / places
                if target is not None:
                    by_bias += pull * (target - totals / places)
                gradients = (
                    (products - free[0]) / places,
                    by_bias,
                    (batch - drawn).mean(axis=(0, 1, 2)),
                )
                updates = update, update.undecayed, update.undecayed
                for own, velocity, gradient, step in zip(
                    parameters, velocities, gradients, updates, strict=True
                ):
                    units.ascend(own, velocity, backend.xp.ascontiguousarray(gradient), step)

            train("ConvRBM", images, schedule, rng, learn, parameters)
            weights, self.intercept_hidden_, self.intercept_visible_ = map(
                arrays.to_host, parameters
            )
        self.components_ = weights.transpose(3, 0, 1, 2).copy()
        self.n_iter_, self._pool, self._visible = schedule.n_iter, pool, visible
        return self

    def transform(self, X: ArrayLike) -> ArrayLike:
        """Return the pooling units' means, ``(N, block rows, block columns, n_components)``."""
        check_is_fitted(self)
        images, origin, flat = self._read(X, self.components_.shape[1], self._visible)
        if images.shape[3] != self.components_.shape[3]:
            raise ValueError(f"X has {images.shape[3]} channels, not {self.components_.shape[3]}")
        with self._open(origin, images.size) as (backend, filters):
            shape, (side, _, channels, count) = (
                filters.pooled_shape(images.shape),
                filters.weights.shape,
            )
            require_memory(backend.xp, 4 * math.prod(shape), "the pooled maps")
            pooled, pool = backend.xp.empty(shape, np.float32), filters.pool
            rows = max(1, _PIECE // (pool * images.shape[2] * (side**2 * channels + count)))
            items = max(1, rows // shape[1])
            for first in range(0, shape[0], items):
                for top in range(0, shape[1], rows):
                    band = images[
                        first : first + items, top * pool : (top + rows) * pool + side - 1
                    ]
                    found = backend.convolution_steps.infer(
                        backend.asarray(band), filters, Wanted.POOLED
                    )
                    pooled[first : first + items, top : top + rows] = found.pooled
            return origin.give_back(pooled.reshape(len(pooled), -1) if flat else pooled)

    @contextmanager
    def _open(self, origin: Origin, size: int) -> Iterator[tuple[Backend, Filters]]:
        weights = inputs.read_parameter(self.components_, "components_", (None,) * 4)
        biases = inputs.read_parameter(self.intercept_hidden_, "intercept_hidden_", (len(weights),))
        with inputs.open_backend(self.backend, origin, size) as backend:
            table = backend.asarray(weights.transpose(1, 2, 3, 0).copy())
            yield backend, Filters(table, backend.asarray(biases), self._pool)

    def _read(self, X: ArrayLike, side: int, visible: str) -> tuple[Array, Origin, bool]:
        images, origin = arrays.take_in(X, "X")
        images, flat = inputs.unit_values(images, "X", visible), images.ndim == 2
        if flat and self.image_shape is not None and images.shape[1] == math.prod(self.image_shape):
            images = images.reshape(len(images), *self.image_shape)
        if images.ndim not in (3, 4) or not images.size or min(images.shape[1:3]) < side:
            raise ValueError(
                f"X must be images (N, H, W[, C]) with sides of at least {side}, or flat rows of "
                f"image_shape={self.image_shape}, not of shape {images.shape}"
            )
        return images.reshape(*images.shape[:3], -1), origin, flat
