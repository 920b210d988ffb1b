import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import latticemrf as lm
from latticemrf.graphs import FactorGraph
from tests.cases import FORMS, make_case, small_cases


@pytest.mark.parametrize("form", FORMS)
@given(data=st.data(), damping=st.sampled_from([0, 0.4]), from_labels=st.booleans())
def test_sum_product_sweeps_follow_the_oracle(form, backend, data, damping, from_labels):
    case = data.draw(small_cases(form))
    options = {"damping": damping, "init": case.unary.argmin(axis=-1) if from_labels else None}
    result = lm.sum_product(case.mrf(), max_iter=2, tol=0, backend=backend, **options)
    beliefs, _ = case.oracle().belief_propagation(2, **options)
    assert_allclose(result.probabilities, softmax(-beliefs, axis=-1), atol=1e-4)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("connectivity", "periodic"), [(4, False), (4, True), (8, False)])
@pytest.mark.parametrize(("weights", "damping"), [("positive", 0), ("mixed", 0.5)])
def test_max_product_follows_the_oracle_through_ties(
    form, connectivity, periodic, weights, damping, backend
):
    geometry = {"connectivity": connectivity, "periodic": periodic}
    case = make_case(form, (4, 6), 6, integers=True, weights=weights, forbidden=True, **geometry)
    result = lm.max_product(case.mrf(), max_iter=2, tol=0, damping=damping, backend=backend)
    truth = case.oracle()
    _, messages = truth.belief_propagation(2, soft=False, damping=damping)
    assert_array_equal(result.labels, truth.decode_in_raster_order(messages))


@pytest.mark.parametrize("form", FORMS)
def test_log_partition_is_bethes(form, backend):
    case = make_case(form, (2, 4), strength=0.4, weights="mixed", periodic=True, forbidden=True)
    result = lm.sum_product(case.mrf(), tol=1e-6, backend=backend)
    _, messages = case.oracle().belief_propagation(30)
    assert result.converged
    assert result.log_partition == pytest.approx(case.oracle().bethe(messages), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["potts", "linear", "quadratic"])
@pytest.mark.parametrize("strength", [0.02, -0.02, 3.0])
@pytest.mark.parametrize("limit", [30, 1500, np.inf])
def test_structured_forms_equal_their_tables_with_many_labels(form, strength, limit, backend):
    case = make_case(form, (2, 3), 60, strength=strength, limit=limit, weights="positive")
    case.unary = 8 * case.unary
    tables = [np.broadcast_to(case.table, (*w.shape, 60, 60)) for w in case.weights]
    dense = lm.GridMRF(case.unary, lm.EdgeTables(*tables), weights=case.weights)
    options = {"max_iter": 2, "tol": 0}
    for solve in (lm.sum_product, lm.mean_field):
        expected = solve(dense, backend="numpy", **options).probabilities
        found = solve(case.mrf(), backend=backend, **options).probabilities
        assert_allclose(found, expected, atol=2e-3)
    expected = lm.max_product(dense, backend="numpy", **options).energy
    found = lm.max_product(case.mrf(), backend=backend, **options).energy
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("shape", [(1, 70), (70, 1), (40, 70)])
@pytest.mark.parametrize("n_labels", [2, 3])
def test_ties_everywhere_still_give_a_proper_colouring(shape, n_labels, backend):
    mrf = lm.GridMRF(np.zeros((*shape, n_labels)), lm.Potts(-1))
    n_edges = 2 * shape[0] * shape[1] - sum(shape)
    assert lm.max_product(mrf, backend=backend).energy == -n_edges


@pytest.mark.parametrize("n_labels", [2, 3])
def test_evidence_crosses_a_long_chain_before_convergence_is_claimed(n_labels, backend):
    # Every belief looks settled until the message from the pinned end arrives.
    unary = np.full((1, 120, n_labels), 30.0)
    unary[..., 0] = 0
    unary[0, -1] = np.where(np.arange(n_labels) == 1, 0, np.inf)
    mrf = lm.GridMRF(unary, lm.Potts(5000))
    for solve in (lm.sum_product, lm.max_product):
        assert not solve(mrf, max_iter=40, backend=backend).converged
        result = solve(mrf, backend=backend)
        assert result.converged
        assert (result.labels == 1).all()


@pytest.mark.parametrize("weight", [-25, -1e4, -1e12])
def test_a_very_negative_potts_weight_keeps_small_costs(weight, backend):
    unary = np.random.default_rng(0).random((1, 2, 3))
    joint = np.exp(-unary[0, 0][:, None] - unary[0, 1]) * (1 - np.eye(3))
    result = lm.sum_product(lm.GridMRF(unary, lm.Potts(weight)), backend=backend)
    assert_allclose(result.probabilities[0, 0], joint.sum(axis=1) / joint.sum(), atol=1e-5)


def test_temperature_divides_the_energy(backend):
    case = make_case("table", (1, 4))
    result = lm.sum_product(case.mrf(), temperature=0.3, backend=backend)
    assert_allclose(result.probabilities, case.oracle().marginals(0.3), atol=1e-5)
    assert result.log_partition == pytest.approx(case.oracle().log_partition(0.3), abs=1e-4)


@pytest.mark.parametrize("damping", [0.5, 0.9])
def test_damped_max_product_converges_on_a_chain(damping, backend):
    case = make_case("potts", (1, 8), 3, strength=0.3)
    result = lm.max_product(case.mrf(), damping=damping, max_iter=200, backend=backend)
    assert result.converged
    assert result.energy == pytest.approx(case.oracle().minimum())


def test_weak_evidence_along_a_stiff_chain_is_waited_for():
    mrf = lm.GridMRF(np.tile([2e-5, 0], (1, 600, 1)), lm.Potts(8))
    exact = np.array(FactorGraph.from_grid(mrf).exact().marginals)
    assert not lm.sum_product(mrf).converged
    result = lm.sum_product(mrf, max_iter=400)
    assert result.converged
    assert_allclose(result.probabilities[0], exact, atol=2e-4)
