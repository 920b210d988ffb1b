"""Compare a sweep of a volume with that of an image of as many sites, per edge.

Six neighbours are compared with four, and 26 with eight. The time is CPU time on one thread, with
the model already packed.

    python samples/benchmarks/volume_sweeps.py [DEPTH HEIGHT WIDTH]
"""

import math
import os
import sys
from collections.abc import Callable
from time import process_time

import numpy as np

import latticemrf as lm
from latticemrf.grid.gibbs.chains import Chains
from latticemrf.grid.packed.call import PackedCall, open_packed_call

Sweep = Callable[[], None]


def gibbs(call: PackedCall) -> Sweep:
    return Chains(call, np.ones(1), "heat_bath", None, 0).sweep


def mean_field(call: PackedCall) -> Sweep:
    step = call.backend.steps("grid.mean_field").update_distributions
    distributions = call.lattice.zeros(call.lattice.planes)
    return lambda: call.sweep(step, distributions, None)


def min_sum(call: PackedCall, soft: bool = False) -> Sweep:
    step = call.backend.steps("grid.belief_propagation").send_messages
    messages = call.lattice.zeros(call.lattice.n_directions * call.lattice.planes)
    return lambda: call.sweep(step, messages, soft, 0.0, None)


def sum_product(call: PackedCall) -> Sweep:
    return min_sum(call, soft=True)


# Each job's solver, its number of labels, and whether its sites have costs of their own.
JOBS = {
    "Gibbs, Ising": (gibbs, 2, False),
    "Gibbs, 2 labels": (gibbs, 2, True),
    "Gibbs, 8 labels": (gibbs, 8, True),
    "mean-field, 2 labels": (mean_field, 2, True),
    "mean-field, 8 labels": (mean_field, 8, True),
    "sum-product, 2 labels": (sum_product, 2, True),
    "sum-product, 8 labels": (sum_product, 8, True),
    "max-product, 8 labels": (min_sum, 8, True),
}


def model(job: str, sides: tuple[int, ...], connectivity: int) -> lm.GridMRF:
    _, n_labels, has_costs = JOBS[job]
    if not has_costs:
        return lm.GridMRF.ising(sides, coupling=1 / connectivity, connectivity=connectivity)
    unary = np.random.default_rng(0).random((*sides, n_labels), np.float32)
    return lm.GridMRF(unary, lm.Potts(2 / connectivity), connectivity=connectivity)


def nanoseconds_per_edge(job: str, models: list[lm.GridMRF]) -> list[float]:
    """Time the models in turn, so that a change in the machine's load affects all alike."""
    sweeps, n_edges = [], []
    for mrf in models:
        with open_packed_call(mrf, "numba", temperature=1.0, state_planes=mrf.connectivity) as call:
            sweeps.append(JOBS[job][0](call))
            n_edges.append(sum(math.prod(call.sides - np.abs(step)) for step in mrf.offsets))
    rounds: list[list[float]] = []
    while len(rounds) < 4 or np.sum(rounds[1:]) < 0.4:  # the first one compiles
        rounds.append([seconds(sweep) for sweep in sweeps])
    return list(1e9 * np.min(rounds, axis=0) / n_edges)


def seconds(sweep: Sweep) -> float:
    start = process_time()
    sweep()
    return process_time() - start


def compare(volume: tuple[int, ...]) -> None:
    image = (math.isqrt(math.prod(volume)),) * 2
    print(f"Nanoseconds per edge, for an image of {image} and a volume of {volume}")
    print(f"{'neighbours':24}" + "".join(f"{word:>7}" for word in (4, 6, "ratio", 8, 26, "ratio")))
    for job in JOBS:
        figures = []
        for in_image, in_volume in ((4, 6), (8, 26)):
            models = [model(job, image, in_image), model(job, volume, in_volume)]
            flat, deep = nanoseconds_per_edge(job, models)
            figures += [flat, deep, deep / flat]
        print(f"{job:24}" + "".join(f"{figure:7.2f}" for figure in figures), flush=True)


if __name__ == "__main__":
    os.environ["LATTICEMRF_NUM_THREADS"] = "1"
    compare(tuple(map(int, sys.argv[1:])) or (64, 128, 128))
