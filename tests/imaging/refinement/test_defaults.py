"""The defaults of `refine`, which follow the image's size and the prediction's confidence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage
from scipy.special import expit

import latticemrf as lm
from tests.imaging.refinement.oracle import PUBLISHED, scene


def discs(side):
    """An object, a patch of its colour that is not the object, and a prediction that is off."""
    rows, columns = np.indices((side, side * 4 // 3)) / side
    truth, twin = np.hypot(rows - 0.5, columns - 0.3) < 0.2, columns > 0.85
    noise = np.random.default_rng(0).normal(0, 4, truth.shape)
    image = np.uint8(np.where(truth | twin, 160, 90) + noise)
    return image, truth, ndimage.gaussian_filter(np.roll(truth, side // 25, 1) - 0.5, side / 30)


@pytest.mark.parametrize("side", [30, 96, 300])
@pytest.mark.parametrize("sharpness", [1, 5, 30, 1e4])
def test_they_help_at_any_size_and_confidence(side, sharpness):
    image, truth, scores = discs(side)
    labels = lm.refine(expit(sharpness * scores), image).labels
    assert (labels != truth).sum() < 0.3 * ((scores > 0) != truth).sum()


def test_the_published_settings_would_lose_that_object():
    image, truth, scores = discs(96)
    labels = lm.refine(expit(5 * scores), image, **PUBLISHED).labels
    assert (labels != truth).sum() > ((scores > 0) != truth).sum()


@pytest.mark.parametrize(
    ("shape", "spacing", "sigmas"),
    [
        ((5, 6), None, (0.7, 2)),
        ((20, 25), (80, 1), (1.4, 12)),
        ((4, 3, 25), (100, 1, 1), np.divide((0.7, 6), 2**0.5)),
    ],
)
@pytest.mark.parametrize("logits", [False, True])
def test_they_are_as_documented(backend, shape, spacing, sigmas, logits):
    rng = np.random.default_rng(0)
    given = rng.permuted(np.broadcast_to([0.6, 0.3, 0.1], (*shape, 3)), axis=-1)
    given[0] = 1 / 3  # pixels that know nothing do not count
    inputs = np.log(given) + 7 if logits else given, rng.integers(99, 130, shape, np.uint8)
    options = {"logits": logits, "spacing": spacing, "max_iter": 1, "backend": backend}
    weight = 2 + 4 * np.log(2)
    stated = {"spatial_weight": 0.3 * weight, "bilateral_weight": weight}
    stated |= {"spatial_sigma": sigmas[0], "bilateral_sigma": sigmas[1]}
    found, expected = lm.refine(*inputs, **options), lm.refine(*inputs, **options, **stated)
    assert_allclose(found.probabilities, expected.probabilities, atol=1e-4)


def test_each_item_of_a_batch_has_its_own_weights(backend):
    given, image, _ = scene(7, 9, 3)
    items = np.stack([given, np.eye(3)[given.argmax(axis=2)], 0 * given])
    batch = lm.refine(items, np.stack([image] * 3), max_iter=2, backend=backend).probabilities
    for item, found in zip(items, batch, strict=True):
        expected = lm.refine(item, image, max_iter=2, backend="numpy").probabilities
        assert_allclose(found, expected, atol=1e-4)


def test_they_help_on_a_volume():
    distance = np.linalg.norm(np.indices((24, 50, 60)) - 13.0, axis=0)
    truth = distance < 8
    scan = np.uint8(80 + 60 * truth + np.random.default_rng(0).normal(0, 8, truth.shape))
    rough = np.roll(truth, 1, axis=2)
    for given in (rough, 0.3 + 0.4 * rough):
        labels = lm.refine(given, scan, channel_axis=None).labels
        assert (labels != truth).sum() < 0.2 * (rough != truth).sum()
