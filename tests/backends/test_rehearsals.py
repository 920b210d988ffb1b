"""A second process compiles the steps that a call will need later."""

import os
import subprocess
import sys

import pytest

from latticemrf.backends import rehearsals
from latticemrf.backends.cpu.threads import thread_count

STEPS = """
from latticemrf.backends.cpu.compiling import entry_point

@entry_point
def early(value): return value + 1

@entry_point
def late(value): return value * 2

def rehearse(fails):
    assert not fails
    early(0), late(0)
"""
JOB = """
from latticemrf.backends import rehearsals
import steps

with rehearsals.rehearsed(steps.rehearse, {fails}):
    value = steps.early(2)
statuses = [worker.wait() for worker in rehearsals._team.workers.values()]
print(steps.late(value), bool(steps.late.stats.cache_hits), statuses)
"""


def run(folder, fails=False, threads="2"):
    (folder / "steps.py").write_text(STEPS)
    (scratch := folder / "scratch").mkdir(exist_ok=True)
    settings = {
        "NUMBA_CACHE_DIR": "cache",
        "LATTICEMRF_NUM_THREADS": threads,
        "TMPDIR": str(scratch),
    }
    command = [sys.executable, "-c", JOB.format(fails=fails)]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | settings, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr, list(scratch.iterdir())) == (0, "", [])
    return done.stdout.strip()


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setenv("LATTICEMRF_NUM_THREADS", "2")
    if thread_count() < 2:
        pytest.skip("there is one core")


@pytest.mark.slow
@pytest.mark.usefixtures("two_cores")
def test_a_later_step_is_found_compiled_and_a_full_cache_starts_no_process(tmp_path):
    assert [run(tmp_path), run(tmp_path)] == ["6 True [0]", "6 True []"]


@pytest.mark.slow
@pytest.mark.usefixtures("two_cores")
def test_a_failed_rehearsal_only_loses_time(tmp_path):
    assert run(tmp_path, fails=True) == "6 False [1]"


@pytest.mark.slow
def test_one_thread_starts_no_process(tmp_path):
    assert run(tmp_path, threads="1") == "6 False []"


@pytest.mark.parametrize(
    ("n_cores", "expected"), [(1, []), (2, ["abc"]), (3, ["ac", "b"]), (8, ["a", "b", "c"])]
)
def test_rehearsals_are_shared_among_the_other_cores(monkeypatch, n_cores, expected):
    team, started = rehearsals._Team(), []
    team.expected = [(print, (name,)) for name in "abca"]
    team.start = lambda share, cache: started.append("".join(name for _, (name,) in share))
    monkeypatch.setattr(rehearsals, "_team", team)
    rehearsals.start_rehearsals("cache", n_cores)
    assert started == expected
