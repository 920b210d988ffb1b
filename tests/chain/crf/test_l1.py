"""The L1 penalty against SciPy's bounded optimiser, the optimality conditions and CRFsuite."""

import numpy as np
import pytest
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

from latticemrf.backends.selection import Backend
from latticemrf.chain import ChainCRF
from latticemrf.chain.crf.coordinates import ScaledCoordinates
from latticemrf.chain.crf.support import every_pair
from latticemrf.io import load, save
from tests.chain.crf.corpora import as_dicts, enumerated_loss, make_corpus, tables
from tests.chain.crf.test_training import FORMS, X, Y, dated, free_weights, loss_of, pose

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

EVERY_WEIGHT = {"all_possible_states": True, "all_possible_transitions": True}


@pytest.mark.parametrize(("c1", "c2"), [(0.3, 0), (0.5, 0.2)])
def test_every_form_reaches_the_optimum(c1, c2):
    """With each weight split into a positive and a negative part, the loss is smooth."""
    free = free_weights(False, False)
    best = optimize.minimize(
        lambda parts: loss_of(np.subtract(*parts.reshape(2, -1)), free, c2) + c1 * parts.sum(),
        np.zeros(2 * free.sum()),
        bounds=optimize.Bounds(0),
    )
    expected = np.subtract(*best.x.reshape(2, -1))
    assert 0 < np.count_nonzero(expected) < len(expected)
    for form in FORMS.values():
        crf = ChainCRF(c1=c1, c2=c2).fit(form(X), Y)
        assert crf.loss_ == pytest.approx(best.fun, rel=1e-5)
        np.testing.assert_allclose(np.vstack(tables(crf, 5))[free], expected, atol=5e-3)
        kept = len(crf.state_features_) + len(crf.transition_features_)
        assert kept == np.count_nonzero(expected)


@pytest.mark.parametrize("offset", [0, 30])
def test_the_optimality_conditions_hold(offset):
    shifted = [np.add(x, [offset, 0, -offset, 0, 0]) for x in X]
    crf = ChainCRF(c1=0.2, c2=0, tol=1e-13, **EVERY_WEIGHT).fit(shifted, Y)
    weights = np.vstack(tables(crf, 5))

    def loss(stacked):
        return enumerated_loss(shifted, Y, stacked[:5], stacked[5:], 0)

    nudges = 1e-6 * np.eye(24).reshape(24, 8, 3)
    slopes = np.reshape([loss(weights + h) - loss(weights - h) for h in nudges], (8, 3)) / 2e-6
    is_zero = weights == 0
    assert is_zero.any()
    assert abs(slopes[is_zero]).max() < 0.2 + 1e-4
    np.testing.assert_allclose(slopes[~is_zero], -0.2 * np.sign(weights[~is_zero]), atol=1e-4)


@pytest.mark.parametrize("form", ["dense", "dicts"])
def test_every_backend_agrees(backend, form):
    data = FORMS[form]([np.add(x, [3, 0, 0, 0, 0]) for x in X])
    crf = ChainCRF(c1=0.5, max_iter=4, tol=0, backend="numpy")
    expected = crf.fit(data, Y).state_features_
    found = crf.set_params(backend=backend).fit(data, Y).state_features_
    assert found == pytest.approx(expected, abs=1e-4)


def test_the_weights_stay_on_the_gpu(emulated):
    from tests.emulator.fake_cupy import counters

    X, y = make_corpus([10] * 6, n_features=60)
    moved = []
    for max_iter in (1, 3):
        counters.reset()
        ChainCRF(c1=0.1, max_iter=max_iter, tol=0, backend="cuda").fit(X, y)
        moved.append(counters.to_host.bytes + counters.to_device.bytes)
    assert moved[1] - moved[0] < 2 * 400 < 8 * 60 * 3


