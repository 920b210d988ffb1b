"""The ``denoise`` command, and how it treats files."""

import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import latticemrf as lm
from tests.imaging.pictures import cells, flip, relabel, shapes, wrong

CLEAN = shapes(48, 64)
NOISY = flip(CLEAN, 0.1)


@pytest.fixture(autouse=True)
def _input_file(tmp_path):
    Image.fromarray(NOISY).save(tmp_path / "in.png")


def bright(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("L")) > 127


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "suffix", ["png", "PNG", "tif", "TIFF", "bmp", "gif", "webp", "pbm", "pgm", "ppm", "JPG"]
)
def test_it_writes_each_format_quietly(run, suffix):
    output = f"résumé [bold] 1.{suffix}"
    result = run("denoise", "in.png", "-o", output)
    assert (result.status, result.out, result.err) == (0, "", "")
    assert wrong(bright(output), CLEAN) < 0.01 * CLEAN.size
    assert Image.registered_extensions()[f".{suffix.lower()}"] == Image.open(output).format
    assert set(files()) == {"in.png", output}


def test_options_reach_the_library(run):
    options = "--noise 0.2 --smoothness 0.9 --method sample --seed 5 --backend numpy"
    assert run("denoise", "in.png", "-o", "out.png", *options.split()).status == 0
    expected = lm.denoise(NOISY, noise=0.2, smoothness=0.9, method="sample", rng=5, backend="numpy")
    assert np.array_equal(bright("out.png"), expected)


def test_a_method_may_have_hyphens(run):
    assert run("denoise", "in.png", "-o", "out.png", "--method", "graph-cut").status == 0
    assert np.array_equal(bright("out.png"), lm.denoise(NOISY, method="graph_cut"))


def test_ink_on_a_transparent_layer_is_denoised_as_on_white(run):
    Image.fromarray(np.uint8(np.where(NOISY[..., None], 0, [0, 0, 0, 255]))).save("ink.png")
    run("denoise", "ink.png", "-o", "out.png")
    assert np.array_equal(bright("out.png"), lm.denoise(NOISY))


def test_a_warning_is_one_line(run, monkeypatch):
    def denoise(noisy, **options):
        warnings.warn("something\nis odd", stacklevel=1)
        return noisy

    monkeypatch.setattr(lm, "denoise", denoise)
    result = run("denoise", "in.png", "-o", "out.png")
    assert (result.status, result.err) == (0, "latticemrf: warning: something is odd\n")
    assert np.array_equal(bright("out.png"), NOISY)


CLASSES = relabel(cells(4, 64), 0.15).astype(np.uint8)
# One colour is repeated, and two are not used.
PALETTE = [9, 9, 9, 200, 0, 0, 9, 9, 9, 0, 200, 0, 0, 0, 200, 1, 2, 3]


def save_indices(name, indices, **options):
    image = Image.fromarray(indices)
    image.putpalette(PALETTE)
    image.save(name, **options)


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp"])
def test_a_palette_image_keeps_its_indices_and_palette(run, suffix):
    indices = np.uint8([0, 1, 3, 4])[CLASSES]
    save_indices(f"map.{suffix}", indices)
    assert run("denoise", f"map.{suffix}", "-o", f"out.{suffix}").status == 0
    with Image.open(f"out.{suffix}") as image:
        assert image.getpalette()[: len(PALETTE)] == PALETTE
        assert np.array_equal(image, lm.denoise_labels(indices))


def test_classes_of_one_colour_and_a_transparent_one_stay_apart(run):
    save_indices("map.png", CLASSES, transparency=3)
    assert run("denoise", "map.png", "-o", "out.png").status == 0
    with Image.open("out.png") as image:
        assert np.array_equal(image, lm.denoise_labels(CLASSES))
        assert np.array_equal(image.convert("RGBA").getchannel("A"), 255 * (np.array(image) != 3))


def test_two_colours_of_a_palette_are_kept(run):
    save_indices("mask.png", np.uint8(np.where(NOISY, 1, 2)))
    assert run("denoise", "mask.png", "-o", "out.png").status == 0
    assert np.array_equal(Image.open("out.png"), np.where(lm.denoise(NOISY), 1, 2))


@pytest.mark.parametrize(
    ("values", "suffix"),
    [
        (np.uint8([0, 1, 2, 255]), "png"),
        (np.uint16([3, 1000, 1001, 9]), "png"),
        (np.int32([-1, 0, 1, 70000]), "tif"),
        (np.uint8([[200, 0, 0], [0, 200, 0], [0, 0, 200], [0, 0, 201]]), "png"),
    ],
)
def test_a_label_image_keeps_its_values(run, values, suffix):
    Image.fromarray(values[CLASSES]).save(f"map.{suffix}")
    assert run("denoise", f"map.{suffix}", "-o", f"out.{suffix}").status == 0
    assert np.array_equal(Image.open(f"out.{suffix}"), values[lm.denoise_labels(CLASSES)])


