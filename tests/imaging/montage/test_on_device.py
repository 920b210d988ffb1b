"""On a GPU, `photomontage` gives the host's result, and little goes to the host."""

import numpy as np
import pytest
from skimage import data

import latticemrf as lm
from latticemrf.imaging.montage import labeling, windows
from latticemrf.imaging.montage.alignment.similarity import Similarity
from tests.imaging import pictures
from tests.imaging.montage import stacks
from tests.imaging.montage.test_alignment import seen_through
from tests.imaging.on_device import SIDE, Scene, downloaded, large_transfers, put


def montages():
    photos = stacks.focus_stack(stacks.scene(40, 56), 3, 2)
    masks, strokes = np.ones((3, 40, 56), bool), np.zeros((40, 56), int)
    masks[0, :, 30:], masks[1, :, :20], masks[2, 25:], masks[:, :, 44] = False, False, False, False
    strokes[5, 2:9], strokes[30, 48:] = 1, 2
    shifted = [photo // 2 + 30 * k for k, photo in enumerate(photos)]
    opacity = np.full((40, 56, 1), 255, np.uint8)
    opacity[:3], opacity[3:6] = 0, 90
    return {
        "sharpest": (photos, {"objective": "sharpest"}),
        "median": (photos, {"objective": "median", "mask": masks[2]}),
        "blended": (shifted, {"strokes": strokes, "blend": True}),
        "blended pieces": (shifted, {"masks": masks, "blend": True}),
        "alpha": ([np.dstack([photo, opacity]) for photo in photos], {"objective": "darkest"}),
        "aligned": (photos, {"objective": "sharpest", "align": True}),
    }


@pytest.mark.parametrize("name", montages())
def test_photomontage_agrees_with_the_host(device, monkeypatch, name):
    monkeypatch.setattr(labeling, "MAX_PIXELS", 300)
    photos, options = montages()[name]
    found = lm.photomontage(device.asarray(np.stack(photos)), **put(device, options))
    expected = lm.photomontage(photos, **options, backend="numba")
    assert found.energy == pytest.approx(expected.energy, rel=1e-3)
    assert pictures.wrong(found.labels.get(), expected.labels) <= 10
    assert np.mean(abs(found.image.get().astype(int) - expected.image)) < 0.2


@pytest.mark.parametrize(
    "warp", [Similarity(1, 9 - 5j), Similarity(1.05 + 0.04j, -7.3 + 2j)], ids=["shifted", "turned"]
)
def test_alignment_agrees_with_the_host(device, monkeypatch, warp):
    monkeypatch.setattr(windows, "GPU_SIDE", 100)
    view = data.camera()[100:220, 180:340]
    photos = pictures.as_bytes(np.stack([view, seen_through(view, warp)]))
    options = {"strokes": np.full(view.shape, 2), "mask": np.ones(view.shape, bool), "align": True}
    options["mask"][50:54, 60:70] = False
    found = lm.photomontage(device.asarray(photos), **put(device, options))
    expected = lm.photomontage(photos, **options, backend="numba")
    assert expected.labels.mean() > 0.8
    assert pictures.wrong(found.labels.get(), expected.labels) <= 10
    assert np.mean(abs(found.image.get().astype(int) - expected.image)) < 0.1
    assert np.mean(abs(found.image.get().astype(int) - view)[options["mask"]]) < 1


@pytest.mark.slow
def test_an_aligned_montage_stays_on_the_device(device):
    view = np.tile(data.camera(), (2, 2))
    photos = pictures.as_bytes(np.stack([view, seen_through(view, Similarity(1.02 + 0.01j, 3))]))
    found, n_bytes = downloaded(
        lm.photomontage, device.asarray(photos), objective="brightest", align=True
    )
    assert np.mean(abs(found.image.get().astype(int) - view)) < 1
    assert n_bytes <= photos.nbytes / 10


@pytest.mark.slow
def test_a_blended_montage_stays_on_the_device(device):
    scene = Scene(SIDE, SIDE)
    photos = device.asarray(np.stack([scene.photo[..., 0], scene.photo[..., 0] // 2]))
    strokes = device.asarray(scene.seeds % 3)  # 2 at the left and in the disc
    strokes[:9] = 1
    _, n_bytes = downloaded(lm.photomontage, photos, strokes=strokes, blend=True)
    assert n_bytes <= photos.nbytes / 10


@pytest.mark.parametrize("cupy", ["emulated"], indirect=True)
@pytest.mark.parametrize("align", [False, True])
def test_host_arrays_make_one_round_trip(device, monkeypatch, align):
    scene = Scene(400, 400)
    transfers = large_transfers(monkeypatch, scene.seeds.size)
    lm.photomontage([scene.photo, ~scene.photo], objective="darkest", align=align, backend="cuda")
    assert transfers == ["up", "up", "down", "down"]  # two photos, the image and the labels
