"""Files with values on a scale of their own, or with NaN pixels."""

import numpy as np
import pytest
import tifffile

import latticemrf as lm
from tests.cli.scenes import BOX, COLUMNS, DISC, PHOTO, ROWS, assert_refused, pixels

GAP = (abs(ROWS - 48) < 4) & (abs(COLUMNS - 88) < 6)  # across the disc's outline
GREY = np.float32(PHOTO[..., 0] / 255)
HOLED = np.where(GAP, np.float32(np.nan), GREY)


@pytest.fixture(autouse=True)
def _input_files(tmp_path):
    tifffile.imwrite(tmp_path / "holed.tif", HOLED)
    tifffile.imwrite(tmp_path / "signed.tif", np.int16(PHOTO[..., 0]) * 8 - 1000)
    np.save(tmp_path / "p.npy", 0.3 + 0.4 * DISC)


def test_an_unclear_range_names_the_flag_that_cures_it(run):
    arguments = ("refine", "signed.tif", "--probabilities", "p.npy", "-o", "out.png")
    assert_refused(run, arguments, "pass --data-range BLACK WHITE")
    assert_refused(run, (*arguments, "--data-range", "5", "-5"), "white above black")
    assert run(*arguments, "--data-range", "-1000", "1040").status == 0
    assert np.array_equal(pixels("out.png") > 0, DISC)


@pytest.mark.parametrize(
    ("command", "job"),
    [
        (("denoise",), "denoise"),
        (("binarize",), "binarize"),
        (("segment", *BOX), "extract_foreground"),
        (("segment", *BOX, "--write", "overlay"), "extract_foreground"),
        (("refine", "--probabilities", "p.npy"), "refine"),
    ],
)
def test_the_job_gets_the_range_and_leaves_out_nan(run, command, job, monkeypatch):
    given, real = {}, getattr(lm, job)

    def spy(*images, **options):
        given.update(options)
        return real(*images, **options)

    monkeypatch.setattr(lm, job, spy)
    result = run(*command, "holed.tif", "--data-range", "-0.5", "1", "-o", "out.png")
    assert (result.status, result.err) == (0, "")
    assert given["data_range"] == (-0.5, 1)
    assert np.array_equal(given["mask"], ~GAP)


def test_nan_is_transparent_in_a_cutout(run):
    assert run("segment", "holed.tif", *BOX, "--write", "cutout", "-o", "out.tif").status == 0
    alpha = tifffile.imread("out.tif")[..., 1]
    assert not alpha[GAP].any()
    assert np.mean((alpha > 0.5) != DISC & ~GAP) < 0.005


def test_a_montage_fills_nan_from_another_photo(run):
    tifffile.imwrite("whole.tif", GREY)
    arguments = ("montage", "holed.tif", "whole.tif", "--data-range", "0", "1", "-o", "out.tif")
    assert run(*arguments).status == 0
    assert np.array_equal(tifffile.imread("out.tif"), GREY)


def test_a_class_map_keeps_its_nan(run):
    classes = np.float32(np.where(GAP, np.nan, COLUMNS // 43))
    tifffile.imwrite("classes.tif", classes)
    assert run("denoise", "classes.tif", "--labels", "-o", "out.tif").status == 0
    np.testing.assert_array_equal(tifffile.imread("out.tif"), classes)


def test_a_store_may_hold_nan(run):
    zarr = pytest.importorskip("zarr")
    zarr.save_array("holed.zarr", HOLED)
    assert run("denoise", "holed.zarr", "-o", "out.zarr").status == 0
    assert np.array_equal(zarr.open_array("out.zarr")[:], lm.denoise(HOLED, mask=~GAP))


def test_nan_that_cannot_be_left_out_names_no_argument(run):
    tifffile.imwrite("blank.tif", np.nan * GREY)
    assert_refused(run, ("binarize", "blank.tif", "-o", "out.png"), "every pixel is NaN")
    np.save("p.npy", HOLED)
    result = run("refine", "signed.tif", "--probabilities", "p.npy", "-o", "out.png")
    assert result.status == 1
    assert "mask=" not in result.err
