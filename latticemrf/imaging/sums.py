"""Sums that round in the same way on the host and on a GPU."""

from collections.abc import Iterable

import numpy as np

from latticemrf.backends.arrays import Array


def sum_in_order(terms: Iterable[Array]) -> Array:
    """Add a few arrays, such as an image's channels, from the first to the last."""
    rest = iter(terms)
    total = next(rest).copy()
    for term in rest:
        total += term
    return total


def squared_norms(values: Array, axis: int) -> Array:
    """Sum the squares along a short axis. CuPy's `einsum` would multiply tiny matrices."""
    first, *rest = np.moveaxis(values, axis, 0)
    total = first * first
    for plane in rest:
        total += plane * plane
    return total


def group_sums(groups: Array, values: Array, n_groups: int, limit: float) -> Array:
    """Return each group's float64 sum, whose partial sums should stay below `limit` in size.

    A GPU adds in any order. So the values are first rounded to ``limit / 2**52``, or a little more,
    which makes every sum exact.
    """
    shift = 1.5 * 2.0 ** int(np.ceil(np.log2(limit)))
    return np.bincount(groups, (values.astype(np.float64, copy=False) + shift) - shift, n_groups)
