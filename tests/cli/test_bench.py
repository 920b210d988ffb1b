"""The ``bench`` command."""

import json
from dataclasses import replace

import numpy as np
import pytest

import latticemrf as lm
from latticemrf.backends.selection import Backend
from latticemrf.cli import bench, workloads

SOLVERS = ["binary Gibbs", "Potts Gibbs", "mean-field", "sum-product", "max-product"]


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(workloads, "_MAX_SWEEPS", 4)
    monkeypatch.setattr(workloads, "_CHECK_SIDE", 12)


def test_json_has_a_row_for_each_solver_and_backend(run, quick, fast_backend):
    result = run("bench", "--json", "--size", "8", "--labels", "3")
    report = json.loads(result.out)
    assert (result.status, result.err, report["agree"]) == (0, "", True)
    rows = [row for row in report["results"] if row["backend"] == fast_backend]
    assert [row["solver"] for row in rows] == SOLVERS
    assert [row["labels"] for row in rows] == [2, 3, 3, 3, 3]
    assert all(row["size"] == 8 and 0 < row["sites_per_second"] < np.inf for row in rows)


def test_the_table_names_solvers_and_backends(run, quick):
    result = run("bench", "--size", "8", "--labels", "3")
    assert result.status == 0
    assert all(name in result.out for name in [*SOLVERS, *lm.available_backends()])


@pytest.mark.parametrize(
    ("index", "spoil"),
    [(1, lambda labels: labels[::-1]), (2, lambda p: p + 0.01), (3, lambda p: p * np.nan)],
)
def test_a_backend_that_disagrees_fails_the_run(run, quick, monkeypatch, index, spoil):
    honest = workloads.WORKLOADS[index]

    def solve(mrf, n_sweeps, backend):
        answer = honest.solve(mrf, n_sweeps, backend)
        return spoil(answer) if backend == "numba" else answer

    monkeypatch.setattr(bench, "WORKLOADS", [replace(honest, solve=solve)])
    result = run("bench", "--json", "--size", "8", "--labels", "3")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert f"{honest.name} on numba" in result.err
    assert json.loads(result.out)["agree"] is False


@pytest.mark.parametrize(("set_up", "sweep"), [(0.0, 1e-4), (3.0, 0.01), (0.01, 2.0)])
def test_the_rate_leaves_out_the_set_up(monkeypatch, set_up, sweep):
    clock = [0.0]

    def solve(mrf, n_sweeps, backend):
        clock[0] += set_up + sweep * n_sweeps

    monkeypatch.setattr(workloads, "perf_counter", lambda: clock[0])
    seconds = workloads.seconds_a_sweep(workloads.Workload("fake", solve), None, Backend("numpy"))
    assert seconds == pytest.approx(sweep)


@pytest.mark.parametrize("option", [("--size", "0"), ("--labels", "1"), ("--size", "9999999")])
def test_a_bad_size_is_one_line(run, quick, option):
    result = run("bench", *option)
    assert result.status != 0
    assert (result.out, result.err.count("\n")) == ("", 1)
