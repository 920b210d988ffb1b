"""Measure what `levels` gains belief propagation: energy against sweeps and CPU time.

The time is that of the whole call on one thread, coarse grids and decoding included. The
Middlebury problems are read from the folder that LATTICEMRF_DATA names.

    python samples/benchmarks/coarse_to_fine.py [tsukuba] [teddy] [penguin] [panorama] [denoising]
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from time import process_time
from typing import Any

from graph_cuts import BEST, middlebury, noisy_blobs

import latticemrf as lm

# (levels, sweeps of the full grid). None leaves them to the default stopping rule.
RUNS = [(1, 8), (1, 32), (1, 128), (1, None), (5, 2), (5, 8), (5, 32), (5, None)]
TEMPERATURES = {"tsukuba": 4.0, "denoising": 50.0}


def problem(name: str) -> tuple[lm.GridMRF, float]:
    """Return a model and the least energy known."""
    if name == "denoising":
        mrf = lm.GridMRF(noisy_blobs(1024, noise=1.5), lm.Potts(200))
        return mrf, float(lm.graph_cut(mrf).energy)
    unary, pairwise, weights = middlebury(name)
    return lm.GridMRF(unary, pairwise, weights=weights), BEST[name]


def timed(solve: Callable[[], Any]) -> tuple[float, Any]:
    seconds: list[float] = []
    while len(seconds) < 2 and sum(seconds) < 3:
        start = process_time()
        result = solve()
        seconds.append(process_time() - start)
    return min(seconds), result


def compare(name: str) -> None:
    mrf, best = problem(name)
    for solver in (lm.max_product, lm.sum_product)[: 1 + (name in TEMPERATURES)]:
        solver(mrf, max_iter=1)  # compiles
    print(f"{name}, max_product: levels, sweeps, seconds, energy above the least known")
    for levels, sweeps in RUNS:
        limits = {"max_iter": sweeps, "tol": 0} if sweeps else {}
        seconds, found = timed(partial(lm.max_product, mrf, levels=levels, **limits))
        rule = "" if sweeps else "  (default stopping)"
        print(f"{levels:4}{found.n_iter:6}{seconds:8.3f}{found.energy / best - 1:10.2%}{rule}")
    if name in TEMPERATURES:
        print(f"{name}, sum_product: levels, sweeps, seconds, log_partition, converged")
        solve = partial(lm.sum_product, mrf, temperature=TEMPERATURES[name], max_iter=500)
        for levels in (1, 5):
            seconds, found = timed(partial(solve, levels=levels))
            figures = f"{seconds:8.3f}{found.log_partition:12,.0f}"
            print(f"{levels:4}{found.n_iter:6}{figures}  {found.converged}")


if __name__ == "__main__":
    os.environ["LATTICEMRF_NUM_THREADS"] = "1"
    for chosen in sys.argv[1:] or [*BEST, "denoising"]:
        compare(chosen)