def test_crfsuite_keeps_the_same_weights(tmp_path):
    pycrfsuite = pytest.importorskip("pycrfsuite")
    X, y = make_corpus([6] * 30, n_features=40)
    X = [[np.flatnonzero(row > 0).astype(str).tolist() for row in x] for x in X]
    y = [list(map(str, tags)) for tags in y]
    trainer, tagger = pycrfsuite.Trainer(verbose=False), pycrfsuite.Tagger()
    trainer.set_params({"c1": 2, "c2": 0.1, "delta": 1e-9})
    for pair in zip(X, y, strict=True):
        trainer.append(*pair)
    trainer.train(str(tmp_path / "model"))
    tagger.open(str(tmp_path / "model"))
    crf, theirs = ChainCRF(c1=2, c2=0.1, tol=1e-9).fit(X, y), tagger.info()
    assert crf.loss_ == pytest.approx(trainer.logparser.last_iteration["loss"], rel=1e-6)
    assert crf.state_features_ == pytest.approx(theirs.state_features, abs=1e-3)
    assert crf.transition_features_ == pytest.approx(theirs.transitions, abs=1e-3)
    assert set(crf.attributes_) == set(theirs.attributes)


@pytest.mark.parametrize("size", [1e-4, 1e6, 1e30])
def test_the_size_of_features_needs_no_tuning(size):
    X, y = make_corpus([1] * 200)
    best, crf = ChainCRF(c1=3, c2=0).fit(X, y), ChainCRF(c1=3 * size, c2=0)
    assert crf.fit([size * x for x in X], y).loss_ == pytest.approx(best.loss_, rel=1e-4)
    assert crf.state_features_.keys() == best.state_features_.keys()


def test_a_year_on_every_token_needs_no_centring():
    """So small a penalty leaves the least loss nearly as it is."""
    best = ChainCRF(c1=1e-5, c2=0).fit(*dated(1, 0, 100)).loss_
    assert ChainCRF(c1=1e-5, c2=0).fit(*dated(1, 2000, 100)).loss_ == pytest.approx(best, rel=1e-3)


def test_offsets_of_dense_features_do_not_stop_it_early():
    X, y = make_corpus([5] * 80, n_features=20)
    X = [np.pad(x + 30, ((0, 0), (0, 1)), constant_values=1) for x in X]
    crf = ChainCRF(c1=1, c2=0, max_iter=300)
    assert crf.fit(X, y).loss_ == pytest.approx(crf.set_params(tol=1e-12).fit(X, y).loss_, rel=1e-4)


def test_the_curvature_of_the_means_against_its_matrix():
    matrix = np.random.default_rng(0).normal([9, -20, 0, 4], size=(50, 4))
    problem = pose(matrix, np.zeros(50, np.int32), [50], every_pair(4, 2), np.arange(4))
    coordinates = ScaledCoordinates(problem, Backend("numpy"), 0)
    means = matrix.mean(axis=0) * coordinates.scales[:8:2]
    curvature = np.eye(12)
    curvature[:8, :8] += np.kron(
        np.outer(means, means) * (1 - 1 / (means @ means)), np.eye(2) - 0.5
    )
    free, whole = np.array([0, 2, 3, 7, 9]), np.arange(1.0, 13)
    part = curvature[np.ix_(free, free)]
    np.testing.assert_allclose(part @ coordinates.precondition(whole[free], free), whole[free])
    np.testing.assert_allclose(part @ coordinates.restrict(whole, free), curvature[free] @ whole)


@pytest.mark.parametrize("form", ["dense", "sparse", "dicts"])
@pytest.mark.parametrize("c1", [1.5, 1e300])
def test_a_sparse_or_empty_model_predicts_and_is_saved(form, c1, tmp_path):
    save(ChainCRF(c1=c1).fit(FORMS[form](X), Y), tmp_path / "crf.npz")
    crf = load(tmp_path / "crf.npz")
    assert crf.c1 == c1
    assert bool(crf.state_features_) == (c1 == 1.5)
    states, transitions = tables(crf, 5)
    penalty = c1 * (abs(states).sum() + abs(transitions).sum())
    assert crf.loss_ == pytest.approx(enumerated_loss(X, Y, states, transitions, 1) + penalty)
    odds = np.exp(X[2][0] @ states)
    found = crf.predict_marginals(FORMS[form](X))[2][0]
    assert list(found.values()) == pytest.approx(odds / odds.sum())
    if form == "dicts":
        assert set(crf.attributes_) == {name for name, _ in crf.state_features_} < set("01234")


def test_stopping_short_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert ChainCRF(c1=0.1, max_iter=2).fit(as_dicts(X), Y).n_iter_ == 2


def test_sgd_is_refused():
    with pytest.raises(ValueError, match=r"c1 must be 0 .* use algorithm='lbfgs'"):
        ChainCRF(c1=0.1, algorithm="sgd").fit(X, Y)
