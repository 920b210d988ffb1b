"""Measure the CPU sweeps, each as a ratio within one run, with the compiled code warm.

    pip install ".[peers]"
    python samples/benchmarks/sweeps.py [numpy] [thrml] [bandwidth] [threads]

The two sides of a ratio take turns, and each keeps its best time. A sweep's time is the difference
between a long call and a short one, which leaves the set-up out.
"""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np
import numpy_ising
from scipy.special import ellipk

import latticemrf as lm

ROUNDS = 5
# Both are well above the critical temperature, so a short chain reaches equilibrium.
COUPLING, POTTS_WEIGHT = 0.3, 0.8
VOLUME = (768, 1024, 16)
# Bytes a site and label: the costs are read, and the state is read and written once.
COMPULSORY = {lm.mean_field: 12, lm.sum_product: 36, lm.max_product: 36}
COPY_BYTES = 1 << 29


def race(calls: Sequence[Callable[[], Any]]) -> np.ndarray:
    """Return the best time of each call, after a round that warms them."""
    times = np.zeros((1 + ROUNDS, len(calls)))
    for turn, index in np.ndindex(times.shape):
        start = perf_counter()
        calls[index]()
        times[turn, index] = perf_counter() - start
    return times[1:].min(axis=0)


def seconds_per_step(*runners: tuple[Callable[[int], Any], int]) -> np.ndarray:
    """Race pairs of ``(run, n)``, where ``run(k)`` takes k steps, over n more steps than one."""
    times = race([partial(run, k) for run, n in runners for k in (1, 1 + n)])
    return (times[1::2] - times[::2]) / [n for _, n in runners]


def sampler(mrf: lm.GridMRF) -> Callable[[int], np.ndarray]:
    return lambda n: lm.sample(mrf, n_sweeps=n, rng=0, backend="numba")


def iterator(solver: Callable[..., Any], mrf: lm.GridMRF) -> Callable[[int], Any]:
    return lambda n: solver(mrf, max_iter=n, tol=0, backend="numba")


