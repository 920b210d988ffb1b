"""Training on tokens that have no label, or a set of candidates, against enumeration."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import optimize
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from latticemrf.backends import arrays
from latticemrf.backends.selection import Backend
from latticemrf.chain import ChainCRF
from latticemrf.chain.crf.corpus import read_features
from latticemrf.chain.crf.labels import number_labels
from latticemrf.chain.crf.objective import ChainLikelihood
from latticemrf.chain.crf.problem import pose
from latticemrf.io import load, save
from tests.chain.crf.corpora import make_corpus, tables
from tests.chain.crf.test_training import FORMS, X, Y
from tests.chain.oracle import Enumeration

pytestmark = pytest.mark.filterwarnings("error")

EVERY_WEIGHT = {"all_possible_states": True, "all_possible_transitions": True}
PARTIAL = [[0, None, 2], [], [{0, 1}], [None, 1, None, None], [None] * 2, [2, {1, 2}, 0, {1}], Y[6]]


def marginal_loss(weights, c2=0, y=PARTIAL):
    """Sum the probabilities of the paths that agree with y. W is stacked on A."""
    stacked, loss = weights.reshape(8, 3), c2 * (weights**2).sum()
    for x, labels in zip(X, y, strict=True):
        choices = [range(3) if each is None else each for each in labels]
        choices = [[each] if isinstance(each, int) else each for each in choices]
        paths = np.array(list(itertools.product(*choices)), int)
        loss -= logsumexp(Enumeration(x @ stacked[:5], stacked[5:]).log_prob(paths))
    return loss


def weights_of(crf):
    return np.vstack(tables(crf, 5)).ravel()


@pytest.fixture(scope="module")
def best():
    return optimize.minimize(marginal_loss, np.zeros(24), 0.3, "L-BFGS-B")


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_loss_and_gradient(backend, form):
    corpus, chosen = read_features(FORMS[form](X)), Backend(backend)
    labels = number_labels(list(itertools.chain(*PARTIAL)), corpus.offsets, None)
    likelihood = ChainLikelihood(pose(corpus.matrix, corpus.offsets, labels, True, True), chosen)
    weights = np.random.default_rng(0).normal(size=24)
    loss, gradient = likelihood.loss_and_gradient(chosen.asarray(weights))
    assert loss == pytest.approx(marginal_loss(weights), rel=1e-12)
    expected = optimize.approx_fprime(weights, marginal_loss, 1e-7)
    np.testing.assert_allclose(arrays.to_host(gradient), expected, atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("algorithm", "margin"), [("lbfgs", 1e-5), ("sgd", 0.01)])
def test_every_form_and_optimiser_reaches_the_optimum(form, algorithm, margin, best):
    crf = ChainCRF(c2=0.3, algorithm=algorithm, batch_size=2, random_state=0, **EVERY_WEIGHT)
    crf.fit(FORMS[form](X), PARTIAL)
    assert crf.classes_ == [0, 1, 2]
    assert crf.loss_ == pytest.approx(marginal_loss(weights_of(crf), 0.3), rel=1e-5)
    assert crf.loss_ == pytest.approx(best.fun, rel=margin)


def test_the_optimality_conditions_hold_with_c1():
    weights = weights_of(ChainCRF(c1=0.3, c2=0.1, tol=1e-13, **EVERY_WEIGHT).fit(X, PARTIAL))
    slopes, is_zero = optimize.approx_fprime(weights, marginal_loss, 1e-7, 0.1), weights == 0
    assert abs(slopes[is_zero]).max() < 0.3 < abs(weights).max()
    np.testing.assert_allclose(slopes[~is_zero], -0.3 * np.sign(weights[~is_zero]), atol=1e-5)


@pytest.mark.parametrize("algorithm", ["lbfgs", "sgd"])
def test_every_backend_agrees(backend, algorithm):
    crf = ChainCRF(algorithm=algorithm, batch_size=3, max_iter=2, tol=0, random_state=0)
    expected = weights_of(crf.set_params(backend="numpy").fit(X, PARTIAL))
    found = weights_of(crf.set_params(backend=backend).fit(X, PARTIAL))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_features_may_be_on_the_gpu(emulated):
    crf = ChainCRF(max_iter=2, tol=0)
    found = weights_of(crf.fit(list(map(emulated.asarray, X)), PARTIAL))
    np.testing.assert_allclose(found, weights_of(crf.fit(X, PARTIAL)), atol=1e-9)


@pytest.mark.parametrize("form", ["dense", "sparse", "dicts"])
def test_which_pairs_have_weights(form):
    features = FORMS[form]([np.eye(5)[:3], np.eye(5)[3:]])
    crf = ChainCRF().fit(features, [["a", None, "b"], [{"b", "c"}, "c"]])
    pairs = {f"{feature}{label}" for feature, label in crf.state_features_}
    assert pairs == {"0a", "2b", "3b", "3c", "4c"}
    assert set(map("".join, crf.transition_features_)) == {"aa", "ab", "ac", "bb", "cb", "bc", "cc"}


def test_what_says_nothing_changes_nothing():
    expected = ChainCRF().fit(X, Y).state_features_
    assert (
        ChainCRF().fit([X[3], *X], [[None, None, {0, 1, 2}, None], *Y]).state_features_ == expected
    )
    assert ChainCRF().fit(X, [[{tag} for tag in tags] for tags in Y]).state_features_ == expected


@pytest.mark.parametrize(
    ("ignore_label", "written"),
    [
        ("?", "?"),
        (-100, -100),
        (-1, -1.0),
        (np.nan, float("nan")),
        (np.nan, None),
        (("O",), ("O",)),
    ],
)
def test_any_marker_gives_the_same_model_and_is_saved(ignore_label, written, tmp_path):
    y = [[written if label is None else label for label in labels] for labels in PARTIAL]
    save(clone(ChainCRF(ignore_label=ignore_label)).fit(X, y), tmp_path / "crf.npz")
    crf, expected = load(tmp_path / "crf.npz"), ChainCRF().fit(X, PARTIAL)
    assert crf.state_features_ == expected.state_features_
    assert crf.score(X, y) == expected.score(X, PARTIAL)


def test_a_marker_is_a_label_unless_it_is_named():
    words = [[["a"], ["b"], ["c"]]]
    for labels in (["", "?", "None"], [-100, -1, 0], [frozenset("abc"[:n]) for n in (1, 2, 3)]):
        assert ChainCRF(c2=0.1).fit(words, [labels]).predict(words) == [labels]
    with pytest.warns(UserWarning, match="pass ignore_label=-100") as caught:
        crf = ChainCRF().fit(words, np.array([[0, -100, 1]]))
    assert (crf.classes_, caught[0].filename) == ([-100, 0, 1], __file__)
    with pytest.raises(ValueError, match="learned as a class"):
        crf.set_params(ignore_label=-100).score(words, [[0, -100, 1]])
    with pytest.raises(ValueError, match=r"token 1: the label is missing .* ignore_label=None"):
        crf.fit(words, [[0, None, 1]])
    with pytest.raises(ValueError, match="token 1: a set of candidates"):
        crf.fit(words, [[0, {-100, 0}, 1]])


def test_score_counts_labelled_tokens():
    words = [[["a"], ["b"], ["a"], ["b"]]]
    crf = ChainCRF().fit(words, [list("xyxy")])
    assert crf.score(words, [["x", None, {"x", "z"}, {"x", "z"}]]) == 2 / 3
    with pytest.raises(ValueError, match="no labelled token to score"):
        crf.score(words, [[None] * 4])
    with pytest.raises(ValueError, match="token 1: the label is missing"):
        crf.score(words, [["x", np.nan, "x", "y"]])


def test_cross_validation():
    X, y = make_corpus([4, 2, 7, 1] * 15)
    y = [[None if t % 2 else tag for t, tag in enumerate(tags)] for tags in y]
    assert cross_val_score(ChainCRF(), X, y, cv=3, error_score="raise").mean() > 0.6


def test_a_pickle_without_the_options_works():
    crf = ChainCRF().fit(X, Y)
    expected = crf.get_params(), crf.score(X, Y)
    del crf.c1, crf.ignore_label
    crf = pickle.loads(pickle.dumps(crf))
    assert (crf.get_params(), crf.score(X, Y)) == expected
