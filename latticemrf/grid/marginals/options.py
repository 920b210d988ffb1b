"""The options that `marginals` takes for every kind of model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from latticemrf.backends import checks
from latticemrf.grid.gibbs.solver import MAX_KEPT_SWEEPS

_METHODS = ("auto", "exact", "sample")
# Fewer leave no room to anneal and then to compare, or no spread to speak of.
_LEAST_SWEEPS, _LEAST_CHAINS = 64, 4
_MOST_CHAINS = 1024


@dataclass(frozen=True)
class Options:
    method: str
    n_sweeps: int | None
    n_chains: int | None
    tol: float
    generator: np.random.Generator
    progress: bool


def check_options(
    method: str, n_sweeps: int | None, n_chains: int | None, tol: float, rng: Any, progress: bool
) -> Options:
    if not isinstance(method, str) or method not in _METHODS:
        raise ValueError(f"method must be 'auto', 'exact' or 'sample', not {method!r}")
    if n_sweeps is not None:
        n_sweeps = checks.whole_number(n_sweeps, "n_sweeps", _LEAST_SWEEPS, MAX_KEPT_SWEEPS)
    if n_chains is not None:
        n_chains = checks.whole_number(n_chains, "n_chains", _LEAST_CHAINS, _MOST_CHAINS)
    tol = checks.real_number(tol, "tol")
    if tol < 0:
        raise ValueError(f"tol must be at least 0, not {tol}")
    return Options(
        method, n_sweeps, n_chains, tol, checks.generator(rng), checks.flag(progress, "progress")
    )
