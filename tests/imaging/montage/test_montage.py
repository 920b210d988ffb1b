"""What photomontage makes of stacks whose truth is known."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data, transform

import latticemrf as lm
from latticemrf.imaging.montage import labeling, windows
from latticemrf.io import read_image
from tests.imaging.montage.stacks import focus_stack, noisy, psnr, scene

OBJECTIVES = ["sharpest", "median", "brightest", "darkest"]


@pytest.fixture(params=["whole", "coarse to fine"])
def any_size(request, monkeypatch):
    """Solve at once, then as a large photo is solved."""
    if request.param != "whole":
        monkeypatch.setattr(labeling, "MAX_PIXELS", 1 << 12)


@pytest.mark.parametrize(
    ("name", "count", "sigma", "noise"),
    [("astronaut", 2, 5, 0), ("coffee", 4, 2, 1.5), ("camera", 3, 1, 1), ("gravel", 6, 3, 0)],
)
def test_a_focus_stack_gives_back_its_photo(any_size, name, count, sigma, noise):
    truth = getattr(data, name)()[100:320, 100:330]
    photos = noisy(focus_stack(truth, count, sigma), noise)
    assert max(psnr(photo, truth) for photo in photos) < 35
    assert psnr(lm.photomontage(photos, objective="sharpest").image, truth) > 40


def test_focus_is_found_where_the_finest_detail_is_noise():
    truth = transform.rescale(scene(40, 50), 6, order=3, channel_axis=2, preserve_range=True)
    photos = noisy(focus_stack(truth, 3, 10), 2)
    assert psnr(lm.photomontage(photos, objective="sharpest").image, truth) > 40


@pytest.mark.parametrize(("count", "noise"), [(3, 0), (4, 1.5), (6, 1.5)])
def test_passers_by_are_removed(any_size, count, noise):
    truth, rng = data.chelsea()[:220, :260], np.random.default_rng(count)
    photos = np.stack([truth] * count)
    for k, photo in enumerate(photos):
        photo[20 * k : 20 * k + 110, 35 * k : 35 * k + 45] = rng.integers(0, 256, 3)
        photo[205:213, 40 * k : 40 * k + 8] = 255
    assert psnr(lm.photomontage(noisy(photos, noise), objective="median").image, truth) > 40


def test_two_views_of_the_background_outvote_three_people():
    photos = np.stack([scene()] * 5)
    photos[:3, 10:40, 20:45] = np.reshape([0, 25, 50], (3, 1, 1, 1))
    assert np.array_equal(lm.photomontage(photos, objective="median").image, scene())


@pytest.mark.parametrize(("objective", "star"), [("brightest", 255), ("darkest", 0)])
def test_extremes_keep_single_pixels(any_size, objective, star):
    photos = np.full((3, 100, 230), 120, np.uint8)
    photos[np.random.default_rng(0).random(photos.shape) < 0.002] = star
    wanted = np.where((photos == star).any(axis=0), star, 120)
    assert np.array_equal(lm.photomontage(photos, objective=objective).image, wanted)


def test_a_stroke_takes_its_whole_object(any_size):
    truth = scene(120, 220).copy()
    photos, strokes = np.stack([truth] * 2), np.zeros(truth.shape[:2], int)
    truth[30:90, 20:70] = photos[0, 30:90, 20:70] = (0, 255, 0)
    truth[20:80, 170:210] = photos[1, 20:80, 170:210] = (0, 0, 255)
    strokes[41:70, 41], strokes[41:70, 191] = 1, 2
    assert psnr(lm.photomontage(noisy(photos, 1), strokes=strokes).image, truth) > 45


@pytest.mark.parametrize("objective", ["strokes", *OBJECTIVES])
def test_thin_strokes_override_every_objective(any_size, objective):
    photos, strokes = focus_stack(scene(100, 200), 3, 2), np.zeros((100, 200), np.uint8)
    strokes[31, 5:], strokes[32, 5:], strokes[77, 193] = 1, 3, 2
    labels = lm.photomontage(photos, strokes=strokes, objective=objective).labels
    assert np.array_equal(labels[strokes > 0], strokes[strokes > 0] - 1)


def test_a_seam_prefers_an_edge(any_size):
    photo, strokes = np.full((80, 120), 50, np.uint8), np.zeros((80, 120), int)
    photo[:, 71:], strokes[:, 0], strokes[:, -1] = 150, 1, 2
    labels = lm.photomontage([photo, photo + 20], strokes=strokes).labels
    assert np.array_equal(labels, photo == 150)


def test_smoothness_trades_the_objective_for_fewer_seams():
    photos = np.random.default_rng(0).random((3, 24, 24))
    results = [lm.photomontage(photos, objective="darkest", smoothness=s) for s in (0, 4, 1e4)]
    assert np.array_equal(results[0].image, photos.min(axis=0))
    seams = [np.count_nonzero(np.diff(result.labels)) for result in results]
    assert seams[0] > seams[1] > seams[2] == 0


def test_the_energy_is_the_documented_one(any_size):
    photos = np.random.default_rng(0).random((2, windows.SIDE + 9, windows.SIDE + 1))
    photos[0, 0, :2] = 0, 1
    result = lm.photomontage(photos, objective="darkest", smoothness=2)
    wanted = (result.image - photos.min(axis=0)).sum()
    for stack, labels in (photos, result.labels), (photos.swapaxes(1, 2), result.labels.T):
        gaps, contrast = abs(stack[0] - stack[1]), abs(np.diff(stack)).mean(axis=0)
        seams = (gaps[:, 1:] + gaps[:, :-1]) * 0.2 / (1 + contrast / 0.05)
        wanted += 2 * seams[np.diff(labels) != 0].sum()
    assert result.energy == pytest.approx(wanted, rel=1e-5)


def panorama(truth):
    """Two overlapping views, with a corner that neither covers."""
    masks = np.ones((2, *truth.shape[:2]), bool)
    masks[0, :, 141:] = masks[1, :, :61] = masks[:, :21, 50:] = False
    return np.stack([truth] * 2), masks


def test_a_panorama_seam_goes_round_what_moved(any_size):
    truth = scene(100, 200)
    photos, masks = panorama(truth)
    photos[0, 40:70, 120:] = photos[1, 50:90, :100] = 0  # each is cut off by its photo's border
    result, covered = lm.photomontage(photos, masks=masks), masks.any(axis=0)
    assert np.array_equal(result.labels >= 0, covered)
    assert np.array_equal(result.image, truth * covered[..., None])


def test_alpha_is_coverage_and_solid_pixels_win():
    photos, masks = panorama(scene(100, 200))
    alpha = masks * np.uint8(255)
    alpha[0, 21:, 65:141] = 128
    result = lm.photomontage(np.concatenate([photos, alpha[..., None]], axis=-1))
    assert np.array_equal(result.image[..., 3], masks.any(axis=0) * 255)


@pytest.mark.parametrize("has_hole", [False, True])
def test_blending_removes_an_exposure_step(has_hole):
    truth = scene(100, 200).astype(np.uint16) * 128 + 9000
    photos, masks = panorama(truth)
    photos[1] += np.array([6000, 4000, 5000], np.uint16)
    if not has_hole:
        masks[0, :21, :141] = masks[1, :21, 61:] = True
    plain, blended = (lm.photomontage(photos, masks=masks, blend=flag) for flag in (False, True))
    covered = masks.any(axis=0)
    before, after = ((r.image.astype(float) - truth)[covered] for r in (plain, blended))
    assert np.ptp(before, axis=0).min() == 4000
    assert np.ptp(after, axis=0).max() < 100
    assert after.mean() == pytest.approx(before.mean(), abs=1)
    assert not blended.image[~covered].any()


def test_blending_goes_round_a_long_slit():
    truth, (y, x) = data.camera()[:150, :200].astype(float), np.indices((150, 200))
    mask = (y != 75) | (x > 190)
    masks = [x < 130, x > 70]
    image = lm.photomontage([truth, truth + 40], masks=masks, mask=mask, blend=True).image
    assert np.ptp((image - truth)[mask]) < 1


def test_blending_leaves_a_separate_piece_alone():
    truth, (y, x) = data.camera()[:60, :90].astype(float), np.indices((60, 90))
    masks = [(x < 60) | (y > 30), (x > 30) & (y < 30)]
    image = lm.photomontage([truth, truth + 40], masks=masks, mask=y != 30, blend=True).image
    assert np.ptp((image - truth)[:30]) < 0.1
    assert np.allclose(image[31:], truth[31:], atol=0.1)


def test_blending_saturates_and_does_not_wrap():
    photos = np.array([[[200, 254, 254, 254]], [[0, 0, 0, 255]]], np.uint8)
    image = lm.photomontage(photos, strokes=[[1, 1, 2, 2]], blend=True).image
    assert image[0, 3] == 255
    assert image[0, 1] == image[0, 2]


def test_threads_do_not_change_a_result(monkeypatch):
    monkeypatch.setattr(labeling, "MAX_PIXELS", 1 << 12)
    photos, results = noisy(focus_stack(data.camera()[:200, :450], 3, 2), 2), []
    for n_threads in "1", "4":
        monkeypatch.setenv("LATTICEMRF_NUM_THREADS", n_threads)
        results.append(lm.photomontage(photos, objective="sharpest", blend=True))
    assert np.array_equal(results[0].image, results[1].image)
    assert results[0].energy == results[1].energy


def read_stack(folder):
    return [read_image(path) for path in sorted(folder.iterdir())]


def test_a_real_focus_stack_is_sharper_than_any_of_its_photos(public_data):
    photos = [photo[..., 1] for photo in read_stack(public_data / "stacks/focus")[::2]]
    image = lm.photomontage(photos, objective="sharpest").image
    detail = [abs(ndimage.laplace(photo.astype(float))).mean() for photo in (image, *photos)]
    assert detail[0] > 1.3 * max(detail[1:])


def test_a_real_square_loses_its_red_coats_and_blue_jeans(public_data):
    photos = [photo[330:, :700] for photo in read_stack(public_data / "stacks/cathedral")]
    image = lm.photomontage(photos, objective="median").image
    vivid = [(np.ptp(photo[45:], axis=-1) > 60).sum() for photo in (image, *photos)]
    assert vivid[0] < min(vivid[1:]) / 10
