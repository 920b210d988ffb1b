"""Compile on more than one core.

Numba compiles one function at a time in a process. So a solver names a *rehearsal*: a tiny call
that reaches steps which it will need later. Nothing happens unless a step is missing from the
cache. Then another process runs the rehearsal, and leaves its steps in the cache.
"""

import atexit
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import rmtree

Rehearsal = tuple[Callable[..., object], tuple[Hashable, ...]]

_LONGEST_WAIT = 30.0  # seconds


class _Team:
    """The processes that compile together. Each step is claimed by a file in a shared folder."""

    def __init__(self) -> None:
        self.expected: list[Rehearsal] = []
        self.workers: dict[Rehearsal, subprocess.Popen[bytes]] = {}
        self.claims: Path | None = None
        self.is_worker = False

    def start(self, rehearsals: list[Rehearsal], cache: str) -> None:
        if self.claims and not self.has_company():  # Ctrl-C leaves claims that nobody releases
            rmtree(self.claims, ignore_errors=True)
            self.claims = None
        self.claims = self.claims or Path(tempfile.mkdtemp(prefix="latticemrf-"))
        code = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as this; this.work()"
        worker = subprocess.Popen(
            [sys.executable, "-c", code, self.claims, *map(str, sys.path)],
            env=os.environ | {"NUMBA_CACHE_DIR": cache, "LATTICEMRF_BACKEND": "numba"},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.workers |= dict.fromkeys(rehearsals, worker)
        with worker.stdin as pipe:  # type: ignore[union-attr]
            pickle.dump(rehearsals, pipe)

    def count_busy(self) -> int:
        return len({worker for worker in self.workers.values() if worker.poll() is None})

    def has_company(self) -> bool:
        return self.is_worker or self.count_busy() > 0

    def disband(self) -> None:
        for worker in self.workers.values():
            worker.kill()
            worker.wait()
        if self.claims and not self.is_worker:
            rmtree(self.claims, ignore_errors=True)


_team = _Team()
atexit.register(_team.disband)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_team.__init__)  # type: ignore[misc]


@contextmanager
def rehearsed(function: Callable[..., object], *arguments: Hashable) -> Iterator[None]:
    """If anything must be compiled in this block, have another process call `function` too."""
    _team.expected.append((function, arguments))
    try:
        yield
    finally:
        with suppress(ValueError):  # after a fork
            _team.expected.remove((function, arguments))


def start_rehearsals(cache: str, n_cores: int) -> None:
    """Share those that are expected among the idle cores, with `cache` as their NUMBA_CACHE_DIR."""
    # In a frozen or embedding program, the executable is that program.
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    n_idle = n_cores - 1 - _team.count_busy() if is_python and not _team.is_worker else 0
    waiting = [each for each in dict.fromkeys(_team.expected.copy()) if each not in _team.workers]
    for first in range(min(n_idle, len(waiting))):
        with suppress(OSError):
            _team.start(waiting[first::n_idle], cache)


def claim_or_wait(name: str) -> None:
    """Claim the step that a cache file's `name` stands for, or wait until its owner releases it."""
    deadline = time.monotonic() + _LONGEST_WAIT
    while _team.claims and _team.has_company() and time.monotonic() < deadline:
        try:
            (_team.claims / name).touch(exist_ok=False)
        except FileExistsError:
            time.sleep(0.01)
            continue
        except OSError:
            pass
        return


def release(name: str) -> None:
    if _team.claims:
        with suppress(OSError):
            (_team.claims / name).unlink()


def work() -> None:
    """Run the rehearsals that standard input holds."""
    _team.claims, _team.is_worker = Path(sys.argv[1]), True
    for function, arguments in pickle.load(sys.stdin.buffer):
        function(*arguments)
