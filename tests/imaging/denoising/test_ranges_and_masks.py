"""Outliers and left-out pixels in `denoise` and `denoise_labels`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import latticemrf as lm
from tests.imaging.pictures import cells, flip, gaussian, relabel, shapes, text, wrong

pytestmark = pytest.mark.filterwarnings("error")
CLEAN = shapes()
ROWS, COLUMNS = np.indices(CLEAN.shape)
NOISY = {
    "flips": 1.0 * flip(CLEAN, 0.1),
    "grey": 500 + 2500 * CLEAN + gaussian(CLEAN.shape, 800),
    "colour": np.where(CLEAN[..., None], [220, 200, 90], [20, 40, 160])
    + gaussian((*CLEAN.shape, 3), 60),
}
MASKS = {
    "strip": COLUMNS > 50,
    "disc": np.hypot(ROWS - 48, COLUMNS - 64) < 45,
    "scattered": np.random.default_rng(5).random(CLEAN.shape) < 0.8,
}


def painted(image, where, value):
    image = image.astype(float)
    image[where] = value
    return image


@pytest.mark.parametrize("name", NOISY)
@pytest.mark.parametrize("value", [-32768, 65535, -3.4e38])
@pytest.mark.parametrize("options", [{}, {"smoothness": 1.5}], ids=["learned", "potts"])
def test_padding_takes_its_own_side_and_spoils_nothing(name, value, options):
    mask = MASKS["strip"]
    found = lm.denoise(painted(NOISY[name], ~mask, value), **options)
    assert (found[:, :48] == (value > 0)).all()
    assert wrong(found[mask], CLEAN[mask]) < 0.02 * mask.sum()


@pytest.mark.parametrize("name", NOISY)
def test_hot_pixels_are_removed(name):
    found = lm.denoise(painted(NOISY[name], np.s_[3:5, 3:5], 1e6 - 2e6 * CLEAN[3, 3]))
    assert wrong(found, lm.denoise(NOISY[name])) <= 6


@pytest.mark.parametrize("ground", [100, 200, 3000])
def test_a_saturated_object_on_a_noisy_ground_is_the_picture(ground):
    image = painted(ground + gaussian(CLEAN.shape, 5), MASKS["disc"], 65535)
    assert wrong(lm.denoise(image), MASKS["disc"]) <= 2


@pytest.mark.parametrize("white", [1, 255, 1023, 4095, 16383, 65535])
def test_a_blank_page_is_bright_at_any_depth_and_with_a_hot_pixel(white):
    assert lm.denoise(painted(white * (0.8 + gaussian(CLEAN.shape, 0.03)), (9, 9), 1e6)).all()


def test_data_range_says_whether_a_blank_page_is_bright():
    page = 200 + gaussian(CLEAN.shape, 5)
    assert not lm.denoise(page, data_range=4095).any()
    assert lm.denoise(page - 1000, data_range=(-1000, -750)).all()


@pytest.mark.parametrize("name", NOISY)
@pytest.mark.parametrize("shape", MASKS)
@pytest.mark.parametrize("options", [{}, {"method": "graph_cut"}], ids=["learned", "potts"])
def test_left_out_pixels_do_not_matter(name, shape, options):
    mask = MASKS[shape]
    found = lm.denoise(painted(NOISY[name], ~mask, np.nan), mask=mask, **options)
    assert_array_equal(found, lm.denoise(NOISY[name], mask=mask, **options))
    assert not found[~mask].any()
    assert wrong(found[mask], CLEAN[mask]) < 0.02 * mask.sum()


@pytest.mark.parametrize("shape", MASKS)
def test_clean_text_stays_clean_under_a_mask(shape):
    clean, mask = text(14, CLEAN.shape), MASKS[shape]
    assert wrong(lm.denoise(clean, mask=mask), clean & mask) <= 2


@pytest.mark.parametrize("kept", [np.s_[0], np.s_[700, 700], np.s_[::3, ::3], np.s_[600:690, :90]])
def test_a_small_mask_on_a_large_image(kept):
    clean, mask = np.indices((704, 704))[1] % 80 < 40, np.zeros((704, 704), bool)
    mask[kept] = True
    found = lm.denoise(
        painted(clean + gaussian(mask.shape, 0.05), ~mask, np.inf), mask=mask, noise=0
    )
    assert_array_equal(found, clean & mask)


def test_only_the_classes_in_the_mask_make_a_class_map():
    labels = painted(CLEAN, ~MASKS["strip"], 2)
    assert_array_equal(lm.denoise(labels, mask=MASKS["strip"]), CLEAN & MASKS["strip"])
    with pytest.raises(ValueError, match="denoise_labels"):
        lm.denoise(cells(6), mask=np.indices((128, 128))[0] > 30)


@pytest.mark.parametrize("shape", MASKS)
def test_left_out_labels_keep_their_value(shape):
    clean, mask = cells(4)[:96], MASKS[shape]
    noisy = relabel(clean, 0.2)
    found = lm.denoise_labels(painted(noisy, ~mask, np.nan), mask=mask)
    assert np.isnan(found[~mask]).all()
    assert_array_equal(np.where(mask, found, noisy), lm.denoise_labels(noisy, mask=mask))
    assert wrong(found[mask], clean[mask]) < wrong(noisy[mask], clean[mask]) / 8


def test_masks_and_outliers_on_the_gpu(cupy):
    mask = MASKS["disc"][::3, ::3]
    image = painted(painted(NOISY["colour"][::3, ::3], ~mask, np.nan), np.s_[:9], -9999)
    found = lm.denoise(cupy.asarray(image), mask=mask, smoothness=1.5)
    assert wrong(found.get(), lm.denoise(image, mask=mask, smoothness=1.5)) <= 1
    labels = painted(CLEAN[::3, ::3], ~mask, np.nan)
    found = lm.denoise_labels(cupy.asarray(labels), mask=cupy.asarray(mask))
    assert_array_equal(found.get(), lm.denoise_labels(labels, mask=mask))


@pytest.mark.parametrize("job", [lm.denoise, lm.denoise_labels])
@pytest.mark.parametrize(
    ("image", "mask", "message"),
    [
        (painted(CLEAN, 3, np.nan), None, r"NaN at index \(3, 0\).* mask="),
        (painted(CLEAN, 3, np.inf), COLUMNS > 0, r"inf at index \(3, 1\).* mask="),
        (np.ma.masked_array(CLEAN, ROWS == 3), None, "masked entries.* mask="),
        (CLEAN, ROWS < 0, "every pixel"),
        (CLEAN, CLEAN.T, "mask must have"),
    ],
)
def test_errors_name_their_cause(job, image, mask, message):
    with pytest.raises(ValueError, match=message):
        job(image, mask=mask)
