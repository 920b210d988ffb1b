"""`Cutout`, and the steadiness of `extract_foreground`, on scenes whose parts are known."""

import copy
import csv
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

import latticemrf as lm
from latticemrf.backends.selection import Backend
from latticemrf.imaging.segmentation import selection
from latticemrf.imaging.segmentation.geodesic import cpu
from latticemrf.imaging.segmentation.geodesic.solver import GeodesicGraph


class Scene:
    """A red body, a long blue arm and a blue ball that is no part of them, on green."""

    def __init__(self, zoom=1):
        self.zoom, (y, x) = zoom, np.indices((100 * zoom, 140 * zoom)) / zoom
        self.y, self.x = y, x
        self.body = np.hypot(y - 50, x - 45) < 25
        self.arm = (abs(y - 50) < 7) & (x > 60) & (x < 120) & ~self.body
        self.ball = np.hypot(y - 80, x - 100) < 8
        colours = np.array([[70, 130, 60], [200, 50, 50], [50, 60, 200]], np.uint8)
        noise = np.random.default_rng(0).integers(0, 16, (*y.shape, 3), np.uint8)
        self.photo = colours[self.body + 2 * (self.arm | self.ball)] + noise
        self.box = tuple(zoom * side for side in (20, 15, 80, 125))

    def dab(self, row, column):
        return np.hypot(self.y - row, self.x - column) < 2.5


SCENE = Scene()


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


@pytest.mark.parametrize("zoom", [1, 3, 9])
@pytest.mark.parametrize("column", [74, 110])
def test_a_dab_adds_the_whole_missing_part_and_nothing_else(zoom, column):
    scene = Scene(zoom)
    cutout = lm.Cutout(scene.photo, mask=scene.body)
    assert_array_equal(cutout.mask, scene.body)
    found = cutout.correct(foreground=scene.dab(50, column))
    assert iou(found & ~scene.body, scene.arm) > 0.98
    assert found[scene.body].all()
    assert not found[scene.ball].any()


def test_a_dab_removes_a_mistake_that_is_most_of_the_mask(backend):
    start = np.zeros(SCENE.body.shape, bool)
    start[15:70, 10:130] = True
    cutout = lm.Cutout(SCENE.photo, mask=start | SCENE.body, backend=backend)
    assert iou(cutout.correct(background=SCENE.dab(28, 100)), SCENE.body | SCENE.arm) > 0.98


@pytest.mark.parametrize("photo", [SCENE.photo, np.sqrt(SCENE.photo / 255)], ids=["bytes", "deep"])
def test_an_empty_mask_can_be_filled(photo):
    cutout = lm.Cutout(photo, mask=np.zeros(SCENE.body.shape))
    assert iou(cutout.correct(foreground=SCENE.dab(50, 45)), SCENE.body) > 0.98


def test_it_starts_as_extract_foreground_does():
    strokes = {"foreground": SCENE.dab(50, 45), "background": SCENE.dab(50, 100)}
    for hints in ({"box": SCENE.box}, strokes, {"box": SCENE.box, **strokes}):
        expected = lm.extract_foreground(SCENE.photo, **hints)
        assert_array_equal(lm.Cutout(SCENE.photo, **hints).mask, expected)
    assert iou(expected, SCENE.body) > 0.98


def test_a_stroke_that_agrees_changes_nothing():
    before = lm.extract_foreground(SCENE.photo, box=SCENE.box)
    strokes = {"foreground": SCENE.dab(50, 45), "background": SCENE.dab(25, 100)}
    assert_array_equal(lm.extract_foreground(SCENE.photo, box=SCENE.box, **strokes), before)


def test_older_dabs_hold_until_a_new_one_covers_them():
    cutout, dab = lm.Cutout(SCENE.photo, mask=SCENE.body), SCENE.dab(50, 115)
    cutout.correct(background=dab)
    found = cutout.correct(foreground=SCENE.dab(50, 80))
    assert found[50, 75]
    assert not found[dab].any()
    assert cutout.correct(foreground=dab)[dab].all()
    assert cutout.correct(background=SCENE.dab(50, 95))[dab].all()


