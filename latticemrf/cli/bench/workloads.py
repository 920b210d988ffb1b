"""The solvers that ``bench`` runs, their models, and the bytes that a sweep must move."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import latticemrf as lm
from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory


@dataclass(frozen=True)
class Workload:
    """A solver on a model.

    ``solve(mrf, n_sweeps, backend)`` returns labels, probabilities or an energy. `site_bytes` maps
    the number of labels to the bytes per site that a sweep must move. A workload without it runs to
    completion, and ignores `n_sweeps`. `shrink` divides the default sides. `loops_in_python` marks
    reference steps that loop over the rows and columns, and so suit only a small grid.
    `kernels_only` marks those that do not suit CuPy at all, as those of cuts and clusters.
    """

    name: str
    solve: Callable[[Any, int, str], Any]
    site_bytes: Callable[[int], int] | None = None
    is_binary: bool = False
    is_uniform: bool = False
    kernels_only: bool = False
    loops_in_python: bool = False
    shrink: int = 1
    is_volume: bool = False

    def shape(self, side: int) -> tuple[int, ...]:
        """Return a square, or the box nearest to a cube that has about as many sites."""
        width = round(side ** (2 / 3))
        return (round(side**2 / width**2), width, width) if self.is_volume else (side, side)

    def costs(self, side: int, n_labels: int) -> Array:
        """Return the model's data on the host: random unary costs, or a field of 0."""
        if self.is_uniform:
            return np.zeros((), np.float32)
        require_room(side, n_labels)
        unary = np.random.default_rng(0).random((*self.shape(side), n_labels), np.float32)
        unary *= 2
        return unary

    def model(self, side: int, costs: Array) -> lm.GridMRF:
        """Build the model on the device that holds `costs`."""
        if self.is_uniform:
            periodic = side % 2 == 0
            return lm.GridMRF.ising((side, side), coupling=0.44, field=costs, periodic=periodic)
        return lm.GridMRF(costs, lm.Potts(0.7), connectivity=6 if self.is_volume else 4)


def require_room(side: int, n_labels: int) -> None:
    """Raise unless the host can hold the unary costs and a model's copy of them."""
    require_memory(np, 8.0 * side * side * n_labels, f"a {side}×{side} model")


def _traffic(per_plane: int, fixed: int = 0) -> Callable[[int], int]:
    # Two labels are kept as one plane of differences.
    return lambda n_labels: per_plane * (1 if n_labels == 2 else n_labels) + fixed


def _iterate(solver: Callable[..., Any], answer: str) -> Callable[[lm.GridMRF, int, str], Any]:
    return lambda mrf, n, backend: getattr(solver(mrf, max_iter=n, tol=0, backend=backend), answer)


def _finish(solver: Callable[..., Any], **options: Any) -> Callable[[lm.GridMRF, int, str], Any]:
    return lambda mrf, _, backend: solver(mrf, backend=backend, **options).energy


def _sample(mrf: lm.GridMRF, n_sweeps: int, backend: str) -> Any:
    return lm.sample(mrf, n_sweeps=n_sweeps, rng=0, backend=backend)


def _flip_clusters(mrf: lm.GridMRF, n_sweeps: int, backend: str) -> Any:
    return lm.sample(mrf, n_sweeps=n_sweeps, method="cluster", rng=0, backend=backend)


def _simulate(mrf: lm.GridMRF, n_sweeps: int, backend: str) -> Any:
    return lm.simulate(mrf, n_sweeps=n_sweeps, burn_in=0, rng=0, backend=backend).labels


def _marginals(mrf: lm.GridMRF, _: int, backend: str) -> Any:
    return lm.marginals(mrf, rng=0, backend=backend).labels


def _gibbs(mrf: lm.GridMRF, n_sweeps: int, backend: str) -> Any:
    return lm.gibbs(mrf, n_sweeps=n_sweeps, burn_in=0, rng=0, backend=backend).labels


# A sweep reads the float32 costs, and reads and writes its state. A label counts as one byte.
ISING = Workload("uniform Ising", _sample, _traffic(0, 2), is_binary=True, is_uniform=True)
BINARY_GIBBS = Workload("binary Gibbs", _sample, _traffic(4, 2), is_binary=True)
MEAN_FIELD = Workload("mean-field", _iterate(lm.mean_field, "probabilities"), _traffic(12))
SUM_PRODUCT = Workload("sum-product", _iterate(lm.sum_product, "probabilities"), _traffic(36))
MAX_PRODUCT = Workload("max-product", _iterate(lm.max_product, "labels"), _traffic(36))
WORKLOADS = (
    ISING,
    Workload("simulate", _simulate, _traffic(0, 2), is_binary=True, is_uniform=True),
    Workload(
        "cluster Ising",
        _flip_clusters,
        _traffic(0, 10),
        kernels_only=True,
        is_binary=True,
        is_uniform=True,
    ),
    BINARY_GIBBS,
    Workload("Potts Gibbs", _sample, _traffic(4, 2)),
    Workload("Gibbs marginals", _gibbs, _traffic(4, 10)),
    MEAN_FIELD,
    SUM_PRODUCT,
    MAX_PRODUCT,
    Workload("ICM", _iterate(lm.icm, "labels"), _traffic(4, 2)),
    Workload(
        "tree-reweighted",
        _iterate(lm.tree_reweighted, "energy"),
        lambda n: 80 * n,
        loops_in_python=True,
    ),
    Workload("anneal", _finish(lm.anneal, rng=0), shrink=4),
    Workload("exact cut", _finish(lm.graph_cut), is_binary=True, kernels_only=True),
    Workload("expansion", _finish(lm.graph_cut), kernels_only=True, shrink=4),
    Workload("minimize", _finish(lm.minimize), kernels_only=True, shrink=4),
    Workload("marginals", _marginals, is_binary=True, kernels_only=True, shrink=8),
    Workload("volume Gibbs", _sample, _traffic(4, 2), is_volume=True),
    Workload(
        "volume cut", _finish(lm.graph_cut), is_binary=True, kernels_only=True, is_volume=True
    ),
)
