"""Tree-reweighted messages: the bound never passes the optimum, and is tight where it can be."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import latticemrf as lm
from latticemrf.backends import memory
from latticemrf.grid.call import open_call
from latticemrf.grid.energy.totals import sum_from_below
from latticemrf.grid.packed.best import BestLabels
from latticemrf.grid.tree_reweighted.solver import TreeMessages
from tests.cases import FORMS, Case, make_case, small_cases

every_form = pytest.mark.parametrize("form", FORMS)


def chain_minimum(grid):
    """Viterbi's recursion in exact arithmetic."""
    exact = np.vectorize(Fraction, [object])
    best = exact(grid.unary[0, 0])
    for _, pixel, table in grid.edges:
        best = (best[:, None] + exact(table)).min(axis=0) + exact(grid.unary[pixel])
    return best.min()


def assert_solved(case, backend, gap):
    """The bound must hold with no tolerance, and lie within `gap` of the optimum."""
    minimum, result = case.oracle().minimum(), lm.tree_reweighted(case.mrf(), backend=backend)
    assert minimum - gap <= result.lower_bound <= minimum
    assert result.lower_bound <= result.energy <= minimum + gap


@every_form
@given(data=st.data())
def test_the_bound_never_passes_the_optimum(form, backend, data):
    case = data.draw(small_cases(form, periodic=False, integers=data.draw(st.booleans())))
    max_iter = data.draw(st.sampled_from([6, 1, 0]))
    result = lm.tree_reweighted(case.mrf(), max_iter=max_iter, backend=backend)
    truth = case.oracle()
    assert result.lower_bound <= truth.minimum()
    assert result.lower_bound <= result.energy < np.inf
    assert result.energy == pytest.approx(truth.energy(result.labels), rel=1e-12, abs=1e-12)


@every_form
@given(data=st.data())
def test_one_sweep_closes_the_gap_on_a_row_or_a_column(form, backend, data):
    case = data.draw(small_cases(form, chain=True, integers=data.draw(st.booleans())))
    result = lm.tree_reweighted(case.mrf(), max_iter=1, backend=backend)
    assert result.converged
    assert result.energy == pytest.approx(case.oracle().minimum(), abs=1e-6)
    assert result.energy - 1e-4 <= result.lower_bound <= case.oracle().minimum()


@pytest.mark.parametrize("connectivity", [6, 26])
@pytest.mark.parametrize("form", [form for form in FORMS if form != "seam"])
def test_the_bound_of_a_volume_never_passes_the_optimum(form, connectivity, backend):
    options = {"weights": "mixed", "forbidden": True, "connectivity": connectivity}
    case = make_case(form, (2, 2, 2, 2), 3, strength=2 / connectivity, **options)
    result = lm.tree_reweighted(case.mrf(), max_iter=3, backend=backend)
    for item in range(2):
        truth = case.oracle(item)
        assert truth.minimum() - 1 < result.lower_bound[item] <= truth.minimum()
        assert result.energy[item] == pytest.approx(truth.energy(result.labels[item]), rel=1e-12)


@pytest.mark.parametrize("connectivity", [6, 26])
@pytest.mark.parametrize("shape", [(6, 1, 1), (1, 6, 1), (1, 1, 6), (1, 1, 1)], ids=str)
def test_one_sweep_solves_a_line_along_any_axis(shape, connectivity, backend):
    case = make_case("table", shape, weights="mixed", connectivity=connectivity)
    result = lm.tree_reweighted(case.mrf(), max_iter=1, backend=backend)
    assert result.converged
    assert result.energy - 1e-4 <= result.lower_bound <= case.oracle().minimum()


@pytest.mark.slow
@pytest.mark.parametrize("connectivity", [6, 26])
def test_rounding_never_lifts_the_bound_of_a_volume(connectivity, backend):
    """Strong edges let all the chains agree, so only the margins keep the bound down."""
    unary = np.random.default_rng(0).uniform(0, 1, (20, 2, 2, 2, 3))
    unary -= unary.min(axis=-1, keepdims=True)
    mrf = lm.GridMRF(unary, lm.Potts(9), connectivity=connectivity)
    bounds = lm.tree_reweighted(mrf, max_iter=32, tol=0, backend=backend).lower_bound
    for bound, costs in zip(bounds, unary.reshape(20, 8, 3), strict=True):
        minimum = min(sum(map(Fraction, column)) for column in costs.T)
        assert Fraction(bound) <= minimum
    assert np.median(unary.sum(axis=(1, 2, 3)).min(axis=1) - bounds) < 1e-3


