import importlib
import itertools
import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latticemrf as lm
from tests.cases import FORMS, make_case


def test_a_submodular_binary_model_is_cut_exactly(backend):
    mrf = make_case("binary", (9, 11), integers=True, weights="positive").mrf()
    result = lm.minimize(mrf, backend=backend)
    assert result.lower_bound == result.energy
    assert_array_equal(result.labels, lm.graph_cut(mrf, backend="numpy").labels)


def test_a_repulsive_binary_model_is_solved_too(backend):
    result = lm.minimize(lm.GridMRF.ising((6, 7), coupling=-1), backend=backend)
    assert result.energy == -71
    assert result.lower_bound == pytest.approx(-71, abs=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_each_item_of_a_batch_is_bracketed(form, backend):
    case = make_case(form, (3, 2, 4), 3, weights="mixed", forbidden=True, connectivity=8)
    result = lm.minimize(case.mrf(), backend=backend)
    least = np.array([case.oracle(item).minimum() for item in range(3)])
    assert result.converged.all()
    assert (result.lower_bound <= least + 1e-13).all()
    assert (least <= result.energy + 1e-13).all()


@pytest.mark.parametrize("connectivity", [6, pytest.param(26, marks=pytest.mark.slow)])
@pytest.mark.parametrize("form", ["binary", "potts", "edge_tables"])
def test_a_volume_gets_its_optimum_and_a_bound(form, connectivity, backend):
    options = {"weights": "positive", "connectivity": connectivity}
    case = make_case(form, (2, 2, 2, 2), 3, strength=1 / connectivity, **options)
    result = lm.minimize(case.mrf(), backend=backend)
    least = np.array([case.oracle(item).minimum() for item in range(2)])
    assert_allclose(result.energy, least, rtol=1e-3)
    assert (result.lower_bound <= least + 1e-13).all()
    assert (result.lower_bound > least - 0.1).all()


@pytest.mark.parametrize("form", ["potts", "quadratic", "table"])
def test_it_does_as_well_as_its_parts(form):
    mrf = make_case(form, (40, 40), 6, strength=0.4, weights="positive").mrf()
    parts = min(solve(mrf).energy for solve in (lm.graph_cut, lm.tree_reweighted))
    assert lm.minimize(mrf).energy <= parts + 0.003 * abs(parts)


@pytest.mark.parametrize("ticks", [0, 3, 12, 30])
def test_the_time_limit_stops_it_with_a_valid_result(ticks, backend, monkeypatch):
    clock = itertools.count()
    module = importlib.import_module("latticemrf.grid.minimize")
    monkeypatch.setattr(module, "perf_counter", lambda: next(clock))
    case = make_case("table", (3, 3), 3, weights="mixed", connectivity=8, seed=1)
    result = lm.minimize(case.mrf(), time_limit=ticks, tol=0, backend=backend)
    assert next(clock) < ticks + 8
    assert result.lower_bound <= case.oracle().minimum() <= result.energy + 1e-13
    assert not result.converged


@pytest.mark.parametrize("value", [-1, np.nan, "soon"])
def test_a_bad_time_limit_is_named(value):
    with pytest.raises((TypeError, ValueError), match="time_limit"):
        lm.minimize(lm.GridMRF.ising((2, 2)), time_limit=value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "best"), [("tsukuba", 369_266), ("teddy", 1_342_814), ("penguin", 15_349_017)]
)
def test_middlebury_problems(name, best, public_data):
    problem = np.load(public_data / "middlebury" / f"{name}.npz")
    weights = (problem["right"], problem["down"])
    result = lm.minimize(lm.GridMRF(problem["unary"], problem["table"], weights=weights))
    assert 0.985 * best <= result.lower_bound <= result.energy <= 1.001 * best


@pytest.mark.slow
def test_the_middlebury_panorama(public_data):
    unary, *tables = runpy.run_path(str(public_data / "middlebury" / "panorama.py"))["load"]()
    assert lm.minimize(lm.GridMRF(unary, lm.EdgeTables(*tables))).energy <= 1.001 * 150_976


def test_a_start_that_pays_a_huge_cost_does_not_end_the_search():
    case = make_case("potts", (24, 24), 5, strength=0.9, weights="positive")
    case.unary[5, 5, 0] = case.unary[5, 6, 1] = 0
    case.weights[0][5, 5] = 1e20
    assert lm.minimize(case.mrf()).energy <= 1.001 * lm.tree_reweighted(case.mrf()).energy
