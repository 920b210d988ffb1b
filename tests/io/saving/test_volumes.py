"""Models of volumes are saved and loaded."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import latticemrf as lm
from latticemrf.io import load, save


@pytest.mark.parametrize(("connectivity", "periodic"), [(6, False), (6, True), (26, False)])
def test_a_batch_of_volumes_comes_back_whole(connectivity, periodic, tmp_path):
    rng, grid = np.random.default_rng(0), {"connectivity": connectivity, "periodic": periodic}
    weights = lm.contrast_weights(rng.random((2, 4, 6)), spacing=(2, 1, 1), **grid)
    mrf = lm.GridMRF(rng.random((3, 2, 4, 6, 5)), rng.random((5, 5)), weights=weights, **grid)
    save(mrf, tmp_path / "model.npz")
    loaded, labels = load(tmp_path / "model.npz"), rng.integers(0, 5, mrf.shape)
    assert repr(loaded) == repr(mrf)
    assert_array_equal(loaded.offsets, mrf.offsets)
    assert_array_equal(loaded.energy(labels), mrf.energy(labels))
