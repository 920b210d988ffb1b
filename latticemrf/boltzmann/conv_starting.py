"""Where a convolutional RBM's training starts. `shape` is the weights', with the filters last."""

import math

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array

_WEIGHT_DEVIATION = 0.01
_N_PATCHES = 256


def default_rate(
    data: Array,
    centre: Array,
    shape: tuple[int, ...],
    pool: int,
    rng: np.random.Generator,
    *,
    gaussian: bool,
) -> float:
    """Return a rate at which the direction in which patches vary most stays stable.

    It also falls with the number of units that can be on above a pixel, since each moves it.
    """
    (n_images, height, width), (rows, columns) = data.shape[:3], shape[:2]
    corners = rng.integers([n_images, height - rows + 1, width - columns + 1], size=(_N_PATCHES, 3))
    item, y, x = corners.T[..., None, None]
    index = item, y + np.arange(rows)[:, None], x + np.arange(columns)
    patches = arrays.to_host(data[tuple(arrays.beside(each, data) for each in index)]) - centre
    variance = float(np.linalg.norm(patches.reshape(_N_PATCHES, -1), 2)) ** 2 / _N_PATCHES
    if gaussian:
        # Standardised pixels have a mean square of 1. Far less means that the patches missed
        # rare bright ones, whose variance may all lie in one direction.
        variance += max(0, 1 - 2 * float(np.square(patches).mean())) * patches[0].size
    rate = 3 / max(variance, 3) if gaussian else 10 / max(variance, 2)
    return rate * min(1, 600 * pool**2 / (rows * columns * shape[3]))


def first_parameters(
    shape: tuple[int, ...],
    centre: Array,
    activity: float,
    pool: int,
    rng: np.random.Generator,
    *,
    gaussian: bool,
) -> tuple[Array, Array, Array]:
    """Return small random filters, and the biases that give these mean pixels and activity."""
    weights, rates = _WEIGHT_DEVIATION * rng.standard_normal(shape), centre.clip(0.001, 0.999)
    hidden = math.log(activity / (1 - activity * pool**2)) - centre @ weights.sum(axis=(0, 1))
    return weights, hidden, centre if gaussian else np.log(rates / (1 - rates))
