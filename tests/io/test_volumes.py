"""Volumes go to and from TIFF and NIfTI, as tifffile and nibabel see them."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from latticemrf.io import Volume, read_image, read_volume, write_volume

VOXELS = np.random.default_rng(0).integers(0, 100, (5, 6, 7)).astype(np.uint8)
SPACING = (2.5, 0.7, 0.4)
AFFINE = np.array([[0, -0.7, 0, 10], [2.5, 0, 0, -20], [0, 0, 0.4, 30], [0, 0, 0, 1]])


@pytest.mark.parametrize("suffix", [".tif", ".nii", ".nii.gz"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.int64, np.float32, ">f8"])
@pytest.mark.parametrize("shape", [(5, 6, 7), (3, 4, 3), (5, 6, 7, 3), (5, 6, 7, 2), (1, 6, 7)])
def test_values_and_spacing_come_back(tmp_path, suffix, dtype, shape):
    voxels = np.resize(VOXELS % 3, shape).astype(dtype)
    write_volume(Volume(voxels, SPACING, unit="mm"), tmp_path / f"a{suffix}")
    found = read_volume(tmp_path / f"a{suffix}")
    assert_array_equal(found.voxels, voxels)
    assert found.voxels.itemsize == voxels.itemsize
    assert (found.spacing, found.unit) == (SPACING, "mm")


def test_a_tiff_is_an_imagej_stack(tmp_path):
    palette = np.random.default_rng(1).integers(0, 256, (100, 3), np.uint8)
    write_volume(Volume(VOXELS, SPACING, unit="µm", palette=palette), tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert_array_equal(tiff.asarray(), VOXELS)
        assert (tiff.series[0].axes, tiff.imagej_metadata["spacing"]) == ("ZYX", 2.5)
        assert_allclose(tiff.pages.first.resolution, (1 / 0.4, 1 / 0.7))
    found = read_volume(tmp_path / "a.tif")
    assert_array_equal(found.palette[:100], palette)
    assert found.unit == "µm"


def test_hyperstacks_of_other_programs_are_read(tmp_path):
    channels, path = np.stack([VOXELS, VOXELS + 1]), tmp_path / "a.tif"
    imagej = {"axes": "ZCYX", "spacing": 2.5, "unit": "um"}
    ome = {"axes": "CZYX", "PhysicalSizeZ": 2500, "PhysicalSizeZUnit": "nm"}
    ome |= {"PhysicalSizeY": 0.7, "PhysicalSizeX": 0.4}
    for data, options in [
        (channels.swapaxes(0, 1), {"imagej": True, "metadata": imagej}),
        (channels, {"ome": True, "metadata": ome}),
    ]:
        tifffile.imwrite(path, data, resolution=(1 / 0.4, 1 / 0.7), **options)
        assert_array_equal(read_volume(path).voxels, np.moveaxis(channels, 0, -1))
        assert read_volume(path).spacing == SPACING


def test_fax_pages_keep_their_resolution(tmp_path):
    first, *rest = map(Image.fromarray, VOXELS > 50)
    options = {"compression": "group4", "dpi": (200, 100)}
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest, **options)
    found = read_volume(tmp_path / "a.tif")
    assert_array_equal(found.voxels, VOXELS > 50)
    assert found.spacing is None
    write_volume(found, tmp_path / "b.tif")
    with Image.open(tmp_path / "b.tif") as image:
        assert image.info["dpi"] == (200, 100)
        assert_array_equal(image, VOXELS[0] > 50)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_a_result_keeps_the_geometry_of_a_nifti_and_not_its_scaling(tmp_path, kind):
    image = kind(VOXELS[..., None].astype(np.int16), AFFINE)
    image.set_qform(AFFINE, "scanner")
    image.set_sform(AFFINE, "mni")
    image.header.set_slope_inter(2, -1024)
    image.to_filename(tmp_path / "a.nii.gz")
    volume = read_volume(tmp_path / "a.nii.gz")
    assert_array_equal(volume.voxels, 2.0 * VOXELS - 1024)
    write_volume(replace(volume, voxels=VOXELS > 50), tmp_path / "b.nii.gz")
    found = nibabel.load(tmp_path / "b.nii.gz")
    assert_array_equal(found.get_fdata(), VOXELS > 50)
    assert_allclose(found.affine, AFFINE, atol=1e-6)
    assert (type(found), found.header["qform_code"], found.header["sform_code"]) == (kind, 1, 4)

    write_volume(replace(volume, spacing=(5, 0.7, 0.4)), tmp_path / "c.nii")
    assert_allclose(nibabel.load(tmp_path / "c.nii").affine, AFFINE * [2, 1, 1, 1], atol=1e-6)
    assert read_volume(tmp_path / "c.nii").spacing == (5, 0.7, 0.4)


def test_files_that_are_not_one_volume_are_refused(tmp_path):
    for page in (VOXELS[0], VOXELS[0].T):
        tifffile.imwrite(tmp_path / "sizes.tif", page, append=True)
    film = np.stack([VOXELS] * 2)
    tifffile.imwrite(tmp_path / "film.tif", film, imagej=True, metadata={"axes": "TZYX"})
    Image.fromarray(VOXELS[0]).save(tmp_path / "a.png")
    nibabel.Nifti1Image(np.zeros((2,) * 5), AFFINE).to_filename(tmp_path / "five.nii")
    write_volume(Volume(VOXELS), tmp_path / "a.nii")
    (tmp_path / "short.nii").write_bytes((tmp_path / "a.nii").read_bytes()[:-9])
    for name, reason in {
        "sizes.tif": "page 2 is uint8 of shape",
        "film.tif": "axes TZYX",
        "a.png": "must be a TIFF",
        "five.nii": "more than one volume",
        "short.nii": "cut short",
    }.items():
        with pytest.raises(ValueError, match=reason):
            read_volume(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        read_volume(tmp_path / "missing.nii")
    with pytest.raises(ValueError, match="it is a NIfTI volume"):
        read_image(tmp_path / "a.nii")


@pytest.mark.parametrize(
    ("volume", "name", "error", "message"),
    [
        (VOXELS, "a.tif", TypeError, "takes a Volume"),
        (Volume(VOXELS), "a.png", ValueError, "must end in"),
        (Volume(VOXELS[0]), "a.tif", ValueError, "voxels must have shape"),
        (Volume(VOXELS, (1, 0, 1)), "a.nii", ValueError, "must be positive"),
        (Volume(VOXELS, affine=np.eye(3)), "a.nii", ValueError, "affine must have shape"),
    ],
)
def test_a_bad_volume_leaves_no_file(tmp_path, volume, name, error, message):
    with pytest.raises(error, match=message):
        write_volume(volume, tmp_path / name)
    assert not list(tmp_path.iterdir())