def test_outside_the_box_only_the_marks_change():
    cutout, dab = (
        lm.Cutout(SCENE.photo, box=(20, 15, 80, 90)),
        SCENE.dab(50, 100) | SCENE.dab(5, 137),
    )
    assert_array_equal(cutout.correct(foreground=dab)[:, 90:], dab[:, 90:])


def test_undo_takes_back_the_mask_and_the_marks():
    cutout = lm.Cutout(SCENE.photo, mask=SCENE.body)
    added = cutout.correct(foreground=SCENE.dab(50, 80))
    cutout.correct(background=SCENE.dab(50, 110))
    assert cutout.n_corrections == 2
    assert_array_equal(cutout.undo(), added)
    assert_array_equal(cutout.undo(), SCENE.body)
    assert_array_equal(cutout.correct(foreground=SCENE.dab(50, 80)), added)


def test_it_shares_no_array_with_the_caller():
    photo, start = SCENE.photo.copy(), SCENE.body.copy()
    cutout = lm.Cutout(photo, mask=start)
    photo[:], start[:], cutout.mask[:] = 0, False, False
    assert iou(cutout.correct(foreground=SCENE.dab(50, 80)), SCENE.body | SCENE.arm) > 0.99


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "marks no pixel"),
        ({"foreground": np.zeros((100, 140))}, "marks no pixel"),
        (
            {"foreground": SCENE.arm, "background": np.ones((5, 5))},
            "background must have the photo",
        ),
        ({"foreground": SCENE.arm, "background": SCENE.dab(50, 80)}, "in background too"),
        ({"foreground": np.full((100, 140), np.nan)}, "foreground is NaN"),
    ],
)
def test_a_bad_dab_leaves_it_as_it_was(arguments, message):
    cutout = lm.Cutout(SCENE.photo, mask=SCENE.body)
    with pytest.raises(ValueError, match=message):
        cutout.correct(**arguments)
    with pytest.raises(ValueError, match="no correction to undo"):
        cutout.undo()
    assert_array_equal(cutout.mask, SCENE.body)


def test_an_interrupted_correction_leaves_no_mark(monkeypatch):
    cutout = lm.Cutout(SCENE.photo, mask=SCENE.body | SCENE.arm)
    with monkeypatch.context() as patch:
        patch.setattr(selection, "sharpen", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cutout.correct(foreground=SCENE.dab(50, 115), background=SCENE.dab(50, 80))
    assert cutout.n_corrections == 0
    assert not cutout.correct(background=SCENE.dab(50, 80))[50, 115]


@pytest.mark.parametrize(
    "encode",
    [
        lambda m: 255 * m,
        lambda m: 3 * m,
        lambda m: 0.3 + 0.4 * m,
        lambda m: 9.0 * m - 4,
        lambda m: 40 + 200 * m,
    ],
    ids=["bytes", "label", "probability", "score", "grey"],
)
def test_a_first_mask_may_be_soft(encode):
    assert_array_equal(lm.Cutout(SCENE.photo, mask=encode(SCENE.body)).mask, SCENE.body)


def test_left_out_pixels_never_join():
    within = SCENE.x < 100
    photo = np.where(within[..., None], SCENE.photo, np.nan)
    with pytest.raises(ValueError, match="left out with within="):
        lm.Cutout(photo, mask=SCENE.body)
    found = lm.Cutout(photo, mask=SCENE.body, within=within).correct(foreground=SCENE.dab(50, 80))
    assert iou(found, (SCENE.body | SCENE.arm) & within) > 0.99


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ({"box": (0, 110, 20, 130)}, "within leaves out every pixel in the box"),
        ({"foreground": SCENE.dab(50, 110)}, "inside the mask within=.* or a first mask"),
        ({"mask": np.where(SCENE.body, np.nan, 0)}, "left out with within="),
        ({"mask": SCENE.body}, "marks no pixel inside the mask within="),
    ],
)
def test_errors_name_within(hints, message):
    with pytest.raises(ValueError, match=message):
        lm.Cutout(SCENE.photo, within=SCENE.x < 100, **hints).correct(foreground=SCENE.dab(50, 110))


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))]
)
def test_a_copy_goes_its_own_way(duplicate):
    cutout = lm.Cutout(SCENE.photo, mask=SCENE.body)
    added = cutout.correct(foreground=SCENE.dab(50, 80))
    twin = duplicate(cutout)
    assert_array_equal(twin.undo(), SCENE.body)
    assert_array_equal(cutout.mask, added)
    assert_array_equal(twin.correct(foreground=SCENE.dab(50, 80)), added)


