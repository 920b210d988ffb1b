"""What all five estimators promise."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from latticemrf.boltzmann import RBM, BoltzmannMachine, ConvRBM, DeepBeliefNetwork, Hopfield

X = (np.random.default_rng(0).random((3, 12)) < 0.5).astype(np.float32)
QUICK = {"n_iter": 2, "random_state": 0, "backend": "numpy"}
MODELS = [
    RBM(3, **QUICK),
    RBM(3, visible="gaussian", **QUICK),
    ConvRBM(2, filter_size=2, image_shape=(3, 4), visible="gaussian", **QUICK),
    DeepBeliefNetwork([RBM(3, **QUICK), RBM(2, **QUICK)]),
    BoltzmannMachine(2, **QUICK),
    Hopfield(algorithm="hebbian", backend="numpy"),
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
