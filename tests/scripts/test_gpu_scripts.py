"""The programs that the GPU report runs, on the emulator and at small sizes."""

from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from latticemrf.cli.bench import timing, workloads


def test_the_sanitizer_s_models_reach_every_kernel(script, emulated):
    launch = script("launch_every_kernel")
    assert {"count", "push_relabel"} < launch.written_kernels()
    assert launch.missed_kernels(stop_early=True) == set()


def test_a_kernel_that_no_model_reaches_is_named(script, emulated, monkeypatch, tmp_path):
    launch = script("launch_every_kernel")
    source = "__global__ void count() {}\n__global__ void __launch_bounds__(f(2))\nnovel() {}"
    (tmp_path / "new.cu").write_text(source)
    monkeypatch.setattr(launch, "KERNELS", tmp_path)
    monkeypatch.setattr(launch, "models", list)
    assert launch.missed_kernels() == {"novel"}


@pytest.fixture
def targets(script, emulated, monkeypatch):
    monkeypatch.setattr(timing, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(timing, "_MAX_SWEEPS", 0)
    monkeypatch.setattr(timing, "_COPY_BYTES", 1 << 12)
    return script("gpu_targets")


def test_each_kind_of_row_is_measured_and_judged(targets):
    assert targets.sweep_rate(workloads.ISING, 4, 2, 900, 1e9).endswith("900: MISSED")
    assert targets.sweep_rate(workloads.MEAN_FIELD, 4, 3, 0, 1e9).endswith("0: met")
    assert targets.stereo_sweep((3, 4, 16), 0).endswith("0 ms: MISSED")
    whole = targets.default_call(targets.lm.max_product, (3, 4, 5), targets.lm.Potts(1.0))
    assert whole.startswith("3×4×5: ")
    assert " sweeps, " in whole
    assert targets.denoising_cut(16, 1e9).endswith("ms: met")
    verdict = "met" if find_spec("maxflow") else "not measured"
    assert targets.seeded_cuts(2, 12, 0).endswith(f"0 times: {verdict}")
    assert targets.denoising(9).startswith("9×9: ")
    assert "tokens/ns" in targets.chain_marginals((2, 3, 4))
    assert targets.refinement(2, 3, 4, 5).startswith("2 of 3×4×5: ")


def test_a_wrong_cut_is_caught_without_pymaxflow(targets, monkeypatch):
    def spoiled(mrf, backend=None):
        labels = honest(mrf, backend=backend).labels
        return SimpleNamespace(labels=labels if backend else 1 - labels)

    honest = targets.lm.graph_cut
    monkeypatch.setattr(targets, "find_spec", lambda name: None)
    monkeypatch.setattr(targets.lm, "graph_cut", spoiled)
    with pytest.raises(RuntimeError, match="256 labels differ from the Numba"):
        targets.denoising_cut(16, 1)


def test_a_row_that_fails_does_not_stop_the_rest(targets, monkeypatch, capsys):
    rows = [("first", lambda: 1 / 0), ("second", lambda: "measured")]
    monkeypatch.setattr(targets, "rows", lambda copy: rows)
    assert targets.main() == "Not measured: first"
    assert capsys.readouterr().out.endswith("division by zero\nsecond, measured\n")
