"""Sample a model that is given as factors."""

import functools
from collections.abc import Sequence

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.selection import Backend
from latticemrf.grid.irregular.call import host_backend
from latticemrf.grid.marginals import sampling
from latticemrf.grid.marginals.estimate import Estimate
from latticemrf.grid.marginals.factors.blocks import Factors, total_spans
from latticemrf.grid.marginals.factors.ensemble import FactorEnsemble
from latticemrf.grid.marginals.factors.model import FactorModel
from latticemrf.grid.marginals.options import Options
from latticemrf.grid.marginals.spins.ensemble import SpinEnsemble
from latticemrf.grid.marginals.spins.model import spin_model

# A zero costs this much more than the finite costs that could be gained by entering it.
_PENALTY_MARGIN = 20.0


def sample_graph(
    sizes: Array, blocks: Sequence[Factors], options: Options, backend: str | None
) -> Estimate:
    """Sample variables of these `sizes`. Each table holds something finite, and no -inf."""
    chosen = host_backend(backend, "a graph that must be sampled")
    n_chains = sampling.count_chains(int(sizes.sum()), options)
    with chosen.activate():
        if spins := spin_model(sizes, blocks):
            start = functools.partial(SpinEnsemble, spins, chosen, options.generator)
            found = sampling.sample(start, n_chains, options)
        else:
            found = _sample_tables(sizes, blocks, n_chains, options, chosen)
    probabilities, errors, n_iter, converged = (np.asarray(each)[None] for each in found)
    return Estimate(probabilities, errors, None, n_iter, converged, chosen.name)


def _sample_tables(
    sizes: Array, blocks: Sequence[Factors], n_chains: int, options: Options, backend: Backend
) -> sampling.Sampled:
    """Sample with a finite penalty for each zero, which high temperatures melt.

    Leaving out the samples that pay one restores the distribution. The penalty first outweighs one
    variable's costs, and all costs if that proves too little.
    """
    spans = total_spans(len(sizes), blocks)
    for gain in (spans.max(), spans.sum()):
        model = FactorModel(sizes, blocks, float(gain) + _PENALTY_MARGIN)
        start = functools.partial(FactorEnsemble, model, backend, options.generator)
        found = sampling.sample(start, n_chains, options)
        if not np.isnan(found.probabilities).any():
            return found
    raise ValueError(
        "a chain found no assignment that the zeros in the tables allow, and there may be none: "
        "raise n_sweeps, or use gibbs or sum_product"
    )
