"""`ConvRBM` as an estimator."""

import pickle

import numpy as np
from sklearn.base import clone

from latticemrf.boltzmann import conv_rbm


def test_backends_learn_alike_and_bands_change_nothing(backend, monkeypatch):
    images = np.random.default_rng(0).random((3, 9, 8, 2))
    model = conv_rbm.ConvRBM(5, filter_size=3, n_iter=2, random_state=0, backend="numpy")
    expected = model.fit(images[:, :6, :5]).transform(images)
    other = clone(model).set_params(backend=backend).fit(images[:, :6, :5])
    monkeypatch.setattr(conv_rbm, "_PIECE", 1)
    assert expected.shape == (3, 4, 3, 5)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(other)).transform(images), expected, atol=1e-5
    )
