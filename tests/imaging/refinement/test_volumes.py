"""`refine` on volumes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latticemrf as lm
from tests.imaging.refinement.oracle import PUBLISHED, kernel, mean_field, scene

GENTLE = {"spatial_weight": 1, "bilateral_weight": 2, "max_iter": 3}
GIVEN, COLOUR, _ = (each.reshape(7, 9, 10, -1) for each in scene(63, 10, 3))
GREY = COLOUR[..., 0]


def test_it_is_near_mean_field_with_exact_sums(backend):
    spacing = np.array([3.0, 1, 1.5])
    coupling = kernel(COLOUR, 4 / spacing) + 2 * kernel(COLOUR, [20, 6, 9] / spacing, 13)
    expected = mean_field(GIVEN, coupling, 1 - np.eye(3), 3)
    options = {"spatial_sigma": 4, "bilateral_sigma": (20, 6, 9), "backend": backend, **GENTLE}
    result = lm.refine(GIVEN, COLOUR, spacing=0.2 * spacing, **options)
    assert abs(result.probabilities - expected).mean() < 0.04 * abs(GIVEN - expected).mean()
    assert_array_equal(result.labels, result.probabilities.argmax(axis=-1))
    assert result.n_iter == 3


def test_every_way_to_say_volume_agrees(backend):
    options = {"backend": backend, **GENTLE}
    expected = lm.refine(GIVEN, GREY, channel_axis=None, **options).probabilities
    assert_array_equal(lm.refine(GIVEN, GREY, spacing=(2, 2, 2), **options).probabilities, expected)
    batch = np.moveaxis(np.stack([GIVEN[::-1], GIVEN]), -1, 1), np.stack([GREY, GREY])[:, None]
    found = lm.refine(*batch, label_axis=1, channel_axis=1, **options)
    assert_allclose(np.moveaxis(found.probabilities[1], 0, -1), expected, atol=1e-5)
    assert found.labels.shape == (2, *GREY.shape)

    chance = GIVEN[..., 0]
    pair = lm.refine(np.stack([1 - chance, chance], -1), GREY, channel_axis=None, **options)
    for says in ({"channel_axis": None}, {"mask": np.ones(GREY.shape)}):
        assert_array_equal(lm.refine(chance, GREY, **says, **options).labels, pair.labels)
    with pytest.raises(ValueError, match="in a volume, pass channel_axis=None"):
        lm.refine(chance, GREY)


def test_four_axes_are_still_a_batch(backend):
    batch = lm.refine(GIVEN, GREY, backend=backend).probabilities
    assert_allclose(
        batch[3], lm.refine(GIVEN[3], GREY[3], backend=backend).probabilities, atol=1e-5
    )


def test_slices_that_are_left_out_send_nothing(backend):
    options = {"channel_axis": None, "data_range": 255, "backend": backend, **PUBLISHED, **GENTLE}
    mask = np.indices(GREY.shape)[0] < 5
    masked = lm.refine(GIVEN, np.where(mask, GREY, np.nan), mask=mask, **options).probabilities
    cropped = lm.refine(GIVEN[:5], GREY[:5], **options).probabilities
    assert_allclose(masked[:5], cropped, atol=0.03)
    assert_allclose(masked[5:], 1 / 3, atol=1e-6)


def test_numba_agrees_with_the_reference_where_tiles_span_slices():
    given, image, _ = (each.reshape(2, 5, 15, 20, -1) for each in scene(150, 20, 3))
    fast, plain = (lm.refine(given, image, backend=name, **GENTLE) for name in ("numba", "numpy"))
    assert_allclose(fast.probabilities, plain.probabilities, atol=1e-4)


def test_an_image_takes_a_spacing_too():
    found = lm.refine(GIVEN[0], GREY[0], spacing=(2, 1), spatial_sigma=3, bilateral_sigma=80)
    expected = lm.refine(GIVEN[0], GREY[0], spatial_sigma=(1.5, 3), bilateral_sigma=(40, 80))
    assert_array_equal(found.probabilities, expected.probabilities)
