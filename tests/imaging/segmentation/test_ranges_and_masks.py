"""Outliers, wide ranges and left-out pixels in extract_foreground and segment."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data

import latticemrf as lm
from tests.imaging.segmentation.test_segmentation import iou

ROWS, COLUMNS = np.indices((180, 180))
RADIUS = np.hypot(ROWS - 90, COLUMNS - 90)
DISC = RADIUS < 30
NOISE = np.random.default_rng(0).normal(0, 1, DISC.shape)
FORE, BACK = RADIUS < 5, abs(RADIUS - 50) < 1
BOX = (52, 52, 128, 128)
JOBS = {
    "seeds": lambda image, **more: lm.segment(image, FORE + 2 * BACK, **more) == 1,
    "box": lambda image, **more: lm.extract_foreground(image, box=BOX, **more),
    "stroke": lambda image, **more: lm.extract_foreground(image, foreground=FORE, **more),
}
each_job = pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)


@each_job
@pytest.mark.parametrize("value", [-3024, 65535, -3.4e38])
def test_padding_spoils_nothing(job, value):
    image = np.where(RADIUS > 66, value, 100 + 30 * DISC + 6 * NOISE).astype(np.float32)
    assert iou(job(image) & (RADIUS <= 66), DISC) > 0.97


@pytest.mark.parametrize("ground", [0, 255 * DISC, 100 + 30 * DISC + 6 * NOISE])
def test_padding_may_be_a_class(ground):
    truth = np.select([DISC, RADIUS > 66], [1, 3], 2)
    seeds = FORE + 2 * BACK + 3 * (ROWS == 3)
    image = np.where(truth == 3, -9999, ground + DISC)
    assert (lm.segment(image, seeds) == truth).mean() > 0.995


@each_job
@pytest.mark.parametrize("sigma", [0, 50])
def test_a_bright_object_on_a_dark_ground_is_found(job, sigma):
    assert iou(job(np.where(DISC, 4000 + sigma * NOISE, 100 + 5 * NOISE)), DISC) > 0.99


@pytest.mark.parametrize("hint", ["seeds", "box"])
@pytest.mark.parametrize("sigma", [0, 8])
def test_a_faint_object_between_air_and_bone_is_found(hint, sigma):
    bone = (RADIUS > 60) * (600 + 1500 * ROWS / 180)
    image = np.rint(np.where(RADIUS > 70, -1000, 40 + 25 * DISC + bone) + sigma * NOISE)
    assert iou(JOBS[hint](image.astype(np.int16)) & (RADIUS < 60), DISC) > 0.95


@pytest.mark.parametrize("factor", [4, 16, 64, 257])
def test_bit_depth_and_a_hot_pixel_do_not_matter(factor):
    photo, box = data.coffee()[::4, ::4], (2, 17, 99, 122)
    deep = photo.astype(np.uint16) * factor
    expected = lm.extract_foreground(photo, box=box)
    assert_array_equal(lm.extract_foreground(deep, box=box), expected)
    deep[0, -1] = 65535  # that pixel's own colour is lost, which may move an outline a little
    assert (lm.extract_foreground(deep, box=box) != expected).mean() < 0.003


@each_job
def test_data_range_is_a_window(job):
    image = 40 * DISC + 5 * NOISE + 3000 * (ROWS < 20) * abs(NOISE)
    window = image.clip(-20, 60)
    assert_array_equal(job(image, data_range=(-20, 60)), job(window, data_range=(-20, 60)))


MASKS = {
    "field of view": RADIUS < 66,
    "stripe": abs(COLUMNS - 105) > 4,
    "half": COLUMNS < 100,
    "scattered": np.random.default_rng(1).random(DISC.shape) < 0.7,
    "only the box": np.maximum(abs(ROWS - 90), abs(COLUMNS - 90)) < 38,
}


@each_job
@pytest.mark.parametrize("name", MASKS)
@pytest.mark.parametrize("n_channels", [1, 8])
def test_left_out_pixels_do_not_matter(job, name, n_channels):
    mask, image = MASKS[name], np.dstack([100 + 30 * DISC + 6 * NOISE] * n_channels)
    found = job(image, mask=mask)
    assert iou(found, DISC & mask) > 0.96
    assert not found[~mask].any()
    image[~mask] = np.nan
    assert_array_equal(job(image, mask=mask), found)


def test_marks_on_left_out_pixels_are_ignored():
    mask, seeds = COLUMNS < 150, np.where(COLUMNS > 170, np.nan, FORE + 2 * BACK)
    seeds[:, 160] = 3
    assert_array_equal(lm.segment(DISC, seeds, mask=mask), (2 - DISC) * mask)
    assert_array_equal(lm.segment(DISC, FORE, mask=mask), mask)


@each_job
@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.where(ROWS == 3, np.nan, DISC), {}, r"NaN at index \(3, 0\).* mask="),
        (np.where(ROWS == 3, np.nan, DISC), {"mask": COLUMNS > 0}, r"\(3, 1\).* mask="),
        (np.ma.masked_array(DISC, ROWS == 3), {}, "masked entries.* mask="),
        (DISC, {"mask": ROWS < 0}, "every pixel"),
        (DISC, {"mask": ROWS < 20}, "inside mask|every pixel in the box"),
        (DISC, {"mask": DISC[1:]}, "mask must have"),
        (DISC, {"data_range": (1, 0)}, "data_range must"),
    ],
)
def test_errors_name_their_cause(job, image, options, message):
    with pytest.raises(ValueError, match=message):
        job(image, **options)
