"""`lm.matte` on composites whose alpha is known, and the rules of every public call."""

import numpy as np
import pytest
from scipy import ndimage
from threadpoolctl import threadpool_limits

import latticemrf as lm
from latticemrf.backends import memory
from latticemrf.imaging.matting import from_mask
from tests.imaging.matting import scenes
from tests.imaging.matting.scenes import BLURRED, COLUMNS, CRISP, HAIRY, RADIUS, ROWS, composite

PHOTO, MASK = composite(CRISP), CRISP >= 0.5
TRIMAP = np.where(abs(RADIUS - 30) < 4, 0.5, MASK)
FAULTS = {
    "exact": lambda mask: mask,
    "shifted": lambda mask: np.roll(mask, (2, -2), (0, 1)),
    "dilated": lambda mask: ndimage.binary_dilation(mask, iterations=3),
    "eroded": lambda mask: ndimage.binary_erosion(mask, iterations=3),
}


@pytest.fixture(scope="module")
def expected():
    return lm.matte(PHOTO, MASK)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("truth", [CRISP, BLURRED, HAIRY], ids=["crisp", "blurred", "hairy"])
def test_the_error_is_under_half_that_of_the_best_mask(truth, fault):
    alpha = lm.matte(composite(truth), FAULTS[fault](truth >= 0.5))
    assert (alpha.dtype, alpha.min(), alpha.max()) == (np.float32, 0, 1)
    for power in (1, 2):
        assert np.sum(abs(alpha - truth) ** power) < np.sum(abs(truth.round() - truth) ** power) / 2


def test_the_band_is_wide_only_where_the_edge_is():
    truth = np.where(COLUMNS < 70, HAIRY, CRISP)
    alpha = lm.matte(composite(truth), MASK)
    assert abs(alpha - truth)[(truth > 0.3) & (RADIUS > 42)].mean() < 0.08
    beside_crisp = (COLUMNS > 80) & (abs(RADIUS - 30) > 4)
    assert np.array_equal(alpha[beside_crisp], truth[beside_crisp])


def test_a_large_object_is_searched_further(monkeypatch):
    monkeypatch.setattr(from_mask, "_SIDE_PER_SCALE", 25)
    assert abs(lm.matte(composite(BLURRED), BLURRED >= 0.5) - BLURRED).max() < 0.15


@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("colour", [scenes.FRONT, [0.05, 0.05, 0.05], scenes.BACK])
@pytest.mark.parametrize("has_body", [False, True])
def test_thin_parts_stay_whatever_their_colour(width, colour, has_body):
    wire = (ROWS >= 61) & (61 + width > ROWS) & (COLUMNS > 98) & (COLUMNS < 135)
    truth = np.maximum(CRISP * has_body, wire)
    photo = composite(truth, np.where(wire[..., None], colour, scenes.FRONT))
    alpha = lm.matte(photo, truth >= 0.5)
    assert alpha[wire].mean() > 0.7
    assert alpha[truth == 0].sum() < wire.sum()


def test_the_foreground_has_no_fringe():
    photo = composite(BLURRED)
    alpha, foreground = lm.matte(photo, BLURRED >= 0.5, return_foreground=True)
    soft, pure = (BLURRED > 0.2) & (BLURRED < 0.8), alpha % 1 == 0
    assert abs(photo / 255 - scenes.FRONT)[soft].mean() > 0.15
    assert abs(foreground / 255 - scenes.FRONT)[soft].mean() < 0.03
    assert np.array_equal(foreground[pure], photo[pure])


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda photo: photo / 255, {}),
        (lambda photo: photo.tolist(), {}),
        (lambda photo: np.asfortranarray(photo), {}),
        (lambda photo: (photo * np.uint16(257)).astype(">u2"), {}),
        (lambda photo: np.moveaxis(photo, 2, 0), {"channel_axis": 0}),
        (lambda photo: np.dstack([photo, np.full_like(photo[..., 0], 255)]), {}),
        (lambda photo: np.int16(photo) - 1000, {"data_range": (-1000, -745)}),
    ],
)
def test_the_form_of_the_photo_does_not_matter(convert, options, expected):
    photo = convert(PHOTO)
    before = np.array(photo)
    alpha, foreground = lm.matte(photo, MASK, return_foreground=True, **options)
    np.testing.assert_allclose(alpha, expected, atol=1e-4)
    assert (foreground.shape, foreground.dtype.name) == (before.shape, before.dtype.name)
    plain = lm.matte(PHOTO, MASK, return_foreground=True)[1]
    np.testing.assert_allclose(foreground, convert(plain), atol=np.ptp(before) / 150)
    assert np.array_equal(photo, before)