def test_a_volume_keeps_a_better_init(backend):
    mrf = lm.GridMRF([[[[[0, 1]]], [[[1 + 1e-10, 0]]]]] * 2, lm.Potts(5), connectivity=6)
    init = np.ones((2, 2, 1, 1), int)
    assert_array_equal(lm.tree_reweighted(mrf, init=init, backend=backend).labels, init)


@pytest.mark.parametrize("coupling", [0.4, -0.4])
def test_broadcast_costs_of_a_volume(coupling, backend):
    mrf = lm.GridMRF.ising((2, 2, 3), coupling=coupling, field=[[0.3], [0.1]], connectivity=6)
    labelings = np.reshape(list(itertools.product((0, 1), repeat=12)), (-1, 2, 2, 3))
    minimum = mrf.energy(labelings).min()
    assert minimum - 2e-3 < lm.tree_reweighted(mrf, backend=backend).lower_bound <= minimum


@every_form
@pytest.mark.parametrize("weights", ["positive", "mixed"])
def test_rounding_never_lifts_the_bound_of_a_long_chain(form, weights, backend):
    case = make_case(form, (1, 60), 8, weights=weights, strength=0.7, limit=6.3)
    minimum = chain_minimum(case.oracle())
    bound = lm.tree_reweighted(case.mrf(), max_iter=1, backend=backend).lower_bound
    assert minimum - Fraction(1, 2000) < Fraction(bound) <= minimum


@pytest.mark.parametrize("connectivity", [4, 8])
def test_the_gap_closes_on_a_submodular_model(connectivity, backend):
    case = make_case("binary", (3, 4), strength=0.2, weights="positive", connectivity=connectivity)
    assert_solved(case, backend, 2e-3)


@every_form
@pytest.mark.parametrize("factor", [1e-6, 1e12, 1e-60])
def test_scaled_costs(form, factor, backend):
    case = make_case(form, (2, 3), 3, strength=0.3 * factor, seed=1)
    case.unary *= factor
    assert_solved(case, backend, 1e-3 * factor)


@every_form
@pytest.mark.parametrize("offset", [1e9, -1e9, np.array([1e9, -1e9])[:, None, None]], ids=str)
def test_offsets_neither_loosen_the_bound_nor_stop_the_solver(form, offset, backend):
    case = make_case(form, (2, 3), 3, strength=0.3, seed=1)
    n_iter = lm.tree_reweighted(case.mrf(), backend=backend).n_iter
    case.unary += offset
    assert_solved(case, backend, 1e-3)
    assert lm.tree_reweighted(case.mrf(), backend=backend).n_iter == n_iter


@every_form
@pytest.mark.parametrize("huge", [1e20, 1e300, np.inf])
def test_one_huge_cost(form, huge, backend):
    case = make_case(form, (2, 3), 3, strength=0.3, seed=1)
    case.unary[1, 1, case.unary[1, 1].argmin()] = huge
    assert_solved(case, backend, 1e-3)


@pytest.mark.parametrize(
    "table",
    [
        [[0, 0.3, 1e20], [0.1, 0, 0.2], [0.4, 0.3, 0]],
        1e6 * np.eye(3),
        1e9 + np.array([[0.5, 0.1, 0], [0.3, 0.6, 0.1], [0, 0.2, 0.4]]),
    ],
    ids=["huge entry", "repulsive", "offset"],
)
def test_extreme_tables(table, backend):
    unary = np.random.default_rng(1).uniform(0, 1.5, (2, 3, 3))
    assert_solved(Case(unary, table, np.array(table), None, 4, False), backend, 1e-3)


def test_one_huge_weight(backend):
    case = make_case("potts", (2, 3), 3, strength=0.3, weights="positive", seed=1)
    case.weights[0][0, 1] = 1e20
    assert_solved(case, backend, 1e-3)


def test_costs_that_float32_rounds_up(backend):
    unary = np.zeros((1, 20, 2))
    unary[0, ::2, 0] = unary[0, 1::2, 1] = 1 - 2.0**-30
    bound = lm.tree_reweighted(lm.GridMRF(unary, lm.Potts(50)), backend=backend).lower_bound
    assert 10 - 1e-4 < bound <= 10 * (1 - 2.0**-30)


