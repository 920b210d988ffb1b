"""Measure how far marginals are from exact ones, and whether the standard errors say so.

The first part solves three spin glasses of the UAI 2014 competition, which are read with their
published answers from the folder that LATTICEMRF_DATA names, and again at temperature 10,
where their couplings are weak. The second samples strongly coupled models whose answers are
known. Name "uai" or "errors" to run only one.

    python samples/benchmarks/grid_marginals.py
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import latticemrf as lm
from latticemrf.graphs import FactorGraph

# Each model's side, and whether it is a torus.
MODELS = {"Grids_11": (10, True), "Grids_12": (10, False), "Grids_15": (20, False)}
SOLVERS = {
    "marginals": partial(lm.marginals, rng=1),
    "marginals, sampled": partial(lm.marginals, method="sample", rng=1),
    "sum_product": partial(lm.sum_product, max_iter=1000),
    "sum_product, damped": partial(lm.sum_product, max_iter=1000, damping=0.5),
    "mean_field": partial(lm.mean_field, max_iter=1000),
    "gibbs": partial(lm.gibbs, n_sweeps=20_000, burn_in=1000, rng=0),
}


def read_grid(path: Path, side: int, periodic: bool) -> lm.GridMRF:
    """Read a binary model whose variables are the pixels, row by row."""
    words = iter(path.read_text().split()[2 + side * side :])
    scopes = [[int(next(words)) for _ in range(int(next(words)))] for _ in range(int(next(words)))]
    unary, (right, down) = np.zeros((side, side, 2)), np.zeros((2, side, side, 2, 2))
    for scope in scopes:
        costs = -np.log([float(next(words)) for _ in range(int(next(words)))])
        if len(scope) == 1:
            unary[divmod(scope[0], side)] += costs
            continue
        (first, second), table = scope, costs.reshape(2, 2)
        tables = right if first // side == second // side else down
        if second - first not in (1, side):  # the edge wraps round, so it leaves the second
            first, table = second, table.T
        tables[divmod(first, side)] += table
    edges = lm.EdgeTables(right, down) if periodic else lm.EdgeTables(right[:, :-1], down[:-1])
    return lm.GridMRF(unary, edges, periodic=periodic)


def compare_solvers(path: Path, mrf: lm.GridMRF, temperature: float) -> None:
    truth = np.array(Path(f"{path}.MAR").read_text().split()[4::3], float)
    if temperature != 1:
        exact = lm.marginals(mrf, temperature=temperature, method="exact")
        truth = exact.probabilities[..., 1].ravel()
    print(f"{path.stem} at temperature {temperature}: mean and largest error, converged, seconds")
    print(f"  {'always 0.5':24}{abs(truth - 0.5).mean():8.4f}{abs(truth - 0.5).max():8.4f}")
    calls = {name: partial(solve, mrf, temperature=temperature) for name, solve in SOLVERS.items()}
    if temperature == 1:
        calls["FactorGraph.marginals"] = partial(FactorGraph.from_uai(path).marginals, rng=1)
    for name, call in calls.items():
        start, found = time.perf_counter(), call()
        seconds = time.perf_counter() - start
        rows = found.probabilities if isinstance(found, lm.Marginals) else found.marginals
        errors = abs(np.array(rows)[..., 1].ravel() - truth)
        print(f"  {name:24}{errors.mean():8.4f}{errors.max():8.4f}", end="")
        print(f"{found.converged!s:>7}{seconds:6.1f}")


def spin_blocks(side: int, count: int, mean: float, spread: float, field: float) -> tuple:
    """Return a grid of count × count unlinked blocks with normal couplings, and its marginals."""
    rng = np.random.default_rng([side, count])
    unary = rng.normal(0, field, (count, count, side, side, 1)) * [1, -1]
    right, down = 2 * rng.normal(mean, spread, (2, count, count, side, side))
    right[..., -1] = down[..., -1, :] = 0
    blocks = lm.GridMRF(unary, lm.Potts(), weights=(right[..., :-1], down[..., :-1, :]))
    truth = lm.marginals(blocks, method="exact").probabilities
    unary, right, down, truth = (
        each.swapaxes(1, 2).reshape(count * side, count * side, *each.shape[4:])
        for each in (unary, right, down, truth)
    )
    return lm.GridMRF(unary, lm.Potts(), weights=(right[:, :-1], down[:-1])), truth


def potts(shape: tuple[int, int], n_labels: int, field: float) -> tuple:
    """Return a Potts model at its transition. With no field, symmetry gives its marginals."""
    unary = np.random.default_rng(0).normal(0, field, (*shape, n_labels))
    mrf = lm.GridMRF(unary, lm.Potts(np.log(1 + np.sqrt(n_labels))))
    return mrf, lm.marginals(mrf, method="exact").probabilities if field else 1 / n_labels


def frozen_clock(side: int, n_labels: int) -> tuple:
    """Return an ordered model with no cluster moves, whose labels are all alike."""
    angles = 2 * np.pi * np.arange(n_labels) / n_labels
    table = -2 * np.cos(angles[:, None] - angles)
    return lm.GridMRF(np.zeros((side, side, n_labels)), table), 1 / n_labels


HARD_MODELS = {
    "ferromagnet, 16×16": partial(spin_blocks, 16, 1, 1.0, 0.0, 0.1),
    "ferromagnet, 120×120": partial(spin_blocks, 12, 10, 1.0, 0.0, 0.1),
    "spin glass, 16×16": partial(spin_blocks, 16, 1, 0.0, 2.0, 0.2),
    "spin glass, 120×120": partial(spin_blocks, 12, 10, 0.0, 2.0, 0.2),
    "Potts 8, 5×64": partial(potts, (5, 64), 8, 0.1),
    "Potts 10, 64×64": partial(potts, (64, 64), 10, 0.0),
    "clock 5, 64×64": partial(frozen_clock, 64, 5),
}


def check_errors() -> None:
    print("mean error, mean standard error, shares within 2 and 3 of those, converged, seconds")
    for name, build in HARD_MODELS.items():
        mrf, truth = build()
        start, found = time.perf_counter(), lm.marginals(mrf, method="sample", rng=1)
        seconds = time.perf_counter() - start
        errors, claimed = abs(found.probabilities - truth), found.standard_error
        shares = "".join(f"{(errors <= count * claimed).mean():8.1%}" for count in (2, 3))
        print(f"  {name:24}{errors.mean():8.4f}{claimed.mean():8.4f}{shares}", end="")
        print(f"{found.converged!s:>7}{seconds:6.1f}")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["uai", "errors"]
    for model, layout in MODELS.items() if "uai" in parts else ():
        file = Path(os.environ["LATTICEMRF_DATA"], "uai", f"{model}.uai")
        for degrees in (1, 10):
            compare_solvers(file, read_grid(file, *layout), degrees)
    if "errors" in parts:
        check_errors()
