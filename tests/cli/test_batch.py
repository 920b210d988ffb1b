"""Several inputs with an output folder, for each command that takes them."""

import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import latticemrf as lm
from tests.cli.scenes import BOX, DISC, PHOTO, assert_refused, files, pixels


@pytest.fixture(params=[("denoise",), ("binarize",), ("segment", *BOX)], ids=lambda c: c[0])
def command(request):
    return request.param


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def save(*names):
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(DISC * np.uint8(255)).save(name)


def test_a_bad_file_does_not_lose_the_rest(run, command):
    save("été 1.JPG", "z [2].TIFF")
    Path("notes.png").write_text("a shopping list")
    result = run(*command, "été 1.JPG", "notes.png", "gone.png", "z [2].TIFF", "-o", "new/sortie é")
    first, second = result.err.splitlines()
    assert (result.status, first.count("notes.png"), second.count("gone.png")) == (1, 1, 1)
    assert names_in("new/sortie é") == ["z [2].TIFF", "été 1.png"]


def test_no_input_is_replaced(run, command):
    save("a.png", "b.bmp", "out/c.png")
    os.link("out/c.png", "b.png")
    before = files()
    result = run(*command, "a.png", "b.bmp", "out/c.png", "-o", ".")
    assert (result.status, result.err.count("it is the input\n")) == (1, 2)
    assert files() == {**before, "c.png": Path("c.png").read_bytes()}


def test_two_inputs_never_share_an_output(run):
    save("x/a.png", "x/A.bmp", "y/a.png", "y/b.png")
    result = run("binarize", "x/a.png", "x/A.bmp", "y/a.png", "y/b.png", "y/b.png", "-o", "out")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert "y/a.png: out/a.png.png is already the output of x/a.png" in result.err
    assert names_in("out") == ["A.bmp.png", "a.png.png", "b.png"]


def test_one_input_may_go_to_a_folder(run):
    Image.fromarray(PHOTO).save("scan.BMP")
    for output in ("out/", "out"):
        result = run("binarize", "scan.BMP", "-o", output, "--overwrite")
        assert (result.status, result.out, result.err) == (0, "", "")
        assert np.array_equal(pixels("out/scan.png"), 255 * lm.binarize(PHOTO))


def test_a_tiff_stays_a_tiff_whatever_its_name(run, command):
    save("a.tif", "a.jpg")
    Image.fromarray(DISC).save("fax.001", "TIFF")
    assert run(*command, "a.tif", "a.jpg", "fax.001", "-o", "out").status == 0
    formats = {name: Image.open(f"out/{name}").format for name in names_in("out")}
    assert formats == {"a.tif": "TIFF", "a.jpg.png": "PNG", "fax.tif": "TIFF"}


def test_a_warning_names_its_file(run, monkeypatch):
    monkeypatch.setattr(
        lm, "denoise", lambda noisy, **_: warnings.warn("odd", stacklevel=1) or noisy
    )
    for name in ("a.png", "b.png"):
        Image.fromarray(np.eye(32, dtype=bool)).save(name)
    result = run("denoise", "a.png", "b.png", "-o", "out")
    assert result.status == 0
    assert [line.split(": ")[1:3] for line in result.err.splitlines()] == [
        ["warning", "a.png"],
        ["warning", "b.png"],
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "out.png"], "2 inputs need a folder"),
        (["-o", "notes"], "it is not a folder"),
        (["-o", ""], "--output is empty"),
        (["-o", "out", "--backend", "tpu"], "backend must be"),
    ],
)
def test_what_would_fail_every_file_is_one_line(run, command, options, message):
    save("a.png", "b.png")
    Path("notes").touch()
    assert_refused(run, [*command, "a.png", "b.png", *options], message)
