"""Measure each grid solver's peak memory against the formula in docs/backends.md.

The peak is traced from before `GridMRF` copies its arrays. It is divided by the model, the
solver's state and the result. `--resident` takes it from the operating system instead, on Linux.

    python samples/benchmarks/memory.py [--backend numpy] [--side 1024] [--resident]
"""

import argparse
import ctypes
import re
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import latticemrf as lm

OPTIONS: dict[str, dict[str, int]] = {
    "sample": {"n_sweeps": 1},
    "icm": {"max_iter": 1},
    "anneal": {"n_sweeps": 4},
    "gibbs": {"n_sweeps": 1, "burn_in": 0},
    "mean_field": {"max_iter": 1},
    "sum_product": {"max_iter": 1},
    "max_product": {"max_iter": 1},
    "tree_reweighted": {"max_iter": 1},
    "graph_cut": {"max_iter": 1},
    "minimize": {"max_iter": 4},
}


@dataclass(frozen=True)
class Problem:
    """Random costs under a Potts model. A `loaded` one has weights, `init` and float64 costs."""

    n_labels: int
    connectivity: int
    loaded: bool

    def __str__(self) -> str:
        return f"L={self.n_labels} D={self.connectivity}{'+' * self.loaded}"

    @property
    def model_bytes(self) -> int:
        return 8 * self.n_labels + 4 * self.connectivity if self.loaded else 4 * self.n_labels

    def expected_bytes(self, solver: str) -> int:
        """Return the bytes per pixel of the model, the state and the result."""
        labels, neighbours = self.n_labels, self.connectivity
        planes, weights = labels if labels > 2 else 1, 2 * neighbours * self.loaded
        cut = 4 * neighbours + 26 + (2 * neighbours * (labels + 1) if labels > 2 else 0)
        chains = 4 * (neighbours + 2) * labels + 2 * neighbours + 16 + weights
        state = {
            "sample": 4 * planes + 2 + weights,
            "icm": 4 * planes + 4 + weights,
            "anneal": 4 * planes + 8 + weights,
            "gibbs": 8 * planes + 2 + weights,
            "mean_field": 8 * planes + 4 + weights,
            "sum_product": 4 * (neighbours + 1) * planes + 4 + weights,
            "max_product": 4 * (neighbours + 1) * planes + 8 + weights,
            "tree_reweighted": chains,
            "graph_cut": cut,
            "minimize": cut + (chains if labels > 2 else 0),
        }[solver]
        result = 4 + (4 * labels if solver in ("gibbs", "mean_field", "sum_product") else 0)
        return self.model_bytes + state + result

    def inputs(self, side: int) -> tuple[Callable[[], lm.GridMRF], Any]:
        """Return a function that builds the model, and `init`."""
        rng, weights, init = np.random.default_rng(0), None, None
        unary = rng.random((side, side, self.n_labels), np.float64 if self.loaded else np.float32)
        if self.loaded:
            shapes = [(side, side - 1), (side - 1, side), *[(side - 1, side - 1)] * 2]
            weights = [rng.random(shape) for shape in shapes[: self.connectivity // 2]]
            init = unary.argmin(axis=-1)
        build = partial(
            lm.GridMRF, unary, lm.Potts(0.2), weights=weights, connectivity=self.connectivity
        )
        return build, init

    def call(self, solver: str, side: int, backend: str) -> Callable[[], Any]:
        """Return a function that builds the model and solves it."""
        build, init = self.inputs(side)
        return lambda: getattr(lm, solver)(build(), init=init, backend=backend, **OPTIONS[solver])


def traced_peak(call: Callable[[], Any]) -> int:
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def resident_peak(call: Callable[[], Any]) -> int:
    def high_water() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])

    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = high_water()
    call()
    return high_water() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="numba", choices=["numba", "numpy"])
    parser.add_argument("--side", type=int, default=1024)
    parser.add_argument("--resident", action="store_true")
    given = parser.parse_args()
    measure = resident_peak if given.resident else traced_peak
    problems = [
        Problem(n_labels, connectivity, loaded)
        for n_labels in (2, 16)
        for connectivity, loaded in ((4, False), (4, True), (8, False), (8, True))
    ]
    print("Peak bytes per pixel, and their ratio to the formula. + is weights, init and float64.\n")
    print("| Solver |", " | ".join(map(str, problems)), "|")
    print("|---" * (len(problems) + 1) + "|")
    for solver in OPTIONS:
        cells = []
        for problem in problems:
            problem.call(solver, given.side, given.backend)()  # a small model may run other steps
            peak = measure(problem.call(solver, given.side, given.backend)) / given.side**2
            cells.append(f"{peak:.0f} ({peak / problem.expected_bytes(solver):.2f})")
        print(f"| `{solver}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
