"""The solvers that an image job's `method` can name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.belief_propagation.solver import max_product, sum_product
from latticemrf.grid.gibbs.anneal import anneal
from latticemrf.grid.gibbs.icm import icm
from latticemrf.grid.gibbs.solver import gibbs, sample
from latticemrf.grid.graph_cut.solver import graph_cut
from latticemrf.grid.mean_field.solver import mean_field
from latticemrf.grid.minimize import minimize
from latticemrf.grid.model import GridMRF
from latticemrf.grid.tree_reweighted.solver import tree_reweighted


@dataclass(frozen=True)
class Method:
    """A solver, with options under which the labels of an image settle."""

    solver: Callable[..., Any]
    options: Mapping[str, Any]
    is_random: bool = False

    def labels(
        self, mrf: GridMRF, rng: np.random.Generator | None, progress: bool, backend: str
    ) -> Array:
        seed = {"rng": rng} if self.is_random else {}
        result = self.solver(mrf, **self.options, **seed, progress=progress, backend=backend)
        return getattr(result, "labels", result)  # `sample` returns bare labels


DEFAULT_METHOD = "sum_product"
METHODS = {
    "sum_product": Method(sum_product, {"max_iter": 32, "tol": 1e-2}),
    "max_product": Method(max_product, {"max_iter": 48}),
    "mean_field": Method(mean_field, {"max_iter": 48, "tol": 1e-2}),
    "gibbs": Method(gibbs, {"n_sweeps": 200, "burn_in": 50}, is_random=True),
    "sample": Method(sample, {}, is_random=True),
    "anneal": Method(anneal, {}, is_random=True),
    "icm": Method(icm, {}),
    "graph_cut": Method(graph_cut, {}),
    "tree_reweighted": Method(tree_reweighted, {}),
    "minimize": Method(minimize, {}),
}
# Few and fixed sweeps, so that a tile's halo is thin and gives the whole volume's result.
VOLUME_METHOD = Method(sum_product, {"max_iter": 8, "tol": 0})


def method_for(name: str, n_axes: int) -> Method:
    return VOLUME_METHOD if name == DEFAULT_METHOD and n_axes == 3 else METHODS[name]


def check_method(name: str) -> str:
    """Return the name of a method, or raise with the names that there are."""
    if not isinstance(name, str) or name not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {name!r}")
    return name
