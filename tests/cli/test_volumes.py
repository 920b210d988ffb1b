"""The commands on volumes give what the library gives."""

import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import latticemrf as lm
from latticemrf.io import Volume, read_volume, write_volume
from tests.imaging.pictures import flipped_voxels, solids

CLASSES = solids()[::2, ::2, ::2]
NOISY = flipped_voxels(CLASSES > 0, 0.1)
SCAN = (40 + 55 * CLASSES + np.random.default_rng(0).normal(0, 5, CLASSES.shape)).astype(np.uint8)
AFFINE = np.array([[0, -1, 0, 10], [2, 0, 0, -20], [0, 0, 1, 30], [0, 0, 0, 1.0]])
GRID = {"spacing": (2, 1, 1), "channel_axis": None}


def save(name, voxels, affine=AFFINE):
    nibabel.Nifti1Image(voxels, affine).to_filename(name)


def load(name):
    image = nibabel.load(name)
    assert_allclose(image.affine, AFFINE)
    return np.asarray(image.dataobj)


def test_denoise_takes_a_tiff_for_a_volume(run):
    tifffile.imwrite("a.tif", NOISY * np.uint8(255))
    assert (
        run("denoise", "a.tif", "-o", "b.tif", "--volume", "--spacing", "4", "2", "2").status == 0
    )
    assert_array_equal(tifffile.imread("b.tif"), 255 * lm.denoise(NOISY, **GRID))
    assert read_volume("b.tif").spacing == (4, 2, 2)


def test_denoise_takes_a_folder_of_nifti(run, tmp_path):
    (tmp_path / "in").mkdir()
    classes = np.where((CLASSES > 0) == NOISY, CLASSES, 3 - CLASSES).astype(np.int16)
    save("in/a.nii.gz", classes)
    save("in/b.nii", np.where(CLASSES == 3, np.nan, classes))
    assert run("denoise", "in", "-o", "out/", "--labels").status == 0
    assert_array_equal(
        load("out/a.nii.gz"), lm.denoise_labels(classes, spacing=(2, 1, 1)), strict=True
    )
    assert_array_equal(np.isnan(load("out/b.nii")), CLASSES == 3)
    options = ("--labels", "--spacing", "1", "1", "1")
    assert run("denoise", "in/a.nii.gz", "-o", "c.nii", *options).status == 0
    assert_array_equal(load("c.nii"), lm.denoise_labels(classes))


def test_denoise_takes_a_zarr_volume(run):
    zarr = pytest.importorskip("zarr")
    pytest.importorskip("dask")
    zarr.create_array("a.zarr", shape=(1, *NOISY.shape), chunks=(1, 8, 8, 8), dtype=bool)[0] = NOISY
    assert run("denoise", "a.zarr", "-o", "b.zarr", "--volume").status == 0
    assert_array_equal(zarr.open_array("b.zarr")[:], lm.denoise(NOISY, channel_axis=None))


def test_segment_takes_a_box_or_seeds(run):
    save("a.nii", SCAN)
    box = (0, 0, 1, 10, 11, 11)
    assert run("segment", "--box", *map(str, box), "a.nii", "-o", "b.nii").status == 0
    assert_array_equal(load("b.nii"), lm.extract_foreground(SCAN, box=box, **GRID))

    seeds = (CLASSES + 1) * (np.indices(SCAN.shape)[1] % 4 == 1)
    write_volume(Volume(seeds), "seeds.tif")
    assert run("segment", "a.nii", "--strokes", "seeds.tif", "-o", "c.nii").status == 0
    assert_array_equal(load("c.nii"), lm.segment(SCAN, seeds, **GRID))
    result = run("segment", "a.nii", "--strokes", "seeds.tif", "--object", "3", "-o", "d.tif")
    assert "the object is label 3" in result.out
    marks = {"foreground": seeds == 3, "background": (seeds != 3) & (seeds != 0)}
    assert_array_equal(read_volume("d.tif").voxels, lm.extract_foreground(SCAN, **marks, **GRID))


def test_refine_takes_probabilities_or_labels(run):
    save("a.nii", SCAN)
    rough = np.roll(CLASSES, 1, axis=0)
    chances = np.where(rough[..., None] == np.arange(4), 0.7, 0.1).astype(np.float32)
    expected = lm.refine(chances, SCAN, **GRID)
    save("labels.nii.gz", 10 * rough)
    assert run("refine", "a.nii", "--labels", "labels.nii.gz", "-o", "b.nii").status == 0
    assert_array_equal(load("b.nii"), 10 * expected.labels)
    save("p.nii", chances)
    np.save("p.npy", np.moveaxis(chances, -1, 0))
    for given in ("p.nii", "p.npy"):
        options = ("--probabilities", given, "--write", "probabilities", "-o", "c.nii")
        assert run("refine", "a.nii", *options).status == 0
        assert_array_equal(load("c.nii"), expected.probabilities)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("denoise a.nii -o b.png", "to hold a volume"),
        ("denoise a.tif -o b.nii", "NIfTI is for volumes"),
        ("denoise a.tif -o b.tif --spacing 1 1 2", "Add --volume"),
        ("denoise a.nii -o b.nii --spacing 1 0 2", "must be positive"),
        ("denoise page.tif -o b.tif --volume", "only one page"),
        ("binarize a.nii -o b.png", "it is a NIfTI volume"),
        ("segment a.nii -o b.nii --box 1 1 5 5", "FRONT TOP LEFT"),
        ("segment a.tif -o b.tif --box 1 1 1 5 5 5", "--volume"),
        ("segment a.nii -o b.nii --box 1 1 1 5 5 5 --write cutout", "is for images"),
        ("segment a.nii -o b.nii --strokes flipped.nii", "another affine"),
        ("refine a.nii -o b.nii --labels turned.nii", "opposite order"),
    ],
)
def test_mistakes_name_their_cure(run, tmp_path, command, message):
    save("a.nii", SCAN)
    save("flipped.nii", CLASSES, AFFINE * [-1, 1, 1, 1])
    save("turned.nii", CLASSES.T)
    tifffile.imwrite("a.tif", SCAN)
    tifffile.imwrite("page.tif", SCAN[0])
    result = run(*command.split())
    assert result.status != 0
    assert message in result.err
    assert not list(tmp_path.glob("b.*"))
