"""What ``bench`` runs, how it is timed, and how two backends' answers are compared."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

import latticemrf as lm
from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import Backend

# Rounding differs between backends, which can flip a rare draw or tie, and then its neighbours.
MAX_DIFFERING_LABELS = 0.01
MAX_PROBABILITY_ERROR = 1e-3

_CHECK_SIDE, _CHECK_SWEEPS = 48, 5
_LEAST_SECONDS = 0.25
_MAX_SWEEPS = 1 << 16


@dataclass(frozen=True)
class Workload:
    """`solve(mrf, n_sweeps, backend)` returns labels or probabilities."""

    name: str
    solve: Callable[[lm.GridMRF, int, str], Any]
    is_binary: bool = False

    def model(self, side: int, n_labels: int, backend: Backend) -> lm.GridMRF:
        """Build the same random Potts model on any backend, with its data already there."""
        shape = (side, side, 2 if self.is_binary else n_labels)
        require_memory(np, 8.0 * side * side * shape[2], f"a {side}×{side} model")
        unary = np.random.default_rng(0).random(shape, np.float32)
        unary *= 2
        return lm.GridMRF(backend.asarray(unary), lm.Potts(0.7))


def _sample(mrf: lm.GridMRF, n_sweeps: int, backend: str) -> Any:
    return lm.sample(mrf, n_sweeps=n_sweeps, rng=0, backend=backend)


def _mean_field(mrf: lm.GridMRF, n_sweeps: int, backend: str) -> Any:
    return lm.mean_field(mrf, max_iter=n_sweeps, tol=0, backend=backend).probabilities


def _sum_product(mrf: lm.GridMRF, n_sweeps: int, backend: str) -> Any:
    return lm.sum_product(mrf, max_iter=n_sweeps, tol=0, backend=backend).probabilities


def _max_product(mrf: lm.GridMRF, n_sweeps: int, backend: str) -> Any:
    return lm.max_product(mrf, max_iter=n_sweeps, tol=0, backend=backend).labels


WORKLOADS = (
    Workload("binary Gibbs", _sample, is_binary=True),
    Workload("Potts Gibbs", _sample),
    Workload("mean-field", _mean_field),
    Workload("sum-product", _sum_product),
    Workload("max-product", _max_product),
)


def small_answer(workload: Workload, n_labels: int, backend: Backend) -> Array:
    """Solve a small model, which also compiles the kernels. The answer is on the host."""
    mrf = workload.model(_CHECK_SIDE, n_labels, backend)
    return arrays.to_host(workload.solve(mrf, _CHECK_SWEEPS, backend.name))


def compare(answer: Array, reference: Array) -> tuple[float, float]:
    """Return how far an answer is from the reference, and how far it may be."""
    if reference.dtype.kind != "f":
        return float(np.mean(answer != reference)), MAX_DIFFERING_LABELS
    errors = np.nan_to_num(abs(answer - reference), nan=1.0, posinf=1.0)
    return float(errors.max()), MAX_PROBABILITY_ERROR


def seconds_a_sweep(workload: Workload, mrf: lm.GridMRF, backend: Backend) -> float:
    """Time a call of one sweep and a longer one, whose difference is free of the set-up."""

    def seconds(n_sweeps: int) -> float:
        backend.synchronize()
        start = perf_counter()
        workload.solve(mrf, n_sweeps, backend.name)
        backend.synchronize()
        return perf_counter() - start

    # The first call also warms the memory pools, so the faster of two counts.
    short = min(seconds(1), seconds(1))
    n_sweeps = 4
    # The extra sweeps must outweigh the set-up, or its jitter would swamp them.
    needed = max(_LEAST_SECONDS, short)
    while (extra := seconds(1 + n_sweeps) - short) < needed and n_sweeps < _MAX_SWEEPS:
        growth = 1.3 * needed / max(extra, needed / 6)
        n_sweeps = min(round(n_sweeps * growth), _MAX_SWEEPS)
    # If jitter still hides the sweeps, the whole call is an honest upper bound.
    return (extra if extra > 0 else extra + short) / n_sweeps
