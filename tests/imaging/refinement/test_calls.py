"""What `refine` takes, and what it refuses."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from skimage.util import img_as_int

import latticemrf as lm
from tests.imaging.refinement.oracle import PUBLISHED, scene

GIVEN, IMAGE, _ = scene(6, 8, 4)
FIRST = np.moveaxis(GIVEN, -1, 0)


def refined(given=GIVEN, image=IMAGE, **options):
    return lm.refine(given, image, **{"bilateral_weight": 2, **options}).probabilities


def changed(array, index, value):
    array = array.astype(float)
    array[index] = value
    return array


def test_every_range_of_an_image_gives_the_same_result():
    image = np.arange(256, dtype=np.uint8).reshape(16, 16)
    given = np.random.default_rng(0).random((16, 16))
    wide = image.astype(np.uint16) * 257
    units = (image / 255, image / np.float32(255), image.astype(np.float32), image.tolist())
    for twin in (*units, wide, wide.astype(">i4"), wide.astype(float), image[..., None]):
        np.testing.assert_array_equal(refined(given, twin), refined(given, image))
    bright = image > 99
    np.testing.assert_array_equal(refined(given, bright), refined(given, 255 * bright))


def test_signed_and_32_bit_images_have_their_types_range():
    for twin in (img_as_int(IMAGE), IMAGE * np.uint32(0x01010101), IMAGE * np.int32(0x808080)):
        np.testing.assert_allclose(refined(image=twin), refined(), atol=1e-3)


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
@pytest.mark.parametrize("factor", [4, 16, 64])
def test_the_bit_depth_does_not_matter(dtype, factor):
    np.testing.assert_array_equal(refined(image=IMAGE.astype(dtype) * factor), refined())


@pytest.mark.parametrize("value", [65535, -9999, -3.4e38, 1e300])
def test_padding_does_not_move_white(value):
    given, image, _ = scene(30, 40, 4)
    padded, twin = changed(16.0 * image, np.s_[:10], value), changed(image, np.s_[:10], 2000)
    found = refined(given, padded)[10:]
    np.testing.assert_allclose(found, refined(given, twin, data_range=255)[10:], atol=5e-3)


def test_data_range_gives_a_standardised_image_its_unit():
    image = (IMAGE - 120.0) / 60
    np.testing.assert_allclose(refined(image=image, data_range=(-2, 2.25)), refined(), atol=1e-4)
    np.testing.assert_array_equal(
        refined(image=image, bilateral_weight=0), refined(bilateral_weight=0)
    )


@pytest.mark.parametrize("logits", [False, True])
def test_left_out_pixels_send_no_messages(backend, logits):
    given, image, _ = scene(12, 16, 4)
    mask, options = np.indices((12, 16))[0] < 8, {"backend": backend, "logits": logits}
    options |= PUBLISHED | {"bilateral_weight": 2}
    found = refined(
        changed(given, ~mask, np.nan), changed(image, ~mask, np.inf), mask=mask, **options
    )
    np.testing.assert_array_equal(found, refined(given, image, mask=mask, **options))
    # The left-out pixels' vertices still relay the blur, which the lattice only approximates.
    np.testing.assert_allclose(found[:8], refined(given[:8], image[:8], **options), atol=0.02)
    np.testing.assert_allclose(found[8:], 0.25, rtol=1e-5)


def test_a_batch_has_a_mask_for_each_item(cupy):
    mask = np.stack([np.eye(6, 8) == 0, np.ones((6, 8), bool)])
    given, image = np.stack([changed(FIRST, np.s_[:, 2, 2], np.nan), FIRST]), np.stack([IMAGE] * 2)
    found = refined(cupy.asarray(given), cupy.asarray(image), mask=mask, label_axis=1).get()
    np.testing.assert_allclose(np.moveaxis(found[0], 0, -1), refined(mask=mask[0]), atol=1e-4)
    np.testing.assert_allclose(np.moveaxis(found[1], 0, -1), refined(), atol=1e-4)


def test_a_left_out_pixel_of_a_map_is_background():
    result = lm.refine(np.ones((6, 8), bool), IMAGE, mask=np.eye(6, 8))
    np.testing.assert_array_equal(result.labels, np.eye(6, 8))


def test_a_maps_result_has_its_labels_on_the_label_axis():
    first = refined(GIVEN[..., 0], label_axis=0)
    np.testing.assert_array_equal(np.moveaxis(first, 0, -1), refined(GIVEN[..., 0]))


def test_any_layout_is_taken_and_left_unchanged():
    given, image = GIVEN.copy(), IMAGE.astype(np.float32)
    expected = refined(given, image)
    assert np.array_equal(given, GIVEN)
    assert np.array_equal(image, IMAGE)
    given.flags.writeable = image.flags.writeable = False
    unaligned = np.frombuffer(b"0" + given.tobytes(), np.float32, offset=1).reshape(given.shape)
    for twin in (given, given.astype(">f8"), np.asfortranarray(given), given.tolist(), unaligned):
        np.testing.assert_array_equal(refined(twin, image), expected)
    np.testing.assert_array_equal(np.moveaxis(refined(FIRST, label_axis=0), 0, -1), expected)
    np.testing.assert_array_equal(
        refined(image=np.moveaxis(IMAGE, -1, 0), channel_axis=0), expected
    )


def test_torch_tensors_keep_their_layout():
    torch = pytest.importorskip("torch")
    given = torch.tensor(FIRST[None], dtype=torch.bfloat16, requires_grad=True)
    image = torch.tensor(IMAGE).permute(2, 0, 1)[None] / 255
    with pytest.warns(UserWarning, match="trains nothing.*latticemrf.torch.DenseCRFLayer"):
        result = refined(given, image, label_axis=1, channel_axis=1)
    with torch.no_grad(), warnings.catch_warnings(action="error"):
        refined(given, image, label_axis=1, channel_axis=1)
    assert (result.shape, result.dtype, result.requires_grad) == (given.shape, torch.float32, False)
    np.testing.assert_allclose(result[0].permute(1, 2, 0), refined(), atol=0.01)


def test_gpu_arrays_stay_on_the_gpu(cupy):
    for given, logits in (
        (GIVEN, False),
        (GIVEN[..., 0], False),
        (500.0 + GIVEN.astype(float), True),
    ):
        for image in (IMAGE / 255, IMAGE * 257.0):
            result = refined(cupy.asarray(given), cupy.asarray(image), logits=logits)
            np.testing.assert_allclose(result.get(), refined(given, logits=logits), atol=1e-4)
    with pytest.raises(ValueError, match="sum of probabilities"):
        refined(cupy.asarray(GIVEN / 2))


def test_calls_from_several_threads_agree():
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: refined(), range(8)):
            np.testing.assert_array_equal(result, refined())


CUBE, SQUARE, _ = scene(4, 4, 4)
THIRDS = np.full((2, 3, 5, 40), 1 / 3)  # as many labels as channels
REFUSALS = [
    ({"given": THIRDS, "image": THIRDS}, "not 40: .* pass label_axis=1 and channel_axis=1"),
    ({"given": THIRDS, "image": THIRDS, "label_axis": 1}, "pass channel_axis=1$"),
    ({"given": THIRDS[:, 0], "image": THIRDS[:, 0]}, "not 40: .* a batch of maps"),
    ({"given": THIRDS[:, 0], "image": THIRDS}, "pixels: a batch of maps"),
    ({"given": np.full((8, 6, 8), 1 / 8)}, "transposed.*; or .* label_axis=0"),
    ({"given": changed(GIVEN, (1, 2, 3), -0.1)}, "overshot in resizing"),
    ({"given": 255 * GIVEN}, "Divide grey levels"),
    ({"given": changed(GIVEN, (1, 2, 3), np.nan)}, r"probabilities is NaN at index \(1, 2, 3\)"),
    ({"given": changed(GIVEN, (1, 2, 3), np.nan), "logits": True}, r"NaN at index \(1, 2, 3\)"),
    ({"given": changed(GIVEN, (1, 2, 3), np.inf), "logits": True}, r"cannot be \+inf"),
    ({"given": changed(GIVEN, (1, 2), -np.inf), "logits": True}, r"\(1, 2\): no label is allowed"),
    ({"given": np.log(GIVEN)}, "logits=True"),
    ({"given": GIVEN.argmax(axis=-1)}, "one-hot"),
    ({"given": changed(GIVEN, (1, 2), 0.5)}, r"sum .* is 2.0 at index \(1, 2\)"),
    ({"given": FIRST}, "label_axis=0"),
    ({"given": FIRST[None], "image": IMAGE[None]}, "label_axis=1"),
    ({"given": FIRST, "image": np.moveaxis(IMAGE, -1, 0)}, "label_axis=0 and channel_axis=0"),
    ({"given": np.moveaxis(CUBE, -1, 0), "image": SQUARE}, "sum to 1 along axis 0"),
    ({"given": GIVEN[None, ..., 0], "image": IMAGE[None]}, r"\(B, H, W, 1\)"),
    ({"given": GIVEN[:0]}, "none of them 0"),
    ({"label_axis": 0}, "label_axis=-1"),
    ({"label_axis": 3}, "label_axis must be from"),
    ({"image": IMAGE.swapaxes(0, 1)}, "transposed"),
    ({"image": IMAGE[..., 0].T}, "transposed"),
    ({"image": np.moveaxis(IMAGE, -1, 0)}, "channel_axis=0"),
    ({"image": IMAGE[1:]}, "same height"),
    ({"image": 3}, "same height"),
    ({"image": changed(IMAGE, (0, 1, 2), np.nan)}, r"image is NaN at index \(0, 1, 2\)"),
    ({"image": (IMAGE - IMAGE.mean()) / IMAGE.std()}, "data_range="),
    ({"image": changed(IMAGE, (0, 1, 2), np.inf)}, "left out with mask="),
    ({"image": np.ma.masked_greater(IMAGE, 99)}, "masked entries.*mask="),
    ({"mask": np.zeros((6, 8))}, "every pixel"),
    ({"mask": np.ones((8, 6))}, r"mask must have .* \(6, 8\)"),
    ({"data_range": 0}, "data_range must"),
    ({"image": IMAGE / 40}, "no clear unit"),
    ({"image": IMAGE * 1e9}, "no clear unit"),
    ({"image": np.zeros((6, 8, 33))}, "1 to 32 channels"),
    ({"spatial_sigma": 0}, "spatial_sigma is 0.0"),
    ({"bilateral_sigma": (80, -1)}, r"bilateral_sigma is -1.0 at index \(1,\)"),
    ({"intensity_sigma": (1, 2)}, "one for each channel"),
    ({"intensity_sigma": np.nan}, "intensity_sigma is NaN"),
    ({"spatial_weight": -1}, "spatial_weight must be from 0"),
    ({"compatibility": np.eye(3)}, r"shape \(4, 4\)"),
    ({"compatibility": np.full((4, 4), np.nan)}, "compatibility is NaN"),
    (
        {
            "given": np.broadcast_to(0.5, (10**6, 10**6)),
            "image": np.broadcast_to(0, (10**6, 10**6)),
        },
        "GB of memory",
    ),
]


@pytest.mark.parametrize(("arguments", "message"), REFUSALS, ids=[text for _, text in REFUSALS])
def test_errors_name_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        refined(**arguments)
