"""The ``bench`` command."""

import inspect
import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import latticemrf as lm
from latticemrf.backends import selection
from latticemrf.backends.selection import Backend
from latticemrf.cli.bench import agreement, command, engines, measurement, timing, workloads
from latticemrf.maxflow import cuda
from tests.emulator.counters import counters

# Each solver's compulsory bytes per site, with 3 labels where it has a choice.
BYTES = {
    "uniform Ising": 2,
    "simulate": 2,
    "cluster Ising": 10,
    "binary Gibbs": 6,
    "Potts Gibbs": 14,
    "Gibbs marginals": 22,
    "mean-field": 36,
    "sum-product": 108,
    "max-product": 108,
    "ICM": 14,
    "tree-reweighted": 240,
    "anneal": None,
    "exact cut": None,
    "expansion": None,
    "minimize": None,
    "marginals": None,
    "volume Gibbs": 14,
    "volume cut": None,
}
JOBS = ("denoise", "binarize", "foreground", "segment", "refine", "photomontage")
BYTES |= dict.fromkeys(JOBS)
BINARY = ("uniform Ising", "simulate", "cluster Ising", "binary Gibbs", "exact cut")
BINARY += ("marginals", "volume cut", *JOBS)
KERNELS_ONLY = ("exact cut", "expansion", "minimize", "volume cut")
KERNELS_ONLY += ("cluster Ising", "marginals", "binarize", "foreground", "segment", "photomontage")
SMALL = ("bench", "--size", "4", "--labels", "3")
BY_NAME = {workload.name: workload for workload in workloads.WORKLOADS}


@pytest.fixture(autouse=True)
def quick(request, monkeypatch):
    if "run" in request.fixturenames:
        monkeypatch.setattr(timing, "_LEAST_SECONDS", 0)
        monkeypatch.setattr(timing, "_MAX_SWEEPS", 0)
        monkeypatch.setattr(timing, "CALL_SWEEPS", 2)
        monkeypatch.setattr(timing, "_COPY_BYTES", 1 << 12)
        monkeypatch.setattr(agreement, "_CHECK_SIDE", 8)
        monkeypatch.setattr(agreement, "_CHECK_SWEEPS", 2)


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(timing, "perf_counter", lambda: now[0])
    return now


def report_of(result):
    assert (result.status, result.err) == (0, ""), result.err
    return json.loads(result.out)


def test_json_has_a_row_for_each_solver(run, fast_backend):
    report = report_of(run(*SMALL, "--json", "--backend", fast_backend))
    assert (report["version"], report["agree"]) == (lm.__version__, True)
    assert list(report["backends"]) == [fast_backend]
    rows, copy = report["results"], report["copy_bytes_per_second"][fast_backend]
    assert [(row["solver"], row["bytes_per_site"]) for row in rows] == list(BYTES.items())
    for row in rows:
        assert (row["backend"], row["size"], row["agrees"]) == (fast_backend, 4, True)
        assert row["labels"] == (2 if row["solver"] in BINARY else 3)
        assert row["difference"] <= row["tolerance"]
        assert 0 < row["sites_per_second"] < np.inf
        assert (row["seconds_with_transfers"] is not None) == (fast_backend == "cuda")
        if n_bytes := row["bytes_per_site"]:
            assert row["share_of_copy"] == pytest.approx(n_bytes * row["sites_per_second"] / copy)
        else:
            assert (row["sweeps"], row["share_of_copy"]) == (None, None)
            n_sites = 2 * 3 * 3 if row["solver"] == "volume cut" else 16
            assert row["sites_per_second"] == pytest.approx(n_sites / row["seconds"])


def test_every_solver_of_the_library_has_a_workload():
    public = [inspect.unwrap(getattr(lm, name)) for name in lm.__all__]
    solvers = {f.__code__ for f in public if "mrf" in getattr(f, "__annotations__", ())}
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code))
    try:
        for workload in workloads.WORKLOADS:
            workload.solve(workload.model(2, workload.costs(2, 2)), 1, "numpy")
    finally:
        sys.setprofile(None)
    assert len(solvers) >= 10
    assert solvers <= called


def test_the_cupy_rows_launch_no_step_s_kernel(run, emulated):
    lm.available_backends()  # its probe is a raw kernel
    counters.reset()
    solvers = [name for name in BYTES if name != "anneal"]  # which is Gibbs and ICM, at length
    options = [f"--solver={name}" for name in solvers]
    rows = report_of(run(*SMALL, "--json", "--backend", "cupy", *options))["results"]
    assert [row["solver"] for row in rows] == [name for name in solvers if name not in KERNELS_ONLY]
    shared = {"energy", "sum_runs"}  # the model's energy and the sum of a bound are not steps
    assert {name.partition("<")[0] for name in counters.launches} <= shared
    assert counters.operations.total() > 1000
    lm.icm(lm.GridMRF(np.zeros((2, 2, 3)), lm.Potts(1.0)), backend="cuda")
    assert any(name.startswith("improve") for name in counters.launches)


@pytest.mark.parametrize("name", ["uniform Ising", "mean-field"])
def test_only_the_time_with_transfers_has_them(emulated, monkeypatch, name):
    """Count the bytes that cross, in place of seconds."""
    monkeypatch.setattr(timing, "_MAX_SWEEPS", 0)
    monkeypatch.setattr(agreement, "_CHECK_SIDE", 4)
    monkeypatch.setattr(
        timing, "perf_counter", lambda: counters.to_host.bytes + counters.to_device.bytes
    )
    monkeypatch.setattr(timing, "time_sweeps", lambda run, gpu: (1, timing.seconds(run, gpu)))
    (row,) = measurement.measure(
        [measurement.Case(BY_NAME[name], engines.CUDA, 32, 3)], {"cuda": 1.0}
    )
    assert row.seconds < 32 * 32 < 4 * 32 * 32 <= row.seconds_with_transfers


