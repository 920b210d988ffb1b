"""The Numba path for uniform Ising models, against the reference."""

import pytest
from numpy.testing import assert_array_equal

import latticemrf as lm
from latticemrf.backends.numba import threads, trapezoids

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


@pytest.mark.parametrize("n_threads", [1, 2, 3, 64])
@pytest.mark.parametrize("shape", [(1, 70), (2, 6), (7, 9), (46, 70), (3, 40, 8), (2, 131, 5)])
def test_trapezoids_give_the_result_of_whole_sweeps(monkeypatch, shape, n_threads):
    monkeypatch.setattr(trapezoids, "thread_count", lambda: n_threads)
    for module in (threads, trapezoids):
        monkeypatch.setattr(module, "LEAST_SHARE", 1)
    mrf = lm.GridMRF.ising(
        shape, coupling=0.5, field=0.1, periodic=shape[-1] % 2 == shape[-2] % 2 == 0
    )
    expected = lm.sample(mrf, n_sweeps=19, rng=1, backend="numpy", callback=lambda *_: None)
    assert_array_equal(lm.sample(mrf, n_sweeps=19, rng=1, backend="numba"), expected)
    assert_array_equal(lm.sample(mrf, n_sweeps=19, rng=1, backend="numpy"), expected)
