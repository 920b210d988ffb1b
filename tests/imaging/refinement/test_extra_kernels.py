"""`refine` with any number of kernels, over any features."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import latticemrf as lm
from tests.imaging.refinement.oracle import kernel, mean_field, scene

GIVEN, IMAGE, TRUTH = scene(12, 15, 3)
DEPTH = 1e-3 * (TRUTH + np.random.default_rng(0).normal(0, 0.2, TRUTH.shape))
OFF = {"spatial_weight": 0, "bilateral_weight": 0}


def refined(*kernels, given=GIVEN, image=IMAGE, **options):
    return lm.refine(given, image, extra_kernels=kernels, max_iter=2, **options).probabilities


@pytest.mark.slow
@pytest.mark.parametrize("table", [None, np.array([[0, 1, 2], [1, 0, 0.5], [2, 0.5, 0]])])
def test_four_kernels_are_near_mean_field_with_exact_sums(backend, table):
    placeless = np.exp(-cdist(*[DEPTH.reshape(-1, 1) / 5e-4] * 2, "sqeuclidean") / 2)
    placeless /= np.sqrt(np.outer(*[placeless.sum(axis=1)] * 2))
    coupling = kernel(IMAGE, (2, 2)) + 0.5 * kernel(IMAGE, (5, 3)) + placeless
    coupling += 0.7 * kernel(DEPTH[..., None], (6, 6), 4e-4)
    expected = mean_field(GIVEN, coupling, 1 - np.eye(3) if table is None else table, 2)
    found = refined(
        {"weight": 0.5, "spatial_sigma": (5, 3)},
        {"weight": 1, "features": DEPTH, "feature_sigma": 5e-4},
        {"weight": 0.7, "features": DEPTH, "feature_sigma": 4e-4, "spatial_sigma": 6},
        spatial_sigma=2,
        spatial_weight=1,
        bilateral_weight=0,
        compatibility=table,
        backend=backend,
    )
    assert abs(found - expected).mean() < 0.03 * abs(GIVEN - expected).mean()


def test_they_can_spell_out_the_bilateral_kernel(backend):
    expected = refined(spatial_weight=0, bilateral_sigma=7, bilateral_weight=2)
    places = np.moveaxis(np.indices(TRUTH.shape)[::-1], 0, -1)
    for spelt in (
        {"features": IMAGE, "feature_sigma": 13, "spatial_sigma": 7},
        {"features": np.dstack([places, IMAGE]), "feature_sigma": (7, 7, 13, 13, 13)},
    ):
        found = refined({"weight": 2, **spelt}, backend=backend, **OFF)
        assert_allclose(found, expected, atol=1e-4)


def test_batches_of_volumes_masks_and_channels_first(backend):
    given, depth = GIVEN.reshape(2, 2, 3, 15, 3), DEPTH.reshape(2, 2, 3, 15)
    features, mask = np.stack([depth, -depth], axis=1), np.indices(depth.shape)[3] > 2
    holed = np.where(mask[:, None], features, np.nan)
    kernel = {"weight": 2, "features": holed, "feature_sigma": 1e-3}
    options = {"mask": mask, "channel_axis": 1, "backend": backend, **OFF}
    found = refined(kernel, given=given, image=0 * depth, **options)
    kernel["features"] = np.moveaxis(holed[1], 0, -1)
    options = {"mask": mask[1], "channel_axis": None, "backend": "numpy", **OFF}
    assert_allclose(found[1], refined(kernel, given=given[1], image=depth[1], **options), atol=1e-5)


def test_features_on_the_gpu(cupy):
    kernel = {"weight": 2, "features": DEPTH, "feature_sigma": 1e-3}
    options = {"given": cupy.asarray(GIVEN), "mask": TRUTH > 0}
    found = refined(kernel | {"features": cupy.asarray(DEPTH)}, **options).get()
    assert_allclose(found, refined(kernel, mask=TRUTH > 0, backend="numpy"), atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sigma": 1}, "has the key 'sigma'"),
        ({"weight": None}, "needs a 'weight'"),
        ({"weight": -1}, r"\['weight'\] must be from 0"),
        ({"features": None}, "or both"),
        ({"feature_sigma": None}, "together"),
        ({"feature_sigma": (1, 2)}, "one for each channel"),
        ({"feature_sigma": 0}, "width must be"),
        ({"feature_sigma": 1e-20}, "widen feature_sigma"),
        ({"spatial_sigma": (1, 2, 3)}, "one for each axis"),
        ({"features": DEPTH.T}, r"must have shape \(12, 15\)"),
        ({"features": np.zeros((12, 15, 33))}, "1 to 32 channels"),
        ({"features": DEPTH * np.nan}, "NaN at index"),
    ],
)
def test_errors_name_the_kernel_and_the_cause(change, message):
    with pytest.raises(ValueError, match=rf"extra_kernels\[0\].*{message}"):
        refined({"weight": 1, "features": DEPTH, "feature_sigma": 1} | change)


def test_features_that_expect_a_gradient_get_a_warning():
    features = pytest.importorskip("torch").tensor(DEPTH, requires_grad=True)
    with pytest.warns(UserWarning, match=r"extra_kernels\[0\] requires a gradient"):
        refined({"weight": 1, "features": features, "feature_sigma": 1}, **OFF)


def test_one_kernel_needs_its_list():
    with pytest.raises(TypeError, match="list of dicts"):
        lm.refine(GIVEN, IMAGE, extra_kernels={"weight": 1, "spatial_sigma": 2})
