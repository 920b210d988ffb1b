"""extract_foreground and segment, against scenes whose truth is known."""

import csv

import numpy as np
import pytest
from PIL import Image

import latticemrf as lm


def scene(height=60, width=80, channels=3):
    """Return a noisy ellipse, its mask, and the arguments that point at it."""
    y, x = np.ogrid[:height, :width]
    truth = np.hypot(y / height - 0.5, x / width - 0.5) < 0.25
    noise = np.random.default_rng(0).integers(0, 25, (height, width, channels), np.uint8)
    photo = noise + np.uint8(50) + np.uint8(110) * truth[..., None]
    fore, back = np.zeros((2, height, width), bool)
    fore[height // 2, width // 2 : width // 2 + 4] = back[2, 5:-5] = True
    box = height // 5, width // 5, 4 * height // 5, 4 * width // 5
    hints = {
        "box": {"box": box},
        "whole": {"box": (0, 0, height, width)},
        "strokes": {"foreground": fore, "background": back},
        "object": {"foreground": fore},
    }
    return photo, truth, hints


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


@pytest.mark.parametrize("channels", [1, 3, 4, 20])
@pytest.mark.parametrize("hint", ["box", "whole", "strokes", "object"])
def test_finds_the_object(hint, channels):
    photo, truth, hints = scene(64, 64, channels)
    assert iou(lm.extract_foreground(photo, **hints[hint], channel_axis=2), truth) > 0.98


def test_every_backend_finds_three_classes(backend):
    truth = np.repeat(np.uint8([3, 200, 90]), 8)[None].repeat(12, axis=0)
    seeds = np.zeros_like(truth)
    seeds[6, 4::8] = truth[6, 4::8]
    photo = truth + np.random.default_rng(0).normal(0, 3, truth.shape)
    labels = lm.segment(photo, seeds, backend=backend)
    np.testing.assert_array_equal(labels, truth, strict=True)


def test_cupy_gives_cupy(cupy):
    photo, truth, hints = scene(20, 24)
    mask = lm.extract_foreground(cupy.asarray(photo), **hints["strokes"])
    assert isinstance(mask, cupy.ndarray)
    assert iou(mask.get(), truth) > 0.95


@pytest.mark.parametrize("hint", ["box", "strokes"])
def test_lone_marks_survive_on_a_large_photo(hint):
    photo, truth, hints = scene(900, 1200)
    marks = hints["strokes"]
    marks["foreground"][20, 20] = marks["background"][400, 500] = True
    mask = lm.extract_foreground(photo, **(marks | hints[hint]))
    assert mask[marks["foreground"]].all()
    assert not mask[marks["background"]].any()
    assert iou(mask, truth) > 0.995


def test_dtype_and_opacity_do_not_matter():
    photo, _, hints = scene()
    photo += np.random.default_rng(1).integers(0, 70, photo.shape, np.uint8)
    expected = lm.extract_foreground(photo, **hints["box"])
    opaque = np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)])
    for twin in (photo, photo / np.float32(255), photo.astype(">u2") * 257, opaque):
        np.testing.assert_array_equal(lm.extract_foreground(twin, **hints["box"]), expected)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (30, 40)])
def test_one_colour(shape):
    photo, fore = np.zeros(shape), np.zeros(shape, bool)
    fore[0, 0] = True
    assert lm.extract_foreground(photo, box=(0, 0, *shape)).any()
    assert lm.extract_foreground(photo, foreground=fore)[0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "no object stroke"),
        ({"box": (2, 2, 2, 5)}, "empty"),
        ({"box": (2, 2, 9, 5)}, "outside the image"),
        ({"foreground": np.ones((4, 4))}, "photo's size"),
        ({"foreground": np.eye(8), "background": np.eye(8)}, "background too"),
        ({"box": (1, 1, 5, 5), "smoothness": -1}, "smoothness"),
    ],
)
def test_errors_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        lm.extract_foreground(np.eye(8), **arguments)


def test_a_box_with_x_first_gets_a_hint():
    with pytest.raises(ValueError, match="y before x"):
        lm.extract_foreground(np.eye(8, 20), box=(2, 1, 18, 7))


def test_a_label_image_given_as_a_mask_gets_a_warning():
    photo, _, hints = scene()
    labels = hints["strokes"]["foreground"] + 2 * hints["strokes"]["background"]
    with pytest.warns(UserWarning, match="foreground holds labels up to 2") as caught:
        lm.Cutout(photo, foreground=labels).correct(foreground=labels)
    assert [warning.filename for warning in caught] == [__file__] * 2


@pytest.mark.parametrize("value", [0, -1, 0.5])
def test_bad_seeds(value):
    with pytest.raises(ValueError, match="seeds"):
        lm.segment(np.eye(8), value * np.eye(8))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hint", "least"), [("box", 0.89), ("sparse_strokes", 0.85), ("dense_strokes", 0.95)]
)
def test_grabcut_photos(public_data, hint, least):
    def read(folder, name):
        return Image.open(next((public_data / "grabcut" / folder).glob(f"{name}.*")))

    scores = []
    for name, *box in list(
        csv.reader((public_data / "grabcut/boxes.csv").read_text().splitlines())
    )[1:]:
        arguments = {"box": [int(side) for side in box]}
        if hint != "box":
            strokes = np.asarray(read(hint, name))
            arguments = {"foreground": strokes == 1, "background": strokes == 2}
        mask = lm.extract_foreground(np.asarray(read("images", name).convert("RGB")), **arguments)
        truth = np.asarray(read("truth", name).convert("L"))
        scores.append(iou(mask & (truth != 128), truth == 255))
    assert np.mean(scores) >= least


@pytest.mark.parametrize("box", [(15, 20, 512, 370), (5, 10, 512, 380), (0, 0, 512, 370)])
def test_a_head_above_a_dark_collar_is_kept(box):
    from skimage import data

    mask = lm.extract_foreground(data.astronaut(), box=box)
    face, suit, wall = np.s_[90:160, 195:255], np.s_[280:450, 80:250], np.s_[20:180, 310:350]
    assert mask[face].mean() > 0.9
    assert mask[suit].mean() > 0.9
    assert not mask[wall].any()
