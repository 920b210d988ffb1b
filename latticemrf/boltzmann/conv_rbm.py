"""The scikit-learn estimator for convolutional restricted Boltzmann machines."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.public_calls import public_methods
from latticemrf.boltzmann import inputs
from latticemrf.boltzmann.conv_training import require_batch, train_conv_rbm
from latticemrf.boltzmann.convolution.filters import Filters, Request
from latticemrf.boltzmann.convolutional import Convolutional
from latticemrf.boltzmann.images import (
    as_images,
    by_groups,
    read_images,
    read_sides,
    require_room,
    single_image_shape,
)
from latticemrf.boltzmann.layer import Layer
from latticemrf.boltzmann.training import all_or_nothing
from latticemrf.boltzmann.units.settings import RandomStream


@public_methods
class ConvRBM(Layer):
    """A convolutional RBM with probabilistic max-pooling (Lee et al. 2009).

    Filter k has a binary detection unit ``h[p, k]`` at each position p where it fits in the image,
    with the input ``I[p, k] = c[k] + (W[k] correlated with v)[p]``. At most one unit is on in each
    block of `pool_size` by `pool_size`. For binary and for Gaussian pixels::

        E = -sum b v - sum h I
        E = |z - b|^2 / 2 - sum h I,    with z = (v - mean_) / scale_ in place of v

    ``X`` is images, ``(N, H, W)`` or ``(N, H, W, C)``, of any size that the filters fit in. With
    `image_shape` it may also be flat rows, and results are then flat rows too.

    Parameters
    ----------
    n_components : int
        The number of filters, K.
    filter_size : int or (int, int)
        A filter's rows and columns.
    pool_size : int
        The side of a block. Blocks start at the top left, so the last ones may be smaller.
    visible : {"binary", "gaussian"}
        Binary pixels take values from 0 to 1, and Gaussian ones data of any scale.
    image_shape : (H, W), (H, W, C) or None
        The shape of the image in a flat row.
    algorithm, n_steps, learning_rate, learning_rate_decay, momentum, weight_decay
        As for `RBM`. A gradient is the mean over the positions that share its parameter, and
        a rate of None is chosen from the variance of the images' patches.
    sparsity_target : float, "auto" or None
        The mean activity to pull each filter's units towards, which must be below
        ``1 / pool_size**2``. "auto" is a tenth of that.
    sparsity_weight, batch_size, random_state, backend, progress
        As for `RBM`.
    n_iter : int or None
        The passes over the data. None is 10, or enough for 2,000 updates if that is more.

    Attributes
    ----------
    components_ : ndarray of shape (K, rows, columns, C)
        W.
    intercept_hidden_ : ndarray of shape (K,)
        c.
    intercept_visible_, mean_, scale_ : ndarray of shape (C,)
        b, and each channel's mean and deviation, which are 0 and 1 for binary pixels.
    image_shape_ : tuple
        ``(H, W)`` or ``(H, W, C)`` of the training images.
    n_iter_ : int
        The passes that were run.

    References
    ----------
    Lee, Grosse, Ranganath and Ng, "Convolutional deep belief networks for scalable unsupervised
    learning of hierarchical representations", ICML 2009.

    Examples
    --------
    >>> import numpy as np
    >>> from latticemrf.boltzmann import ConvRBM
    >>> model = ConvRBM(4, filter_size=3, n_iter=5, random_state=0).fit(np.eye(8)[None])
    >>> model.transform(np.zeros((2, 12, 30))).shape
    (2, 5, 14, 4)
    """

    image_shape_: tuple[int, ...]
    _pool: int

    def __init__(
        self,
        n_components: int = 32,
        *,
        filter_size: int | tuple[int, int] = 7,
        pool_size: int = 2,
        visible: str = "binary",
        image_shape: tuple[int, ...] | None = None,
        algorithm: str = "pcd",
        n_steps: int = 1,
        learning_rate: float | None = None,
        learning_rate_decay: float = 1.0,
        momentum: float = 0.0,
        weight_decay: float = 1e-4,
        sparsity_target: float | str | None = "auto",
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
        self.visible = visible
        self.image_shape = image_shape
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

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn the filters from `X`. `y` is ignored. Divergence raises `ValueError`."""
        n_filters = checks.whole_number(self.n_components, "n_components", 1)
        size = self.filter_size
        sides = read_sides(size if np.ndim(size) else (size, size), "filter_size", (2,))
        self._pool = checks.whole_number(self.pool_size, "pool_size", 1, 1 << 15)
        given, origin = read_images(self, X, reset=True)
        images = as_images(given, self.image_shape, sides)
        shape = (*sides, images.shape[3], n_filters)
        with inputs.open_backend(self.backend, origin, images.size * n_filters) as backend:
            require_batch(self, backend, images.shape, shape)
            images = backend.asarray(images)
            self._learn_units(images)
            model, self.n_iter_ = train_conv_rbm(
                self,
                backend,
                self._standardised(images),
                shape,
                self._pool,
                gaussian=self._gaussian,
            )
            learned = map(arrays.to_host, model.parameters)
            weights, self.intercept_hidden_, self.intercept_visible_ = learned
        self.image_shape_ = single_image_shape(given, self.image_shape)
        self.components_ = np.moveaxis(weights, 3, 0).copy()
        return self

    def transform(self, X: ArrayLike) -> ArrayLike:
        """Return the probability that each block has a unit on, ``1 - 1 / (1 + sum exp(I))``.

        The shape is ``(N, ceil((H - rows + 1) / pool_size), ceil(... columns ...), K)``.
        """
        with self._open_on_data(X) as (model, images, given, origin):
            pooled = by_groups(model, images, lambda x: model.infer(x, Request.POOLED).pooled)
            return origin.give_back(pooled.reshape(len(given), -1) if given.ndim == 2 else pooled)

    def inverse_transform(self, X: ArrayLike) -> ArrayLike:
        """Return the pixels' means when each block's probability is shared among its units.

        `X` is shaped as `transform` gives it. The images have the training size if that gives
        this shape, and else the largest size that does.
        """
        check_is_fitted(self)
        given, origin = arrays.take_in(X, "X")
        with self._open(origin, given.size) as model:
            filters, xp, trained_shape = model.filters, model.backend.xp, self._pooled_shape
            is_flat = given.shape[1:] == (math.prod(trained_shape),)
            pooled = given.reshape(-1, *trained_shape) if is_flat else given
            if pooled.ndim != 4 or pooled.shape[3] != trained_shape[2] or not pooled.size:
                raise ValueError(
                    f"X must have shape (N, rows, columns, {trained_shape[2]}) or "
                    f"(N, {math.prod(trained_shape)}), not {given.shape}"
                )
            sides = [self._pool * side for side in pooled.shape[1:3]]
            if pooled.shape[1:] == trained_shape:
                sides = list(filters.map_shape((1, *self.image_shape_))[1:3])
            shape = filters.images_shape((len(pooled), *sides))
            require_room(model, shape)
            rows, columns = (np.arange(side) // self._pool for side in sides)
            sizes = np.outer(np.bincount(rows)[rows], np.bincount(columns)[columns])
            shares, rows, columns = map(xp.asarray, (np.float32(1 / sizes), rows, columns))

            def down(blocks: Array) -> Array:
                return model.visible(blocks[:, rows][:, :, columns] * shares[..., None])

            pooled = model.backend.asarray(inputs.unit_values(pooled, "X", "binary"))
            images = self._as_trained(by_groups(model, pooled, down, shape))
            return origin.give_back(images.reshape(len(images), -1) if is_flat else images)

    def reconstruct(self, X: ArrayLike) -> ArrayLike:
        """Return the pixels' means given the detection units' means, in the shape of `X`."""
        with self._open_on_data(X) as (model, images, given, origin):
            means = by_groups(
                model, images, lambda x: model.visible(model.infer(x, Request.MEANS).means)
            )
            return origin.give_back(self._as_trained(means).reshape(given.shape))

    def free_energy(self, X: ArrayLike) -> ArrayLike:
        """Return ``F(v) = -log sum_h exp(-E(v, h))`` for each image, in float64."""
        with self._open_on_data(X) as (model, images, _, origin):
            return origin.give_back(by_groups(model, images, model.free_energy))

    def sample(self, n_samples: int = 1, *, n_sweeps: int = 1000, rng: Any = None) -> ArrayLike:
        """Return images ``(n_samples, *image_shape_)`` from Gibbs chains that start at noise."""
        check_is_fitted(self)
        shape = (checks.whole_number(n_samples, "n_samples", 1), *self.image_shape_)
        n_sweeps, stream = (
            checks.whole_number(n_sweeps, "n_sweeps"),
            RandomStream(checks.generator(rng)),
        )
        with self._open(Origin(), math.prod(shape) * len(self.components_)) as model:
            require_room(model, shape, at_once=n_samples)
            all_off = model.backend.xp.zeros(model.filters.map_shape(shape), np.uint8)
            images = model.sweep(model.visible(all_off, stream), n_sweeps, stream)
            return arrays.to_host(self._as_trained(images))

    @available_if(lambda self: self.image_shape is not None)  # type: ignore[untyped-decorator]
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns that `transform` gives for flat rows. It needs `image_shape`."""
        return super().get_feature_names_out(input_features)

    @property
    def _n_features_out(self) -> int:
        return math.prod(self._pooled_shape_of(read_sides(self.image_shape, "image_shape", (2, 3))))

    @property
    def _pooled_shape(self) -> tuple[int, ...]:
        """The shape of the features of one training image."""
        return self._pooled_shape_of(self.image_shape_)

    def _pooled_shape_of(self, image_shape: tuple[int, ...]) -> tuple[int, ...]:
        return Filters(*self._parameters[:2], self._pool).pooled_shape((1, *image_shape))[1:]

    @property
    def _parameters(self) -> tuple[Array, Array, Array]:
        """W, c and b, which users may have replaced, checked, since compiled steps do not check."""
        shape = (None, None, None, len(self.mean_))
        weights = inputs.read_parameter(self.components_, "components_", shape)
        return (
            np.moveaxis(weights, 0, 3).copy(),
            inputs.read_parameter(self.intercept_hidden_, "intercept_hidden_", weights.shape[:1]),
            inputs.read_parameter(self.intercept_visible_, "intercept_visible_", shape[3:]),
        )

    def _as_trained(self, images: Array) -> Array:
        """Undo the standardising, and drop a channel axis that the training images lacked."""
        images = self._unstandardised(images)
        return images[..., 0] if len(self.image_shape_) == 2 else images

    @contextmanager
    def _open(self, origin: Origin, size: int) -> Iterator[Convolutional]:
        with inputs.open_backend(self.backend, origin, size) as backend:
            weights, hidden, visible = map(backend.asarray, self._parameters)
            filters = Filters(weights, hidden, self._pool)
            yield Convolutional(backend, filters, visible, self._gaussian)

    @contextmanager
    def _open_on_data(self, X: ArrayLike) -> Iterator[tuple[Convolutional, Array, Array, Origin]]:
        check_is_fitted(self)
        given, origin = read_images(self, X, reset=False)
        with self._open(origin, given.size * len(self.components_)) as model:
            images = as_images(given, self.image_shape, model.filters.weights.shape)
            if images.shape[3] != len(self.mean_):
                raise ValueError(
                    f"X has {images.shape[3]} channels on its last axis, "
                    f"but this ConvRBM was trained on {len(self.mean_)}"
                )
            require_room(model, images.shape)
            yield model, self._standardised(model.backend.asarray(images)), given, origin
