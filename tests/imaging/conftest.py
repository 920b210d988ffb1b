"""A GPU on which whole jobs are quick to test."""

import copy
from dataclasses import replace

import numpy as np
import pytest

import latticemrf as lm
from latticemrf.imaging.denoising.methods import VOLUME_METHOD
from tests.emulator import fake_cupy
from tests.emulator.counters import Transfers, counters
from tests.emulator.device_array import unwrap, wrap


def on_the_host(solver):
    """Return a solver that runs on the CPU, and whose transfers are not counted."""

    def solve(mrf, **options):
        kept = copy.deepcopy(vars(counters))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Transfers, "add", lambda transfers, n_bytes: None)
            result = solver(mrf, **options | {"backend": "numba"})
        vars(counters).update(kept)
        return result

    return solve


@pytest.fixture
def device(cupy, monkeypatch):
    """CuPy. The emulator would need minutes for networks and cuts, so there the CPU does them.

    They have tests of their own, and tests that take `cupy` run them within the jobs.
    """
    if cupy is not fake_cupy.cupy:
        return cupy
    from latticemrf.imaging.network import cpu, cuda

    def convolve(layer, *features):
        return wrap(cpu.convolve(layer, *(x if x is None else unwrap(x) for x in features)))

    monkeypatch.setattr(cuda, "lay_out", lambda xp, filters: cpu.lay_out(np, filters))
    monkeypatch.setattr(cuda, "convolve", convolve)
    for module in ("binarizing.solver", "segmentation.cuts", "montage.labeling"):
        monkeypatch.setattr(f"latticemrf.imaging.{module}.graph_cut", on_the_host(lm.graph_cut))
    name = "latticemrf.imaging.classifying.hidden_mrf.mean_field"
    monkeypatch.setattr(name, on_the_host(lm.mean_field))
    for module in ("potts", "volumes"):
        name = f"latticemrf.imaging.denoising.{module}.sum_product"
        monkeypatch.setattr(name, on_the_host(lm.sum_product))
    method = replace(VOLUME_METHOD, solver=on_the_host(lm.sum_product))
    monkeypatch.setattr("latticemrf.imaging.denoising.label_volumes.VOLUME_METHOD", method)
    return cupy
