"""The estimator's interface: what it takes, gives and refuses."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import latticemrf as lm
from latticemrf.backends import memory
from latticemrf.grid.learning import GridCRF, contrast_features
from latticemrf.io import load, save
from tests.grid.learning import enumeration

RNG = np.random.default_rng(0)
Y = (np.indices((4, 6, 7)).sum(axis=0) // 5 % 2).astype(np.uint8)
X = (100 + 50 * Y[..., None] + RNG.integers(-60, 60, (*Y.shape, 2))).astype(np.uint8)
EDGES = contrast_features(X[0])


def quick(**options):
    return GridCRF(**{"max_iter": 4, "tol": 0, "n_sweeps": 3} | options)


def spoilt(array, index, value):
    array = array.astype(float)
    array[index] = value
    return array


@pytest.mark.parametrize("pairwise", ["potts", "table"])
@pytest.mark.parametrize("connectivity", [4, 8])
def test_the_model_has_the_documented_energy(pairwise, connectivity):
    rng = np.random.default_rng(1)
    image, labels = (
        enumeration.random_image(rng, (6, 7), connectivity),
        rng.integers(3, size=Y.shape),
    )
    crf = quick(pairwise=pairwise, connectivity=connectivity).fit([image], labels[:1])
    expected = enumeration.energies((crf.coef_, crf.intercept_, crf.edge_coef_), image, labels)
    assert_allclose(crf.build_mrf(image).energy(labels), expected)
    assert lm.minimize(crf.build_mrf(image)).energy <= expected.min()


def test_predictions_are_the_marginals_and_their_classes():
    classes, rng = np.array([-1, 7, 300]), np.random.default_rng(2)
    crf = quick().fit([enumeration.random_image(rng, (6, 7))], [rng.choice(classes, (6, 7))])
    row, labelings = enumeration.random_image(rng, (1, 5)), enumeration.every_labeling((1, 5), 3)
    weights = crf.coef_, crf.intercept_, crf.edge_coef_
    chances = softmax(-enumeration.energies(weights, row, labelings))
    expected = np.tensordot(chances, np.eye(3)[labelings], 1)
    assert_array_equal(crf.classes_, classes)
    assert_allclose(crf.predict_proba([row])[0], expected, atol=1e-4)
    assert_array_equal(crf.predict([row])[0], classes[expected.argmax(axis=-1)], strict=True)


def test_default_edges_are_the_contrast_of_standardised_features():
    pairs = [(own, contrast_features(own / X.std(axis=(0, 1, 2)), connectivity=8)) for own in X]
    default, given = quick(connectivity=8).fit(X, Y), quick(connectivity=8).fit(pairs, Y)
    assert_allclose(default.predict_proba(X), given.predict_proba(pairs), atol=1e-5)


def test_contrast_features_follow_their_formula():
    right, down, down_right, down_left = contrast_features([[0, 0], [0, 2]], connectivity=8)
    alike, root = np.exp(-4 / 2), np.sqrt(2)
    assert_allclose(right, [[[1, 1]], [[1, alike]]], rtol=1e-6)
    assert_allclose(down, [[[1, 1], [1, alike]]], rtol=1e-6)
    assert_allclose([down_right[0, 0], down_left[0, 0]], [[1, alike], [1, 1]] / root, rtol=1e-6)


def test_any_layout_of_the_same_numbers_gives_the_same_fit():
    expected = quick().fit(X[..., :1], Y).predict_proba(X[..., :1])
    frozen = np.asfortranarray(X[..., :1].astype(">f4"))
    frozen.flags.writeable = False
    for images, labels in [(X[..., 0].tolist(), Y.tolist()), (frozen, Y > 0), (frozen, Y * 1.0)]:
        assert_allclose(quick().fit(images, labels).predict_proba(images), expected, atol=1e-5)
    assert expected.shape == (*Y.shape, 2)


@pytest.mark.parametrize(("ignored", "dtype"), [(255, np.uint8), (-1, np.int8), (0, np.uint64)])
def test_ignored_pixels_are_no_class_and_are_not_scored(ignored, dtype):
    labels = (Y + 1).astype(dtype)
    labels[0, 2], labels[3] = ignored, ignored
    crf = quick(ignore_label=ignored).fit(X, labels)
    assert crf.classes_.tolist() == [1, 2]
    assert crf.score(X, labels) == (crf.predict(X) == labels)[labels != ignored].mean()


@pytest.mark.parametrize("pairwise", ["potts", "table"])
def test_cupy_gives_cupy_and_numpys_fit(cupy, pairwise):
    labels = spoilt(Y, (0, 1, 1), 9)
    expected = quick(pairwise=pairwise, ignore_label=9, backend="numpy").fit(X, labels)
    images = cupy.asarray(X)
    crf = quick(pairwise=pairwise, ignore_label=9).fit(images, cupy.asarray(labels))
    assert_allclose(crf.predict_proba(images).get(), expected.predict_proba(X), atol=1e-3)
    assert_array_equal(crf.predict(list(images))[1].get(), expected.predict(X)[1])
    assert isinstance(lm.icm(crf.build_mrf(images[0])).labels, cupy.ndarray)
    assert crf.score(images, Y) == expected.score(X, Y)


def test_a_named_backend_takes_data_from_the_other_device(cupy):
    there, here = quick(backend="cuda").fit(X, Y), quick(backend="numpy").fit(cupy.asarray(X), Y)
    assert_allclose(there.predict_proba(X), here.predict_proba(cupy.asarray(X)).get(), atol=1e-4)


def test_masks_give_masks(tmp_path):
    save(quick(ignore_label=255).fit(X, Y > 0), tmp_path / "crf.npz")
    crf, numbered = load(tmp_path / "crf.npz"), quick().fit(X, [Y[0] > 0, *Y[1:]])
    assert_array_equal(crf.predict(X), numbered.predict(X) > 0, strict=True)
    assert numbered.classes_.dtype == np.int64
    assert crf.score(X, Y) == numbered.score(X, Y > 0)


def test_masks_give_masks_on_the_gpu(cupy):
    crf = quick(ignore_label=255).fit(cupy.asarray(X), cupy.asarray(Y > 0))
    expected = quick().fit(X, Y > 0).predict(X)
    assert_array_equal(crf.predict(cupy.asarray(X)).get(), expected, strict=True)


def test_torch_gives_torch():
    torch = pytest.importorskip("torch")
    images = torch.tensor(X, dtype=torch.float32, requires_grad=True)
    crf, expected = quick().fit(images, torch.tensor(Y)), quick().fit(X, Y)
    assert torch.equal(crf.predict(images), torch.tensor(expected.predict(X)))
    assert isinstance(crf.predict_proba([images[0]])[0], torch.Tensor)
    assert isinstance(contrast_features(images[0])[0], torch.Tensor)
    assert isinstance(lm.minimize(crf.build_mrf(images[0])).labels, torch.Tensor)


def test_it_works_with_scikit_learns_tools_and_files(tmp_path):
    pairs = [(own, contrast_features(own)) for own in X]
    search = GridSearchCV(quick(), {"c2": [0.1, 1e12]}, cv=2).fit(pairs, list(Y))
    crf = search.best_estimator_
    assert clone(crf).get_params() == quick(c2=0.1).get_params()
    save(crf, tmp_path / "crf.npz")
    for copy in (pickle.loads(pickle.dumps(crf)), load(tmp_path / "crf.npz")):
        copy.set_params(connectivity=8, pairwise="table", n_sweeps=1)  # for the next fit only
        assert_array_equal(copy.predict_proba(pairs), crf.predict_proba(pairs))
    assert crf.predict([]) == []


def test_volumes_are_fitted_predicted_and_saved(tmp_path):
    crf = quick(connectivity=6, pairwise="table", joint=True).fit([X], [Y])
    save(crf, tmp_path / "crf.npz")
    pairs = [(X, contrast_features(X / X.std(axis=(0, 1, 2)), connectivity=6))]
    given = quick(connectivity=6, pairwise="table", joint=True).fit(pairs, Y[None])
    found = load(tmp_path / "crf.npz").predict_proba(X[None])
    assert_allclose(found, given.predict_proba(pairs), atol=1e-4)
    assert (found.shape, crf.edge_coef_.shape) == ((1, *Y.shape, 2), (3, 2, 2, 2))
    with pytest.raises(ValueError, match="6 or 26 for volumes"):
        quick().fit([X], [Y])


def test_a_file_from_before_n_sweeps_still_sweeps_until_convergence(tmp_path):
    old = load(Path(__file__).parents[2] / "io/saving/version_1/grid_crf.npz")
    save(old, tmp_path / "crf.npz")
    for crf in (old, load(tmp_path / "crf.npz")):
        crf.edge_coef_ = np.array([1.0, 0.0])  # so strong that it takes many
        expected = lm.sum_product(crf.build_mrf(X[0]), backend="numpy").probabilities
        assert_array_equal(crf.predict_proba(X)[0], expected)


def test_a_file_whose_weights_do_not_fit_is_refused(tmp_path):
    crf = quick().fit(X, Y)
    crf.intercept_ = crf.intercept_[:1]
    save(crf, tmp_path / "crf.npz")
    with pytest.raises(ValueError, match="do not fit"):
        load(tmp_path / "crf.npz")


def test_progress_draws_a_bar(capsys):
    quick(progress=True).fit(X, Y)
    assert "GridCRF" in capsys.readouterr().err


def test_importing_the_library_does_not_import_scikit_learn():
    code = "import sys, latticemrf; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (X[0], Y, "put a single image in a list"),
        (X[..., 0], Y, r"use list\(X\)"),
        ((X[0], EDGES), Y[0], "X is one tuple .* put a single image in a list"),
        ([X[0].T, X[1, :5].T], Y[:2], "features must come last"),
        (X[:1], Y[0], r"y must be a list .* shape \(B, H, W\)"),
        (X, None, "y must be a list .* not NoneType"),
        ([], [], "it has no images"),
        (X, Y[:3], "X has 4 images, but y has 3"),
        (spoilt(X, (2, 1, 3, 0), np.nan), Y, r"X\[2\] is NaN at index \(1, 3, 0\)"),
        (X * 1e200, Y, "too large"),
        ([X[0], X[1, :0]], Y[:2], r"X\[1\] must have shape \(H, W, F\)"),
        ([X[0], "cat.png"], Y[:2], r"X\[1\] must hold real numbers"),
        ([X[0], X[1, ..., :1]], Y[:2], r"X\[1\] has 1 pixel features .* X\[0\] has 2"),
        ([X[0], (X[1], EDGES)], Y[:2], r"X\[1\] .* 2 edge features, but X\[0\] .* no edge"),
        ([(X[0], *EDGES)], Y[:1], r"X\[0\] .* not a tuple of 3"),
        ([(X[0], EDGES * 2)], Y[:1], r"X\[0\]'s edge features must be 2 arrays"),
        ([(X[0], EDGES[::-1])], Y[:1], r"\(right\) must have shape \(6, 6, G\)"),
        ([(X[0], (EDGES[0], EDGES[1][..., 0]))], Y[:1], r"\(down\) must have shape \(5, 7, 2\)"),
        ([(X[0], (EDGES[0], EDGES[1] + np.inf))], Y[:1], r"\(down\) is inf at index"),
        (X, [*Y[:3], Y[3].T], r"y\[3\] must have shape \(6, 7\) to match X\[3\]"),
        (X, spoilt(Y, (1, 2, 3), 0.5), r"y\[1\] is 0.5 at index \(2, 3\)"),
        (X, spoilt(Y, (1, 2, 3), np.nan), r"y\[1\] is NaN"),
        (X, 255 * Y, "ignore_label=-1 becomes in uint8. Pass ignore_label=255"),
        (X, 0 * Y, "at least two classes"),
        (X, np.full(Y.shape, -1), "every label is ignore_label=-1"),
    ],
)
def test_bad_data_is_refused_by_name(images, labels, message):
    with pytest.raises((ValueError, TypeError), match=message):
        quick(ignore_label=-1).fit(images, labels)


@pytest.mark.parametrize(
    "option",
    [
        *(
            {"joint": "yes"},
            {"n_sweeps": 0},
            {"pairwise": lm.Potts(1)},
            {"connectivity": 5},
            {"c2": -1},
        ),
        *({"ignore_label": 0.5}, {"max_iter": -1}, {"tol": np.nan}, {"random_state": "a"}),
        *({"backend": "gpu"}, {"progress": "no"}),
    ],
)
def test_bad_parameters_are_refused_by_name(option):
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        quick(**option).fit(X, Y)


def test_prediction_needs_a_fit_to_the_same_features():
    for ask in (quick().predict, quick().predict_proba, quick().build_mrf):
        with pytest.raises(NotFittedError):
            ask(X)
    with pytest.raises(ValueError, match=r"2 edge features, but this GridCRF was trained on .* no"):
        quick().fit(X, Y).predict([(X[0], EDGES)])
    with pytest.raises(ValueError, match="features must come last"):
        quick().fit(X, Y).predict(np.moveaxis(X, -1, 1))


def test_a_photo_given_as_labels_is_refused_before_memory_runs_out(monkeypatch):
    monkeypatch.setattr(memory, "_host_bytes", lambda: 1e9)
    labels = np.arange(1 << 16).reshape(256, 256) % 256
    with pytest.raises(MemoryError, match="65,536 pixels with 256 classes needs"):
        quick(pairwise="table").fit([labels], [labels])
