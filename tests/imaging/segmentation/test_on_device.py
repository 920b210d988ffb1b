"""On a GPU, cut-outs and segments give the host's result, and little goes to the host."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import latticemrf as lm
from latticemrf.backends import selection
from tests.emulator import fake_cupy
from tests.imaging import pictures
from tests.imaging.on_device import SIDE, Scene, downloaded, large_transfers, put


def cut_outs():
    scene = Scene(170, 200)  # larger than a thumbnail
    photo, box, strokes = scene.photo, {"box": scene.box}, scene.strokes
    mask, dim = np.ones(photo.shape[:2], bool), photo.astype(np.uint16) + 1000
    mask[:40, :60], dim[:9], dim[90, 90] = False, 20_000 + dim[:9], 65_535
    volume = np.stack([photo[::4, ::4, 0]] * 9)
    return {
        "box": (photo, box),
        "strokes": (photo, strokes),
        "box and a correction": (photo, box | {"background": scene.seeds == 9}),
        "mask": (np.where(mask[..., None], photo / 255, np.nan), strokes | {"mask": mask}),
        "tone curve": (dim, strokes),
        "many channels": (np.tile(photo, 3)[..., 1:], strokes),
        "volume": (volume, {"box": (0, 4, 4, 9, 38, 45), "spacing": (2, 1, 1)}),
    }


@pytest.mark.parametrize("name", cut_outs())
def test_extract_foreground_agrees_with_the_host(device, name):
    photo, options = cut_outs()[name]
    found = lm.extract_foreground(device.asarray(photo), **put(device, options)).get()
    expected = lm.extract_foreground(photo, **options, backend="numba")
    assert 0.1 < expected.mean() < 0.4
    assert pictures.wrong(found, expected) <= 3


@pytest.mark.parametrize("cupy", ["emulated"], indirect=True)
def test_a_photo_that_does_not_fit_the_gpu_is_cut_on_the_host(cupy, monkeypatch):
    monkeypatch.setattr(selection, "SMALL_JOB", 0)
    scene = Scene(60, 80)
    expected = lm.extract_foreground(scene.photo, box=scene.box, backend="numba")
    lm.available_backends()
    monkeypatch.setattr(fake_cupy.memory, "free", 1000)
    assert_array_equal(lm.Cutout(scene.photo, box=scene.box).mask, expected)


def test_a_cutout_is_corrected_copied_and_undone_on_the_device(device):
    scene = Scene(170, 200)
    cutout = lm.Cutout(device.asarray(scene.photo), mask=device.asarray(scene.disc))
    grown = cutout.correct(foreground=scene.seeds == 9).get()
    assert pictures.wrong(grown, scene.disc | scene.bar) < 20
    assert_array_equal(pickle.loads(pickle.dumps(cutout)).undo().get(), scene.disc)
    assert_array_equal(cutout.mask.get(), grown)


@pytest.mark.parametrize("n_classes", [1, 3])
def test_segment_agrees_with_the_host(device, n_classes):
    scene = Scene(170, 200)
    seeds = scene.seeds if n_classes == 3 else scene.seeds * (scene.seeds == 5)
    found = lm.segment(device.asarray(scene.photo), device.asarray(seeds)).get()
    assert found.dtype == seeds.dtype
    assert pictures.wrong(found, lm.segment(scene.photo, seeds, backend="numba")) <= 3


@pytest.mark.slow
@pytest.mark.parametrize("job", ["box", "grey box", "corrected box", "strokes", "segment"])
def test_only_thumbnails_of_a_photo_go_to_the_host(device, job):
    scene = Scene(SIDE, SIDE)
    photo = device.asarray(scene.photo[..., 0] if job == "grey box" else scene.photo)
    options = {"box": scene.box} if "box" in job else scene.strokes
    if job == "segment":
        options = {"seeds": scene.seeds}
    elif job == "corrected box":
        options["background"] = scene.seeds == 9
    call = lm.segment if job == "segment" else lm.extract_foreground
    _, n_bytes = downloaded(call, photo, **put(device, options))
    given = options["background"].nbytes if job == "corrected box" else 0
    assert n_bytes <= (photo.nbytes + given) / 10


@pytest.mark.parametrize("cupy", ["emulated"], indirect=True)
def test_host_arrays_make_one_round_trip(device, monkeypatch):
    scene = Scene(400, 400)
    transfers = large_transfers(monkeypatch, scene.seeds.size)
    lm.extract_foreground(scene.photo[..., 0], box=scene.box, backend="cuda")
    lm.segment(scene.photo[..., 0], scene.seeds, backend="cuda")
    assert transfers == ["up", "down", "up", "up", "down"]
