"""The ``refine`` command."""

import inspect
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from scipy.special import logit

import latticemrf as lm
from latticemrf.cli.refine import refine
from latticemrf.io import read_image
from tests.cli import scenes
from tests.cli.scenes import BLUE, DISC, PHOTO, RED, ROWS, SHAPE, assert_refused, pixels
from tests.imaging.refinement.oracle import PUBLISHED

ROUGH = np.roll(DISC, 4, axis=1)
OBJECT = (0.2 + 0.6 * ndimage.gaussian_filter(ROUGH * 1.0, 3)).astype(np.float32)
CLASSES = np.dstack([1 - OBJECT, 0 * OBJECT, OBJECT])


@pytest.fixture(autouse=True)
def _input_files(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "photo.png")
    Image.fromarray(ROUGH).save(tmp_path / "mask.png")
    np.save(tmp_path / "classes.npy", CLASSES)


def save(name, array):
    if name.endswith(".npy"):
        np.save(name, array)
    elif name.endswith(".npz"):
        np.savez(name, array)
    elif name.endswith(".tif"):
        tifffile.imwrite(name, array)
    else:
        Image.fromarray(array).save(name)


def refined(run, *options, output="out.png"):
    result = run("refine", "photo.png", "-o", output, *options)
    assert (result.status, result.out, result.err) == (0, "", "")
    return np.load(output) if output.endswith(".npy") else pixels(output)


def test_the_defaults_are_the_librarys():
    ours, library = (inspect.signature(f).parameters for f in (refine, lm.refine))
    shared = ours.keys() & library.keys() - {"probabilities"}
    assert len(shared) == 10
    assert all(ours[name].default == library[name].default for name in shared)


@pytest.mark.parametrize(
    ("name", "array", "options"),
    [
        ("p.npy", OBJECT, ()),
        ("p.npy", OBJECT[None, None].astype(">f8"), ()),
        ("p.npy", OBJECT[..., None].astype(np.float16), ()),
        ("p.npy", logit(OBJECT), ("--logits",)),
        ("p.tif", logit(OBJECT), ("--logits",)),
        ("p.png", np.uint8(255 * OBJECT), ()),
        ("p.png", np.uint16(65535 * OBJECT), ()),
        ("p.jpg", np.uint8(255 * np.dstack([OBJECT] * 3)), ()),
    ],
)
def test_one_probability_gives_a_mask_on_the_photos_edge(run, name, array, options):
    save(name, array)
    assert np.array_equal(refined(run, "--probabilities", name, *options), 255 * DISC)


@pytest.mark.parametrize(
    "array", [CLASSES, np.moveaxis(CLASSES, 2, 0), np.moveaxis(CLASSES, 2, 0)[None]]
)
def test_classes_may_come_first_or_last_and_become_palette_indices(run, array):
    save("p.npy", array)
    assert np.array_equal(refined(run, "--probabilities", "p.npy"), 2 * DISC)


@pytest.mark.parametrize("array", [OBJECT, CLASSES])
def test_the_options_reach_the_library_and_probabilities_keep_their_shape(run, array):
    options = {
        "spatial_sigma": 2,
        "spatial_weight": 0.3,
        "bilateral_sigma": 20,
        "intensity_sigma": 30,
        "bilateral_weight": 0.5,
        "max_iter": 2,
    }
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    save("p.npy", array)
    flags += ["--probabilities", "p.npy", "--write", "probabilities"]
    expected = lm.refine(array, PHOTO, **options).probabilities
    found = refined(run, *flags, output="out.npy")
    assert np.array_equal(found, expected if array.ndim == 3 else expected[..., 1])


@pytest.mark.parametrize(
    ("name", "values", "unknown"),
    [
        ("l.png", np.uint8([0, 7, 255]), "255"),
        ("l.png", np.uint8([90, 255, 0]), "black"),
        ("l.png", np.uint16([300, 2, 0]), "0"),
        ("l.png", np.uint8([RED, BLUE, (0, 0, 0)]), "000000"),
        ("l.npy", np.int64([4, 1, 255]), "255"),
        ("l.npy", np.int64([4, 1, -100]), "-100"),
        ("l.npy", np.float32([4, 1, -1]), "-1"),
        ("l.tif", np.int16([15, 1, -1]), "-1"),
        ("l.tif", np.int32([1000, 1, 255]), "255"),
        ("l.tif", np.float32([4, 1, 0]), "0"),
        ("l.npy", np.int32([1000, 1, 0]), "0"),
    ],
)
def test_labels_keep_their_values_and_unknown_pixels_get_one(run, name, values, unknown):
    save(name, values[np.where(ROWS % 8 < 3, 2, ROUGH)])
    found = refined(run, "--labels", name, "--unknown", unknown)
    assert np.array_equal(found, values[DISC.astype(int)])


