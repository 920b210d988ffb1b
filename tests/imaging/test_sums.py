"""Sums by group are near the exact ones, and the same in any order."""

import math

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from latticemrf.imaging.sums import group_sums


def test_the_order_of_the_terms_does_not_matter():
    rng = np.random.default_rng(0)
    groups, values = rng.integers(3, size=900), rng.uniform(-1, 1, 900)
    sums = group_sums(groups, values, 4, 900)
    assert_array_equal(sums, group_sums(groups[::-1], values[::-1], 4, 900))
    assert_allclose(sums, [math.fsum(values[groups == k]) for k in range(4)], rtol=0, atol=1e-10)