def copier(n_threads: int) -> Callable[[int], None]:
    source, target = np.ones((2, n_threads, COPY_BYTES // n_threads), np.uint8)

    def copy(n: int) -> None:
        with ThreadPoolExecutor(n_threads) as pool:
            for _ in range(n):
                list(pool.map(np.copyto, target, source))

    return copy


def on_threads(n_threads: int, run: Callable[[int], Any]) -> Callable[[int], Any]:
    return patch.dict(os.environ, LATTICEMRF_NUM_THREADS=str(n_threads))(lambda n: run(n))


def ising(side: int) -> lm.GridMRF:
    return lm.GridMRF.ising((side, side), coupling=COUPLING, periodic=True)


def random_potts(shape: tuple[int, ...]) -> lm.GridMRF:
    return lm.GridMRF(2 * np.random.default_rng(0).random(shape, np.float32), lm.Potts(0.7))


def equal_neighbours(labels: np.ndarray) -> float:
    return float(np.mean([labels == np.roll(labels, 1, axis) for axis in (0, 1)]))


def onsager_equal_neighbours(coupling: float) -> float:
    """Return the exact share of equal neighbours on the infinite lattice (Onsager 1944)."""
    tanh = np.tanh(2 * coupling)
    integral = ellipk((2 * tanh / np.cosh(2 * coupling)) ** 2)
    return float(0.5 + (1 + 2 / np.pi * (2 * tanh**2 - 1) * integral) / (4 * tanh))


def require_same_law(expected: float, labels: np.ndarray, name: str) -> None:
    # The share's standard deviation is under 1 / side for both models.
    if abs((found := equal_neighbours(labels)) - expected) > 4 / len(labels):
        sys.exit(f"{name} has {found:.4f} of its neighbours equal, and not {expected:.4f}")


def against_numpy() -> None:
    # The second side leaves the last word of each half row mostly empty.
    for side in (2048, 1998):
        against_numpy_at(side)


def against_numpy_at(side: int) -> None:
    print(f"Uniform Ising, {side}×{side}: million sites per second")
    runs = {
        "sample": sampler(ising(side)),
        "plain NumPy": partial(numpy_ising.plain, side, COUPLING),
        "tuned NumPy": partial(numpy_ising.tuned, side, COUPLING),
    }
    exact = onsager_equal_neighbours(COUPLING)
    for name, run in runs.items():
        require_same_law(exact, run(60), name)
    rates = side**2 / 1e6 / seconds_per_step(*zip(runs.values(), (400, 15, 30), strict=True))
    for name, rate in list(zip(runs, rates, strict=True))[1:]:
        print(f"  sample {rates[0]:,.0f}, {name} {rate:,.0f}: {rates[0] / rate:.1f} times")
    print(f"  All match Onsager's share of equal neighbours, {exact:.4f}.")


def against_thrml(side: int = 512) -> None:
    if find_spec("thrml") is None:
        print('thrml is not installed, so its rows are left out: pip install ".[peers]"')
        return
    os.environ["JAX_PLATFORMS"] = "cpu"
    import thrml_peer

    versions = f"thrml {version('thrml')} on JAX {version('jax')}"
    print(f"Against {versions}, {side}×{side}: million sites per second, in whole calls")
    potts = lm.GridMRF(np.zeros((side, side, 5), np.float32), lm.Potts(POTTS_WEIGHT), periodic=True)
    cases = (("Ising", ising(side), 2 * COUPLING, 200), ("5-label Potts", potts, POTTS_WEIGHT, 60))
    for name, mrf, weight, n_sweeps in cases:
        ours = partial(sampler(mrf), n_sweeps)
        theirs = dict(thrml_peer.samplers(side, mrf.n_labels, weight, n_sweeps))
        for way, run in theirs.items():
            require_same_law(equal_neighbours(ours()), run(), f"thrml ({way})")
        fast, *slow = n_sweeps * side**2 / 1e6 / race([ours, *theirs.values()])
        best, way = max(zip(slow, theirs, strict=True))
        print(f"  {name}: sample {fast:,.0f}, thrml {best:.1f} ({way}): {fast / best:.1f} times")


def bandwidth(shape: tuple[int, int, int] = VOLUME) -> None:
    print(f"An iteration on {'×'.join(map(str, shape))}, Potts, against a NumPy copy")
    mrf, copy = random_potts(shape), copier(1)
    for solver, n_bytes in COMPULSORY.items():
        sweep, copying = seconds_per_step((iterator(solver, mrf), 20), (copy, 5))
        rate, ceiling = n_bytes * np.prod(shape) / sweep / 1e9, 2 * COPY_BYTES / copying / 1e9
        print(
            f"  {solver.__name__:<12} {1e3 * sweep:6.1f} ms {rate:6.1f} GB/s:"
            f" {rate / ceiling:.0%} of the copy's {ceiling:.1f} GB/s"
        )


def threads(side: int = 2048, shape: tuple[int, int, int] = VOLUME) -> None:
    print("Milliseconds per step on one thread and on two, and the compulsory GB/s on two")
    mrf, n_sites = random_potts(shape), shape[0] * shape[1]

    def compare(name: str, n_bytes: int, n: int, *runs: Callable[[int], Any]) -> None:
        one, two = seconds_per_step(*((run, n) for run in runs))
        figures = f"{1e3 * one:7.2f} {1e3 * two:7.2f} {n_bytes / two / 1e9:6.1f}"
        print(f"  {name:<28} {figures}: {one / two:.2f} times")

    compare("NumPy copy", 2 * COPY_BYTES, 10, copier(1), copier(2))
    size = "×".join(map(str, shape))
    rows = [
        (f"sample, Ising {side}×{side}", 2 * side**2, 100, sampler(ising(side))),
        (f"sample, {size}", (4 * shape[2] + 2) * n_sites, 20, sampler(mrf)),
        *(
            (f"{solver.__name__}, {size}", n_bytes * n_sites * shape[2], 12, iterator(solver, mrf))
            for solver, n_bytes in COMPULSORY.items()
        ),
    ]
    for name, n_bytes, n, run in rows:
        compare(name, n_bytes, n, on_threads(1, run), on_threads(2, run))


PARTS = {"numpy": against_numpy, "thrml": against_thrml, "bandwidth": bandwidth, "threads": threads}

if __name__ == "__main__":
    if unknown := [name for name in sys.argv[1:] if name not in PARTS]:
        sys.exit(f"there is no part named {unknown[0]}: choose from {', '.join(PARTS)}")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
