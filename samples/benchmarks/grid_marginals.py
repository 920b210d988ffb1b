"""Measure how far the grid solvers' marginals are from exact ones, on three spin glasses.

The models of the UAI 2014 competition and their published answers are read from the folder
that LATTICEMRF_DATA names. Each is also solved at temperature 10, where its couplings are weak.

    python samples/benchmarks/grid_marginals.py
"""

import os
from functools import partial
from pathlib import Path

import numpy as np

import latticemrf as lm
from latticemrf.graphs import FactorGraph

# Each model's side, and whether it is a torus.
MODELS = {"Grids_11": (10, True), "Grids_12": (10, False), "Grids_15": (20, False)}
SOLVERS = {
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


def compare(path: Path, mrf: lm.GridMRF, temperature: float) -> None:
    exact = FactorGraph.from_grid(mrf, temperature=temperature).exact()
    truth = np.array(exact.marginals)[:, 1]
    if temperature == 1:
        published = np.array(Path(f"{path}.MAR").read_text().split()[4::3], float)
        np.testing.assert_allclose(truth, published, atol=1e-4)
    print(f"{path.stem} at temperature {temperature}: mean and largest error, of log Z, converged")
    print(f"  {'always 0.5':20}{abs(truth - 0.5).mean():8.4f}{abs(truth - 0.5).max():8.4f}")
    for name, solve in SOLVERS.items():
        found = solve(mrf, temperature=temperature)
        errors = abs(found.probabilities[..., 1].ravel() - truth)
        estimate = found.log_partition
        gap = "" if estimate is None else f"{estimate - exact.log_partition:+.2f}"
        print(f"  {name:20}{errors.mean():8.4f}{errors.max():8.4f}{gap:>9}  {found.converged}")


if __name__ == "__main__":
    for model, layout in MODELS.items():
        file = Path(os.environ["LATTICEMRF_DATA"], "uai", f"{model}.uai")
        for degrees in (1, 10):
            compare(file, read_grid(file, *layout), degrees)
