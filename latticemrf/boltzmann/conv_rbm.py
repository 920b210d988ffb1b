"""The scikit-learn estimator for convolutional restricted Boltzmann machines."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.convolution import Filters, Wanted
from latticemrf.backends.memory import require_memory
from latticemrf.backends.units import Stream
from latticemrf.boltzmann import inputs, standardising
from latticemrf.boltzmann.conv_starting import default_rate, first_parameters
from latticemrf.boltzmann.convolutional import Convolutional, Learner
from latticemrf.boltzmann.training import Schedule, all_or_nothing, train

_LEAST_UPDATES = 2000
_BLOCK_ACTIVITY = 0.1
# Images are worked on in groups of about this many values.
_GROUP_VALUES = 1 << 24


class ConvRBM(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A convolutional RBM with probabilistic max-pooling (Lee et al. 2009).

    Filter k has a binary detection unit ``h[p, k]`` at each place p where it fits in the image,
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
        As for `RBM`. A gradient is the mean over the places that share its parameter, and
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

    Examples
    --------
    >>> import numpy as np
    >>> from latticemrf.boltzmann import ConvRBM
    >>> model = ConvRBM(4, filter_size=3, n_iter=5, random_state=0).fit(np.eye(8)[None])
    >>> model.transform(np.zeros((2, 12, 30))).shape
    (2, 5, 14, 4)
    """

    components_: Array
    intercept_hidden_: Array
    intercept_visible_: Array
    mean_: Array
    scale_: Array
    image_shape_: tuple[int, ...]
    n_iter_: int
    _gaussian: bool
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
        sides = _sides(size if np.ndim(size) else (size, size), "filter_size", (2,))
        self._pool = checks.whole_number(self.pool_size, "pool_size", 1, 1 << 15)
        self._gaussian = inputs.one_of(self.visible, "visible", inputs.VISIBLE_UNITS) == "gaussian"
        persistent = inputs.one_of(self.algorithm, "algorithm", ("pcd", "cd")) == "pcd"
        n_steps, sparsity = checks.whole_number(self.n_steps, "n_steps", 1), self._sparsity()
        given, origin = arrays.take_in(X, "X")
        images = self._as_images(given, sides)
        shape = (*sides, images.shape[3], n_filters)
        batch_size = min(checks.whole_number(self.batch_size, "batch_size", 1), len(images))
        rng = inputs.seeded_generator(self.random_state)
        with inputs.open_backend(self.backend, origin, images.size * n_filters) as backend:
            n_bytes = 16 * batch_size * _values_an_image(images.shape, shape)
            require_memory(backend.xp, n_bytes, f"a batch of {batch_size} images")
            data = self._first_data(backend.asarray(images))
            centre = arrays.to_host(data.mean(axis=(0, 1, 2), dtype=np.float64))
            rate = default_rate(data, centre, shape, self._pool, rng, gaussian=self._gaussian)
            schedule = Schedule.of(self, len(data), default_rate=rate, least_updates=_LEAST_UPDATES)
            activity = sparsity[0] if sparsity else _BLOCK_ACTIVITY / self._pool**2
            start = first_parameters(
                shape, centre, activity, self._pool, rng, gaussian=self._gaussian
            )
            weights, hidden, visible, centre = (
                backend.asarray(each.astype(np.float32)) for each in (*start, centre)
            )
            filters = Filters(weights, hidden, self._pool)
            model = Convolutional(backend, filters, visible, self._gaussian)
            learner = Learner(model, centre, Stream(rng), persistent, n_steps, sparsity)
            train("ConvRBM", data, schedule, rng, learner.learn, model.parameters)
            weights, self.intercept_hidden_, self.intercept_visible_ = map(
                arrays.to_host, model.parameters
            )
        self.image_shape_, self.n_iter_ = self._image_shape(given), schedule.n_iter
        self.components_ = np.moveaxis(weights, 3, 0).copy()
        return self

    def transform(self, X: ArrayLike) -> ArrayLike:
        """Return the probability that each block has a unit on, ``1 - 1 / (1 + sum exp(I))``.

        The shape is ``(N, ceil((H - rows + 1) / pool_size), ceil(... columns ...), K)``.
        """
        with self._given(X) as (model, images, given, origin):
            pooled = _by_groups(model, images, lambda x: model.infer(x, Wanted.POOLED).pooled)
            return origin.give_back(pooled.reshape(len(given), -1) if given.ndim == 2 else pooled)

    def inverse_transform(self, X: ArrayLike) -> ArrayLike:
        """Return the pixels' means when each block's probability is shared among its units.

        `X` is shaped as `transform` gives it. The images have the training size if that gives
        this shape, and else the largest size that does.
        """
        check_is_fitted(self)
        given, origin = arrays.take_in(X, "X")
        with self._open(origin, given.size) as model:
            filters, xp, usual = model.filters, model.backend.xp, self._pooled_shape
            is_flat = given.shape[1:] == (math.prod(usual),)
            pooled = given.reshape(-1, *usual) if is_flat else given
            if pooled.ndim != 4 or pooled.shape[3] != usual[2] or not pooled.size:
                raise ValueError(
                    f"X must have shape (N, rows, columns, {usual[2]}) or (N, {math.prod(usual)}), "
                    f"not {given.shape}"
                )
            sides = [self._pool * side for side in pooled.shape[1:3]]
            if pooled.shape[1:] == usual:
                sides = list(filters.map_shape((1, *self.image_shape_))[1:3])
            shape = filters.images_shape((len(pooled), *sides))
            self._require_room(model, shape)
            rows, columns = (np.arange(side) // self._pool for side in sides)
            sizes = np.outer(np.bincount(rows)[rows], np.bincount(columns)[columns])
            shares, rows, columns = map(xp.asarray, (np.float32(1 / sizes), rows, columns))

            def down(blocks: Array) -> Array:
                return model.visible(blocks[:, rows][:, :, columns] * shares[..., None])

            pooled = model.backend.asarray(inputs.unit_values(pooled, "X", "binary"))
            images = self._as_trained(_by_groups(model, pooled, down, shape))
            return origin.give_back(images.reshape(len(images), -1) if is_flat else images)

    def reconstruct(self, X: ArrayLike) -> ArrayLike:
        """Return the pixels' means given the detection units' means, in the shape of `X`."""
        with self._given(X) as (model, images, given, origin):
            means = _by_groups(
                model, images, lambda x: model.visible(model.infer(x, Wanted.MEANS).means)
            )
            return origin.give_back(self._as_trained(means).reshape(given.shape))

    def free_energy(self, X: ArrayLike) -> ArrayLike:
        """Return ``F(v) = -log sum_h exp(-E(v, h))`` for each image, in float64."""
        with self._given(X) as (model, images, _, origin):
            return origin.give_back(_by_groups(model, images, model.free_energy))

    def sample(self, n_samples: int = 1, *, n_sweeps: int = 1000, rng: Any = None) -> ArrayLike:
        """Return images ``(n_samples, *image_shape_)`` from Gibbs chains that start at noise."""
        check_is_fitted(self)
        shape = (checks.whole_number(n_samples, "n_samples", 1), *self.image_shape_)
        n_sweeps, stream = checks.whole_number(n_sweeps, "n_sweeps"), Stream(checks.generator(rng))
        with self._open(Origin(), math.prod(shape) * len(self.components_)) as model:
            self._require_room(model, shape, at_once=n_samples)
            silent = model.backend.xp.zeros(model.filters.map_shape(shape), np.uint8)
            images = model.sweep(model.visible(silent, stream), n_sweeps, stream)
            return arrays.to_host(self._as_trained(images))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def _pooled_shape(self) -> tuple[int, ...]:
        """The shape of the features of one training image."""
        return Filters(*self._parameters[:2], self._pool).pooled_shape((1, *self.image_shape_))[1:]

    @property
    def _parameters(self) -> tuple[Array, Array, Array]:
        """W, c and b, which users may have replaced, in the form that compiled steps trust."""
        shape = (None, None, None, len(self.mean_))
        weights = inputs.read_parameter(self.components_, "components_", shape)
        return (
            np.moveaxis(weights, 0, 3).copy(),
            inputs.read_parameter(self.intercept_hidden_, "intercept_hidden_", weights.shape[:1]),
            inputs.read_parameter(self.intercept_visible_, "intercept_visible_", shape[3:]),
        )

    def _sparsity(self) -> tuple[float, float] | None:
        target, most = self.sparsity_target, 1 / self._pool**2
        weight = inputs.number_within(self.sparsity_weight, "sparsity_weight", 0)
        if target is None:
            return None
        if isinstance(target, str):
            inputs.one_of(target, "sparsity_target, if a string,", ("auto",))
            return _BLOCK_ACTIVITY * most, weight
        target = checks.positive_number(target, "sparsity_target")
        if target >= most:
            raise ValueError(
                f"sparsity_target must be below {most:g}, as a block has at most one unit on, "
                f"not {target:g}"
            )
        return target, weight

    def _image_shape(self, given: Array) -> tuple[int, ...]:
        if given.ndim in (3, 4):
            return tuple(given.shape[1:])
        if given.ndim != 2 or self.image_shape is None:
            raise ValueError(
                f"X must have shape (N, H, W) or (N, H, W, C), not {given.shape}: add an axis to "
                "one image, or set image_shape for flat rows"
            )
        shape = _sides(self.image_shape, "image_shape", (2, 3))
        if math.prod(shape) != given.shape[1]:
            raise ValueError(f"X has {given.shape[1]} features, but image_shape is {shape}")
        return shape

    def _as_images(self, given: Array, sides: tuple[int, ...]) -> Array:
        shape = (*self._image_shape(given), 1)[:3]
        if not given.size:
            raise ValueError(f"X is empty: its shape is {given.shape}")
        if shape[0] < sides[0] or shape[1] < sides[1]:
            raise ValueError(
                f"X's images are {shape[0]} by {shape[1]}, which is smaller than the filters, "
                f"{sides[0]} by {sides[1]}. Channels come last."
            )
        return given.reshape(-1, *shape)

    def _first_data(self, images: Array) -> Array:
        channels = images.shape[3]
        self.mean_, self.scale_ = np.zeros(channels), np.ones(channels)
        if self._gaussian:
            inputs.require_unit_range(images, "X", "gaussian")
            self.mean_, self.scale_ = standardising.moments(images.reshape(-1, channels))
        return self._standardised(images)

    def _standardised(self, images: Array) -> Array:
        if not self._gaussian:
            return inputs.unit_values(images, "X", "binary")
        return standardising.standardised(images, "X", self.mean_, self.scale_)

    def _as_trained(self, images: Array) -> Array:
        """Undo the standardising, and drop a channel axis that the training images lacked."""
        if self._gaussian:
            images = standardising.unstandardised(images, self.mean_, self.scale_)
        return images[..., 0] if len(self.image_shape_) == 2 else images

    @contextmanager
    def _open(self, origin: Origin, size: int) -> Iterator[Convolutional]:
        with inputs.open_backend(self.backend, origin, size) as backend:
            weights, hidden, visible = map(backend.asarray, self._parameters)
            filters = Filters(weights, hidden, self._pool)
            yield Convolutional(backend, filters, visible, self._gaussian)

    @contextmanager
    def _given(self, X: ArrayLike) -> Iterator[tuple[Convolutional, Array, Array, Origin]]:
        check_is_fitted(self)
        given, origin = arrays.take_in(X, "X")
        with self._open(origin, given.size * len(self.components_)) as model:
            images = self._as_images(given, model.filters.weights.shape)
            if images.shape[3] != len(self.mean_):
                raise ValueError(
                    f"X has {images.shape[3]} channels on its last axis, "
                    f"but this ConvRBM was trained on {len(self.mean_)}"
                )
            self._require_room(model, images.shape)
            yield model, self._standardised(model.backend.asarray(images)), given, origin

    def _require_room(self, model: Convolutional, shape: tuple[int, ...], at_once: int = 1) -> None:
        results = math.prod(model.filters.pooled_shape(shape)) + math.prod(shape)
        work = at_once * _values_an_image(shape, model.filters.weights.shape)
        require_memory(model.backend.xp, 8 * (results + work), f"work on images of shape {shape}")


def _sides(value: Any, name: str, lengths: tuple[int, ...]) -> tuple[int, ...]:
    if np.ndim(value) != 1 or len(value) not in lengths:
        raise ValueError(f"{name} must have {' or '.join(map(str, lengths))} sides, not {value!r}")
    return tuple(checks.whole_number(side, name, 1) for side in value)


def _values_an_image(images_shape: tuple[int, ...], weights_shape: tuple[int, ...]) -> int:
    """Count an image's detection units and patches."""
    return math.prod(images_shape[1:3]) * (weights_shape[3] + math.prod(weights_shape[:3]))


def _by_groups(
    model: Convolutional,
    items: Array,
    work: Callable[[Array], Array],
    images_shape: tuple[int, ...] | None = None,
) -> Array:
    values = _values_an_image(images_shape or items.shape, model.filters.weights.shape)
    size = max(1, _GROUP_VALUES // values)
    parts = [work(items[first : first + size]) for first in range(0, len(items), size)]
    return parts[0] if len(parts) == 1 else model.backend.xp.concatenate(parts)
