"""The ``montage`` command."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import latticemrf as lm
from latticemrf.io import read_image
from tests.cli import scenes
from tests.cli.scenes import BLUE, GREEN, MARKS, PHOTO, RED, layer, paint, pixels

NAMES = ("a.png", "b é.PNG", "c.png")
PHOTOS = [PHOTO, PHOTO // 2, 255 - PHOTO]


@pytest.fixture(autouse=True)
def _input_files(tmp_path):
    for name, photo in zip(NAMES, PHOTOS, strict=True):
        Image.fromarray(photo).save(tmp_path / name)


@pytest.mark.parametrize(
    ("strokes", "n_photos", "order", "taken"),
    [
        (Image.fromarray(MARKS), 3, None, (1, 2)),
        (Image.fromarray(MARKS), 3, "2,,1", (3, 1)),
        (layer(colours=(BLUE, RED)), 3, None, (3, 1)),
        (layer(colours=(BLUE, RED)), 2, None, (2, 1)),
        (layer(colours=(BLUE, RED)), 3, "blue, red", (1, 2)),
        (paint(PHOTOS[1], colours=(GREEN, BLUE)), 3, None, (2, 3)),
    ],
)
def test_marks_take_the_photos_that_the_rule_names(run, strokes, n_photos, order, taken):
    strokes.save("strokes.png")
    options = ["--strokes", "strokes.png", *(["--stroke-order", order] if order else [])]
    result = run("montage", *NAMES[:n_photos], "-o", "out.png", "--labels", "map.png", *options)
    assert (result.status, result.err) == (0, "")
    for mark, number in enumerate(taken, 1):
        assert f"takes photo {number}, {NAMES[number - 1]}" in result.out
        assert (pixels("map.png")[mark == MARKS] == number).all()
        assert (pixels("out.png") == PHOTOS[number - 1])[mark == MARKS].all()


def test_options_reach_the_library(run):
    options = "-o out.png --objective brightest --blend --align --smoothness 2"
    assert run("montage", *NAMES, *options.split()).status == 0
    expected = lm.photomontage(PHOTOS, objective="brightest", blend=True, align=True, smoothness=2)
    assert np.array_equal(pixels("out.png"), expected.image)


def test_a_label_map_serves_as_strokes(run):
    run("montage", *NAMES, "-o", "out.png", "--objective", "brightest", "--labels", "map.tif")
    assert run("montage", *NAMES, "-o", "again.png", "--strokes", "map.tif").status == 0
    assert np.array_equal(pixels("again.png"), pixels("out.png"))


@pytest.mark.parametrize("output", ["out.png", "out.TIF"])
@pytest.mark.parametrize("channels", [0, slice(None)])
def test_16_bits_stay_16_bits_beside_8(run, output, channels):
    deep = (PHOTO * np.uint16(256) + 7)[..., channels].copy()
    Path("1.png").write_bytes(imagecodecs.png_encode(deep))
    tifffile.imwrite("2.tif", deep)
    Image.fromarray(0 * MARKS).save("3.png")
    result = run("montage", "1.png", "2.tif", "3.png", "-o", output, "--objective", "brightest")
    assert result.status == 0
    assert read_image(output).dtype == np.uint16
    assert np.array_equal(read_image(output), deep)


def test_16_bits_are_scaled_for_a_format_of_8(run):
    tifffile.imwrite("deep.tif", PHOTO * np.uint16(257))
    run("montage", "deep.tif", "a.png", "-o", "out.bmp", "--objective", "darkest")
    assert np.array_equal(pixels("out.bmp"), PHOTO)


@pytest.mark.parametrize("output", ["out.png", "out.tif", "out.bmp"])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_alpha_is_coverage(run, output, scale):
    for name, covered in (("left.png", np.s_[8:, :80]), ("right.png", np.s_[8:, 50:])):
        part = np.zeros((*MARKS.shape, 4), np.uint8)
        part[covered] = np.dstack([PHOTO, 0 * MARKS + 255])[covered]
        Path(name).write_bytes(imagecodecs.png_encode(part * scale))
    assert run("montage", "left.png", "right.png", "-o", output, "--labels", "map.png").status == 0
    expected = np.where(scenes.ROWS[..., None] < 8, 255, PHOTO)
    assert np.array_equal(read_image(output), expected * (1 if "bmp" in output else scale))
    assert np.array_equal(pixels("map.png") == 0, scenes.ROWS < 8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Give --strokes, or an --objective"),
        ("--objective best", "objective must be"),
        ("--objective median small.png", "a.png is 128×96 and small.png is 128×90"),
        ("--objective median absent.png", "No such file"),
        ("--objective median -o c.png", "it is the input"),
        ("--objective median -o .", "it is a folder"),
        ("--objective median --labels a.png", "it is the input"),
        ("--objective median --labels ./out.png", "both --output and --labels"),
        ("--objective median --labels map.jpg", "to hold labels"),
        ("--objective median --stroke-order red", "needs --strokes"),
        ("--strokes white.png -o white.png", "it is the input"),
        ("--strokes small.png", "another size"),
        ("--strokes four.png", "has label 4, but there are only 3 photos"),
        ("--strokes white.png", "--stroke-order red,white"),
        ("--strokes white.png --stroke-order white", "leaves out red"),
        ("--strokes white.png --stroke-order red,red", "names red twice"),
        ("--strokes white.png --stroke-order red,,,white", "4 entries for 3 photos"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, options, message):
    Image.fromarray(PHOTO[:90]).save("small.png")
    Image.fromarray(2 * MARKS).save("four.png")
    layer(colours=(RED, (255, 255, 255))).save("white.png")
    scenes.assert_refused(run, ["montage", *NAMES, "-o", "out.png", *options.split()], message)
