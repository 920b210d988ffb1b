"""What scikit-learn and NumPy users expect of every estimator."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_predict

from latticemrf.boltzmann import RBM, BoltzmannMachine, ConvRBM, DeepBeliefNetwork
from latticemrf.chain import ChainCRF
from latticemrf.grid.learning import GridCRF, training
from latticemrf.io import load, save

QUICK = {"max_iter": 3, "tol": 0, "backend": "numpy"}


def sequences(lengths, named=False):
    rng = np.random.default_rng(0)
    tags = [rng.integers(3, size=length) for length in lengths]
    if named:
        X = [[{"word": str(tag)} for tag in each] for each in tags]
        return X, [[["N", "VB", "ADJ"][tag] for tag in each] for each in tags]
    return [np.eye(3)[each] + rng.normal(size=(len(each), 3)) for each in tags], tags


def images(shapes):
    rng = np.random.default_rng(0)
    y = [rng.integers(2, size=shape) for shape in shapes]
    return [labels + rng.normal(size=labels.shape) for labels in y], y


def assert_folds_are_joined(estimator, X, y, cv):
    found = cross_val_predict(estimator, X, y, cv=cv)
    assert len(found) == len(X)
    for train, test in cv.split(X):
        fitted = clone(estimator).fit([X[i] for i in train], [y[i] for i in train])
        for i in test:
            assert_array_equal(found[i], fitted.predict([X[i]])[0])


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("lengths", [[4, 1, 0, 7, 3, 3], [4] * 6, [2, 2, 2, 5, 5, 5]], ids=str)
@pytest.mark.parametrize("cv", [KFold(2), KFold(6, shuffle=True, random_state=0)], ids=["2", "6"])
def test_cross_val_predict_on_sequences(lengths, named, cv):
    assert_folds_are_joined(ChainCRF(**QUICK), *sequences(lengths, named), cv)


@pytest.mark.parametrize("shapes", [[(4, 5), (4, 6), (3, 5), (4, 5)], [(4, 5)] * 4], ids=str)
def test_cross_val_predict_on_images(shapes):
    assert_folds_are_joined(GridCRF(**QUICK), *images(shapes), KFold(2))


def test_predictions_behave_as_lists():
    X, y = sequences([4] * 6, named=True)
    found = ChainCRF(c2=0.01, backend="numpy").fit(X, y).predict(X)
    assert found == y == pickle.loads(pickle.dumps(found))
    assert repr(found) == repr(y)
    assert np.array(found).shape == np.shape(found) == (6, 4)
    assert np.array_equal(found, y)
    assert_array_equal(np.concatenate(found), np.concatenate(y))
    assert_array_equal(np.concatenate([found, y], axis=1), np.hstack([y, y]))


ROWS = np.random.default_rng(0).random((6, 16)) < 0.5
LAYER = {"n_iter": 2, "backend": "numpy"}
FITS = [
    (
        ChainCRF(algorithm="sgd", batch_size=2, **QUICK),
        sequences([4, 2, 5, 3, 6]),
        "predict_marginals",
    ),
    # Each shape is a stack of its own, and the seed picks a sample of stacks.
    (GridCRF(n_sweeps=1, **QUICK), images([(2, side) for side in range(2, 10)]), "predict_proba"),
    (RBM(3, **LAYER), [ROWS], "transform"),
    (ConvRBM(2, filter_size=3, **LAYER), [ROWS.reshape(6, 4, 4)], "transform"),
    (BoltzmannMachine(2, **LAYER), [ROWS], "transform"),
    (DeepBeliefNetwork([RBM(3, **LAYER)]), [ROWS], "transform"),
]


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.Philox, np.random.MT19937])
@pytest.mark.parametrize("fit", FITS, ids=lambda fit: type(fit[0]).__name__)
def test_a_generator_seeds_a_fit_and_is_cloned_and_saved(fit, bits, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_SAMPLE_PIXELS", 1)
    estimator, data, method = fit

    def seeded(seed):
        return clone(estimator).set_params(random_state=np.random.Generator(bits(seed)))

    def answer(model):
        return getattr(model, method)(data[0])[0]

    fitted = seeded(1).fit(*data)
    assert_array_equal(answer(clone(seeded(1)).fit(*data)), answer(fitted))
    assert not np.array_equal(answer(seeded(2).fit(*data)), answer(fitted))
    save(fitted, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert_array_equal(answer(loaded), answer(fitted))
    assert clone(loaded).random_state.random() == fitted.random_state.random()
