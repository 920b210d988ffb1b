"""Inpaint an image with a Gaussian field, against PyAMG and SciPy's direct solver. Not for Windows.

    python samples/benchmarks/inpainting.py [--side 1024] [--backend numba]

Each solver runs in a process of its own. `solve` counts building the model and solving it, and
`process` adds Python's start and the imports. Errors are from the direct solution.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from skimage import data, transform

from latticemrf.graphs import GaussianMRF


def problems(side: int) -> dict[str, np.ndarray]:
    """Return masks of the observed pixels."""
    chance = np.random.default_rng(0).random((side, side))
    hole = np.ones((side, side), bool)
    hole[side // 20 : -side // 20, side // 20 : -side // 20] = False
    return {"half missing": chance < 0.5, "99% missing": chance < 0.01, "one hole of 81%": hole}


def ours(image: np.ndarray, observed: np.ndarray, backend: str) -> Any:
    return GaussianMRF.lattice(image.shape).condition(image, observed).mean(backend=backend)


def peer(solve: Any, image: np.ndarray, observed: np.ndarray) -> np.ndarray:
    steps = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(len(image) - 1, len(image)))
    free, mean = ~observed.ravel(), (image * observed).ravel()
    rows = sparse.kronsum(steps.T @ steps, steps.T @ steps, format="csr")[free]
    mean[free] = solve(rows[:, free], -(rows @ mean))
    return mean.reshape(image.shape)


def superlu(matrix: Any, side: np.ndarray) -> Any:
    options = {"SymmetricMode": True}
    return splu(matrix.T, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve(side)


def classical_multigrid(matrix: Any, side: np.ndarray) -> Any:
    import pyamg

    return pyamg.ruge_stuben_solver(matrix).solve(side, tol=1e-9, accel="cg")


def run_one(solver: str, problem: str, output: str, side: int, backend: str) -> None:
    image, observed = transform.resize(data.camera(), (side, side)), problems(side)[problem]
    inpaint = {
        "SuperLU": partial(peer, superlu),
        "PyAMG": partial(peer, classical_multigrid),
        "latticemrf": partial(ours, backend=backend),
    }[solver]
    inpaint(image[:40, :40], problems(40)[problem])  # loads compiled code
    start = time.perf_counter()
    mean = inpaint(image, observed)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    np.savez(
        output, mean=mean, seconds=seconds, peak=peak * (1 if sys.platform == "darwin" else 1024)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1024)
    parser.add_argument("--backend", default="numba")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.one:
        solver, problem, output = given.one
        run_one(solver, problem, output, given.side, given.backend)
        return
    print("| Problem | Solver | Solve | Process | Peak | Largest error |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "result.npz")
        for problem in problems(given.side):
            means = {}
            for solver in ("SuperLU", "PyAMG", "latticemrf"):
                start = time.perf_counter()
                subprocess.run(
                    [sys.executable, *sys.argv, "--one", solver, problem, file], check=True
                )
                whole = time.perf_counter() - start
                with np.load(file) as result:
                    means[solver] = result["mean"]
                    print(
                        f"| {problem} | {solver} | {result['seconds']:.1f} s | {whole:.1f} s "
                        f"| {result['peak'] / 1e9:.2f} GB "
                        f"| {abs(means[solver] - means['SuperLU']).max():.0e} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