@pytest.mark.parametrize(
    "photo",
    [
        PHOTO[..., 0],
        PHOTO * 1e300 - 1e302,
        np.where((ROWS < 9)[..., None], -3e38, np.float32(PHOTO)),
        np.dstack([PHOTO[..., 0] * 0, np.uint8(255 * CRISP)]),
    ],
    ids=["grey", "huge", "padded", "only its own alpha"],
)
def test_unusual_photos(photo):
    alpha, foreground = lm.matte(photo, FAULTS["shifted"](MASK), return_foreground=True)
    assert abs(alpha - CRISP).max() < 0.2
    assert foreground.shape == photo.shape
    assert np.isfinite(foreground).all()


@pytest.mark.parametrize("values", [(0, 1), (0, 255), (0, 7), (0.1, 0.8), (20, 240)])
def test_a_mask_may_be_labels_shades_or_probabilities(values, expected):
    assert np.array_equal(lm.matte(PHOTO, np.asfortranarray(np.take(values, MASK))), expected)


@pytest.mark.parametrize("values", [(0, 128, 255), (0, 127, 255), (0, 0.5, 1), (0, 32768, 65535)])
def test_trimaps_of_any_depth_keep_their_known_pixels(values):
    alpha = lm.matte(PHOTO, trimap=np.asfortranarray(np.take(values, np.intp(2 * TRIMAP))))
    assert np.array_equal(alpha[TRIMAP != 0.5], TRIMAP[TRIMAP != 0.5])
    assert abs(alpha - CRISP).max() < 0.1


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("name", ["mask", "trimap"])
def test_an_empty_or_full_mask_comes_back(name, value):
    given = {name: np.full(MASK.shape, value)}
    alpha, foreground = lm.matte(PHOTO, **given, return_foreground=True)
    assert (alpha == value).all()
    assert np.array_equal(foreground, PHOTO)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 2), (3, 3), (20, 20)])
@pytest.mark.parametrize("contrast", [0, 1])
def test_tiny_flat_and_speckled_input_gives_an_alpha(shape, contrast):
    rng = np.random.default_rng(0)
    photo, mask = contrast * rng.random((*shape, 3)), rng.random(shape) < 0.5
    alpha, foreground = lm.matte(photo, mask, return_foreground=True)
    assert alpha.shape == shape
    assert ((alpha >= 0) & (alpha <= 1)).all()
    assert ((foreground >= 0) & (foreground <= 1)).all()


def test_backends_and_threads_agree(backend, expected):
    with threadpool_limits(1):
        assert np.array_equal(lm.matte(PHOTO, MASK, backend=backend), expected)


def test_cupy_arrays_come_back(cupy, expected):
    alpha, foreground = lm.matte(cupy.asarray(PHOTO), cupy.asarray(MASK), return_foreground=True)
    assert isinstance(foreground, cupy.ndarray)
    assert np.array_equal(alpha.get(), expected)


def test_tensors_come_back(expected):
    torch = pytest.importorskip("torch")
    alpha, foreground = lm.matte(torch.tensor(PHOTO), torch.tensor(MASK), return_foreground=True)
    assert foreground.dtype == torch.uint8
    assert torch.equal(alpha, torch.tensor(expected))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give mask or trimap"),
        ({"mask": MASK, "trimap": TRIMAP}, "not both"),
        ({"mask": MASK.T}, r"mask must have the photo's size, shape \(120, 140\)"),
        ({"mask": TRIMAP}, "pass it as trimap="),
        ({"mask": np.uint8(255 * TRIMAP)}, "pass it as trimap="),
        ({"mask": MASK - 0.5}, r"mask is -0.5 at index \(0, 0\)"),
        ({"trimap": np.where(MASK, np.nan, 0)}, "trimap is NaN"),
        ({"trimap": TRIMAP.clip(0.5)}, "no sure background"),
        ({"trimap": TRIMAP.clip(0, 0.5)}, "no sure object"),
        ({"trimap": 2 * TRIMAP}, "runs from 0 to 2"),
        ({"mask": MASK, "photo": np.where(MASK, np.nan, 0)}, "photo is NaN"),
        ({"mask": MASK, "photo": np.zeros((*MASK.shape, 5))}, "has 5 channels"),
        ({"mask": MASK, "data_range": (1, 0)}, "white above black"),
        ({"mask": MASK, "backend": "gpu"}, "backend must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        lm.matte(**{"photo": PHOTO, **arguments})


def test_a_band_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "_host_bytes", lambda: 30 * MASK.size)
    with pytest.raises(MemoryError, match="a band of"):
        lm.matte(PHOTO, MASK)
