"""On a GPU, `matte` gives the host's result, and little goes to the host."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

import latticemrf as lm
from tests.imaging.on_device import SIDE, Scene, downloaded, large_transfers, put


@pytest.mark.parametrize("guide", ["mask", "trimap"])
def test_matte_agrees_with_the_host(cupy, guide):
    scene = Scene(90, 100)
    photo = ndimage.gaussian_filter(scene.photo, (1.5, 1.5, 0))
    unknown = ndimage.maximum_filter(scene.disc, 37) & ~ndimage.minimum_filter(scene.disc, 9)
    options = {guide: scene.disc if guide == "mask" else np.where(unknown, 0.5, scene.disc)}
    alpha, colours = lm.matte(cupy.asarray(photo), **put(cupy, options), return_foreground=True)
    expected_alpha, expected_colours = lm.matte(photo, **options, return_foreground=True)
    assert ((expected_alpha > 0.1) & (expected_alpha < 0.9)).sum() > 200
    assert_allclose(alpha.get(), expected_alpha, atol=1e-3)
    is_seen = expected_alpha > 0.01
    assert_allclose(colours.get()[is_seen], expected_colours[is_seen], atol=1)


@pytest.mark.slow
def test_a_matte_stays_on_the_device(cupy):
    scene = Scene(SIDE, SIDE)
    photo, mask = cupy.asarray(scene.photo[..., 0]), cupy.asarray(scene.disc)
    _, n_bytes = downloaded(lm.matte, photo, mask, return_foreground=True)
    assert n_bytes <= photo.nbytes / 10


@pytest.mark.parametrize("cupy", ["emulated"], indirect=True)
def test_host_arrays_make_one_round_trip(device, monkeypatch):
    scene = Scene(400, 400)
    transfers = large_transfers(monkeypatch, scene.disc.size)
    lm.matte(scene.photo, scene.disc, backend="cuda")
    assert transfers == ["up", "up", "down"]
