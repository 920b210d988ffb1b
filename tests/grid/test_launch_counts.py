"""What a solve asks of a GPU, counted on the stand-in for CuPy. docs/performance.md quotes it."""

from typing import NamedTuple

import numpy as np
import pytest

import latticemrf as lm
from tests.emulator.counters import counters


class Counts(NamedTuple):
    launches: int
    operations: int
    waits: int
    uploads: int


def sweeps(count):
    return {"n_sweeps": count, "rng": 0}


def iterations(count):
    return {"max_iter": count, "tol": 1e-30}  # checked, but too small to stop a solver early


# The solver, its labels, its options, and the most that it may take.
SOLVES = {
    "sample": (lm.sample, 2, sweeps(8), Counts(3, 17, 4, 0)),
    "100 sweeps": (lm.sample, 4, sweeps(100), Counts(3, 16, 4, 0)),
    "cluster": (lm.sample, 2, sweeps(8) | {"method": "cluster"}, Counts(28, 30, 4, 2)),
    "simulate": (lm.simulate, 4, sweeps(100) | {"burn_in": 10}, Counts(6, 30, 4, 0)),
    "gibbs": (lm.gibbs, 4, sweeps(8) | {"burn_in": 0}, Counts(3, 21, 4, 0)),
    "mean_field": (lm.mean_field, 4, iterations(8), Counts(21, 26, 8, 1)),
    "sum_product": (lm.sum_product, 4, iterations(8), Counts(19, 27, 8, 1)),
    "max_product": (lm.max_product, 4, iterations(8), Counts(23, 28, 7, 2)),
    "icm": (lm.icm, 4, iterations(4), Counts(14, 24, 6, 1)),
    "anneal": (lm.anneal, 4, sweeps(8), Counts(33, 48, 10, 4)),
    "tree_reweighted": (lm.tree_reweighted, 4, iterations(8), Counts(53, 43, 12, 4)),
    "one cut": (lm.graph_cut, 2, {}, Counts(11, 17, 7, 6)),
    "expansion": (lm.graph_cut, 4, iterations(1), Counts(47, 61, 10, 7)),
    "minimize": (lm.minimize, 4, iterations(1), Counts(58, 66, 16, 5)),
}


def count(cupy, solver, n_labels, options, batch=(), side=32, weight=0.7):
    """Solve a Potts model with edge weights whose arrays are on the device already."""
    rng = np.random.default_rng(0)
    shapes = (side, side, n_labels), (side, side - 1), (side - 1, side)
    unary, *weights = (
        cupy.asarray(np.tile(rng.random(s, np.float32), (*batch, *[1] * len(s)))) for s in shapes
    )
    mrf = lm.GridMRF(2 * unary, lm.Potts(weight), weights=weights)
    assert "cuda" in lm.available_backends()  # so that its probe is not counted
    counters.reset()
    solver(mrf, **options)
    totals = counters.launches.total(), counters.operations.total()
    return Counts(*totals, counters.waits, counters.to_device.count)


@pytest.mark.parametrize("name", SOLVES)
def test_a_solve_keeps_to_its_counts(name, emulated):
    *solve, most = SOLVES[name]
    found = count(emulated, *solve)
    assert all(np.less_equal(found, most)), f"{found} exceeds {most}"


@pytest.mark.parametrize(
    ("solver", "options", "added"),
    [
        (lm.sample, sweeps, Counts(0, 0, 0, 0)),
        (lm.mean_field, iterations, Counts(16, 4, 2, 0)),
        (lm.sum_product, iterations, Counts(16, 4, 2, 0)),
        (lm.max_product, iterations, Counts(21, 8, 3, 1)),
        (lm.tree_reweighted, iterations, Counts(44, 12, 4, 2)),
    ],
)
def test_what_eight_more_iterations_add(solver, options, added, emulated):
    short, long = (count(emulated, solver, 4, options(n), weight=3) for n in (8, 16))
    assert Counts(*np.subtract(long, short).tolist()) == added


def test_a_small_ising_model_takes_few_launches(emulated):
    assert "cuda" in lm.available_backends()
    counters.reset()
    lm.sample(lm.GridMRF.ising((32, 32), coupling=0.4), backend="cuda", **sweeps(100))
    assert counters.launches.total() == 6


def test_a_sweep_too_large_for_one_block_takes_two_launches(emulated):
    short, long = (count(emulated, lm.sample, 4, sweeps(n), side=66) for n in (1, 3))
    assert Counts(*np.subtract(long, short).tolist()) == Counts(4, 0, 0, 0)


@pytest.mark.parametrize("name", ["mean_field", "tree_reweighted", "one cut", "expansion"])
def test_a_batch_takes_no_more_launches_or_waits_when_it_grows(name, emulated):
    few, many = (count(emulated, *SOLVES[name][:3], (size,), 12) for size in (2, 5))
    assert many == few
