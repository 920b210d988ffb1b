"""The scikit-learn estimator for greedy stacks of RBMs."""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from latticemrf.backends import checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.public_calls import public_methods
from latticemrf.boltzmann import inputs
from latticemrf.boltzmann.conv_rbm import ConvRBM
from latticemrf.boltzmann.rbm import RBM


def _can_give_rows(network: "DeepBeliefNetwork") -> bool:
    first, top = network.layers[0], network.layers[-1]
    return not (
        isinstance(top, ConvRBM) and isinstance(first, ConvRBM) and first.image_shape is None
    )


@public_methods
class DeepBeliefNetwork(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A stack of RBMs, each trained on the features of the one below (Hinton et al. 2006).

    The top layer is an undirected model of its inputs, and each other layer gives the distribution
    of its inputs given its features. ``X`` is what the first layer takes.

    Parameters
    ----------
    layers : sequence of int, RBM or ConvRBM
        From the bottom up. A number stands for an `RBM` with that many hidden units. An `RBM`
        above a `ConvRBM` gets the pooled maps as flat rows.
    random_state : int, RandomState, Generator or None
        It seeds the layers that have no seed of their own.
    backend : {"cuda", "numba", "numpy"} or None
        The backend of the layers that name none. It may be changed after `fit`.

    Attributes
    ----------
    layers_ : list of RBM or ConvRBM
        Fitted copies of the layers.

    References
    ----------
    Hinton, Osindero and Teh, "A fast learning algorithm for deep belief nets", Neural Computation,
    2006.

    Examples
    --------
    >>> from latticemrf.boltzmann import RBM, DeepBeliefNetwork
    >>> network = DeepBeliefNetwork([RBM(4, n_iter=50), RBM(2, n_iter=50)], random_state=0)
    >>> network.fit_transform([[1, 1, 0], [0, 0, 1]]).shape
    (2, 2)
    """

    layers_: list[RBM | ConvRBM]

    def __init__(
        self,
        layers: Sequence[int | RBM | ConvRBM] = (256, 128),
        *,
        random_state: Any = None,
        backend: str | None = None,
    ) -> None:
        self.layers = layers
        self.random_state = random_state
        self.backend = backend

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Train the layers in turn. `y` is ignored."""
        layers = self._new_layers()
        for index, layer in enumerate(layers):
            if index:
                below = self._with_backend(layers[index - 1])
                X = _as_input(below.transform(X), below, layer)
            layers[index] = self._with_backend(layer).fit(X).set_params(backend=layer.backend)
        self.layers_ = layers
        return self

    def transform(self, X: ArrayLike) -> ArrayLike:
        """Return the top layer's features, which are flat rows if `X` is."""
        layers = self._fitted_layers()
        features = layers[0].transform(X)
        is_flat = features.ndim == 2
        for below, layer in itertools.pairwise(layers):
            features = layer.transform(_as_input(features, below, layer))
        return features.reshape(len(features), -1) if is_flat else features

    def inverse_transform(self, X: ArrayLike) -> ArrayLike:
        """Pass the top layer's features down, as means, and return the first layer's inputs."""
        values, first = _down(self._fitted_layers(), X, None), self.layers_[0]
        if isinstance(first, ConvRBM) and first.image_shape is None and values.ndim == 2:
            return values.reshape(-1, *first.image_shape_)
        return values

    def sample(self, n_samples: int = 1, *, n_sweeps: int = 1000, rng: Any = None) -> ArrayLike:
        """Run `n_sweeps` of Gibbs sampling in the top layer, and draw each layer below in turn.

        Below the top, the first layer gives its means and not a draw. Images come back with
        their shape if the first layer is a `ConvRBM`.
        """
        generator, (*below, top) = checks.generator(rng), self._fitted_layers()
        draws = _down(below, top.sample(n_samples, n_sweeps=n_sweeps, rng=generator), generator)
        return draws.reshape(len(draws), *getattr(self.layers_[0], "image_shape_", (-1,)))

    @available_if(_can_give_rows)  # type: ignore[untyped-decorator]
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns that `transform` gives, unless it can give only maps."""
        return super().get_feature_names_out(input_features)

    @property
    def n_features_in_(self) -> int:
        """The number of features that the first layer was fitted to."""
        return self.layers_[0].n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """The names of those features, after fitting to a data frame."""
        return self.layers_[0].feature_names_in_

    def __sklearn_tags__(self) -> Any:
        return inputs.set_sklearn_tags(super().__sklearn_tags__())

    @property
    def _n_features_out(self) -> int:
        top = self.layers_[-1]
        return math.prod(top._pooled_shape) if isinstance(top, ConvRBM) else top._n_features_out

    def _fitted_layers(self) -> list[RBM | ConvRBM]:
        check_is_fitted(self)
        return [self._with_backend(layer) for layer in self.layers_]

    def _with_backend(self, layer: RBM | ConvRBM) -> RBM | ConvRBM:
        """Return a shallow copy that defaults to the network's backend and gives plain arrays."""
        layer = copy.copy(layer)
        layer.backend = layer.backend or self.backend
        if hasattr(layer, "set_output"):
            layer.set_output(transform="default")
        return layer

    def _new_layers(self) -> list[RBM | ConvRBM]:
        if not isinstance(self.layers, list | tuple) or not self.layers:
            raise ValueError(f"layers must be a list of one or more layers, not {self.layers!r}")
        rng = inputs.seeded_generator(self.random_state)
        layers: list[RBM | ConvRBM] = []
        for index, given in enumerate(self.layers):
            if isinstance(given, RBM | ConvRBM):
                layer = clone(given)
            else:
                name = f"layers[{index}], unless an RBM or a ConvRBM,"
                layer = RBM(checks.whole_number(given, name, 1))
            if index and layer.visible != "binary":
                raise ValueError(f"layers[{index}] must have binary inputs: only the first may not")
            on_rows = index and isinstance(layers[-1], RBM)
            if on_rows and isinstance(layer, ConvRBM) and layer.image_shape is None:
                raise ValueError(f"layers[{index}] is above an RBM, so it needs an image_shape")
            seed = int(rng.integers(2**32))
            layer.random_state = seed if layer.random_state is None else layer.random_state
            layers.append(layer)
        return layers


def _as_input(features: ArrayLike, below: RBM | ConvRBM, layer: RBM | ConvRBM) -> ArrayLike:
    if isinstance(layer, RBM):
        shape = tuple(features.shape[1:])
        if isinstance(below, ConvRBM) and len(shape) > 1 and shape != below._pooled_shape:
            raise ValueError(
                f"X's images give maps of shape {shape}, but the RBM above them learned from "
                f"{below._pooled_shape}: pass images of the training size"
            )
        return features.reshape(len(features), -1)
    if isinstance(below, ConvRBM) and features.ndim == 2:
        return features.reshape(-1, *below._pooled_shape)
    return features


def _down(
    layers: Sequence[RBM | ConvRBM], values: ArrayLike, generator: np.random.Generator | None
) -> ArrayLike:
    for depth, layer in enumerate(reversed(layers)):
        if depth and generator is not None:
            values = generator.random(values.shape) < values
        if isinstance(layer, RBM) and (depth or generator is not None):
            values = values.reshape(len(values), -1)
        values = layer.inverse_transform(values)
    return values
