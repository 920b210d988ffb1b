"""What training finds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize
from skimage.data import horse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

import latticemrf as lm
from latticemrf.grid.learning import GridCRF, contrast_features, training
from latticemrf.grid.unrolled import solver
from tests.grid.learning import enumeration

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
COEF, INTERCEPT = np.array([[0, 0], [0.5, -0.2], [-0.3, 0.4]]), np.array([0, -0.8, -0.2])


def draw_images(edge_coef, n_labels, shapes, hidden=0.0):
    rng, X, y = np.random.default_rng(0), [], []
    for shape in shapes:
        pixels, edges = enumeration.random_image(rng, shape)
        unary = -(pixels @ COEF.T + INTERCEPT)[..., :n_labels]
        if edge_coef.ndim == 1:
            mrf = lm.GridMRF(unary, lm.Potts(1), weights=[own @ edge_coef for own in edges])
        else:
            tables = map(np.inner, edges, edge_coef)
            mrf = lm.GridMRF(unary, lm.EdgeTables(*tables))
        X.append((pixels, edges))
        y.append(np.where(rng.random(shape) < hidden, -1, lm.sample(mrf, n_sweeps=200, rng=rng)))
    return X, y


@pytest.mark.parametrize(("n_labels", "hidden"), [(3, 0.0), (2, 0.15)])
def test_it_recovers_potts_weights_from_samples(n_labels, hidden):
    edge_coef = np.array([1.0, -0.3])
    X, y = draw_images(edge_coef, n_labels, [(100, 120), (91, 75)], hidden)
    crf = GridCRF(ignore_label=-1, joint=True, tol=1e-6).fit(X, y)
    assert_allclose(crf.coef_ - crf.coef_[0], COEF[:n_labels], atol=0.04)
    assert_allclose(crf.intercept_ - crf.intercept_[0], INTERCEPT[:n_labels], atol=0.15)
    assert_allclose(crf.edge_coef_, edge_coef, atol=0.1)


@pytest.mark.slow
def test_it_recovers_asymmetric_tables_from_samples():
    edge_coef = np.random.default_rng(1).normal(0, 0.5, (2, 2, 2, 2))
    X, y = draw_images(edge_coef, 2, [(300, 300)])
    crf = GridCRF(pairwise="table", n_sweeps=4, tol=1e-5).fit(X, y)
    assert crf.joint_ > 0.9
    # A table is known only up to a constant.
    error = crf.edge_coef_ - edge_coef
    assert abs(error - error.mean(axis=(1, 2), keepdims=True)).max() < 0.15
    assert_allclose(crf.coef_[1] - crf.coef_[0], COEF[1], atol=0.04)


def test_it_finds_the_least_penalised_loss():
    X, y = draw_images(np.array([1.0, 0.5]), 2, [(1, 6)] * 6, hidden=0.1)

    def loss(flat):
        weights = flat[:4].reshape(2, 2), flat[4:6], flat[6:]
        fit = sum(enumeration.marginal_loss(weights, *each) for each in zip(X, y, strict=True))
        return fit + 0.3 * (flat[:4] @ flat[:4] + flat[6:] @ flat[6:])

    crf = GridCRF(c2=0.3, ignore_label=-1, joint=True, tol=1e-6).fit(X, y)
    found = np.concatenate([crf.coef_.ravel(), crf.intercept_, crf.edge_coef_])
    assert loss(found) < minimize(loss, found).fun + 1e-3


def noisy_horses():
    rng, shape = np.random.default_rng(0), horse()[::6, ::6]
    y = [shape, shape[10:, ::-1], shape.T, shape[::-1, 5:]]
    X = [own + rng.normal(0, 0.8, own.shape) for own in y]
    return [np.dstack([100 + 40 * own, gaussian_filter(own, 0.5)]) for own in X], y


def as_rows(X, y):
    pixels = [own[0] if isinstance(own, tuple) else own for own in X]
    rows = np.vstack([own.reshape(-1, own.shape[-1]) for own in pixels])
    return rows, np.hstack([own.ravel() for own in y])


def errors_against_logistic(X, y, n_seen, **options):
    """Return the CRF's held-out errors as a share of logistic regression's."""
    logistic = LogisticRegression(max_iter=1000).fit(*as_rows(X[:n_seen], y[:n_seen]))
    crf = GridCRF(**options).fit(X[:n_seen], y[:n_seen])
    rival = logistic.score(*as_rows(X[n_seen:], y[n_seen:]))
    return (1 - crf.score(X[n_seen:], y[n_seen:])) / (1 - rival)


@pytest.mark.parametrize("options", [{}, {"connectivity": 8}, {"pairwise": "table"}], ids=str)
def test_it_beats_logistic_regression_on_held_out_images(options):
    assert errors_against_logistic(*noisy_horses(), 2, **options) < 0.6


def blobs(rng, n_labels, sides, sigma):
    smooth = gaussian_filter(rng.normal(size=(n_labels, *sides)), (0, *[sigma] * len(sides)))
    return smooth.argmax(axis=0)


@pytest.mark.parametrize(
    ("n_labels", "sides", "connectivity"),
    [(8, (40, 40), 4), (3, (9, 12, 14), 6), (2, (6, 9, 9), 26)],
)
def test_it_beats_it_with_many_labels_and_on_volumes(n_labels, sides, connectivity):
    rng = np.random.default_rng(0)
    y = np.array([blobs(rng, n_labels, sides, 3) for _ in range(5)])
    X = np.eye(n_labels)[y] + rng.normal(0, 0.7, (*y.shape, n_labels))
    assert errors_against_logistic(X, y, 3, connectivity=connectivity) < 0.7


def test_with_no_structure_it_is_logistic_regression():
    rng = np.random.default_rng(0)
    y = rng.random((4, 50, 50)) < 0.2
    assert (
        0.98 < errors_against_logistic(y[..., None] + rng.normal(size=(*y.shape, 2)), y, 2) < 1.02
    )


@pytest.mark.parametrize("pairwise", ["potts", "table"])
def test_without_a_joint_fit_the_scores_are_logistic_regression_s(pairwise):
    X, y = noisy_horses()
    crf = GridCRF(joint=False, pairwise=pairwise, c2=0).fit(X, y)
    logistic = LogisticRegression(C=1e9, solver="newton-cholesky").fit(*as_rows(X, y))
    found = np.append(np.diff(crf.coef_, axis=0), np.diff(crf.intercept_))
    ratios = found / np.append(logistic.coef_, logistic.intercept_)
    assert_allclose(ratios, abs(ratios[0]), rtol=0.01)
    assert not crf.joint_
    if pairwise == "table":
        assert_allclose(crf.edge_coef_, [(1 - np.eye(2))[..., None] * crf.edge_coef_[0, 0, 1]] * 2)


@pytest.mark.parametrize(("n_images", "side"), [(1, 160), (6, 64)])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_joint_fit_counts_only_if_it_gains_throughout(n_images, side, is_shared):
    """Noise averages out over neighbours and an offset does not, which only a joint fit can use."""
    rng = np.random.default_rng(0)
    y = np.array([blobs(rng, 2, (side, side), 4) for _ in range(n_images)])
    noise = rng.normal(0, 1.5, y.shape)
    offsets = 9 * gaussian_filter(rng.normal(size=y.shape), (0, 5, 5))
    if not is_shared:
        offsets[1:] = offsets[0, side // 2 :] = offsets[0, :, side // 2 :] = 0
    X = np.stack([y + noise, y + offsets + rng.normal(0, 0.2, y.shape)], axis=-1)
    share = GridCRF().fit(X, y).joint_
    assert share > 0.7 if is_shared else share < 0.3


def test_units_offsets_and_useless_features_change_nothing():
    X, y = (own[:1] for own in noisy_horses())
    awkward = [np.dstack([X[0] * [1e6, 1e-6] + [1e9, 0], np.full(y[0].shape, 0.1)])]
    plain, other = (GridCRF(c2=0).fit(own, y) for own in (X, awkward))
    assert_allclose(other.predict_proba(awkward), plain.predict_proba(X), atol=0.01)
    assert not other.coef_[:, 2].any()


@pytest.mark.parametrize("pairwise", ["potts", "table"])
@pytest.mark.parametrize("c2", [0, 1])
def test_labels_that_can_all_be_fitted_are(pairwise, c2):
    board = np.indices((12, 13)).sum(axis=0) % 2
    hint = np.where(np.random.default_rng(0).random(board.shape) < 0.3, 2.0 * board - 1, 0)
    for X in ([1.0 * board], [(hint, contrast_features(0 * hint))]):
        assert GridCRF(pairwise=pairwise, c2=c2).fit(X, [board]).score(X, [board]) == 1


def test_the_seed_alone_decides_a_fit_on_a_sample(monkeypatch):
    monkeypatch.setattr(solver, "_HOST_VALUES", 1)
    monkeypatch.setattr(training, "_SAMPLE_PIXELS", 1000)
    X, y = ([own[k::3] for own in each for k in range(3)] for each in noisy_horses())
    fits = []
    for threads, bits in (("1", 3), ("2", 3), ("2", 4)):
        monkeypatch.setenv("LATTICEMRF_NUM_THREADS", threads)
        crf = GridCRF(n_sweeps=3, max_iter=3, tol=0, random_state=np.random.default_rng(bits))
        fits.append(crf.fit(X, y).edge_coef_)
    assert_array_equal(fits[0], fits[1])
    assert not np.array_equal(fits[1], fits[2])


def test_it_warns_when_it_stops_short():
    with pytest.warns(ConvergenceWarning, match="max_iter=2: raise it"):
        assert GridCRF(max_iter=2).fit(*noisy_horses()).n_iter_ == 2


def test_scattered_labels_are_enough():
    X, y = noisy_horses()
    sparse = np.full(y[0].shape, 255, np.uint8)
    sparse[::3, ::3] = y[0][::3, ::3]
    assert GridCRF(ignore_label=255).fit(X[:1], [sparse]).score(X[1:], y[1:]) > 0.9
