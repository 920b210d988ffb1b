"""The ``denoise`` command, and how it treats files."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import latticemrf as lm
from tests.imaging.pictures import flip, shapes, wrong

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


def test_a_warning_is_one_line(run):
    stripes = np.indices((32, 32))[0] % 2 == 0
    Image.fromarray(stripes).save("stripes.png")
    result = run("denoise", "stripes.png", "-o", "out.png")
    assert result.status == 0
    assert result.err.startswith("latticemrf: warning: no noise level")
    assert result.err.count("\n") == 1
    assert np.array_equal(bright("out.png"), stripes)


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
    assert "smoothness" in run("denoise", "in.png", "-o", "out.png").err
