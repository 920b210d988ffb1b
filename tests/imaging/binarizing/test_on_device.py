"""On a GPU, `binarize` gives the host's result, and little goes to the host."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import latticemrf as lm
from tests.imaging import pictures
from tests.imaging.on_device import SIDE, downloaded, large_transfers, page


def scans():
    ink = 1 - pictures.grey_text(22, (64, 128)) / 255
    plain = 220 - 160 * ink + pictures.gaussian(ink.shape, 2)
    panel, mask = plain.copy(), np.ones(ink.shape, bool)
    panel[22:62, 4:124] = 30
    panel[30:54, 10:118] += 200 * ink[:24, :108]
    mask[40:, 90:] = False
    return {
        "colour": (pictures.as_bytes(plain[..., None] * [1, 0.9, 0.8]), None),
        "light writing": (pictures.as_bytes(255 - plain), None),
        "soft": (ndimage.gaussian_filter(np.kron(plain, np.ones((3, 3)))[:97, :151], 3), None),
        "panel": (pictures.as_bytes(panel), None),
        "border": (np.pad(pictures.as_bytes(plain), 9, constant_values=255), None),
        "mask": (np.where(mask, plain, np.nan), mask),
    }


@pytest.mark.parametrize("name", scans())
def test_binarize_agrees_with_the_host(device, name):
    scan, mask = scans()[name]
    paper = lm.binarize(device.asarray(scan), mask=mask).get()
    expected = lm.binarize(scan, mask=mask, backend="numba")
    assert 0.02 < expected.mean() < 0.98
    assert pictures.wrong(paper, expected) <= 3  # CuPy's filters sum in float32


@pytest.mark.slow
def test_a_page_stays_on_the_device(device):
    scan = page(SIDE, SIDE)
    _, n_bytes = downloaded(lm.binarize, device.asarray(scan))
    assert n_bytes <= scan.nbytes / 10


@pytest.mark.parametrize("cupy", ["emulated"], indirect=True)
def test_host_arrays_make_one_round_trip(device, monkeypatch):
    scan = page(200, 256)
    transfers = large_transfers(monkeypatch, scan.size)
    assert isinstance(lm.binarize(scan, backend="cuda"), np.ndarray)
    assert transfers == ["up", "down"]


def test_the_whole_job_with_its_kernels(cupy):
    scan = page(32, 48)
    assert_array_equal(lm.binarize(cupy.asarray(scan)).get(), lm.binarize(scan, backend="numba"))