def test_similar_photos_far_from_the_first(backend):
    rng = np.random.default_rng(0)
    case = make_case("seam", (1, 40), 3)
    images = np.array([0, 1e4, 1e4])[:, None, None, None] + rng.random((3, 1, 40, 1))
    case.pairwise, case.unary[..., 0] = lm.Seam(images), 1e6
    gaps = abs(images[:, None] - images[None])[..., 0].transpose(2, 3, 0, 1)
    case.table = [gaps[:, :-1] + gaps[:, 1:], np.zeros((0, 40, 3, 3))]
    bound = lm.tree_reweighted(case.mrf(), backend=backend).lower_bound
    assert chain_minimum(case.oracle()) - 1 < Fraction(bound) <= chain_minimum(case.oracle())


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=70))
def test_a_sum_from_below_is_below_and_close(values):
    total = Fraction(float(sum_from_below(np.array(values))))
    assert 0 <= sum(map(Fraction, values)) - total <= 1e-14 * math.fsum(map(abs, values))


@pytest.mark.parametrize("field", [0.3, np.linspace(-1, 1, 4)])
@pytest.mark.parametrize("coupling", [0.4, -0.4])
def test_broadcast_costs(field, coupling, backend):
    mrf = lm.GridMRF.ising((3, 4), coupling=coupling, field=field)
    labelings = np.reshape(list(itertools.product((0, 1), repeat=12)), (-1, 3, 4))
    minimum = mrf.energy(labelings).min()
    assert minimum - 2e-3 < lm.tree_reweighted(mrf, backend=backend).lower_bound <= minimum


@every_form
def test_a_batch_has_a_bound_for_each_item(form, backend):
    case = make_case(form, (2, 2, 2, 3), 3, weights="mixed", strength=0.2)
    bound = lm.tree_reweighted(case.mrf(), max_iter=8, tol=0, backend=backend).lower_bound
    minima = np.reshape([case.oracle(item).minimum() for item in np.ndindex(2, 2)], (2, 2))
    assert bound.dtype == np.float64
    assert (bound <= minima).all()
    assert_allclose(bound, minima, atol=0.05)


def test_more_sweeps_never_make_the_result_worse():
    mrf = make_case("edge_tables", (12, 12), 5, connectivity=8).mrf()
    results = [lm.tree_reweighted(mrf, max_iter=n, tol=0) for n in range(4, 44, 4)]
    assert (np.diff([result.energy for result in results]) <= 0).all()
    assert (np.diff([result.lower_bound for result in results]) >= 0).all()


def test_a_gap_that_cannot_close_stops_by_lack_of_progress():
    result = lm.tree_reweighted(make_case("edge_tables", (12, 12), 5).mrf(), max_iter=2000)
    assert result.converged
    assert result.energy - result.lower_bound > 1


def test_init_wins_by_less_than_float32_can_see(backend):
    mrf = lm.GridMRF([[[0, 1], [1 + 1e-10, 0]]], lm.Potts(5))
    assert_array_equal(lm.tree_reweighted(mrf, init=[[1, 1]], backend=backend).labels, [[1, 1]])


def test_the_messages_can_be_driven_from_outside(backend):
    case = make_case("binary", (3, 4), strength=0.3, seed=2)
    with open_call(case.mrf(), backend) as unpacked:
        call = TreeMessages.pack_call(unpacked)
        messages, best = TreeMessages(call), BestLabels(call)
        before = messages.lower_bound()
        for _ in range(8):
            messages.sweep()
        best.offer(messages.decode())
        assert before < messages.lower_bound() <= case.oracle().minimum()
        assert_allclose(messages.in_model_units(best.energy), case.oracle().minimum(), rtol=1e-6)


def test_the_bound_is_the_callers_kind_of_array(cupy):
    case = make_case("edge_tables", (2, 3, 4), weights="mixed")
    bound = lm.tree_reweighted(case.mrf(cupy.asarray(case.unary)), max_iter=2).lower_bound
    assert isinstance(bound, cupy.ndarray)
    assert_allclose(bound.get(), lm.tree_reweighted(case.mrf(), max_iter=2).lower_bound, atol=1e-4)


def test_a_periodic_model_is_refused():
    with pytest.raises(ValueError, match=r"tree_reweighted .* periodic"):
        lm.tree_reweighted(lm.GridMRF.ising((2, 2), periodic=True))


def test_padding_counts_against_memory(monkeypatch):
    monkeypatch.setattr(memory, "_host_bytes", lambda: 2e8)
    with pytest.raises(MemoryError, match=r"needs [\d.]+ GB"):
        lm.tree_reweighted(lm.GridMRF.ising((1, 10**6)), backend="numba")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "best"), [("tsukuba", 369_266), ("penguin", 15_349_017)])
def test_middlebury(name, best, public_data):
    data = np.load(public_data / "middlebury" / f"{name}.npz")
    mrf = lm.GridMRF(data["unary"], data["table"], weights=(data["right"], data["down"]))
    result = lm.tree_reweighted(mrf)
    assert 0.995 * best < result.lower_bound <= result.energy < 1.001 * best
