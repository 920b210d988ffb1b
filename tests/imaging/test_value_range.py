"""The rule for black and white, and what it takes for an outlier."""

import numpy as np
import pytest
from skimage import data

from latticemrf.imaging.value_range import check_data_range, find_range, find_shared_range

PHOTO = data.coffee()[::2, ::2]


def noise(level, sigma, shape=(200, 300), seed=0):
    return np.random.default_rng(seed).normal(level, sigma, shape)


def with_bits(n_bits, photo=PHOTO):
    """Return the photo as a sensor would give it, with every bit in use."""
    fine = np.random.default_rng(0).integers(1 << (n_bits - 8), size=photo.shape)
    return ((photo.astype(int) << (n_bits - 8)) + fine).astype(np.uint16)


def painted(image, *patches):
    image = image.copy()
    for region, value in patches:
        image[region] = value
    return image


def range_of(image, mask=None, data_range=None):
    return find_range(np.atleast_3d(image), mask, data_range)


@pytest.mark.parametrize("photo", [PHOTO, PHOTO // 3, PHOTO // 8], ids=["usual", "dim", "dark"])
@pytest.mark.parametrize("factor", [1, 1.0, 1 / 255, 16, 64, 256, 257])
def test_a_scaled_photo_has_a_scaled_white(photo, factor):
    found = range_of(photo.astype(int) * factor)
    assert (found.black, found.white) == (0, pytest.approx(255 * factor))
    assert (found.is_clear, found.has_8_bits, found.has_outliers) == (True, True, False)


@pytest.mark.parametrize("n_bits", [10, 12, 14, 16])
def test_white_is_that_of_the_bit_depth(n_bits):
    for image in (with_bits(n_bits), np.rint(PHOTO * ((2**n_bits - 1) / 255))):
        assert range_of(image).white == 2**n_bits - 1


HOT, CLUSTER, TOP, BOTTOM = np.s_[7, 9], np.s_[50:54, 60:64], np.s_[:70], np.s_[-50:]
SCATTERED = np.s_[3::20, 5::20]
CT = np.rint(noise(0, 10) + np.repeat([-1000, 40, 900], 100))
SPOILED = {
    "hot in 10 bits": (with_bits(10), (HOT, 65535)),
    "cluster in 14 bits": (with_bits(14), (CLUSTER, 65535)),
    "varied cluster": (with_bits(12), (np.s_[5:8, 5:8], noise(50000, 3000, (3, 3, 3)))),
    "scattered": (with_bits(12), (SCATTERED, noise(40000, 6000, (10, 15, 3)))),
    "hot and dead floats": (PHOTO / 255, (HOT, 1e6), (CLUSTER, -1e6)),
    "hot in a dark photo": (PHOTO // 5, (CLUSTER, 255)),
    "hot in a drawing": (painted(np.zeros((200, 300)), (TOP, 40)), (HOT, 255)),
    "strip in 14 bits": (with_bits(14), (TOP, 65535)),
    "CT padding": (CT, (np.s_[:120], -3024)),
    "two paddings": (CT, (TOP, -2000), (BOTTOM, -32768)),
    "both ends": (noise(100, 5).astype(np.float32), (TOP, -3.4e38), (BOTTOM, 65535), (HOT, 1e6)),
    "padded drawing": (painted(np.zeros((200, 300)), (TOP, 40)), (BOTTOM, -9999)),
}


@pytest.mark.parametrize("name", SPOILED)
def test_outliers_do_not_move_the_range(name):
    clean, *patches = SPOILED[name]
    image = painted(clean, *patches)
    is_spoiled = np.atleast_3d(image != clean).any(axis=-1)
    found, rest = range_of(image), clean[~is_spoiled]
    assert (found.low, found.high, found.has_outliers) == (rest.min(), rest.max(), True)
    assert found.white == range_of(clean).white
    assert np.array_equal(found.outliers(np.atleast_3d(image)), is_spoiled)


REAL = {
    "two values": painted(np.zeros((200, 300)), (HOT, 65535)),
    "a drawing": painted(np.zeros((200, 300)), (TOP, 10), (BOTTOM, 255)),
    "a phantom": painted(np.zeros((200, 300)), (TOP, 40), (BOTTOM, -1000)),
    "a cell that the sample misses": painted(
        noise(100, 5, (1500, 1500)), (np.s_[701:709, 701:709], noise(3000, 50, (8, 8)))
    ),
    "a saturated background": painted(PHOTO // 5, (TOP, 255)),
    "the same in 16 bits": painted(PHOTO // 5, (TOP, 255)).astype(np.uint16) * 257,
    "two quiet levels": np.rint(noise(10, 1) + np.repeat([0, 3000], 150)),
    "CT": CT,
    "a tiny image": noise(200, 20, (6, 8)) + np.repeat([0, 3000], 4),
}


@pytest.mark.parametrize("name", REAL)
def test_content_is_no_outlier(name):
    found = range_of(image := REAL[name])
    assert (found.low, found.high, found.has_outliers) == (image.min(), image.max(), False)


@pytest.mark.parametrize("image", [noise(0, 1), CT, PHOTO / 40, PHOTO / 1e6, PHOTO * 1e9])
def test_other_units_are_unclear_until_they_are_given(image):
    with pytest.raises(ValueError, match="data_range="):
        range_of(image).require_clear("image", "nothing follows")
    found = range_of(image, data_range=(-2.0, 3.0))
    assert (found.black, found.white, found.is_clear) == (-2, 3, True)


def test_no_value_within_data_range_is_an_outlier():
    found = range_of(painted(with_bits(12), (TOP, 65535)), data_range=(0.0, 65535.0))
    assert (found.high, found.has_outliers) == (65535, False)


@pytest.mark.parametrize("kept", [np.s_[100:], np.s_[101:103, 101:103], np.s_[101, 101]])
def test_left_out_pixels_do_not_count(kept):
    image, mask = noise(100, 5, (900, 900)), np.zeros((900, 900), bool)
    mask[kept] = True
    found = range_of(np.where(mask, image, np.nan), mask)
    assert (found.low, found.high) == (image[mask].min(), image[mask].max())


def test_volumes_and_several_photos():
    volume = noise(100, 5, (40, 50, 60, 1))
    padded = painted(volume, (np.s_[:20], -3024))
    found = find_shared_range([(padded, None), (volume + 10, None)])
    assert (found.low, found.high) == (volume[20:].min(), volume.max() + 10)


def test_the_gpu_gives_the_same_range(cupy):
    image, mask = painted(with_bits(12), (TOP, 65535)), noise(0, 1) < 1
    assert find_range(cupy.asarray(image)) == find_range(image)
    assert find_range(cupy.asarray(image), cupy.asarray(mask)) == find_range(image, mask)


def test_data_range_is_white_or_a_pair():
    assert check_data_range(4095) == (0, 4095)
    assert check_data_range(np.int16([-160, 240])) == (-160, 240)


@pytest.mark.parametrize("value", [0, -1, (3, 3), (5, 1), (0, 1, 2), np.nan, (0, np.inf), "8 bits"])
def test_a_bad_data_range_is_named(value):
    with pytest.raises((ValueError, TypeError), match="data_range"):
        check_data_range(value)
