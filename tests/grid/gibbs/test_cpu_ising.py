"""The Numba path for uniform Ising models, against the reference."""

import pytest
from numpy.testing import assert_array_equal

import latticemrf as lm

# Around one span of 32 sites a half row, and around a chunk of 256 random numbers.
WIDTHS = [1, 2, 3, 64, 65, 66, 67, 68, 130, 512, 513, 514, 578, 1090]


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(("coupling", "field"), [(0.44, 0.0), (-0.3, 0.2), (500.0, -700.0)])
def test_samples_equal_the_references(width, coupling, field):
    for height, periodic in ((1, False), (5, False), (2, True), (4, True)):
        if not (periodic and width % 2):
            mrf = lm.GridMRF.ising(
                (height, width), coupling=coupling, field=field, periodic=periodic
            )
            found, expected = (
                lm.sample(mrf, n_sweeps=3, temperature=1.3, rng=width, backend=backend)
                for backend in ("numba", "numpy")
            )
            assert_array_equal(found, expected)


@pytest.mark.parametrize("width", [1, 5, 64, 65, 66, 580])
def test_samples_of_volumes_equal_the_references(width):
    for sides, periodic in (((1, 3), False), ((3, 1), False), ((3, 4), False), ((4, 2), True)):
        if not (periodic and width % 2):
            options = {"coupling": 0.2, "field": 0.1, "connectivity": 6, "periodic": periodic}
            mrf = lm.GridMRF.ising((2, *sides, width), **options)
            found, expected = (
                lm.sample(mrf, n_sweeps=3, rng=width, backend=backend)
                for backend in ("numba", "numpy")
            )
            assert_array_equal(found, expected)
