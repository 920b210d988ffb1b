"""Bands that run ahead of each other give the result of whole sweeps in turn."""

from functools import partial
from itertools import product

import pytest
from numpy.testing import assert_array_equal

import latticemrf as lm
from latticemrf.backends.cpu import threads
from latticemrf.grid.gibbs.cpu import trapezoids
from tests.cases import make_case
from tests.grid.solvers import assert_same

IMAGES = [(1, 70), (2, 6), (7, 9), (46, 70), (3, 40, 8), (2, 131, 5)]
VOLUMES = [(1, 9, 5), (26, 4, 6), (2, 19, 3, 5)]


@pytest.mark.parametrize("n_threads", [1, 2, 3, 64])
@pytest.mark.parametrize(
    ("shape", "connectivity"), [*product(IMAGES, [4, 8]), *product(VOLUMES, [6, 26])]
)
@pytest.mark.parametrize("form", ["ising", "binary", "potts"])
def test_unwatched_sweeps_equal_watched_ones(monkeypatch, form, shape, connectivity, n_threads):
    periodic = shape[-1] % 2 == shape[-2] % 2 == 0
    options = {"connectivity": connectivity, "periodic": periodic}
    if form == "ising":
        mrf = lm.GridMRF.ising(shape, coupling=2 / connectivity, field=0.1, **options)
    else:
        mrf = make_case(form, shape, strength=4 / connectivity, **options).mrf()
    expected = lm.sample(mrf, n_sweeps=19, rng=1, backend="numba", callback=lambda *_: None)
    run = partial(lm.simulate, mrf, n_sweeps=9, burn_in=0, rng=1, backend="numba")
    record = run()
    monkeypatch.setattr(trapezoids, "thread_count", lambda: n_threads)
    for module in (threads, trapezoids):
        monkeypatch.setattr(module, "LEAST_SHARE", 1)
    assert_array_equal(lm.sample(mrf, n_sweeps=19, rng=1, backend="numba"), expected)
    assert_same(run(), record)
