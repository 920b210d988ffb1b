"""Spread bands of rows over threads.

Numba's own pools are safe either under threads or across a fork, but not both. A standard pool that
runs `nogil` functions, and is rebuilt after a fork, is safe in both cases.
"""

import functools
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

# Work is counted in values touched. Less than this would finish before another thread woke up.
LEAST_SHARE = 1 << 18
# A band of this much work ends soon enough for Ctrl-C to be answered.
LARGEST_BAND = 1 << 25
# More than one, so that a thread that wakes late or runs slowly delays the others less.
_BANDS_PER_THREAD = 4


def thread_count() -> int:
    """Return LATTICEMRF_NUM_THREADS or else the CPU quota, up to the cores that may be used."""
    cap = os.environ.get("LATTICEMRF_NUM_THREADS", "").strip()
    if cap and not (cap.isdecimal() and int(cap) > 0):
        raise ValueError(f"LATTICEMRF_NUM_THREADS must be a positive integer, not {cap!r}")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(int(cap) if cap else _cpu_quota(), cores or 1)


@functools.cache
def _cpu_quota() -> int:
    """Return the cores' worth of time that a container allows. More threads would be throttled."""
    try:
        import joblib  # here, since it is slow to import and small jobs never ask
    except RuntimeError:  # the interpreter is exiting, and starts no more threads
        return 1
    return int(joblib.cpu_count())


def for_each_band(run_band: Callable[[int, int], None], n_rows: int, row_work: int) -> None:
    """Call ``run_band(first, stop)`` on bands that cover `n_rows` independent rows."""
    shares = min(n_rows, n_rows * row_work // LEAST_SHARE)
    n_threads = min(thread_count(), shares) if shares > 1 else 1
    n_bands = min(shares, _BANDS_PER_THREAD * n_threads) if n_threads > 1 else 1
    size = max(1, min(-(-n_rows // n_bands), LARGEST_BAND // row_work))
    bands = deque((first, min(first + size, n_rows)) for first in range(0, n_rows, size))

    def drain() -> None:
        while True:
            try:
                band = bands.popleft()
            except IndexError:
                return
            run_band(*band)

    helpers: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # once the interpreter is exiting, this thread does it all
            helpers.extend(_pool().submit(drain) for _ in range(n_threads - 1))
        drain()
    finally:
        bands.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="latticemrf")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_cpu_quota.cache_clear)
