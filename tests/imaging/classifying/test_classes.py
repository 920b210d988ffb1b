"""segment_classes, on generated images and volumes whose classes are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import latticemrf as lm


def blobs(shape=(80, 90), n_classes=3, width=4, noise=0.5, handicaps=0):
    """Return labels from 1 in smooth regions, and the same with Gaussian noise."""
    rng = np.random.default_rng(0)
    fields = [ndimage.gaussian_filter(rng.normal(size=shape), width) for _ in range(n_classes)]
    truth = 1 + (np.stack(fields, axis=-1) / np.std(fields) - handicaps).argmax(axis=-1)
    return truth, truth + rng.normal(0, noise, shape)


def dice(labels, truth):
    overlaps = [((labels == k) & (truth == k)).sum() for k in range(1, truth.max() + 1)]
    return np.mean(2 * np.array(overlaps) / np.bincount(np.append(labels, truth))[1:])


TRUTH, NOISY = blobs()


@pytest.mark.parametrize(
    ("scene", "least"),
    [
        ({}, 0.97),
        ({"n_classes": 2, "width": 8, "noise": 1.2}, 0.94),
        ({"n_classes": 5, "noise": 0.3}, 0.98),
        ({"shape": (24, 26, 28), "width": 2}, 0.94),
        ({"shape": (1, 60, 60)}, 0.96),
        ({"shape": (150, 150), "handicaps": (0, 0, 2.3)}, 0.93),
        ({"width": 0, "noise": 0.2}, 0.98),
    ],
    ids=["image", "heavy noise", "five", "volume", "one slice", "a rare class", "no regions"],
)
def test_finds_the_classes_and_their_means(scene, least):
    truth, noisy = blobs(**scene)
    found = lm.segment_classes(noisy, truth.max(), channel_axis=None)
    assert dice(found.labels, truth) > least
    assert_allclose(found.means, np.unique(truth), atol=0.1)
    assert_allclose(found.probabilities.sum(axis=-1), 1, atol=1e-5)
    assert_array_equal(found.probabilities.argmax(axis=-1) + 1, found.labels)
    assert found.converged
    assert found.bias_field is None


@pytest.mark.parametrize("weight", [0.0, 0.3])
def test_the_weight_of_a_true_potts_field_is_recovered(weight):
    lengths = lm.contrast_weights(np.zeros((150, 150)), connectivity=8)
    prior = lm.GridMRF(np.zeros((150, 150, 2)), lm.Potts(weight), weights=lengths, connectivity=8)
    truth = lm.sample(prior, n_sweeps=30, rng=0, backend="numpy")
    noisy = truth + np.random.default_rng(0).normal(0, 0.25, truth.shape)
    assert lm.segment_classes(noisy, 2).potts_weight == pytest.approx(0.8 * weight, abs=0.04)


def test_no_smoothness_gives_each_pixel_its_nearest_mean():
    found = lm.segment_classes(NOISY, 3, smoothness=0)
    assert found.potts_weight == 0
    assert (found.labels == 1 + abs(NOISY[..., None] - found.means).argmin(axis=-1)).mean() > 0.995


def test_every_backend(backend):
    truth = np.repeat([2, 1], 3)[:, None, None] * np.ones((4, 5), np.int32)
    found = lm.segment_classes(9 * truth, 2, spacing=(2, 1, 1), max_iter=2, backend=backend)
    assert_array_equal(found.labels, truth.astype(np.int32), strict=True)
    assert_allclose(found.means, [9, 18])


def test_cupy_gives_cupy(cupy):
    truth, mask = np.repeat([[1, 2]] * 12, 6, axis=1), np.eye(12) == 0
    image = cupy.asarray(np.where(truth == 1, 10, 30) + np.indices(truth.shape)[0] / 3)
    found = lm.segment_classes(image, 2, mask=cupy.asarray(mask), bias_field=True, max_iter=2)
    assert_array_equal(found.labels.get(), truth * mask)
    assert isinstance(found.means, cupy.ndarray)
    assert isinstance(found.bias_field, cupy.ndarray)


def test_thick_slices_are_coupled_less():
    truth = np.stack([np.roll(TRUTH[:40, :40], 13 * k, axis=k % 2) for k in range(6)])
    noisy = truth + np.random.default_rng(0).normal(0, 0.6, truth.shape)
    thick, thin = (lm.segment_classes(noisy, 3, spacing=(side, 1, 1)).labels for side in (9, 1))
    assert dice(thick, truth) > max(0.9, dice(thin, truth) + 0.03)


@pytest.mark.parametrize("n_channels", [3, 12])
def test_colours_of_nearly_one_brightness(n_channels):
    colours = np.tile([[130, 100, 100], [100, 112, 100], [100, 115, 130]], n_channels // 3)
    colours += np.arange(3)[:, None] * 20 * (n_channels > 3)
    photo = np.random.default_rng(0).normal(colours[TRUTH - 1], 12)
    found = lm.segment_classes(np.moveaxis(photo, -1, 0), 3, channel_axis=0)
    assert dice(found.labels, TRUTH) > 0.97
    assert_allclose(found.means, colours, atol=1.5)


def test_classes_may_differ_in_noise():
    noisy = TRUTH + np.array([0, 0.15, 0.7])[TRUTH - 1] * (NOISY - TRUTH) / 0.5
    assert dice(lm.segment_classes(noisy, 3).labels, TRUTH) > 0.99


@pytest.mark.parametrize("black", [0, -1000])
@pytest.mark.parametrize("shape", [(80, 90), (20, 24, 28)])
def test_a_bias_field_is_found(shape, black):
    truth, noisy = blobs(shape, width=len(shape) ** -2 * 16, noise=0.3)
    *_, y, x = np.ix_(*(np.linspace(-1, 1, side) for side in shape))
    gain = np.broadcast_to(np.exp(0.3 * x - 0.2 * y * y), shape)
    gain = gain / gain.mean()
    image = black + 100 * ((truth + 1) * gain + noisy - truth)
    options = {"channel_axis": None, "data_range": (black, 2000) if black else None}
    found = lm.segment_classes(image, 3, bias_field=True, **options)
    assert (
        dice(found.labels, truth)
        > 0.97
        > dice(lm.segment_classes(image, 3, **options).labels, truth)
    )
    assert abs(found.bias_field - gain).mean() < 0.01
    assert_allclose(found.means - black, [200, 300, 400], atol=5)


@pytest.mark.parametrize("value", [-3024, 65535, -3.4e38])
def test_padding_and_hot_pixels_spoil_nothing(value):
    image = 100 + 20 * NOISY
    image[:, :15] = image[5::20, 25::20] = value
    found = lm.segment_classes(image, 3)
    assert dice(found.labels[:, 15:], TRUTH[:, 15:]) > 0.97
    assert (found.labels[5::20, 25::20] == TRUTH[5::20, 25::20]).mean() > 0.85
    assert (found.labels[:, :13] == (1 if value < 0 else 3)).all()
    assert_allclose(found.means, [120, 140, 160], atol=2)


def test_data_range_is_a_window():
    image = NOISY + 50 * (TRUTH == 3) * abs(NOISY - TRUTH)
    found, expected = (
        lm.segment_classes(each, 3, data_range=(0, 4)) for each in (image, image.clip(0, 4))
    )
    assert_array_equal(found.labels, expected.labels)
    assert_allclose(found.means, expected.means)


def test_left_out_pixels_do_not_matter():
    mask = np.hypot(*(np.indices(TRUTH.shape) - 35)) < 30
    found = lm.segment_classes(NOISY, 3, mask=mask, bias_field=True)
    assert dice(found.labels, TRUTH * mask) > 0.95
    assert not found.labels[~mask].any()
    assert not found.probabilities[~mask].any()
    assert (found.bias_field[~mask] == 1).all()
    twin = lm.segment_classes(np.where(mask, NOISY, np.nan), 3, mask=mask, bias_field=True)
    assert_array_equal(twin.probabilities, found.probabilities)


def test_dtype_and_units_do_not_matter():
    image = np.rint(100 + 20 * NOISY)
    expected = lm.segment_classes(image.astype(np.uint8), 3).labels
    for twin in (image.astype(">u2"), np.asfortranarray(image), image.tolist()):
        assert_array_equal(lm.segment_classes(twin, 3).labels, expected)
    for twin in (image * 1e305, image * 1e-30, image + 1e12):
        assert (lm.segment_classes(twin, 3).labels == expected).mean() > 0.999


@pytest.mark.parametrize("image", [[[0, 1]], np.eye(9, dtype=bool), np.arange(160_000) == 777])
def test_two_values_come_back_as_they_are(image):
    image = np.reshape(image, (-1, min(np.shape(image)[-1], 400)))
    assert_array_equal(lm.segment_classes(image, 2).labels, 1 + image)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (NOISY, {"n_classes": 1}, "n_classes"),
        (TRUTH, {"n_classes": 4}, "only 3 distinct values"),
        (np.ones((5, 5)), {}, "only 1 distinct value,"),
        (np.ones((20, 20, 20)), {}, "may be a volume: pass channel_axis=None"),
        (np.where(TRUTH == 1, np.nan, NOISY), {}, "NaN at index.* mask="),
        (NOISY, {"mask": TRUTH == 0}, "every pixel"),
        (NOISY, {"spacing": (1, 1, 1)}, "spacing must be 2 numbers"),
        (NOISY, {"max_iter": 0}, "max_iter"),
        (NOISY, {"smoothness": -1}, "smoothness"),
        (NOISY - 2, {"bias_field": True}, r"data_range=\(black, white\)"),
    ],
)
def test_errors_name_their_cause(image, options, message):
    with pytest.raises(ValueError, match=message):
        lm.segment_classes(image, **({"n_classes": 3} | options))


@pytest.mark.slow
def test_the_mni_brain(public_data):
    with np.load(public_data / "mni.npz") as brain:
        t1, truth = brain["t1"], brain["truth"]
    noisy = t1 + np.random.default_rng(0).normal(0, 19.18, t1.shape)
    assert dice(lm.segment_classes(noisy, 3, mask=truth).labels, truth) > 0.855
