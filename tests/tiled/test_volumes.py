"""Volumes in tiles give the whole volume's result."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latticemrf as lm
from latticemrf import tiled
from latticemrf.imaging.denoising import tiles
from tests.imaging.pictures import flipped_voxels, solids

FIELD = np.random.default_rng(0).normal(size=(19, 17, 30))


def builder(connectivity):
    def build(field):
        options = {"connectivity": connectivity, "spacing": (2, 1, 1), "scale": 4}
        weights = lm.contrast_weights(field, **options)
        unary, pairwise = np.stack([field, -field], axis=-1), lm.Potts(3 / connectivity)
        return lm.GridMRF(unary, pairwise, weights=weights, connectivity=connectivity)

    return build


@pytest.mark.parametrize(("connectivity", "n_sweeps"), [(6, 2), (26, 1)])
def test_samples_do_not_depend_on_the_chunks(connectivity, n_sweeps):
    build, options = builder(connectivity), {"n_sweeps": n_sweeps, "rng": 1, "backend": "numpy"}
    field = np.tile(FIELD, (2, 2, 2))[:23, :21, :37]
    found = tiled.solve(build, da.from_array(field, (11, 10, 18)), solver=lm.sample, **options)
    labels, certain = dask.compute(found.labels, found.certain)
    assert_array_equal(labels, lm.sample(build(field), **options))
    assert certain.all()


def test_marginals_do_not_depend_on_the_chunks():
    build, options = builder(6), {"max_iter": 2, "tol": 0, "backend": "numpy"}
    lazy = da.from_array(FIELD, (7, 9, 15))
    found = tiled.solve(build, lazy, solver=lm.sum_product, channel_axis=None, **options)
    assert found.labels.chunks == lazy.chunks
    expected = lm.sum_product(build(FIELD), **options).probabilities
    assert_allclose(found.probabilities.compute(), expected, atol=1e-6)


@pytest.mark.parametrize("connectivity", [6, 26])
def test_certain_labels_of_a_cut_are_the_optimum(connectivity):
    build = builder(connectivity)
    found = tiled.solve(build, da.from_array(FIELD, (10, 9, 15)), halo=2)
    labels, certain = dask.compute(found.labels, found.certain)
    assert_array_equal(labels[certain], lm.graph_cut(build(FIELD)).labels[certain])
    assert certain.mean() > 0.9


def test_a_model_of_slices_is_refused():
    def build(field):
        return lm.GridMRF.ising(field.shape[:2], field=field[..., 0])

    with pytest.raises(ValueError, match="connectivity=6"):
        tiled.solve(build, FIELD, channel_axis=None)
    with pytest.raises(ValueError, match="connectivity=6"):
        tiled.solve(lambda field: lm.GridMRF(np.stack([field] * 2, -1), lm.Potts(1)), FIELD)


@pytest.mark.parametrize("has_colour", [False, True])
def test_denoise_does_not_depend_on_the_chunks(has_colour, monkeypatch):
    monkeypatch.setattr(tiles, "MAX_PIXELS", 1 << 15)  # so that the estimates take a sample
    clean = solids((40, 40, 50)) > 0
    noisy, options = flipped_voxels(clean, 0.15), {"channel_axis": None}
    if has_colour:
        noisy = clean[..., None] + np.random.default_rng(0).normal(0, 0.6, (*clean.shape, 2))
        options = {"spacing": (2, 1, 1), "mask": np.indices(clean.shape)[1] > 2}
    expected = lm.denoise(noisy, **options)
    assert (expected != clean).mean() < 0.01
    lazy = da.from_array(noisy, (19, 20, 25, 1)[: noisy.ndim])
    found = tiled.denoise(lazy, **options)
    assert found.chunks == lazy.chunks[:3]
    assert_array_equal(found.compute(), expected)
