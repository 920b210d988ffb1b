"""A name that the user did not type replaces no file without ``--overwrite``."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import latticemrf as lm
from tests.cli.scenes import BOX, DISC, assert_refused, files, pixels


@pytest.fixture(autouse=True)
def _inputs(tmp_path):
    (tmp_path / "out").mkdir()
    for name in ("a.bmp", "b.bmp", "mask.png"):
        Image.fromarray(DISC).save(tmp_path / name)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("denoise a.bmp -o out", "out/a.png"),
        ("binarize a.bmp -o .", "a.png"),
        (f"segment a.bmp {' '.join(BOX)} -o out/", "out/a.png"),
        ("refine a.bmp --labels mask.png -o out", "out/a.png"),
        ("refine a.bmp --labels mask.png --write probabilities -o out", "out/a.npy"),
        ("demo", "latticemrf-demo.png"),
        ("bench --plot --solver icm --size 8 --backend numpy", "latticemrf-bench.png"),
    ],
)
def test_a_derived_name_needs_the_flag(run, arguments, name):
    if "--plot" in arguments:
        pytest.importorskip("matplotlib")
    Path(name).write_text("mine")
    assert_refused(run, arguments.split(), f"{name}: it exists already. Add --overwrite")
    assert run(*arguments.split(), "--overwrite").status == 0
    assert Path(name).read_bytes()[1:4] in (b"PNG", b"NUM")


@pytest.mark.parametrize("arguments", [("binarize", "a.bmp"), ("demo",)])
def test_a_typed_name_does_not(run, arguments):
    Path("latticemrf-demo.png").write_text("mine")
    assert run(*arguments, "-o", "latticemrf-demo.png").status == 0
    assert pixels("latticemrf-demo.png").ndim == 2


def test_the_other_inputs_are_still_done(run):
    Path("out/a.png").write_text("mine")
    assert run("binarize", "a.bmp", "b.bmp", "-o", "out").status == 1
    assert Path("out/a.png").read_text() == "mine"
    assert pixels("out/b.png").shape == DISC.shape


@pytest.mark.parametrize("destination", ["../mask.png", "../absent.png"])
def test_a_link_counts_as_a_file(run, destination):
    Path("out/a.png").symlink_to(destination)
    assert_refused(run, ["binarize", "a.bmp", "-o", "out"], "--overwrite")


def test_the_flag_replaces_no_input(run):
    Image.fromarray(DISC).save("a.tif")
    assert_refused(run, ["binarize", "a.tif", "-o", ".", "--overwrite"], "it is the input")


@pytest.mark.parametrize("n_pages", [1, 2])
def test_a_file_that_appears_during_the_run_stays(run, monkeypatch, n_pages):
    def binarize(scan, **options):
        Path("out/a.tif").write_text("mine")
        return np.asarray(scan)

    page = Image.fromarray(DISC)
    page.save("a.tif", save_all=True, append_images=[page] * (n_pages - 1))
    before = files()
    monkeypatch.setattr(lm, "binarize", binarize)
    result = run("binarize", "a.tif", "-o", "out")
    assert result.status == 1
    assert "out/a.tif: it exists already. Add --overwrite" in result.err
    assert files() == {**before, "out/a.tif": b"mine"}
