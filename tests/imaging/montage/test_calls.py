"""The arguments, results and errors of photomontage."""

import dataclasses

import numpy as np
import pytest

import latticemrf as lm
from latticemrf.imaging.montage import labeling

OBJECTIVES = ["sharpest", "median", "brightest", "darkest"]
PHOTOS = np.random.default_rng(0).integers(0, 256, (3, 12, 14, 3), np.uint8)
PHOTOS.flags.writeable = False


def chosen_pixels(photos, labels):
    return np.asarray(photos)[labels, *np.indices(labels.shape)]


def changed(array, index, value):
    array = np.array(array)
    array[index] = value
    return array


@pytest.mark.parametrize("max_pixels", [labeling.MAX_PIXELS, 50])
def test_every_backend_gives_the_same_montage(backend, max_pixels, monkeypatch):
    monkeypatch.setattr(labeling, "MAX_PIXELS", max_pixels)
    options = {"objective": "brightest", "strokes": changed(np.zeros((12, 14), int), (3, 4), 2)}
    result = lm.photomontage(PHOTOS, backend=backend, **options)
    wanted = lm.photomontage(PHOTOS, backend="numpy", **options)
    assert result.backend == backend
    assert np.array_equal(result.labels, wanted.labels)
    assert result.energy == wanted.energy


def test_cupy_in_gives_cupy_out(cupy):
    masks = cupy.ones((3, 12, 14), bool)
    result = lm.photomontage(cupy.asarray(PHOTOS), objective="darkest", masks=masks)
    assert result.backend == "cuda"
    assert isinstance(result.labels, cupy.ndarray)
    assert np.array_equal(result.image.get(), lm.photomontage(PHOTOS, objective="darkest").image)


def test_torch_in_gives_torch_out():
    torch = pytest.importorskip("torch")
    photos = torch.tensor(PHOTOS).permute(0, 3, 1, 2)
    result = lm.photomontage(photos, objective="darkest", channel_axis=0)
    assert isinstance(result.labels, torch.Tensor)
    wanted = lm.photomontage(PHOTOS, objective="darkest").image
    assert np.array_equal(result.image.permute(1, 2, 0).numpy(), wanted)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">u2", "i4", "u8", "f2", "f4", "f8"])
def test_the_dtype_and_the_exact_pixels_are_kept(dtype):
    dtype, shares = np.dtype(dtype), np.random.default_rng(0).random((3, 12, 14, 3))
    if dtype.kind == "b":
        photos = shares > 0.5
    else:
        largest = (np.finfo if dtype.kind == "f" else np.iinfo)(dtype).max
        photos = ((shares if dtype.kind == "u" else 2 * shares - 1) * largest).astype(dtype)
    result = lm.photomontage(photos, objective="brightest")
    assert len(np.unique(result.labels)) == 3
    assert np.array_equal(result.image, chosen_pixels(photos, result.labels))
    blended = lm.photomontage(photos, objective="brightest", blend=True).image
    assert result.image.dtype == blended.dtype == dtype.newbyteorder("=")
    assert np.isfinite(blended).all()


def test_any_container_or_scale_gives_the_same_labels():
    wanted = lm.photomontage(PHOTOS, objective="darkest")
    assert wanted.labels.dtype == np.int32
    for photos in PHOTOS.tolist(), iter(PHOTOS), np.asfortranarray(PHOTOS), PHOTOS * 2.0**-200:
        assert np.array_equal(lm.photomontage(photos, objective="darkest").labels, wanted.labels)
    with pytest.raises(dataclasses.FrozenInstanceError):
        wanted.energy = 0.0


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (5, 1, 3), (2, 2, 1), (3, 3, 5), (20, 20, 4)])
def test_one_photo_or_identical_photos_come_back(objective, shape):
    photo = np.random.default_rng(0).integers(1, 256, shape, np.uint8)
    for photos in [photo], [photo] * 3:
        result = lm.photomontage(photos, objective=objective, blend=True, align=True)
        assert np.array_equal(result.image, photo)
        assert not result.labels.any()
    assert np.array_equal(lm.photomontage([photo]).image, photo)


