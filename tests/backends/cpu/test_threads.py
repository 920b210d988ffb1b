import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest

import latticemrf as lm
from latticemrf.backends.cpu import threads
from latticemrf.maxflow.cpu import bands
from tests.cases import make_case
from tests.grid.solvers import SOLVERS, assert_same, those
from tests.patching import patch_everywhere

MRF = make_case("linear", (2, 90, 200), weights="positive").mrf()


def solve(index):
    return SOLVERS[index](MRF, "numba")


@pytest.mark.slow
@pytest.mark.parametrize(**those())
def test_the_number_of_threads_changes_nothing(solver, monkeypatch):
    monkeypatch.setenv("LATTICEMRF_NUM_THREADS", "1")
    expected = solver(MRF, "numba")
    patch_everywhere(monkeypatch, threads, "thread_count", lambda: 5)
    patch_everywhere(monkeypatch, threads, "LEAST_SHARE", 1)
    patch_everywhere(monkeypatch, bands, "_LEAST_BAND", 1)
    assert_same(solver(MRF, "numba"), expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forked_workers_get_the_same_results():
    indices = range(len(SOLVERS))
    expected = [solve(index) for index in indices]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(solve, indices))
    if hasattr(os, "fork"):
        with multiprocessing.get_context("fork").Pool(2) as pool:
            found += pool.map_async(solve, indices).get(timeout=120)
    for index, result in enumerate(found):
        assert_same(result, expected[index % len(expected)])


def test_an_interrupt_abandons_the_remaining_bands():
    started = []

    def run_band(first, stop):
        started.append(first)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        threads.for_each_band(run_band, 1000, 1 << 30)
    assert len(started) <= threads.thread_count()


@pytest.mark.parametrize("value", ["0", "two", "-1"])
def test_a_bad_thread_cap_is_named(value, monkeypatch):
    monkeypatch.setenv("LATTICEMRF_NUM_THREADS", value)
    with pytest.raises(ValueError, match="LATTICEMRF_NUM_THREADS"):
        lm.icm(MRF, backend="numba")


@pytest.mark.parametrize(("setting", "expected"), [("", 3), ("2", 2), ("8", 8), ("99", 64)])
def test_the_default_is_the_cpu_quota_and_a_setting_wins(setting, expected, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    monkeypatch.setattr(threads, "_cpu_quota", threads._cpu_quota.__wrapped__)
    monkeypatch.setenv("LATTICEMRF_NUM_THREADS", setting)
    assert threads.thread_count() == expected
