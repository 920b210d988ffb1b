"""The ``segment`` command."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import latticemrf as lm
from tests.cli import scenes
from tests.cli.scenes import BLUE, BOX, DISC, GREEN, MARKS, PHOTO, RED, layer, paint, pixels

THREE = MARKS.copy()
THREE[84:91, 10:118] = 3
SIDE_BY_SIDE = np.zeros_like(MARKS)
SIDE_BY_SIDE[30:60, 20:26], SIDE_BY_SIDE[30:60, 102:108] = 1, 2


@pytest.fixture(autouse=True)
def _input_files(tmp_path):
    for name, image in {
        "photo.png": Image.fromarray(PHOTO),
        "labels.png": scenes.with_palette(),
        "painted.jpg": paint(PHOTO, colours=(BLUE, RED)),
        "three.png": layer(THREE, (RED, GREEN, BLUE)),
        "sides.png": layer(SIDE_BY_SIDE),
        "inner.png": layer(MARKS * (MARKS == 1)),
        "outer.png": layer(MARKS * (MARKS == 2)),
        "twos.png": Image.fromarray(MARKS * (MARKS == 2)),
    }.items():
        image.save(tmp_path / name)


def is_disc(mask):
    return np.mean((mask > 0) != DISC) < 0.01


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (BOX, ""),
        (("--strokes", "labels.png"), "the object is label 1 (yellow) and the background is"),
        (("--strokes", "painted.jpg"), "the object is blue and the background is red, since"),
        (("--strokes", "painted.jpg", *BOX), "lie in the box"),
        (("--strokes", "inner.png"), "the object is red"),
        (("--strokes", "outer.png", *BOX), "the background is blue"),
        (("--strokes", "outer.png", "--object", "none", *BOX), "the background is blue"),
        (("--strokes", "twos.png", *BOX), "the background is label 2"),
        (("--strokes", "three.png", "--object", "Red"), "the background is green and blue"),
    ],
)
def test_it_finds_the_object_and_says_how_it_read_the_strokes(run, options, said):
    result = run("segment", "photo.png", "-o", "mask.png", *options)
    assert (result.status, result.err) == (0, "")
    assert said in result.out
    assert set(np.unique(pixels("mask.png"))) == {0, 255}
    assert is_disc(pixels("mask.png"))


def test_options_reach_the_library(run):
    options = "--strokes labels.png --object 2 --smoothness 0.1 --backend numba"
    assert run("segment", "photo.png", "-o", "mask.png", *options.split()).status == 0
    expected = lm.extract_foreground(
        PHOTO, foreground=MARKS == 2, background=MARKS == 1, smoothness=0.1
    )
    assert np.array_equal(pixels("mask.png") > 0, expected)


def test_a_hard_cutout_keeps_the_depth_and_the_photos_own_alpha(run):
    deep = np.dstack([PHOTO * np.uint16(256) + 7, np.full(DISC.shape, 65000, np.uint16)])
    Path("deep.png").write_bytes(imagecodecs.png_encode(deep))
    assert (
        run("segment", "deep.png", "-o", "cut.png", "--write", "cutout", "--hard", *BOX).status == 0
    )
    cut = imagecodecs.png_decode(Path("cut.png").read_bytes())
    assert np.array_equal(cut[..., :3], deep[..., :3])
    assert set(np.unique(cut[..., 3])) == {0, 65000}
    assert is_disc(cut[..., 3])


@pytest.mark.parametrize(("dtype", "opacity"), [(np.uint8, None), (np.uint16, 65000)])
def test_a_cutout_has_a_soft_edge_in_the_objects_own_colour(run, dtype, opacity):
    white, front, back = np.iinfo(dtype).max, np.array([0.8, 0.7, 0.2]), np.array([0.1, 0.3, 0.6])
    alpha = np.clip((28 - np.hypot(scenes.ROWS - 48, scenes.COLUMNS - 64)) / 4, 0, 1)
    photo = np.rint(white * (back + alpha[..., None] * (front - back))).astype(dtype)
    if opacity:
        photo = np.dstack([photo, np.full(alpha.shape, opacity, dtype)])
    Path("soft.png").write_bytes(imagecodecs.png_encode(photo))
    assert run("segment", "soft.png", "-o", "cut.png", "--write", "cutout", *BOX).status == 0
    cut = imagecodecs.png_decode(Path("cut.png").read_bytes())
    assert (cut.dtype, cut[..., 3].max()) == (dtype, opacity or white)
    assert abs(cut[..., 3] / white - alpha).max() < 0.05
    assert abs(cut[alpha > 0.1, :3] / white - front).max() < 0.05


def test_a_soft_edge_keeps_to_the_box_and_the_strokes(run):
    marks = MARKS.copy()
    marks[70:80, 60:68] = 2  # reaches into the disc
    scenes.with_palette(marks).save("bite.png")
    options = "--strokes bite.png --box 16 32 80 87 --write cutout -o cut.png"
    assert run("segment", "photo.png", *options.split()).status == 0
    alpha = pixels("cut.png")[..., 3]
    assert not alpha[marks == 2].any()
    assert not alpha[:, 87:].any()
    assert (alpha[marks == 1] == 255).all()


def test_an_overlay_changes_only_the_background(run):
    assert run("segment", "photo.png", "-o", "shown.png", "--write", "overlay", *BOX).status == 0
    assert is_disc((pixels("shown.png") == PHOTO).all(axis=2))


def test_three_colours_are_three_classes(run):
    arguments = ("segment", "photo.png", "--strokes", "three.png", "-o")
    assert "1 for red, 2 for green, 3 for blue" in run(*arguments, "classes.png").out
    classes = pixels("classes.png")
    assert np.array_equal(classes, lm.segment(PHOTO, THREE))
    with Image.open("classes.png") as image:
        assert image.convert("RGB").getpixel((64, 48)) == RED
    assert run(*arguments, "shown.jpg", "--write", "overlay").status == 0
    assert pixels("shown.jpg").shape == PHOTO.shape


def test_a_folder_of_strokes_is_matched_by_name(run):
    Path("marks").mkdir()
    layer().save("marks/photo.PNG")
    Image.fromarray(PHOTO).save("other.png")
    result = run("segment", "other.png", "photo.png", "--strokes", "marks", "-o", "out")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert "other.*" in result.err
    assert is_disc(pixels("out/photo.png"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--box or --strokes"),
        ("--box 1 1 50 50 --hard", "it needs --write cutout"),
        ("--box 10 10 10 50", "is empty"),
        ("--box 10 10 200 50", "outside the image"),
        ("--box -5 10 20 50 --strokes painted.jpg", "outside the image"),
        ("--box 1 1 50 50 --object red", "needs --strokes"),
        ("--box 1 1 50 50 --smoothness -1", "smoothness must be"),
        ("--box 1 1 50 50 --write cutout -o out.jpg", "to hold transparency"),
        ("--strokes absent.png", "No such file"),
        ("--strokes twos.png", "no object stroke"),
        ("--strokes sides.png", "Add --object red or --object blue"),
        ("--strokes three.png --write cutout", "which of red, green and blue"),
        ("--strokes painted.jpg --object green", "which has red and blue"),
        ("--strokes labels.png -o labels.png", "it is the input"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, options, message):
    arguments = ["segment", "photo.png", "-o", "out.png", *options.split()]
    scenes.assert_refused(run, arguments, message)


@pytest.mark.parametrize("values", [np.float32(PHOTO), np.int32(PHOTO), np.int16(PHOTO) - 200])
def test_values_on_their_own_scale_are_never_clipped(run, values):
    tifffile.imwrite("deep.tif", values, photometric="rgb")
    command = ("segment", "deep.tif", "--strokes", "labels.png", "--write")
    scenes.assert_refused(run, (*command, "cutout", "-o", "out.png"), "only TIFF can hold")
    assert run(*command, "cutout", "-o", "out.tif").status == 0
    cut = tifffile.imread("out.tif")
    is_pure = np.isin(cut[..., 3], (0, cut[..., 3].max()))
    assert np.array_equal(cut[is_pure, :3], values[is_pure])
    assert is_disc(cut[..., 3] > cut[..., 3].max() / 2)
    assert run(*command, "overlay", "-o", "out.png").status == 0
    stretched = 255.0 * (PHOTO - PHOTO.min()) / np.ptp(PHOTO)
    assert abs(pixels("out.png") - stretched)[MARKS == 1].max() < 1
