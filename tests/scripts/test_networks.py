"""The scripts that train the shipped networks."""

import sys
from pathlib import Path

import numpy as np
import pytest

from latticemrf.backends.selection import Backend
from latticemrf.imaging.network import solver

torch = pytest.importorskip("torch")
matplotlib = pytest.importorskip("matplotlib")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["train_denoising", "train_binarizing"])
def test_the_library_runs_the_network_that_a_script_trains(script, monkeypatch, tmp_path, name):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts/networks")
    train, fonts = script(name), Path(matplotlib.get_data_path(), "fonts/ttf")
    architecture = train.network.ARCHITECTURE
    trained = train.unet.UNet(architecture)
    monkeypatch.setattr(train.unet, "UNet", lambda _: trained)
    monkeypatch.setattr(train, "_STEPS_PER_STRIPS", 2, raising=False)
    monkeypatch.setattr(torch, "set_flush_denormal", bool)  # it would outlast the test
    options = ["--steps", "3", "--output", str(tmp_path / "weights.npy")]
    monkeypatch.setattr(sys, "argv", ["train", str(fonts), *options])
    train.main()
    sys.argv += ["--start", str(tmp_path / "weights.npy")]
    train.main()

    monkeypatch.setattr(solver, "files", lambda package: tmp_path)
    monkeypatch.setattr(solver, "_filters", solver._filters.__wrapped__)
    inputs = np.random.default_rng(0).standard_normal((architecture.n_inputs, 32, 48), np.float32)
    expected = trained.half().float()(torch.from_numpy(inputs)[None])[0].detach()
    found = solver.UNet(architecture, Backend("numpy")).outputs(inputs)
    np.testing.assert_allclose(found, expected, atol=1e-4)
