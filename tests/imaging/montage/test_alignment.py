"""Photos that are shifted, zoomed or turned."""

import itertools

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import latticemrf as lm
from latticemrf.imaging.montage.alignment import registration
from latticemrf.imaging.montage.alignment.similarity import Similarity, grid_points
from latticemrf.imaging.montage.stack import make_stack
from tests.imaging.montage.stacks import focus_stack, noisy, psnr


def seen_through(view, warp):
    """Return the grey photo in which the point z of `view` lies at ``warp(z)``."""
    points = (grid_points(*map(np.arange, view.shape)) - warp.shift) / warp.factor
    return ndimage.map_coordinates(view.astype(float), [points.imag, points.real], mode="reflect")


def found_warps(photos):
    covers = np.ones(np.shape(photos), bool)
    return registration.find_warps(make_stack([p[..., None] for p in photos], covers, None))


def views_of(truth, trouble):
    if trouble == "defocus":
        return focus_stack(truth, 3, 3)
    if trouble == "exposure":
        return [truth * 0.3, truth * 1.0, 255 * np.sqrt(truth / 255)]
    views = np.stack([truth] * 3)
    for k, view in enumerate(views):
        view[30:150, 10 + 60 * k : 50 + 60 * k] = data.grass()[:120, :40]
    return views


@pytest.mark.parametrize("objective", ["sharpest", "median"])
def test_alignment_undoes_whole_shifts(objective):
    wide = data.coffee()[60:260, 200:440]
    views = focus_stack(wide, 3, 2) if objective == "sharpest" else np.stack([wide] * 3)
    if objective == "median":
        for k, view in enumerate(views):
            view[60:130, 40 + 55 * k : 80 + 55 * k] = 255 * (k % 2)
    shifts = [(0, 0), (7, -12), (-9, 4)]
    photos = [np.roll(v, s, (0, 1))[20:-20, 20:-20] for v, s in zip(views, shifts, strict=True)]
    result = lm.photomontage(photos, objective=objective, align=True)
    assert result.labels.min() >= 0
    assert psnr(result.image[12:-12, 12:-12], wide[32:-32, 32:-32]) > 40


def test_alignment_undoes_a_fractional_shift_despite_the_exposure():
    truth = ndimage.gaussian_filter(data.camera()[100:260, 180:340].astype(float), 1)
    photos = [truth / 3, ndimage.shift(truth, (2.4, -5.5), mode="nearest")]
    result = lm.photomontage(photos, strokes=np.full(truth.shape, 2), align=True)
    assert psnr(result.image[10:-10, 10:-10], truth[10:-10, 10:-10]) > 45
    assert (result.labels[:, :5] == 0).all()  # the stroke's photo has moved away


def test_alignment_leaves_unrelated_photos_alone():
    for photos in itertools.pairwise(f()[:200, :200] for f in (data.camera, data.grass, data.moon)):
        result = lm.photomontage(photos, strokes=np.full((200, 200), 2), align=True)
        assert np.array_equal(result.image, photos[1])


@pytest.mark.parametrize("trouble", ["defocus", "exposure", "passers-by"])
@pytest.mark.parametrize(
    ("name", "zoom", "degrees", "centre"),
    [("camera", 1.1, 0, 100 + 90j), ("coins", 0.9, 4, 0), ("brick", 1.03, -3, 200 + 30j)],
)
def test_zoom_and_rotation_are_found(name, zoom, degrees, centre, trouble):
    views = views_of(getattr(data, name)()[80:260, 150:350], trouble)
    total = zoom * np.exp(1j * np.radians(degrees))
    warps = [Similarity(total ** (k / 2), k * (4.3 - 6j)).rescaled(1, centre) for k in range(3)]
    photos = noisy([seen_through(*pair) for pair in zip(views, warps, strict=True)], 1.5)
    for found, wanted in zip(found_warps(photos), warps, strict=True):
        assert found.distance(wanted, photos[0].shape) < 0.2


@pytest.mark.parametrize("trouble", ["defocus", "exposure", "passers-by"])
@pytest.mark.parametrize("name", ["camera", "coins", "moon"])
def test_photos_from_a_tripod_are_not_touched(name, trouble):
    photos = noisy(views_of(getattr(data, name)()[80:260, 150:350], trouble), 1.5)
    assert found_warps(photos) == [Similarity()] * 3


@pytest.mark.parametrize("name", ["brick", "camera"])
def test_a_shift_of_most_of_half_the_photo_is_exact(name):
    wide = getattr(data, name)()
    assert found_warps([wide[:200, :200], wide[80:280, 80:280]])[1] == Similarity(1, -80 - 80j)


def test_large_photos_are_matched_at_a_smaller_size(monkeypatch):
    monkeypatch.setattr(registration, "_MAX_PIXELS", 1 << 15)
    warps = [Similarity(), Similarity(1, 7 - 11j), Similarity(1.06 + 0.03j, -20.4)]
    found = found_warps([seen_through(data.camera(), warp) for warp in warps])
    assert found[:2] == warps[:2]
    assert found[2].distance(warps[2], (512, 512)) < 0.1


@pytest.mark.parametrize("total", [1.03, 0.92 + 0.04j])
def test_a_breathing_focus_stack_gives_back_its_photo(total):
    truth = ndimage.gaussian_filter(data.camera()[60:280, 130:390], 0.6)
    photos = [
        seen_through(view, Similarity(total ** (k / 3)).rescaled(1, 130 + 110j))
        for k, view in enumerate(focus_stack(truth, 4, 3))
    ]
    image = lm.photomontage(noisy(photos, 1), objective="sharpest", align=True).image
    assert psnr(image[8:-8, 8:-8], truth[8:-8, 8:-8]) > 40


def test_resampling_does_not_count_as_blur():
    sharp = data.gravel()[:160, :160].astype(float)
    spectrum = ndimage.fourier_shift(np.fft.fft2(sharp), (0.5, 0.5))
    photos = noisy([ndimage.gaussian_filter(sharp, 0.5), np.fft.ifft2(spectrum).real], 4)
    assert lm.photomontage(photos, objective="sharpest", align=True).labels.mean() > 0.78


@pytest.mark.parametrize("dtype", ["?", "i2", "u8", "f2", "f8"])
def test_any_dtype_is_resampled(dtype):
    truth = ndimage.gaussian_filter(data.camera()[100:220, 180:300], 1)
    photos = np.stack([truth, seen_through(truth, Similarity(0.95, 3))]).clip(0)
    photos = photos > 100 if dtype == "?" else photos.astype(dtype)
    result = lm.photomontage(photos, strokes=np.full(truth.shape, 2), align=True)
    assert result.image.dtype == dtype
    assert abs(result.image.astype(float) - photos[0]).mean() < 0.02 * photos.max()