def test_two_values_can_be_declared_labels(run):
    Image.fromarray(np.uint8(3 + 4 * NOISY)).save("mask.png")
    assert run("denoise", "mask.png", "-o", "out.png", "--labels").status == 0
    assert np.array_equal(Image.open("out.png"), lm.denoise_labels(3 + 4 * NOISY))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("map.png -o out.jpg", "to hold labels"),
        ("map.png -o out.png --noise 0.1 --labels", "a class map takes no --noise"),
        ("deep.tif -o out.png", "only TIFF keeps"),
        ("map.jpg -o out.png --labels", "lossy"),
    ],
)
def test_labels_are_never_spoiled(run, arguments, message):
    Image.fromarray(CLASSES).save("map.png")
    Image.fromarray(CLASSES).save("map.jpg")
    Image.fromarray(CLASSES.astype(np.int32)).save("deep.tif")
    before = files()
    result = run("denoise", *arguments.split())
    assert (result.status, files()) == (1, before)
    assert message in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["[red]gone[/red]\n.png", "-o", "out.png"], "[red]gone[/red] .png: No such file"),
        (["notes.png", "-o", "out.png"], "not an image"),
        (["notes.png", "-o", "absent/out.png"], "folder does not exist"),
        (["in.png", "-o", "out.docx"], "extension must be one of .png"),
        (["in.png", "-o", "."], "cannot write in.png: it is the input"),
        (["in.png", "-o", "./in.png"], "it is the input"),
        (["in.png", "-o", "link.png"], "it is the input"),
        (["in.png", "-o", "out.png", "--noise", "0.7"], "noise must be"),
        (["in.png", "-o", "out.png", "--noise", "much"], "--noise"),
        (["in.png", "-o", "out.png", "--method", "median"], "method must be one of"),
        (["in.png", "-o", "out.png", "--backend", "tpu"], "backend must be"),
        (["in.png"], "--output"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, arguments, message):
    Path("notes.png").write_text("a shopping list")
    Path("link.png").symlink_to("in.png")
    before = files()
    result = run("denoise", *arguments)
    assert result.status != 0
    assert (result.out, result.err.count("\n")) == ("", 1)
    assert message in result.err
    assert files() == before


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        (OSError(28, "No space left"), 1, "out.png: No space left"),
        (KeyboardInterrupt, 130, "interr"),
    ],
)
def test_a_failed_write_leaves_the_old_file(run, monkeypatch, failure, status, message):
    def fail(descriptor):
        raise failure

    Path("out.png").write_text("the old result")
    before = files()
    monkeypatch.setattr(os, "fsync", fail)
    result = run("denoise", "in.png", "-o", "out.png")
    assert (result.status, result.err.count("\n")) == (status, 1)
    assert message in result.err
    assert files() == before


def test_a_decoders_own_complaint_adds_no_line(run):
    pixels = np.random.default_rng(0).integers(256, size=(100, 100), dtype=np.uint8)
    Image.fromarray(pixels).save("bad.tif", compression="tiff_lzw")
    content = Path("bad.tif").read_bytes()
    Path("bad.tif").write_bytes(content[:500] + b"\xff" * 400 + content[900:])
    result = run("denoise", "bad.tif", "-o", "out.png")
    assert (result.status, result.err.count("\n")) == (1, 1)


def test_permissions_are_ordinary_or_kept(run):
    run("denoise", "in.png", "-o", "out.png")
    assert Path("out.png").stat().st_mode == Path("in.png").stat().st_mode
    Path("out.png").chmod(0o640)
    run("denoise", "in.png", "-o", "out.png")
    assert Path("out.png").stat().st_mode & 0o777 == 0o640


def test_a_terminal_gets_progress(run, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert "denoising" in run("denoise", "in.png", "-o", "out.png").err


def test_the_warning_about_a_class_map_names_nothing_of_the_library(run):
    classes = np.tile(np.repeat(np.arange(4, dtype=np.uint8), 16), (64, 1))
    Image.fromarray(classes).save("a.png")
    result = run("denoise", "a.png", "-o", "b.png", "--noise", "0.1")
    assert result.status == 0
    assert result.err == (
        "latticemrf: warning: the input may be a class map, but was given two levels. "
        "Clean a class map with --labels\n"
    )