@pytest.mark.parametrize("paint", [(255, 255, 255, 255), (0, 0, 0, 255), (255, 0, 0, 128)])
def test_transparency_is_a_class_whatever_the_paint(run, paint):
    hidden = np.dstack([PHOTO, 0 * PHOTO[..., 0]])
    save("l.png", np.where(ROUGH[..., None], np.uint8(paint), hidden))
    assert np.array_equal(refined(run, "--labels", "l.png"), DISC[..., None] * paint)
    assert_refused(run, ("refine", "photo.png", "--labels", "l.png", "-o", "o.bmp"), "transparency")


def test_transparent_pixels_may_be_unknown(run):
    values = np.uint8([(0, 0, 0, 255), (255, 255, 255, 255), (0, 0, 0, 0)])
    save("l.png", values[np.where(ROWS % 8 < 3, 2, ROUGH)])
    found = refined(run, "--labels", "l.png", "--unknown", "transparent")
    assert np.array_equal(found, values[DISC.astype(int)])


def test_a_palette_keeps_its_indices_and_colours(run):
    scenes.with_palette(np.uint8(np.where(ROUGH, 3, 1))).save("l.png")
    assert np.array_equal(refined(run, "--labels", "l.png"), np.where(DISC, 3, 1))
    assert Image.open("out.png").convert("RGB").getpixel((64, 48)) == BLUE


