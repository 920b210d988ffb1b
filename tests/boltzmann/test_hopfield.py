"""Storage against its definition, and recall against the energy."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import color, data, transform
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from latticemrf.boltzmann import Hopfield


def patterns(*shape):
    return np.random.default_rng(0).random(shape) < 0.4


@pytest.mark.parametrize("n_patterns", [4, 30])
def test_pseudo_likelihood_is_at_its_maximum(n_patterns):
    X = patterns(n_patterns, 9)
    memory, s = Hopfield(c2=1.0, backend="numpy").fit(X), 2.0 * X - 1
    slopes = np.tanh(s @ memory.weights_ + memory.intercept_) - s
    gradient = s.T @ slopes + slopes.T @ s + 4 * memory.weights_
    assert_allclose(gradient[np.triu_indices(9, 1)], 0, atol=0.02)
    assert_allclose(slopes.sum(axis=0), 0, atol=0.02)


@pytest.mark.parametrize("algorithm", ["hebbian", "pseudo_likelihood"])
def test_recall_ends_in_a_lower_local_minimum(algorithm, backend):
    memory = Hopfield(algorithm=algorithm, backend=backend).fit(patterns(4, 7))
    states = np.array(list(itertools.product([0, 1], repeat=7)))
    s, places = 2.0 * states - 1, 2 ** np.arange(7)[::-1]
    energies = -np.einsum("ni,ij,nj->n", s, memory.weights_, s) / 2 - s @ memory.intercept_
    assert_allclose(memory.energy(states), energies, atol=1e-9)
    ends = memory.transform(states).astype(int) @ places
    assert (energies[ends] <= energies).all()
    assert (energies[ends[:, None] ^ places] >= energies[ends, None] - 1e-5).all()


def test_gpu_arrays_are_completed_on_the_gpu(cupy):
    X, missing = patterns(3, 300), np.arange(300) < 100
    cues = cupy.asarray(np.where(missing, np.nan, X))
    assert_array_equal(Hopfield().fit(cupy.asarray(X)).complete(cues, missing).get(), X)


def test_seven_photographs_come_back_from_half():
    grey = [data.camera(), data.coins(), data.moon(), data.horse().astype(float)]
    grey += [color.rgb2gray(photo) for photo in (data.astronaut(), data.chelsea(), data.coffee())]
    small = np.array([transform.resize(image, (48, 48)).ravel() for image in grey])
    X, missing = small > small.mean(axis=1, keepdims=True), np.arange(48 * 48) >= 24 * 48
    assert_array_equal(Hopfield().fit(X).complete(X & ~missing, missing), X)


def test_hebbian_weights_are_sums_of_products():
    X = patterns(4, 9)
    expected = sum(np.outer(s, s) - np.eye(9) for s in 2.0 * X - 1) / 9
    assert_allclose(Hopfield(algorithm="hebbian").fit(X).weights_, expected, atol=1e-7)


def test_it_works_in_a_search_and_pickles():
    X = patterns(12, 6)
    search = GridSearchCV(make_pipeline(Hopfield()), {"hopfield__c2": [0.1, 1.0]}, cv=2).fit(X)
    assert_array_equal(pickle.loads(pickle.dumps(search)).transform(X), search.transform(X))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[-1, 1]], r"\(X \+ 1\) / 2"),
        ([[0, 255]], "X / 255"),
        ([[0, 0.3]], "only 0 and 1"),
        ([[0, np.nan]], "NaN"),
        (np.zeros((1, 10**6), bool), "1,000,000 units needs"),
    ],
)
def test_bad_patterns_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        Hopfield().fit(X)


@pytest.mark.parametrize("name", ["intercept_", "mean_"])
@pytest.mark.parametrize("value", [np.zeros(300), np.full(256, np.nan)], ids=["long", "nan"])
def test_replaced_attributes_are_checked(name, value):
    X = patterns(2, 256)
    memory = Hopfield(algorithm="hebbian", backend="numpy").fit(X)
    setattr(memory, name, value)
    with pytest.raises(ValueError, match=name):
        memory.complete(X, np.arange(256) < 9)
