"""`denoise` and `denoise_labels` on volumes."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

import latticemrf as lm
from latticemrf.imaging.denoising import label_volumes
from latticemrf.imaging.denoising.contacts import Contacts
from latticemrf.imaging.denoising.specks import measure_noise
from tests.imaging.pictures import flipped_voxels, solids

CLASSES = solids()
CLEAN = CLASSES > 0
NOISY = flipped_voxels(CLEAN, 0.15)
SMALL = np.s_[4:16, 4:20, 4:22]


def errors(found, truth=CLEAN):
    return int((found != truth).sum())


def mistaken(classes, rate):
    rng = np.random.default_rng(0)
    guesses = rng.choice(np.unique(classes), classes.shape)
    return np.where(rng.random(classes.shape) < rate, guesses, classes)


@pytest.mark.parametrize("kind", ["flips", "grey", "holes"])
def test_it_makes_far_fewer_errors_than_slices_do(kind):
    noisy = {
        "flips": NOISY,
        "grey": CLEAN + np.random.default_rng(0).normal(0, 0.5, CLEAN.shape),
        "holes": CLEAN & flipped_voxels(CLEAN, 0.25),
    }[kind]
    slices = np.stack([lm.denoise(each) for each in noisy])
    assert errors(lm.denoise(noisy, channel_axis=None)) < 0.7 * errors(slices)


def test_classes_get_far_fewer_errors_than_slices_do():
    noisy = mistaken(CLASSES, 0.3)
    slices = np.stack([lm.denoise_labels(each) for each in noisy])
    assert errors(lm.denoise_labels(noisy), CLASSES) < 0.7 * errors(slices, CLASSES)


def test_a_cut_has_the_least_energy_of_all(backend):
    noisy = np.random.default_rng(3).random((3, 2, 2)) < 0.5
    every = np.array(list(itertools.product((0, 1), repeat=12))).reshape(-1, 3, 2, 2)

    def energy(labels):
        cuts = (abs(np.diff(labels, axis=axis)).sum(axis=(1, 2, 3)) for axis in (1, 2, 3))
        changes = math.log(0.7 / 0.3) * (labels != noisy).sum(axis=(1, 2, 3))
        return changes + 0.6 * np.dot([1 / 3, 1, 1 / 1.5], list(cuts))

    options = {"noise": 0.3, "smoothness": 0.6, "method": "graph_cut", "backend": backend}
    found = lm.denoise(noisy, spacing=(6, 2, 3), **options)
    assert (found != noisy).any()
    assert energy(found[None].astype(int))[0] == pytest.approx(energy(every).min())


def test_a_clean_volume_keeps_its_finest_lines():
    clean = CLASSES.copy()
    clean[(np.arange(24),) * 3] = 1
    assert_array_equal(lm.denoise(clean > 0, channel_axis=None), clean > 0)
    assert_array_equal(lm.denoise_labels(clean), clean)


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.25])
def test_the_noise_is_measured(rate):
    noisy = flipped_voxels(CLEAN, rate)[None]
    found = measure_noise(noisy, np.ones_like(noisy))
    assert (found.rate, found.is_clumped) == (pytest.approx(rate, rel=0.15), False)


def test_a_border_costs_more_between_classes_that_never_touch():
    layers = np.array([5, 5, 7, 7, 9, 9])[np.indices((6, 4, 4))[0]]
    table = Contacts.of([(layers, layers > 0)]).table(np.array([5, 6, 7, 9]), 4)
    assert table[0, 3] > 2 * table[0, 2] > 0
    assert_array_equal(table, table.T)
    assert_array_equal(table[1], [1, 0, 1, 1])


def test_many_objects_keep_their_numbers():
    z, y, x = np.indices((24, 24, 24)) // 6
    objects = 1000 * (16 * z + 4 * y + x)
    noisy = mistaken(objects, 0.1)
    assert errors(lm.denoise_labels(noisy), objects) < errors(noisy, objects) / 5


def test_clumps_are_removed():
    field = gaussian_filter(np.random.default_rng(0).normal(size=CLEAN.shape), 0.7)
    noisy = CLEAN ^ (field > np.quantile(field, 0.92))
    assert errors(lm.denoise(noisy, channel_axis=None)) < errors(noisy) / 3
    assert errors(lm.denoise_labels(noisy)) < errors(noisy) / 3


def test_every_way_to_say_volume_agrees():
    noisy = NOISY[SMALL]
    expected = lm.denoise(noisy, channel_axis=None)
    colours = np.where(noisy[..., None], [250, 200, 90], [10, 60, 80])
    for given, options in [
        (noisy, {"spacing": (2, 2, 2)}),
        (noisy, {"mask": np.ones(noisy.shape)}),
        (np.moveaxis(colours, -1, 1), {"channel_axis": 1}),
    ]:
        assert_array_equal(lm.denoise(given, **options), expected)


def test_the_backends_agree(backend):
    classes = mistaken(CLASSES[3:8, 3:9, 4:12], 0.1)
    found = lm.denoise_labels(classes, backend=backend)
    assert (found != classes).any()
    assert_array_equal(found, lm.denoise_labels(classes, backend="numpy"))


def test_left_out_voxels_do_not_matter():
    mask = np.indices(CLEAN.shape)[2] < 20
    found = lm.denoise(np.where(mask, NOISY, np.nan), mask=mask)
    assert_array_equal(found, lm.denoise(NOISY, mask=mask))
    assert not found[~mask].any()
    assert errors(found[mask], CLEAN[mask]) < errors(NOISY[mask], CLEAN[mask]) / 8
    classes = mistaken(CLASSES, 0.2)
    found = lm.denoise_labels(np.where(mask, classes, 77), mask=mask)
    assert_array_equal(found, np.where(mask, lm.denoise_labels(classes, mask=mask), 77))


def test_blocks_and_the_numbers_of_the_classes_barely_matter(monkeypatch):
    noisy, values = mistaken(CLASSES, 0.2), np.array([900, -4, 17, 3], np.int16)
    expected = values[lm.denoise_labels(noisy)]
    monkeypatch.setattr(label_volumes, "_BLOCK_COSTS", 1 << 17)
    found = lm.denoise_labels(values[noisy])
    assert found.dtype == np.int16
    assert errors(found, expected) <= 10


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 9, 9), (2, 2, 2), (30, 1, 1), (3, 4, 5)])
def test_thin_volumes_are_taken(shape):
    values = np.random.default_rng(0).random(shape)
    for noisy in (values, values > 0.8):
        assert lm.denoise(noisy, channel_axis=None).shape == shape
    assert lm.denoise_labels((values * 3).astype(int), spacing=(1, 1, 1)).shape == shape


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lm.denoise(NOISY), "channel_axis=None if it is one, or channel_axis=2"),
        (lambda: lm.denoise(NOISY[:3]), "channel_axis=0, or channel_axis=None"),
        (lambda: lm.denoise(NOISY[..., None], channel_axis=None), r"shape \(D, H, W\) if"),
        (lambda: lm.denoise(NOISY[0], spacing=(1, 2)), "spacing is for a volume"),
        (lambda: lm.denoise(NOISY, spacing=(1, 0, 1)), "must be positive"),
        (lambda: lm.denoise(CLASSES, channel_axis=None), "class map"),
        (lambda: lm.denoise_labels(CLASSES[..., :3]), "may be an image with channels"),
        (lambda: lm.binarize(NOISY, channel_axis=None), "a slice at a time"),
        (lambda: lm.matte(NOISY, CLEAN, channel_axis=None), "a slice at a time"),
        (lambda: lm.photomontage([NOISY] * 2, channel_axis=None), "a slice at a time"),
    ],
)
def test_doubts_are_refused_with_their_cures(call, message):
    with pytest.raises(ValueError, match=message):
        call()
