"""The geometry of the permutohedral lattice (Adams, Baek and Davis, 2010), for all backends.

A pixel has d features: its column, its row, its slice in a volume, then any channels; or only
channels. In the basis of the lattice's own axes, the vertices are the integer points in d
dimensions. Each unit cube is cut into simplices, one for each order of the coordinates. A pixel's
position is computed in fixed-point integers, so all backends build exactly the same lattice::

    c[k] = rint(float64(feature[k]) * feature_scales(sigmas)[k])
    position[j] = sum(c[j:]) - j * c[j - 1] + d * c[d - 1]
    cell, fraction = divmod(position, 2 ** FRACTION_BITS)

Corner 0 is the cell. Each next corner is one step further along the axis with the next largest
fraction, and the lower axis goes first in a tie. Its weight is that fraction minus the next.

A vertex is identified by a 64-bit code: its coordinates times `axis_codes`, summed modulo 2 ** 64.
So codes cannot overflow however small the sigmas, and a neighbour's code is one addition away.
Two vertices share a code with a chance of about 2 ** -64, and then merely pool their values.
"""

import functools
from collections.abc import Sequence

import numpy as np

from latticemrf.backends.arrays import Array

FRACTION_BITS = 20
MAX_CHANNELS = 32
# With features below 2 ** 31, this keeps every position within int64.
LEAST_SIGMA = 0.01
# Probabilities are raised to this, so that a hard mask can change. It is pydensecrf's value.
LEAST_PROBABILITY = 1e-5


def feature_scales(sigmas: Sequence[float]) -> Array:
    """Return the float64 factor of each feature, which gives the blur these widths."""
    k = np.arange(len(sigmas))
    return 2.0**FRACTION_BITS * np.sqrt(2 / 3 / ((k + 1) * (k + 2))) / np.asarray(sigmas)


def position_slopes(sigmas: Sequence[float]) -> Array:
    """Return ``d position[j] / d feature[k]`` at ``[k, j]``, with positions in cells."""
    d = len(sigmas)
    slopes = np.tri(d) - np.diag(np.arange(1.0, d), 1)
    slopes[-1] += d
    return slopes * feature_scales(sigmas)[:, None] / 2**FRACTION_BITS


@functools.cache
def axis_codes(n_features: int) -> Array:
    """Return the int64 code of a step along each of the d + 1 axes, in the order of the blur.

    The last axis is minus the sum of the others.
    """
    codes = _random_codes()[1 : n_features + 1]
    return np.append(codes, -codes.sum(keepdims=True))


def item_code() -> int:
    """Return what each item of a batch adds to its codes, where items share one table."""
    return int(_random_codes()[0])


@functools.cache
def _random_codes() -> Array:
    return np.random.PCG64(0).random_raw(MAX_CHANNELS + 4).view(np.int64) | 1
