"""The ``classify`` command."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from latticemrf.io import Volume, read_volume, write_volume

TRUTH = np.repeat([0, 2, 1, 3], 6) * np.ones((5, 20, 1), np.uint8)
SCAN = np.uint8((TRUTH > 0) * np.random.default_rng(0).normal(60 * TRUTH, 5))


def test_an_image_with_a_mask(run):
    Image.fromarray(SCAN[0]).save("a.png")
    Image.fromarray(TRUTH[0] > 0).save("mask.png")
    result = run("classify", "a.png", "--classes", "3", "--mask", "mask.png", "-o", "out.png")
    assert (result.status, result.err) == (0, "")
    assert "a.png: the means of classes 1 to 3 are " in result.out
    assert_array_equal(Image.open("out.png"), TRUTH[0])
    run("classify", "a.png", "--classes", "4", "--write", "probabilities", "-o", "out/")
    assert_array_equal(np.load("out/a.npy").argmax(axis=-1), TRUTH[0])


@pytest.mark.parametrize("name", ["a.tif", "a.nii.gz"])
@pytest.mark.parametrize("leave_out", ["--ignore", "--mask"])
def test_a_volume_keeps_its_spacing(run, name, leave_out):
    if name != "a.tif":
        pytest.importorskip("nibabel")
    write_volume(Volume(SCAN, spacing=(2.0, 0.5, 0.5)), name)
    value = name if leave_out == "--mask" else "0"
    arguments = "classify", name, "--volume", "--classes", "3", leave_out, value
    assert run(*arguments, "-o", "labels/").status == 0
    labels = read_volume(Path("labels", name))
    assert_array_equal(labels.voxels, TRUTH)
    assert labels.spacing == pytest.approx((2, 0.5, 0.5))
    assert run(*arguments, "--write", "probabilities", "-o", f"p{name}").status == 0
    assert_array_equal(read_volume(f"p{name}").voxels[..., 1] > 0.5, TRUTH == 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--classes", "5", "-o", "out.png"), "only 4 distinct values"),
        (("--classes", "2", "-o", "out.jpg"), "to hold labels"),
        (("--classes", "2", "-o", "out.png", "--spacing", "1", "1", "1"), "is for volumes"),
        (("--classes", "1", "-o", "out.png"), "--classes"),
    ],
)
def test_refusals(run, arguments, message):
    Image.fromarray(np.uint8(50 * TRUTH[0])).save("a.png")
    result = run("classify", "a.png", *arguments)
    assert result.status != 0
    assert message in result.err
    assert not list(Path().glob("out*"))
