"""Fill the cache of compiled code, in one process per core."""

import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter
from typing import Annotated

import typer

from latticemrf.backends import selection
from latticemrf.cli.compiling.calls import GROUPS
from latticemrf.cli.terminal import say

_MOST_PROCESSES = 4  # each takes about a gigabyte


def compile_ahead(
    groups: Annotated[
        list[str] | None,
        typer.Argument(metavar="[GROUP]...", help=f"Some of {', '.join(GROUPS)}. Default: all."),
    ] = None,
) -> None:
    """Compile the CPU code now, so that no later call waits for it."""
    chosen = list(dict.fromkeys(groups or GROUPS))
    if unknown := [name for name in chosen if name not in GROUPS]:
        raise typer.BadParameter(f"{unknown[0]!r} is not one of {', '.join(GROUPS)}")
    if reason := selection.failure("numba"):
        raise RuntimeError(f"the numba backend is not available: {reason}")
    from latticemrf.backends.cpu.cache_folder import cache_folders, is_writable
    from latticemrf.backends.cpu.caching import remove_stale_files
    from latticemrf.backends.cpu.threads import thread_count

    if not is_writable(folder := cache_folders()[-1]):
        raise OSError(f"{folder} cannot be written: set NUMBA_CACHE_DIR to a folder that can")
    remove_stale_files(folder)
    n_processes = min(thread_count(), len(chosen), _MOST_PROCESSES)
    with ProcessPoolExecutor(n_processes, multiprocessing.get_context("spawn")) as pool:
        for name, seconds in zip(chosen, pool.map(_compile_group, chosen), strict=True):
            say(f"{name:<10}{seconds:6.1f} s")
    say(f"The compiled code is in {folder}")


def _compile_group(name: str) -> float:
    os.environ["LATTICEMRF_BACKEND"] = "numba"
    warnings.simplefilter("ignore")  # the calls stop long before they converge
    start = perf_counter()
    GROUPS[name]()
    return perf_counter() - start
