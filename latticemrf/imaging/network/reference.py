"""The layers of a convolutional network. Every backend offers these names."""

import itertools
from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.backends.pieces import pieces
from latticemrf.imaging.network.filters import Filters

__all__ = ["convolve", "lay_out"]


class _Layer(Filters):
    """Filters whose arrays are on the backend."""


def lay_out(xp: Any, filters: Filters) -> _Layer:
    """Prepare `convolve` for filters on the host. What it returns is the backend's own."""
    weights, biases = xp.asarray(filters.weights), xp.asarray(filters.biases)
    return _Layer(weights, biases, filters.floor, filters.transposed)


def convolve(layer: _Layer, features: Array, addend: Array | None = None) -> Array:
    """Return ``max(biases + correlation of weights and features + addend, floor)``.

    `addend` has the shape of the result. Both have a border of zeros, as `features` has.
    """
    xp, size, stride = namespace(features), len(layer.weights), layer.stride
    result = xp.zeros(layer.output_shape(features), np.float32)
    inner, places = result[1:-1, 1:-1], list(itertools.product(range(size), repeat=2))
    height, width, n_outputs = inner.shape
    source = features if size == 3 else features[1:-1, 1:-1]
    if layer.transposed:
        for y, x in places:
            inner[y::2, x::2] = source @ layer.weights[y, x]
    else:
        matrix = layer.weights.reshape(-1, n_outputs)
        windows = [source[y::stride, x::stride][:height, :width] for y, x in places]
        for rows in pieces(features, (height,), width * len(matrix)):
            inner[rows] = xp.concatenate([window[rows] for window in windows], axis=2) @ matrix
    inner += layer.biases
    if addend is not None:
        inner += addend[1:-1, 1:-1]
    xp.maximum(inner, np.float32(layer.floor), out=inner)
    return result
