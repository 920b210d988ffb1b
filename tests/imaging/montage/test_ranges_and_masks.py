"""Outliers, `data_range` and `mask`."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import latticemrf as lm
from tests.imaging.montage.stacks import focus_stack, noisy, psnr, scene

OBJECTIVES = ["sharpest", "median", "brightest", "darkest"]
TRUTH = data.camera()[100:200, 180:300]
PHOTOS = noisy(focus_stack(TRUTH, 3, 2), 1).astype(np.float32)
OUTLIERS = {
    "hot pixel": (np.s_[1, 95, 60], 65535),
    "padding": (np.s_[:, 90:], -3024),
    "no data in one photo": (np.s_[2, 90:], -9999),
    "lowest float": (np.s_[0, 90:], np.finfo(np.float32).min),
}


def spoiled(photos, outlier):
    where, value = OUTLIERS[outlier]
    photos = np.array(photos, np.float32)
    photos[where] = value
    return photos


@pytest.mark.parametrize("outlier", OUTLIERS)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_outliers_change_nothing_elsewhere(objective, outlier):
    photos = spoiled(PHOTOS, outlier)
    clean, result = (lm.photomontage(each, objective=objective) for each in (PHOTOS, photos))
    assert (result.labels == clean.labels)[:80].mean() > 0.98
    assert np.array_equal(result.image, np.take_along_axis(photos, result.labels[None], 0)[0])


@pytest.mark.parametrize("outlier", ["hot pixel", "no data in one photo"])
@pytest.mark.parametrize("objective", ["sharpest", "median"])
def test_an_outlier_gives_way_to_another_photo(objective, outlier):
    image = lm.photomontage(spoiled(PHOTOS, outlier), objective=objective).image
    assert 0 <= image.min() <= image.max() <= 255


@pytest.mark.parametrize("outlier", OUTLIERS)
def test_blending_neither_spreads_nor_changes_outliers(outlier):
    photos = spoiled([TRUTH + step for step in (0.0, 20.0, 40.0)], outlier)
    strokes = np.broadcast_to(np.arange(120) // 30 % 3 + 1, TRUTH.shape)
    plain, blended = (
        lm.photomontage(photos, strokes=strokes, blend=b).image for b in (False, True)
    )
    is_far = abs(plain) > 1000
    assert np.array_equal(blended[is_far], plain[is_far])
    assert np.ptp((blended - TRUTH)[~is_far]) < 0.5


@pytest.mark.parametrize("outlier", OUTLIERS)
def test_alignment_neither_follows_nor_spreads_outliers(outlier):
    truth = ndimage.gaussian_filter(TRUTH.astype(float), 1)
    photos = [ndimage.shift(truth, (1.4 * k, -2.3 * k), mode="nearest") for k in range(3)]
    photos = spoiled(photos, outlier)
    for label in 1, 2:
        image = lm.photomontage(photos, strokes=np.full(truth.shape, label + 1), align=True).image
        assert psnr(image[5:80, 10:-5], truth[5:80, 10:-5]) > 45
        assert ((image > 0) & (image < 255) | (image == np.float32(OUTLIERS[outlier][1]))).all()


def test_the_brighter_of_two_lone_stars_wins():
    photos = noisy(np.full((3, 60, 60), 10), 1)
    photos[:2, 20, 20], photos[2, 40, 40] = (150, 250), 200
    image = lm.photomontage(photos, objective="brightest").image
    assert (image[20, 20], image[40, 40]) == (250, 200)


def test_a_glint_in_a_dark_photo_is_sharp():
    sharp = np.full((60, 60), 10.0)
    sharp[30, 30] = 250
    photos = noisy([ndimage.gaussian_filter(sharp, 2), sharp], 1)
    assert lm.photomontage(photos, objective="sharpest").labels[30, 30] == 1


def test_the_sun_in_a_linear_photo_does_not_dwarf_the_rest():
    y, x = np.indices(TRUTH.shape)
    truth = TRUTH + 3e5 * np.exp(-((y - 99) ** 2 + x**2) / 8)
    photos = np.stack([truth] * 5)
    photos[:3, 10:40, 20:45] = np.reshape([0, 120, 240], (3, 1, 1))
    assert np.array_equal(lm.photomontage(photos, objective="median").image, truth)


def test_data_range_sets_the_scale_of_the_energy():
    photos = np.array([[[10, 10]], [[30, 30]]])
    for data_range, wanted in (None, 2), (100, 0.4), ((-100, 100), 0.2):
        result = lm.photomontage(
            photos, objective="darkest", strokes=[[2, 2]], data_range=data_range
        )
        assert result.energy == pytest.approx(wanted)


@pytest.mark.parametrize("objective", ["strokes", *OBJECTIVES])
@pytest.mark.parametrize("align", [False, True])
def test_left_out_pixels_have_no_effect(objective, align):
    views = focus_stack(scene(64, 80), 3, 1) / 255
    photos = np.stack(
        [ndimage.shift(v, (1.5 * k, k, 0), mode="nearest") for k, v in enumerate(views)]
    )
    mask, strokes = np.ones((64, 80), bool), np.zeros((64, 80), int)
    mask[20:30, 30:45] = mask[:, 75:] = False
    strokes[25], strokes[50] = 1, 2
    options = {"objective": objective, "strokes": strokes, "blend": True, "align": align}
    wanted = lm.photomontage(photos, mask=mask, **options)
    assert np.array_equal(wanted.labels >= 0, mask)
    assert not wanted.image[~mask].any()
    for value in np.nan, -1e30:
        result = lm.photomontage(np.where(mask[..., None], photos, value), mask=mask, **options)
        assert np.array_equal(result.image, wanted.image)
        assert np.array_equal(result.labels, wanted.labels)
        assert result.energy == wanted.energy
