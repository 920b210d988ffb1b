"""The options and the halo that each grid solver needs in a tile."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

from latticemrf.backends import checks
from latticemrf.backends.selection import NAMES
from latticemrf.grid.belief_propagation.solver import sum_product
from latticemrf.grid.gibbs.icm import icm
from latticemrf.grid.gibbs.solver import gibbs, sample
from latticemrf.grid.mean_field.solver import mean_field
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.imaging.denoising.methods import METHODS

Solver: TypeAlias = Callable[..., Any]

WITH_PROBABILITIES = (gibbs, mean_field, sum_product)
_CHECKERBOARD = (sample, icm, *WITH_PROBABILITIES)
_LEAST_SWEEPS = {"n_sweeps": 1, "max_iter": 1, "burn_in": 0}


def complete_options(solver: Solver, options: dict[str, Any]) -> dict[str, Any]:
    """Check a solver's options, and fill in the rest. `tol` is 0 where that makes tiles exact."""
    if not any(solver is method.solver for method in METHODS.values()):
        raise TypeError(f"solver must be one of lm.{', lm.'.join(METHODS)}, not {solver!r}")
    parameters = inspect.signature(solver).parameters
    defaults = {name: p.default for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}
    if unknown := sorted(options.keys() - defaults.keys()):
        raise TypeError(f"{solver.__name__} has no option {unknown[0]!r}")
    if options.get("callback") is not None or options.get("progress"):
        raise ValueError("tiles take no callback or progress: use Dask's progress bar or dashboard")
    if options.get("method") == "cluster":
        raise ValueError("a cluster can span any number of tiles: use method='heat_bath'")
    if solver in _CHECKERBOARD and "tol" in defaults:
        defaults["tol"] = 0.0
    options = defaults | options
    if options["backend"] not in (None, *NAMES):  # only the workers need to have it
        raise ValueError(f"backend must be 'cuda', 'numba' or 'numpy', not {options['backend']!r}")
    for name in _LEAST_SWEEPS.keys() & options.keys():
        if options[name] is not None:
            options[name] = checks.whole_number(options[name], name)
    return options


def trial_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return options for a short trial run, which reports any invalid ones straight away."""
    sweeps = {name: min(options[name], n) for name, n in _LEAST_SWEEPS.items() if options.get(name)}
    return options | sweeps | {"backend": "numpy"} | ({"rng": 0} if "rng" in options else {})


def reach(solver: Solver, options: dict[str, Any], neighbourhood: Neighbourhood) -> int | None:
    """Return how many pixels away a cost can change a result, or None if there is no bound."""
    if solver not in _CHECKERBOARD or options.get("tol") or options.get("levels", 1) > 1:
        return None
    n_sweeps = sum(int(options.get(name, 0)) for name in _LEAST_SWEEPS)
    # Each colour's update carries information one pixel, and so do the messages that `init` sets.
    return len(neighbourhood.colours) * n_sweeps + (
        solver is sum_product and options["init"] is not None
    )
