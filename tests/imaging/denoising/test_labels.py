"""`denoise_labels`, against a majority filter whose size is tuned on the clean map."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import latticemrf as lm
from latticemrf.imaging.denoising import network
from latticemrf.imaging.network import solver as unet
from tests.imaging.pictures import cells, grain, hairlines, relabel, wrong

CLEAN = cells(5)
SMALL = relabel(cells(3, 30), 0.2)


def majority(labels, size):
    values = np.unique(labels)
    votes = [ndimage.uniform_filter(1.0 * (labels == value), size) for value in values]
    return values[np.argmax(votes, axis=0)]


def classified(clean, width, sigma):
    scores = [(clean == c) + sigma * grain(clean.shape, width, c) for c in range(clean.max() + 1)]
    return np.argmax(scores, axis=0)


MISTAKES = {
    "few": lambda clean: relabel(clean, 0.05),
    "many": lambda clean: relabel(clean, 0.5),
    "clumps": lambda clean: classified(clean, 1, 0.5),
    "blobs": lambda clean: classified(clean, 2, 0.4),
}


@pytest.mark.parametrize("kind", MISTAKES)
@pytest.mark.parametrize("has_roads", [False, True])
def test_it_beats_the_best_majority_filter(kind, has_roads):
    clean = np.where(has_roads & ~hairlines(128), 5, CLEAN)
    noisy = MISTAKES[kind](clean)
    peer = min(wrong(majority(noisy, size), clean) for size in (1, 3, 5, 7, 9, 13, 19))
    assert wrong(lm.denoise_labels(noisy), clean) < peer


def test_a_clean_map_is_left_alone():
    assert wrong(lm.denoise_labels(CLEAN), CLEAN) <= 2


def test_hundreds_of_objects_are_each_judged_near_their_own_pixels(monkeypatch):
    def counted(self, evidence, agreement, run=network.Network.log_odds):
        sizes.append(evidence.size)
        return run(self, evidence, agreement)

    sizes, clean = [], np.arange(225).reshape(15, 15).repeat(24, 0).repeat(24, 1)
    noisy = relabel(clean, 0.1)
    monkeypatch.setattr(network.Network, "log_odds", counted)
    assert wrong(lm.denoise_labels(noisy), clean) < wrong(noisy, clean) / 20
    assert sum(sizes) < 20 * clean.size


def test_an_image_of_several_blocks_has_no_seams(monkeypatch):
    noisy = relabel(CLEAN, 0.3)
    whole = lm.denoise_labels(noisy)
    monkeypatch.setattr(unet, "_BLOCK_SIDE", 50)
    assert wrong(lm.denoise_labels(noisy), whole) <= 2


@pytest.mark.parametrize(
    "values",
    [
        np.uint8([255, 0, 7]),
        np.int8([-128, 127, -1]),
        np.array([2**64 - 1, 2**64 - 2, 0], np.uint64),
        np.array([5, 300, 9], ">u2"),
        np.float32([1, -4, 0]),
    ],
)
def test_the_values_and_the_dtype_come_back(values):
    noisy = values[SMALL]
    noisy.flags.writeable = False
    cleaned = lm.denoise_labels(noisy)
    assert cleaned.dtype == values.dtype
    assert_array_equal(cleaned, values[lm.denoise_labels(SMALL)])


@pytest.mark.parametrize("labels", [[[4]], [[1, 2, 3]], np.full((9, 1), 2), np.ones((9, 9), bool)])
def test_tiny_and_flat_maps_are_unchanged(labels):
    assert_array_equal(lm.denoise_labels(labels), labels, strict=True)


def test_the_backends_agree(backend):
    found = lm.denoise_labels(SMALL, backend=backend)
    assert wrong(found, lm.denoise_labels(SMALL, backend="numpy")) <= 1


def test_cupy_in_and_out(cupy):
    cleaned = lm.denoise_labels(cupy.asarray(SMALL.astype(np.uint8)))
    assert (type(cleaned), cleaned.dtype) == (cupy.ndarray, np.uint8)
    assert wrong(cleaned.get(), lm.denoise_labels(SMALL)) <= 1


@pytest.mark.parametrize("dtype", ["int16", "float16", "bfloat16"])
def test_torch_in_and_out(dtype):
    torch = pytest.importorskip("torch")
    cleaned = lm.denoise_labels(torch.from_numpy(SMALL).to(getattr(torch, dtype)))
    assert cleaned.dtype == getattr(torch, dtype)
    assert_array_equal(cleaned.long().numpy(), lm.denoise_labels(SMALL))


@pytest.mark.parametrize(
    ("labels", "error", "message"),
    [
        ([0, 1], ValueError, r"labels must have shape \(H, W\)"),
        (np.zeros((0, 3), int), ValueError, "none of them 0"),
        (np.zeros((4, 4, 3), int), ValueError, "may be an image with channels"),
        ([[0, 0.5]], ValueError, r"labels is 0.5 at index \(0, 1\): it must be a whole number"),
        ([[0, np.nan]], ValueError, "labels is NaN"),
        ([["a"]], TypeError, "real numbers"),
        (np.broadcast_to(1, (10**6, 10**6)), ValueError, "GB of memory"),
    ],
)
def test_bad_input_is_named(labels, error, message):
    with pytest.raises(error, match=message):
        lm.denoise_labels(labels)
