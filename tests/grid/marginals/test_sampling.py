"""The sampler against exact answers, and its standard errors where it cannot mix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latticemrf as lm
from latticemrf.backends.cpu import threads
from latticemrf.grid.marginals import sample_grid
from latticemrf.grid.marginals.items import in_ising_form
from tests.cases import FORMS, make_case
from tests.grid.solvers import assert_same


@pytest.fixture(params=["spins", "lattice"])
def either_layout(request, monkeypatch):
    if request.param == "lattice":
        monkeypatch.setattr(sample_grid, "_MOST_SPINS", 0)


def sampled(mrf, **options):
    return lm.marginals(mrf, **{"method": "sample", "rng": 0} | options)


def assert_honest(found, truth, most_error):
    errors = abs(found.probabilities - truth)
    assert errors.mean() <= most_error
    assert (errors <= 3 * found.standard_error + 1e-6).mean() >= 0.95
    assert_allclose(found.probabilities.sum(axis=-1), 1, atol=1e-5)


def spin_model(side, mean, spread, field):
    rng = np.random.default_rng(side)
    right, down = 2 * rng.normal(mean, spread, (2, side, side - 1))
    unary = rng.normal(0, field, (side, side, 1)) * [1, -1]
    return lm.GridMRF(unary, lm.Potts(), weights=(right, down.T))


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_every_form_matches_enumeration(form):
    case = make_case(form, (2, 2, 4), 3, weights="mixed", forbidden=True, periodic=True)
    found = sampled(case.mrf(), temperature=0.7, n_sweeps=6000, tol=0.01)
    truth = [case.oracle(item).marginals(0.7) for item in range(2)]
    assert_honest(found, truth, 0.006)
    assert found.standard_error.max() <= 0.02
    assert found.log_partition is None
    forbidden = np.isinf(case.unary)
    assert not found.probabilities[forbidden].any()
    assert not found.standard_error[forbidden].any()


@pytest.mark.slow
@pytest.mark.usefixtures("either_layout")
@pytest.mark.parametrize("couplings", [(1.0, 0.0), (0.0, 2.0)], ids=["ferromagnet", "glass"])
def test_strong_couplings_are_crossed(couplings):
    mrf = spin_model(6, *couplings, 0.1)
    found = sampled(mrf, n_sweeps=80_000)
    assert_honest(found, lm.marginals(mrf).probabilities, 0.02)
    assert found.standard_error.mean() < 0.02


@pytest.mark.slow
def test_cluster_moves_weigh_the_phases_of_a_wide_potts_model():
    unary = np.zeros((24, 24, 3))
    unary[..., 0] = -np.log(2) / 24**2
    assert_honest(sampled(lm.GridMRF(unary, lm.Potts(3.0)), n_sweeps=2000), [0.5, 0.25, 0.25], 0.02)


@pytest.mark.slow
def test_a_glass_that_cannot_mix_says_so():
    mrf = spin_model(12, 0.0, 3.0, 0.3)
    found = sampled(mrf, n_sweeps=400)
    assert not found.converged
    assert_honest(found, lm.marginals(mrf).probabilities, 0.5)


@pytest.mark.slow
def test_ordered_starts_reveal_a_first_order_transition():
    # Just below the transition, label 0's ordered phase has the weight, yet annealing misses it.
    unary = np.broadcast_to(-0.002 * (np.arange(20) == 0), (48, 48, 20))
    found = sampled(lm.GridMRF(unary, lm.Potts(1.72), periodic=True), n_sweeps=256)
    assert not found.converged
    assert np.median(found.standard_error[..., 0]) > 0.1


@pytest.mark.slow
def test_an_ordered_start_that_is_only_stuck_does_not_count():
    truth = np.arange(64) // 32
    unary = np.broadcast_to(0.5 * (np.arange(3) != truth[:, None]), (2, 64, 3)).repeat(16, axis=0)
    found = sampled(lm.GridMRF(unary, lm.TruncatedLinear(3.0, 2)), n_sweeps=1000)
    assert found.probabilities[:, :24, 0].mean() > 0.98
    assert found.probabilities[:, 40:, 1].mean() > 0.98


@pytest.mark.slow
def test_standard_errors_have_the_right_size_when_chains_mix():
    mrf = spin_model(12, 0.2, 0.0, 0.5)
    found = sampled(mrf, n_sweeps=2000, tol=0)
    scores = (found.probabilities - lm.marginals(mrf).probabilities) / found.standard_error
    assert 0.75 < scores.std() < 1.25
    assert found.n_iter == 2000
    assert sampled(mrf).n_iter < 2000


@pytest.mark.slow
@pytest.mark.parametrize("n_labels", [2, 3])
def test_a_batch_on_every_backend(n_labels, backend):
    case = make_case("potts", (2, 2, 2), n_labels, forbidden=True)
    found = sampled(case.mrf(), n_sweeps=64, n_chains=8, backend=backend)
    assert (found.backend, found.n_iter.tolist()) == (backend, [64, 64])
    assert_honest(found, [case.oracle(item).marginals() for item in range(2)], 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["exact", "sample"])
@pytest.mark.parametrize("form", ["edge_tables", "potts"])
def test_device_arrays_come_back(form, method, cupy):
    case = make_case(form, (2, 2), 2)
    found = sampled(case.mrf(cupy.asarray(case.unary)), method=method, n_sweeps=64, n_chains=4)
    assert isinstance(found.standard_error, cupy.ndarray)
    assert isinstance(found.labels, cupy.ndarray)
    assert_allclose(found.probabilities.get(), case.oracle().marginals(), atol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("n_labels", [2, 3])
def test_graphs_are_sampled_alike_on_numpy_and_on_any_threads(n_labels, monkeypatch):
    rng = np.random.default_rng(0)
    unary, edges = rng.random((12, n_labels)), rng.integers(12, size=(30, 2))
    unary[0, 0] = np.inf
    mrf = lm.GraphMRF(unary, edges, lm.TruncatedLinear(1.0, 2), weights=rng.normal(0.5, 1, 30))
    assert_honest(sampled(mrf, n_sweeps=10_000), lm.marginals(mrf).probabilities, 0.01)
    first, second = (sampled(mrf, n_sweeps=64, n_chains=40, backend=b) for b in ("numba", "numpy"))
    assert_allclose(first.probabilities, second.probabilities, atol=1e-4)
    monkeypatch.setattr(threads, "LEAST_SHARE", 1)
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    assert_same(sampled(mrf, n_sweeps=64, n_chains=40), first)


@pytest.mark.parametrize("form", ["table", "edge_tables", "seam"])
@pytest.mark.parametrize("periodic", [False, True])
def test_two_label_tables_become_weights(form, periodic):
    case = make_case(form, (2, 4), 2, weights="mixed", connectivity=8, periodic=periodic)
    mrf, truth = case.mrf(), case.oracle()
    mrf._terms = in_ising_form(mrf._terms, 1.0)
    assert isinstance(mrf._terms.pairwise, lm.TruncatedLinear)
    assert np.ptp(mrf.energy(truth.labelings()) - truth.energy(truth.labelings())) < 1e-10


def test_a_huge_table_does_not_round_the_unary_costs_away():
    mrf = lm.GridMRF([[[0, 1], [0.5, 0]]], [[0, 1e12], [0, 0]])
    found = sampled(mrf, n_sweeps=400, backend="numpy")
    assert_honest(found, lm.marginals(mrf).probabilities, 0.03)


@pytest.mark.parametrize("method", ["exact", "sample"])
def test_a_bar_and_tensors_change_nothing(method, capsys):
    torch = pytest.importorskip("torch")
    case, options = make_case("binary", (3, 3)), {"n_sweeps": 64, "backend": "numpy"}
    plain = sampled(case.mrf(), method=method, **options)
    found = sampled(case.mrf(torch.tensor(case.unary)), method=method, progress=True, **options)
    assert "marginals" in capsys.readouterr().err
    assert isinstance(found.standard_error, torch.Tensor)
    assert_array_equal(found.probabilities, plain.probabilities)
