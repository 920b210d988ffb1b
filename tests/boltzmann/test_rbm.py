"""The RBM against enumeration, and as a scikit-learn estimator."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

from latticemrf.boltzmann import RBM, partition
from latticemrf.io import load, save

DIGITS = load_digits().data


def states(n_units):
    return np.array(list(itertools.product([0.0, 1.0], repeat=n_units)))


def parameters(n_hidden, n_visible):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in ((n_hidden, n_visible), n_hidden, n_visible)]


def log_joint(W, c, b):
    """Return -E for every visible state, by every hidden one."""
    v, h = states(len(b)), states(len(c))
    return v @ W.T @ h.T + (v @ b)[:, None] + h @ c


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_exact_queries(backend, shape):
    rbm = RBM.from_parameters(*parameters(*shape), backend=backend)
    table, (h, v) = log_joint(*parameters(*shape)), map(states, shape)
    assert_allclose(rbm.transform(v), softmax(table, axis=1) @ h, atol=1e-5)
    assert_allclose(rbm.inverse_transform(h), softmax(table, axis=0).T @ v, atol=1e-5)
    assert_allclose(rbm.free_energy(v), -logsumexp(table, axis=1), atol=1e-5)
    assert_allclose(rbm.log_partition(), logsumexp(table), atol=1e-5)


def test_a_gaussian_density_integrates_to_one_in_the_data_s_units():
    X = 1000 + 30 * np.random.default_rng(0).normal(size=(50, 1))
    rbm = RBM(3, visible="gaussian", n_iter=50, random_state=0).fit(X)
    assert np.exp(rbm.log_likelihood(np.arange(500, 1500)[:, None])).sum() == pytest.approx(1, 1e-4)


@pytest.mark.parametrize("visible", ["binary", "gaussian"])
def test_annealing_agrees_with_enumeration(visible, monkeypatch):
    W, c, b = parameters(6, 9)
    rbm = RBM.from_parameters(0.6 * W, c, b, visible=visible)
    exact = rbm.log_partition()
    monkeypatch.setattr(partition, "MOST_ENUMERATED", 0)
    found = rbm.estimate_log_partition(n_chains=400, n_temperatures=510, rng=0)
    assert abs(found.log_partition - exact) < 4 * found.standard_error < 0.15


def test_samples_and_completions_follow_the_joint():
    rbm, v = RBM.from_parameters(*parameters(3, 4)), states(4)
    marginal = softmax(log_joint(*parameters(3, 4))).sum(axis=1)
    codes = rbm.sample(20_000, n_sweeps=30, rng=0) @ [8, 4, 2, 1]
    counts = np.bincount(codes.astype(int), minlength=16)
    assert stats.chisquare(counts, 20_000 * marginal).pvalue > 0.001
    filled = rbm.complete([[1, 0, np.nan, 9]] * 200, [0, 0, 1, 1], rng=0)
    assert_allclose(filled.mean(axis=0), np.average(v[8:12], 0, marginal[8:12]), atol=0.01)


@pytest.mark.parametrize("algorithm", ["cd", "pcd"])
def test_an_update_follows_the_centred_likelihood_gradient(algorithm):
    (W, c, b), v, h = parameters(3, 4), states(4), states(3)
    X, table = np.tile(v[[1, 6, 7, 12]], (10_000, 1)), log_joint(W, c, b)
    data = softmax(table, axis=1) * np.isin(np.arange(16), [1, 6, 7, 12])[:, None] / 4
    gap, dv, dh = data - softmax(table), v - X.mean(axis=0), h - data.sum(axis=0) @ h
    by_weights = dh.T @ gap.T @ dv
    options = {"learning_rate": 1, "weight_decay": 0, "batch_size": len(X), "n_steps": 20}
    rbm = RBM.from_parameters(W, c, b, algorithm=algorithm, random_state=0, **options)
    rbm.partial_fit(X)
    assert_allclose(rbm.components_ - W, by_weights, atol=0.01)
    by_hidden = gap.sum(axis=0) @ h - by_weights @ X.mean(axis=0)
    by_visible = gap.sum(axis=1) @ v - data.sum(axis=0) @ h @ by_weights
    assert_allclose(rbm.intercept_hidden_ - c, by_hidden, atol=0.015)
    assert_allclose(rbm.intercept_visible_ - b, by_visible, atol=0.015)


@pytest.mark.parametrize(("visible", "X"), [("binary", DIGITS > 8), ("gaussian", DIGITS * 1e3)])
def test_the_defaults_learn(visible, X):
    before, after = (RBM(12, visible=visible, n_iter=n, random_state=0).fit(X) for n in (0, None))
    assert after.score(X) > before.score(X) + 4


def test_sparsity():
    rbm = RBM(16, sparsity_target=0.1, n_iter=60, random_state=0).fit(DIGITS > 8)
    assert rbm.transform(DIGITS > 8).mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("visible", ["binary", "gaussian"])
def test_gpu_data_stays_there_and_learns_the_same(cupy, visible):
    X, options = DIGITS[:6, 18:25] / 16, {"visible": visible, "n_iter": 2, "random_state": 0}
    rbm, expected = RBM(5, **options).fit(cupy.asarray(X)), RBM(5, **options).fit(X)
    assert_allclose(rbm.reconstruct(cupy.asarray(X)).get(), expected.reconstruct(X), atol=1e-4)
    filled = rbm.complete(cupy.asarray(X), X > 0.5, n_sweeps=2, rng=0).get()
    assert_allclose(filled, expected.complete(X, X > 0.5, n_sweeps=2, rng=0), atol=1e-4)


def test_threads_do_not_change_the_result(monkeypatch):
    X, found = np.random.default_rng(0).random((300, 400)), []
    for n_threads in "12":
        monkeypatch.setenv("LATTICEMRF_NUM_THREADS", n_threads)
        rbm = RBM(300, n_iter=1, random_state=0, backend="numba").fit(X)
        found.append(np.append(rbm.components_, rbm.log_partition(n_temperatures=30, rng=0)))
    assert_array_equal(*found)


def test_replaced_chains_may_have_any_layout():
    X, found = DIGITS[:20] / 16, []
    for layout in (np.array, np.asfortranarray, np.float64):
        rbm = RBM(20, random_state=0, backend="numba").partial_fit(X)
        rbm.h_samples_ = layout(rbm.h_samples_)
        found.append(rbm.partial_fit(X).h_samples_)
    assert_array_equal(found[1:], found[:-1])


def test_a_saved_model_goes_on_learning_as_it_would_have(tmp_path):
    X = DIGITS[:200] / 16
    rbm = RBM(5, momentum=0.5, random_state=0).partial_fit(X)
    save(rbm, tmp_path / "rbm")
    loaded = load(tmp_path / "rbm").partial_fit(X)
    assert_array_equal(loaded.components_, rbm.partial_fit(X).components_)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, [[0, 255]], r"index \(0, 1\).*X / 255"),
        ({}, [[1, -1]], r"\(X \+ 1\) / 2"),
        ({}, [[0, 1], [np.nan, 1]], r"NaN at index \(1, 0\)"),
        ({"visible": "gaussian", "learning_rate": 50}, DIGITS, "diverged.*learning_rate"),
        ({"momentum": 1}, [[0, 1]], "momentum"),
        ({"algorithm": "ml"}, [[0, 1]], "algorithm"),
    ],
)
def test_bad_input(options, X, message):
    with pytest.raises(ValueError, match=message):
        RBM(8, n_iter=2, random_state=0, **options).fit(X)


@parametrize_with_checks([RBM(4, visible="gaussian", n_iter=2)])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)
