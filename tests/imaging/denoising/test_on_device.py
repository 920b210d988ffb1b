"""On a GPU, `denoise` gives the host's result, and little goes to the host."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import latticemrf as lm
from latticemrf.imaging.denoising.class_maps import ClassMapError
from tests.imaging import pictures
from tests.imaging.on_device import SIDE, downloaded, large_transfers, page


def noisy_images():
    clean, solid = pictures.shapes(48, 64), pictures.solids((12, 16, 20)) > 0
    grey = 60 + 130 * clean + pictures.gaussian(clean.shape, 35)
    colour, mask = grey[..., None] * [1, 0.8, 0.5], pictures.gaussian(clean.shape, 1) < 2
    return {
        "bits": (pictures.flip(clean, 0.1), {}),
        "fitted smoothness": (grey, {"noise": 0.05}),
        "masked colour": (colour, {"mask": mask}),
        "flat greys": (pictures.as_bytes(ndimage.uniform_filter(255.0 * clean, 3)), {}),
        "volume": (pictures.flip(solid, 0.05), {"channel_axis": None}),
        "grey volume": (solid + pictures.gaussian(solid.shape, 0.3), {"spacing": (2, 1, 1)}),
    }


@pytest.mark.parametrize("name", noisy_images())
def test_denoise_agrees_with_the_host(device, name):
    noisy, options = noisy_images()[name]
    found = lm.denoise(device.asarray(noisy), **options).get()
    assert_array_equal(found, lm.denoise(noisy, **options, backend="numba"))


def speckled(shape, n_classes=4):
    """Return a class map of smooth regions, and the same with a tenth of its labels redrawn."""
    rng = np.random.default_rng(0)
    clean = 7 * ndimage.gaussian_filter(
        rng.normal(size=(n_classes, *shape)), (0, *[6] * len(shape))
    ).argmax(axis=0)
    noisy = np.where(rng.random(shape) < 0.1, 7 * rng.integers(0, n_classes, shape), clean)
    return clean.astype(np.uint8), noisy.astype(np.uint8)


@pytest.mark.parametrize("shape", [(48, 64), (12, 16, 20)])
def test_denoise_labels_agrees_with_the_host(device, shape):
    noisy, mask = speckled(shape)[1], pictures.gaussian(shape, 1) < 2
    found = lm.denoise_labels(device.asarray(noisy), mask=device.asarray(mask)).get()
    assert_array_equal(found, lm.denoise_labels(noisy, mask=mask, backend="numba"))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(SIDE, SIDE), (64, 128, 128)])
def test_a_class_map_stays_on_the_device(device, shape):
    clean, noisy = speckled(shape)
    found, n_bytes = downloaded(lm.denoise_labels, device.asarray(noisy))
    assert pictures.wrong(found.get(), clean) < pictures.wrong(noisy, clean) / 2
    assert n_bytes <= noisy.nbytes / 10


def test_many_objects_send_few_bytes_each(device):
    objects = np.arange(256, dtype=np.uint16).reshape(16, 16).repeat(20, axis=0).repeat(20, axis=1)
    found, n_bytes = downloaded(lm.denoise_labels, device.asarray(objects))
    assert_array_equal(found.get(), objects)
    assert n_bytes <= objects.nbytes / 10


def test_a_class_map_is_recognised_on_the_device(cupy):
    with pytest.raises(ClassMapError, match="5 of its values"):
        lm.denoise(cupy.asarray(pictures.cells(5, 64)))


@pytest.mark.slow
def test_a_page_stays_on_the_device(device):
    scan = page(SIDE, SIDE)
    _, n_bytes = downloaded(lm.denoise, device.asarray(scan))
    assert n_bytes <= scan.nbytes / 10


@pytest.mark.parametrize("cupy", ["emulated"], indirect=True)
def test_host_arrays_make_one_round_trip(device, monkeypatch):
    scan = page(200, 256)
    transfers = large_transfers(monkeypatch, scan.size)
    assert isinstance(lm.denoise(scan, noise=0.1, backend="cuda"), np.ndarray)
    assert transfers == ["up", "down"]


def test_the_whole_job_with_its_kernels(cupy):
    scan = page(32, 48)
    assert_array_equal(lm.denoise(cupy.asarray(scan)).get(), lm.denoise(scan, backend="numba"))
