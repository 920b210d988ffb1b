"""The uniform Ising model by bit planes: its distribution, and one stream on every backend."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import latticemrf as lm
from latticemrf.grid.gibbs.bit_planes import reference
from latticemrf.grid.gibbs.bit_planes.solver import chances_of
from latticemrf.grid.gibbs.chains import open_chains
from latticemrf.grid.packed.reference.sites import subgrids
from tests import oracle
from tests.grid.clusters.test_sweeps import assert_drawn_from


def start(mrf, backend, temperature=1.0, rng=0):
    options = {"method": "heat_bath", "init": None}
    return open_chains(mrf, backend, temperature=temperature, rng=rng, **options)


def assert_as_the_reference(mrf, backend, rng):
    results = []
    for name in ("numpy", backend):
        with start(mrf, name, [0.9, 1.3], rng) as chains:
            counts, trace = chains.lattice.zeros(), chains.new_trace(2)
            chains.sweep(2, counts, trace)
            results.append([chains.call.give_back(each) for each in (chains.packed, counts, trace)])
    assert_array_equal(results[1][0], results[0][0])
    assert_array_equal(results[1][1], results[0][1])
    assert_allclose(results[1][2], results[0][2], rtol=1e-6)


@pytest.fixture(params=[0, 16], ids=["many blocks", "one block"])
def _blocks(request, monkeypatch):
    monkeypatch.setattr("latticemrf.grid.gibbs.cuda.MAX_TURNS", request.param)
    monkeypatch.setattr("latticemrf.grid.gibbs.bit_planes.cuda._MANY_BLOCKS", 4)


# Around one word of a half row, one vector of eight words, and one piece of 256.
WIDTHS = [1, 2, 3, 62, 63, 64, 65, 66, 67, 130, 511, 512, 513, 514, 578, 16_450]


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("width", WIDTHS)
def test_bits_equal_the_references(width, fast_backend):
    grids = (
        (1, False, 0.44, 0.0),
        (5, False, -0.3, 0.2),
        (2, True, 500.0, -700.0),
        (4, True, 0.4, 0),
    )
    for height, periodic, coupling, field in grids:
        if not (periodic and width % 2):
            options = {"coupling": coupling, "field": field, "periodic": periodic}
            assert_as_the_reference(
                lm.GridMRF.ising((height, width), **options), fast_backend, width
            )


@pytest.mark.parametrize("width", [1, 5, 64, 66, 580])
def test_bits_of_volumes_equal_the_references(width, fast_backend):
    for sides, periodic in (((1, 3), False), ((3, 1), False), ((3, 4), False), ((4, 2), True)):
        if not (periodic and width % 2):
            options = {"coupling": 0.2, "field": 0.1, "connectivity": 6, "periodic": periodic}
            assert_as_the_reference(
                lm.GridMRF.ising((*sides, width), **options), fast_backend, width
            )


@pytest.mark.parametrize("column", [8, 56, 64, 200])
def test_a_tile_draws_what_its_image_does(column, backend):
    whole = lm.GridMRF.ising((5, 15, 301), coupling=0.3, connectivity=6)
    tile = lm.GridMRF.ising((3, 9, 301 - column), coupling=0.3, connectivity=6)
    tile._terms = replace(tile._terms, corner=(2, 6, column))
    expected, found = (
        lm.sample(each, n_sweeps=1, rng=0, backend=backend) for each in (whole, tile)
    )
    assert_array_equal(found[2:, 2:, 2:], expected[4:, 8:, column + 2 :])
    assert_as_the_reference(tile, backend, 0)


@pytest.mark.parametrize(
    ("sides", "periodic"), [((3, 3), False), ((2, 4), True), ((2, 1, 3), False), ((2, 2, 2), True)]
)
@pytest.mark.parametrize("coupling", [0.2, -0.15])
def test_independent_chains_match_the_enumerated_joint(coupling, sides, periodic):
    geometry = {"connectivity": 2 * len(sides), "periodic": periodic}
    mrf = lm.GridMRF.ising((40_000, *sides), coupling=coupling, field=0.1, **geometry)
    table = coupling * np.array([[-1, 1], [1, -1]])
    truth = oracle.grid(np.broadcast_to([0.1, -0.1], (*sides, 2)), table, **geometry)
    assert_drawn_from(truth.joint(), lm.sample(mrf, n_sweeps=25, rng=0, backend="numba"), 2)


@pytest.mark.parametrize("field", [0.0, 0.3, -3.0, 6.5])
def test_rare_spins_have_their_chance(field):
    mrf = lm.GridMRF.ising((1000, 1001), coupling=0.0, field=field)
    ups = lm.simulate(mrf, n_sweeps=200, burn_in=0, rng=0).label_counts[:, 1].sum()
    draws, chance = 200 * 1000 * 1001, expit(2 * field)
    assert abs(ups - draws * chance) < 4 * np.sqrt(draws * chance * (1 - chance))


@pytest.mark.parametrize("field", [-np.inf, -5.0, 0.0, 0.123, 9.0, np.inf])
def test_the_digits_add_up_to_the_chance(field):
    with start(lm.GridMRF.ising((1, 1), coupling=0.25, field=field), "numpy") as chains:
        digits = chances_of(chains.lattice, chains.betas)[0, :, None] >> np.arange(31, -1, -1) & 1
    chances = digits @ 0.5 ** np.minimum(np.arange(1, 33), 31)
    exact = expit(2 * np.float32(field) + 0.5 * np.arange(-4, 5))
    assert_allclose(chances, exact, rtol=0, atol=2.0**-32 * np.isfinite(field))


def test_tosses_are_geometric():
    with start(lm.GridMRF.ising((64, 1024)), "numpy") as chains:
        tosses = reference.failed_tosses(next(subgrids(chains.lattice, 0)), (1, 2), 3).ravel()
    expected = tosses.size * 0.5 ** np.arange(1, 11)
    assert (abs(np.bincount(tosses)[:10] - expected) < 4 * np.sqrt(expected)).all()