def test_confidence_is_the_probability_of_a_given_label(run):
    save("l.png", np.uint8(ROWS // 24))
    options = ["--labels", "l.png", "--unknown", "3", "--confidence", "0.6"]
    options += ["--spatial-weight", "0", "--bilateral-weight", "0", "--write", "probabilities"]
    found = refined(run, *options, output="out.npy")
    np.testing.assert_allclose(found[[30, 90], 0], [[0.2, 0.6, 0.2], [1 / 3] * 3], atol=1e-5)


@pytest.mark.parametrize("name", ["l.png", "l.npy"])
def test_255_beside_small_labels_is_unknown_unless_told_otherwise(run, name):
    save(name, np.uint8(np.where(ROWS < 9, 255, 15 * ROUGH)))
    result = run("refine", "photo.png", "--labels", name, "-o", "out.png")
    assert (result.status, result.err) == (0, "")
    assert "add --unknown none" in result.out
    with Image.open("out.png") as image:
        assert np.array_equal(image, 15 * DISC)
    options = ("--labels", name, "--unknown", "none", "--write", "probabilities")
    assert run("refine", "photo.png", *options, "-o", "out.npy").status == 0
    assert np.load("out.npy").shape == (*SHAPE, 3)


def test_a_mask_of_one_class_stays_as_it_is(run):
    save("l.png", np.full(SHAPE, 9, np.uint8))
    assert (refined(run, "--labels", "l.png") == 9).all()


@pytest.mark.parametrize("given", [("--labels", "mask.png"), ("--probabilities", "mask.png")])
def test_an_overlay_tells_the_object_from_the_rest(run, given):
    change = refined(run, *given, "--write", "overlay").astype(int) - PHOTO
    assert change[48, 64, 0] >= 0 > change[0, 0, 0]


def test_a_folder_pairs_files_by_name_and_one_failure_loses_nothing_else(run):
    Path("scores").mkdir()
    save("scores/photo.npy", CLASSES)
    save("other.png", PHOTO)
    options = ("--probabilities", "scores", "--write", "probabilities", "-o", "out")
    result = run("refine", "other.png", "photo.png", *options)
    assert result.status == 1
    assert "scores must hold one prediction named other.*, not 0" in result.err
    assert np.array_equal(np.load("out/photo.npy").argmax(axis=2), 2 * DISC)


@pytest.mark.parametrize(
    ("option", "array", "hint"),
    [
        ("--probabilities", np.uint8(ROUGH), "give it as --labels"),
        ("--probabilities", np.uint16(255 * OBJECT), "nearly black"),
        ("--labels", np.uint8(100 * OBJECT), "If it holds probabilities"),
    ],
)
def test_a_file_that_looks_like_the_other_kind_gets_a_warning(run, option, array, hint):
    save("p.png", array)
    result = run("refine", "photo.png", option, "p.png", "-o", "out.png")
    assert result.status == 0
    assert hint in result.err


@pytest.mark.parametrize(
    ("option", "name", "array", "message"),
    [
        ("--probabilities", "p.npy", CLASSES.swapaxes(0, 1), "the photo needs (96, 128)"),
        ("--probabilities", "p.npy", OBJECT.T, "seems transposed"),
        ("--labels", "l.png", ROUGH.T, "seems transposed"),
        ("--probabilities", "p.npy", CLASSES[..., :0], "has no classes"),
        ("--probabilities", "p.npz", CLASSES, "save its one array as .npy"),
        ("--probabilities", "p.npy", np.where(DISC, np.nan, OBJECT), "NaN"),
        ("--probabilities", "p.npy", logit(OBJECT), "pass --logits"),
        ("--probabilities", "p.npy", np.array([{}]), "not a NumPy array of numbers"),
        ("--probabilities", "p.png", PHOTO, "give it as --labels"),
        ("--probabilities", "p.png", ROUGH[1:], "another size than the photo: 128×95"),
        ("--labels", "l.jpg", np.uint8(ROUGH), "blurs labels"),
        ("--labels", "l.png", PHOTO, "more than 256"),
        ("--labels", "l.tif", OBJECT, "give it as --probabilities"),
        ("--labels", "l.npy", CLASSES, "give it as --probabilities"),
        ("--labels", "l.npy", -ROWS, "between 0 and 65535"),
    ],
)
def test_a_bad_file_is_refused(run, option, name, array, message):
    save(name, array)
    assert_refused(run, ("refine", "photo.png", option, name, "-o", "out.png"), message)


def test_lossy_labels_are_known_by_their_content(run):
    mask, arguments = Image.fromarray(255 * np.uint8(ROUGH)), ("refine", "photo.png", "-o", "o.png")
    mask.save("jpeg.png", "JPEG")
    mask.save("lossy.webp", icc_profile=b"odd")
    mask.save("lossy.tif", compression="jpeg")
    for name in ("jpeg.png", "lossy.webp", "lossy.tif"):
        assert_refused(run, (*arguments, "--labels", name), "blurs labels")
    mask.save("exact.webp", lossless=True)
    assert np.array_equal(
        refined(run, "--labels", "exact.webp"), refined(run, "--labels", "mask.png")
    )


def test_an_array_that_is_cut_short_or_a_cube_is_refused(run):
    Path("short.npy").write_bytes(Path("classes.npy").read_bytes()[:5000])
    save("small.png", PHOTO[:3, :3])
    save("cube.npy", np.full((3, 3, 3), 1 / 3))
    for photo, array, message in (("photo", "short", "cut short"), ("small", "cube", "either end")):
        arguments = ("refine", f"{photo}.png", "--probabilities", f"{array}.npy", "-o", "out.png")
        assert_refused(run, arguments, message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--probabilities or --labels"),
        ("--labels mask.png --probabilities mask.png", "give one of them"),
        ("--labels mask.png --logits", "needs --probabilities"),
        ("--probabilities mask.png --logits", "--logits needs .npy"),
        ("--probabilities mask.png --unknown 0", "needs --labels"),
        ("--labels mask.png --confidence nan", "above 0 and at most 1"),
        ("--labels mask.png --confidence 0.5", "above 1/2"),
        ("--labels mask.png --unknown blak", "not a number or a colour"),
        ("--labels photo.png --unknown 0", "must be a colour"),
        ("--labels mask.png --spatial-sigma 0", "--spatial-sigma is"),
        ("--labels mask.png --write probabilities", "must be .npy"),
        ("--labels missing.png", "missing.png: No such file"),
        ("--labels mask.png -o mask.png", "it is the input"),
    ],
)
def test_bad_options_are_refused(run, options, message):
    assert_refused(run, ("refine", "photo.png", "-o", "out.png", *options.split()), message)


def test_the_published_example(run, public_data):
    folder = public_data / "densecrf"
    Image.open(folder / "im1.png").save("photo.png")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in PUBLISHED.items()]
    refined(run, "--labels", str(folder / "anno1.png"), "--unknown", "black", *flags)
    is_lighter_green = read_image("out.png")[..., 1] == 128
    assert np.mean(is_lighter_green == pixels(folder / "ref_labels1.png")) > 0.99