def test_the_table_has_a_line_for_each_size_label_count_and_backend(run):
    result = run(*SMALL, "--size", "5", "--labels", "4", "--solver", "MEAN_field")
    lines = [line.split()[:4] for line in result.out.splitlines() if line.startswith("mean-field")]
    names = lm.available_backends()
    assert [line for line in lines if line[1] != "cupy"] == [
        ["mean-field", name, size, labels] for labels in "34" for name in names for size in "45"
    ]
    assert (result.status, result.out.splitlines()[-1]) == (0, "The backends agree.")


def test_the_defaults_sweep_sizes_and_label_counts():
    chosen = [BY_NAME["binary Gibbs"], BY_NAME["ICM"], BY_NAME["expansion"]]
    cases = measurement.plan(chosen, [engines.NUMBA], (), ())
    assert [(case.side, case.n_labels) for case in cases] == [
        *((256, 2), (1024, 2)),
        *((256, 8), (1024, 8), (256, 32)),
        *((64, 8), (256, 8), (64, 32)),
    ]


def test_steps_that_loop_in_python_get_a_small_grid_that_the_others_share():
    cases = measurement.plan([BY_NAME["tree-reweighted"]], engines.ENGINES[:2], (), [8])
    sides = [(case.engine.name, case.side) for case in cases]
    assert sides == [("cuda", 64), ("cuda", 512), ("cuda", 2048), ("cupy", 64)]


@pytest.mark.parametrize(
    ("options", "name"),
    [(["--plot"], "latticemrf-bench.png"), (["--json", "-o", "a.png"], "a.png")],
)
def test_the_plot_has_a_colour_for_each_backend(run, tmp_path, options, name):
    colors = pytest.importorskip("matplotlib.colors")
    backends = ("--backend", "numba", "--backend", "numpy")
    result = run(*SMALL, "--size", "6", "--solver", "icm", *backends, *options)
    assert (result.status, result.err) == (0, "")
    assert json.loads(result.out) if "--json" in options else name in result.out
    pixels = np.asarray(Image.open(tmp_path / name)) / 255
    drawn = [np.isclose(pixels, colors.to_rgb(f"C{k}")).all(axis=-1).any() for k in range(4)]
    assert drawn == [False, False, True, True]


def test_a_plot_without_matplotlib_is_refused_before_the_work(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = run("bench", "--plot")
    assert (result.status, result.out) == (1, "")
    assert "pip install matplotlib" in result.err


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("Potts Gibbs", lambda labels: labels[::-1]),
        ("mean-field", lambda p: p + 0.01),
        ("sum-product", lambda p: p * np.nan),
        ("expansion", lambda energy: energy * 1.02),
    ],
)
def test_a_backend_that_disagrees_fails_the_run(run, monkeypatch, name, spoil):
    honest = BY_NAME[name]

    def solve(mrf, n_sweeps, backend):
        answer = honest.solve(mrf, n_sweeps, backend)
        return spoil(answer) if backend == "numba" else answer

    monkeypatch.setattr(command, "WORKLOADS", [replace(honest, solve=solve)])
    result = run(*SMALL, "--json")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert f"{name} on numba" in result.err
    assert json.loads(result.out)["agree"] is False


def test_the_check_of_a_cut_spans_several_tiles():
    sides = []
    spy = replace(BY_NAME["exact cut"], solve=lambda mrf, *_: sides.extend(mrf.shape))
    agreement.small_answer(spy, 2, engines.NUMPY)
    assert min(sides) > 2 * max(cuda._TILES[4])


@pytest.mark.parametrize(("set_up", "sweep"), [(0.0, 1e-4), (3.0, 0.01), (0.01, 2.0)])
def test_the_rate_leaves_out_the_set_up_and_compiling(clock, set_up, sweep):
    def solve(n_sweeps):
        clock[0] += set_up + sweep * n_sweeps + 60 * (clock[0] == 0)

    found = timing.time_sweeps(solve, Backend("numpy"))
    assert found == pytest.approx((sweep, set_up + 10 * sweep))


def test_the_copy_rate_counts_reads_and_writes(clock, monkeypatch):
    def copy_at_a_gigabyte_per_second(target, source):
        clock[0] += (target.nbytes + source.nbytes) / 1e9

    monkeypatch.setattr(timing, "_COPY_BYTES", 1 << 12)
    monkeypatch.setattr(np, "copyto", copy_at_a_gigabyte_per_second)
    assert timing.copy_rate(Backend("numpy")) == pytest.approx(1e9)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--size", "0"), "--size"),
        (("--size", "8", "--size", "9999999"), "memory"),
        (("--labels", "1"), "--labels"),
        (("--solver", "magic"), "potts-gibbs"),
        (("--backend", "tpu"), "cupy"),
        (("--backend", "cupy"), "no card"),
        (("-o", "nowhere/plot.png"), "folder|matplotlib"),
    ],
)
def test_a_bad_option_is_one_line(run, monkeypatch, options, words):
    monkeypatch.setattr(selection, "failure", {"cuda": "no card"}.get)
    result = run("bench", *options)
    assert result.status != 0
    assert (result.out, result.err.count("\n")) == ("", 1)
    assert any(word in result.err for word in words.split("|"))
