"""What all five estimators promise."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from latticemrf.boltzmann import RBM, BoltzmannMachine, ConvRBM, DeepBeliefNetwork, Hopfield
from latticemrf.io import load, save

X = (np.random.default_rng(0).random((3, 12)) < 0.5).astype(np.float32)
QUICK = {"n_iter": 2, "random_state": 0, "backend": "numpy"}
MODELS = [
    RBM(3, **QUICK),
    RBM(3, visible="gaussian", **QUICK),
    ConvRBM(2, filter_size=2, image_shape=(3, 4), visible="gaussian", **QUICK),
    DeepBeliefNetwork([RBM(3, **QUICK), RBM(2, **QUICK)]),
    BoltzmannMachine(2, **QUICK),
    Hopfield(algorithm="hebbian", backend="numpy"),
    DeepBeliefNetwork(
        [
            ConvRBM(2, filter_size=2, pool_size=1, image_shape=(3, 4), **QUICK),
            ConvRBM(3, filter_size=1, **QUICK),
        ]
    ),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


@each_model
def test_a_failed_fit_changes_nothing(model):
    model, bad = clone(model), np.full((2, 5), np.nan)
    before = dict(vars(model))
    with pytest.raises(ValueError, match=r"NaN|5 features"):
        model.fit(bad)
    assert vars(model) == before
    with pytest.raises(NotFittedError):
        model.transform(X)
    expected = model.fit(X).transform(X)
    with pytest.raises(ValueError, match=r"NaN|5 features"):
        model.fit(bad)
    assert_array_equal(model.transform(X), expected)


@pytest.mark.parametrize("model", [MODELS[1], MODELS[2], MODELS[4]])
def test_a_refit_that_diverges_keeps_the_last_model(model):
    model = clone(model)
    expected = model.fit(X).transform(X)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(learning_rate=1e9).fit(X / 2)
    assert_array_equal(model.transform(X), expected)


@each_model
def test_any_dtype_and_layout_gives_the_same(model, backend):
    model = clone(model).set_params(backend=backend)
    for layer in getattr(model, "layers", ()):
        layer.backend = None
    expected = model.fit(X).transform(X)
    backwards = np.asfortranarray(X[::-1], ">f2")[::-1]
    for odd in (X.astype(bool), X.astype(np.longdouble), backwards):
        assert_array_equal(model.fit(odd).transform(odd), expected)


@each_model
def test_data_frames_and_sparse_rows(model, tmp_path):
    frame = pytest.importorskip("pandas").DataFrame(X, [7, 8, 9], list("abcdefghijkl"))
    frame, expected = frame.astype({"c": bool}), clone(model).fit_transform(X)
    assert_array_equal(clone(model).fit_transform(sparse.csr_array(X)), expected)
    pipeline = make_pipeline(clone(model)).set_output(transform="pandas")
    found = pipeline.fit_transform(frame)
    assert_array_equal(found, expected)
    assert list(found.index) == [7, 8, 9]
    save(pipeline[0], tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert loaded.n_features_in_ == 12
    assert_array_equal(loaded.feature_names_in_, frame.columns)
    with config_context(transform_output="pandas"):
        assert loaded.transform(frame).equals(found)
    with pytest.raises(ValueError, match="same order"):
        loaded.transform(frame.iloc[:, ::-1])


def test_maps_stay_arrays_and_have_no_feature_names():
    layer, images = ConvRBM(2, filter_size=2, **QUICK), X.reshape(3, 3, 4)
    for model in (layer, DeepBeliefNetwork([layer])):
        with config_context(transform_output="pandas"):
            assert model.fit_transform(images).shape == (3, 1, 2, 2)
        assert not hasattr(model, "get_feature_names_out")
    assert not hasattr(clone(MODELS[2]).fit(X).fit(images), "n_features_in_")


def test_a_networks_backend_may_change_after_fit():
    network = DeepBeliefNetwork([RBM(2, n_iter=1)], backend="numpy").fit(X)
    assert network.layers_[0].backend is None
    network.set_params(backend="abacus")
    for query in (network.transform, network.inverse_transform, lambda _: network.sample()):
        with pytest.raises(ValueError, match="abacus"):
            query(X[:, : 12 if query == network.transform else 2])