def test_threads_may_share_one():
    cutout, dabs = lm.Cutout(SCENE.photo, mask=SCENE.body), [(50, 80), (80, 100), (50, 110)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda at: cutout.correct(foreground=SCENE.dab(*at)), dabs))
        assert iou(cutout.mask, SCENE.body | SCENE.arm | SCENE.ball) > 0.98
        list(pool.map(lambda _: cutout.undo(), dabs))
    assert_array_equal(cutout.mask, SCENE.body)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 2), (2, 15000), (1, 1, 9), (3, 2, 1)])
def test_a_dab_in_the_corner_of_a_thin_photo(shape):
    dab = np.zeros(shape, bool)
    dab.flat[-1] = True
    cutout = lm.Cutout(np.zeros(shape), mask=np.zeros(shape), channel_axis=None)
    assert cutout.correct(foreground=dab).flat[-1]
    assert not cutout.correct(background=dab).flat[-1]


def test_cupy_gives_cupy(cupy):
    photo, body, dab = (cupy.asarray(a[::4, ::4]) for a in (SCENE.photo, SCENE.body, SCENE.arm))
    assert_array_equal(
        lm.Cutout(photo, mask=body).correct(foreground=dab).get(), (body | dab).get()
    )


@pytest.mark.parametrize(("name", "sweeps"), [("numpy", 0), ("numba", 100), ("numba", 1)])
@pytest.mark.parametrize(("shape", "spacing"), [((13, 17), None), ((4, 5, 6), (3.0, 1.0, 0.5))])
def test_geodesic_distances(monkeypatch, name, sweeps, shape, spacing):
    monkeypatch.setattr(cpu, "_MOST_SWEEPS", sweeps)
    values, sources = np.random.default_rng(0).random(shape, np.float32), np.zeros(shape, bool)
    sources.flat[[37, -8]] = True
    expected = np.where(sources, 0, np.inf)
    for _ in range(sources.size):  # Bellman and Ford
        around, others = np.pad(expected, 1, constant_values=np.inf), np.pad(values, 1)
        for corner in np.ndindex((3,) * len(shape)):
            at = tuple(map(slice, corner, np.add(corner, shape)))
            length = np.linalg.norm(np.subtract(corner, 1) * (spacing or 1))
            expected = np.minimum(expected, around[at] + np.hypot(values - others[at], length / 10))
    graph = GeodesicGraph(values[None], Backend(name), spacing)
    assert_allclose(graph.distance_from(sources), expected, atol=1e-5)


@pytest.mark.slow
def test_five_dabs_on_the_grabcut_photos(public_data):
    def read(folder, name):
        return Image.open(next((public_data / "grabcut" / folder).glob(f"{name}.*")))

    scores, whole = [], []
    rows = list(csv.reader((public_data / "grabcut/boxes.csv").read_text().splitlines()))
    for name, *box in rows[1:]:
        photo = np.asarray(read("images", name).convert("RGB"))
        truth = np.asarray(read("truth", name).convert("L"))
        cutout = lm.Cutout(photo, box=[int(side) for side in box])
        masks, (y, x) = [cutout.mask], np.indices(truth.shape)
        for _ in range(5):
            errors = (truth == 0) & masks[-1], (truth == 255) & ~masks[-1]
            depths = np.array([ndimage.distance_transform_edt(error) for error in errors])
            label, row, column = np.unravel_index(depths.argmax(), depths.shape)
            dab = (np.hypot(y - row, x - column) <= 8) & (truth == 255 * label)
            side = "foreground" if label else "background"
            masks.append(cutout.correct(**{side: dab}) if dab.any() else masks[-1])
        masks.append(lm.extract_foreground(photo, box=(0, 0, *truth.shape)))
        *dabbed, unboxed = (iou(mask & (truth != 128), truth == 255) for mask in masks)
        scores.append(dabbed)
        whole.append(unboxed)
    drops = -np.diff(scores)
    assert np.mean(scores, axis=0)[-1] >= 0.965
    assert (drops > 0.005).sum() <= 3
    assert drops.max() <= 0.04
    assert np.mean(whole) > 0.7