def test_nothing_covered_gives_an_empty_montage():
    result = lm.photomontage(PHOTOS, masks=np.zeros((3, 12, 14)), blend=True)
    assert (result.labels == -1).all()
    assert not result.image.any()
    assert result.energy == 0


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_what_a_mask_hides_has_no_effect(objective):
    masks = np.random.default_rng(1).random((3, 12, 14)) < 0.7
    hidden = changed(PHOTOS / 255, ~masks, np.nan)
    options = {"masks": masks, "objective": objective, "blend": True}
    wanted, result = lm.photomontage(PHOTOS / 255, **options), lm.photomontage(hidden, **options)
    assert np.array_equal(result.image, wanted.image)
    assert np.array_equal(chosen_pixels(masks, result.labels), masks.any(axis=0))
    assert np.isnan(hidden[~masks]).all()


def test_progress_draws_a_bar(capsys):
    lm.photomontage(PHOTOS, objective="median", progress=True)
    assert "100%" in capsys.readouterr().err


def test_a_stack_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="GB"):
        lm.photomontage(np.broadcast_to(np.uint8(0), (2, 10**6, 10**6)), objective="median")


BLANK, FULL = np.zeros((12, 14)), np.ones((3, 12, 14), bool)
BAD_CALLS = [
    ({"photos": []}, "photos is empty"),
    ({"photos": PHOTOS[0, :, :, 0]}, "Put a single photo in a list"),
    ({"photos": np.zeros((40, 50, 3))}, "Put a single photo in a list"),
    ({"photos": "photo.jpg"}, "photos must be a sequence of arrays, not str"),
    ({"photos": [PHOTOS[0], PHOTOS[1, 1:]]}, r"same size.*photos\[1\] has shape \(11, 14, 3\)"),
    ({"photos": [PHOTOS[0], PHOTOS[1] / 255]}, r"same dtype.*photos\[1\] is float64"),
    ({"photos": changed(PHOTOS / 2, (2, 3, 4, 1), np.nan)}, r"photos\[2\] is NaN .*\(3, 4, 1\)"),
    ({"objective": "best"}, "objective must be one of 'strokes'"),
    ({"objective": "strokes"}, "needs strokes, or coverage"),
    ({"objective": "strokes", "strokes": BLANK}, "needs strokes, or coverage"),
    ({"strokes": BLANK[1:]}, "strokes must have the photos' size"),
    ({"strokes": changed(BLANK, (1, 2), 4)}, r"\(1, 2\): there is no such photo"),
    ({"strokes": BLANK - 1}, "no such photo"),
    ({"strokes": BLANK + 1.5}, "no such photo"),
    ({"strokes": BLANK * np.nan}, "strokes is NaN"),
    ({"strokes": BLANK + 2, "masks": changed(FULL, (1, 5, 6), 0)}, r"\(5, 6\).*does not cover"),
    ({"masks": FULL[1:]}, "one mask for each of the 3 photos"),
    ({"masks": FULL[:, 1:]}, r"masks\[0\] must have the photos' size"),
    ({"masks": FULL[0]}, "Pass a mask that they share as mask="),
    ({"mask": FULL}, "one mask for each photo as masks="),
    ({"mask": list(FULL)}, "one mask for each photo as masks="),
    ({"mask": FULL[0, 1:]}, "mask must have one value for each pixel"),
    ({"mask": BLANK}, "mask leaves out every pixel"),
    ({"objective": "strokes", "mask": np.eye(12, 14)}, "needs strokes, or coverage"),
    ({"photos": PHOTOS * np.nan}, "left out with mask=, or with masks="),
    ({"photos": PHOTOS[:2]}, "add a third photo"),
    ({"data_range": (1, 0)}, "white above black"),
    ({"smoothness": -1}, "smoothness must be from 0"),
    ({"blend": "no"}, "blend must be True or False"),
    ({"channel_axis": None}, "channel_axis=None"),
    ({"backend": "gpu"}, "backend must be"),
]


@pytest.mark.parametrize(("arguments", "message"), BAD_CALLS)
def test_errors_name_the_cause(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lm.photomontage(**{"photos": PHOTOS, "objective": "median", **arguments})
