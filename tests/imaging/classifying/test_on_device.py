"""On a GPU, `segment_classes` gives the host's result, and little goes to the host."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import latticemrf as lm
from tests.imaging import pictures
from tests.imaging.classifying.test_classes import NOISY, TRUTH, blobs, dice
from tests.imaging.on_device import SIDE, downloaded, large_transfers, put


def scenes():
    padded = 100 + 20 * NOISY
    padded[:, :15] = padded[5::20, 25::20] = -3024
    channels = NOISY[..., None] * np.arange(1, 9) + pictures.gaussian((*TRUTH.shape, 8), 2)
    lit = (NOISY + 2) * np.linspace(0.8, 1.2, TRUTH.shape[1])
    disc = np.hypot(*(np.indices(TRUTH.shape) - 35)) < 30
    return {
        "padded": (padded, {"smoothness": 2}),
        "many channels": (channels, {"channel_axis": 2}),
        "uneven light": (np.where(disc, lit, np.nan), {"mask": disc, "bias_field": True}),
        "volume": (blobs((12, 20, 24), width=2)[1], {"spacing": (2, 1, 1), "data_range": 4}),
    }


@pytest.mark.parametrize("name", scenes())
def test_the_classes_are_those_of_the_host(device, name):
    image, options = scenes()[name]
    found = lm.segment_classes(device.asarray(image), 3, **put(device, options))
    expected = lm.segment_classes(image, 3, **options, backend="numba")
    assert pictures.wrong(found.labels.get(), expected.labels) <= 3
    assert_allclose(found.means.get(), expected.means, rtol=1e-3)
    assert found.potts_weight == pytest.approx(expected.potts_weight, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("bias_field", [False, True])
def test_a_megapixel_of_bytes_stays_on_the_device(device, bias_field):
    truth, noisy = blobs((SIDE, SIDE))
    image = device.asarray(pictures.as_bytes(50 * noisy + 20))
    found, n_bytes = downloaded(lm.segment_classes, image, 3, bias_field=bias_field)
    assert dice(found.labels.get(), truth) > 0.97
    assert n_bytes <= image.nbytes / 10


@pytest.mark.parametrize("cupy", ["emulated"], indirect=True)
def test_only_the_window_of_a_mask_is_uploaded(device, monkeypatch):
    image, mask = np.pad(NOISY, 300), np.pad(TRUTH, 300)
    transfers = large_transfers(monkeypatch, image.size)
    assert dice(lm.segment_classes(image, 3, mask=mask, backend="cuda").labels, mask) > 0.97
    assert transfers == ["down", "down"]


@pytest.mark.parametrize("cupy", ["emulated"], indirect=True)
def test_host_arrays_make_one_round_trip(device, monkeypatch):
    image = blobs((300, 300))[1]
    transfers = large_transfers(monkeypatch, 4 * image.size)
    lm.segment_classes(image, 3, backend="cuda")
    assert transfers == ["up", "down", "down"]  # the image, its labels and their probabilities
