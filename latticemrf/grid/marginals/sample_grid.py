"""Sample a batch of grids."""

import copy
import functools
import math
from collections.abc import Callable

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import Backend, choose_backend
from latticemrf.grid.irregular.from_grid import graph_of
from latticemrf.grid.marginals import sampling
from latticemrf.grid.marginals.ensemble import Ensemble
from latticemrf.grid.marginals.estimate import Estimate
from latticemrf.grid.marginals.factors.blocks import factors_of
from latticemrf.grid.marginals.grid_ensemble import GridEnsemble
from latticemrf.grid.marginals.items import in_ising_form, item_of
from latticemrf.grid.marginals.options import Options
from latticemrf.grid.model import GridMRF

# The arrays that `measure_spread` holds at once take this much for each state.
_SPREAD_BYTES = 32
# On the CPU, a two-label grid of up to this many pixels is swept faster as a graph of spins.
_MOST_SPINS = 1 << 14
# Above this many, the lattice's cluster moves gain more than that, if it can have them.
_MOST_ATTRACTIVE_SPINS = 1 << 11


def sample_grid(
    mrf: GridMRF, temperature: float, options: Options, backend: str | None
) -> Estimate:
    """Sample each item in turn, since each needs its own ladder and its own time."""
    terms = mrf._terms
    n_items, n_states = math.prod(terms.batch_shape), math.prod(terms.sides) * terms.n_labels
    n_chains = sampling.count_chains(n_states, options)
    chosen = choose_backend(backend, terms.origin, n_chains * n_states)
    with arrays.device_of(terms.unary), chosen.activate():
        n_bytes = n_states * (12.0 * n_items + _SPREAD_BYTES + 4 * n_chains)
        size = "×".join(map(str, (*terms.shape, terms.n_labels)))
        require_memory(chosen.xp, n_bytes, f"sampling this {size} model with {n_chains} chains")
        probabilities, errors = (chosen.xp.empty((n_items, n_states), "f4") for _ in range(2))
        n_iter, converged, item = np.zeros(n_items, int), np.zeros(n_items, bool), copy.copy(mrf)
        for row, index in enumerate(np.ndindex(terms.batch_shape)):
            item._terms = item_of(terms, index)
            start = _starter(item, temperature, chosen, options.generator)
            found = sampling.sample(start, n_chains, options)
            probabilities[row], errors[row], n_iter[row], converged[row] = found
    return Estimate(probabilities, errors, None, n_iter, converged, chosen.name)


def _starter(
    item: GridMRF, temperature: float, backend: Backend, generator: np.random.Generator
) -> Callable[[int, int], Ensemble]:
    """Choose how to sweep one grid, which may be rewritten."""
    n_pixels = math.prod(item.shape)
    if item.n_labels == 2 and n_pixels <= _MOST_SPINS and backend.name != "cuda":
        from latticemrf.grid.marginals.spins import ensemble, model  # which import SciPy

        blocks = factors_of(graph_of(item._terms, ()), temperature)
        spins = model.spin_model(np.full(n_pixels, 2), blocks)
        if spins and (n_pixels <= _MOST_ATTRACTIVE_SPINS or (spins.couplings.values > 0).any()):
            return functools.partial(ensemble.SpinEnsemble, spins, backend, generator)
    item._terms = in_ising_form(item._terms, temperature)
    return functools.partial(GridEnsemble, item, temperature, backend, generator)
