"""Estimate a factor graph's marginals from Gibbs sweeps."""

from typing import Any

from latticemrf.backends import checks
from latticemrf.backends.philox import draw_key
from latticemrf.graphs.gibbs.blocks import Blocks
from latticemrf.graphs.gibbs.chain import GibbsChain
from latticemrf.graphs.gibbs.mixing import find_stuck
from latticemrf.graphs.loopy.call import initial_labels, open_call
from latticemrf.graphs.results import GraphMarginals, make_marginals
from latticemrf.graphs.store import Evidence, Store
from latticemrf.grid.call import Callback

# The test of mixing may take this many sweeps, or as many as the run keeps.
_LEAST_TEST_SWEEPS = 1000
_CURE = "use exact, or sum_product if the graph is too wide for that, or observe more variables"


def gibbs(
    store: Store,
    evidence: Evidence | None,
    n_sweeps: int,
    burn_in: int,
    init: Evidence | None,
    rng: Any,
    callback: Callback | None,
    progress: bool,
    backend: str | None,
) -> GraphMarginals:
    n_sweeps = checks.whole_number(n_sweeps, "n_sweeps", 1)
    burn_in, generator = checks.whole_number(burn_in, "burn_in"), checks.generator(rng)
    with open_call(store, evidence, backend) as call:
        model, blocks = call.model, Blocks(call.model)
        if len(locked := blocks.locked()):
            raise ValueError(
                f"a deterministic table lets {store.names[locked[0]]!r} change only together with "
                f"other variables, which are too entangled to sample at once: {_CURE}"
            )
        chain = GibbsChain(model, blocks, call.backend, draw_key(generator))
        if init is None:
            chain.start_near(generator.integers(model.sizes), "if you know one, give it as init")
        else:
            chain.start_at(start := initial_labels(store, model, init))
        # With init the caller has chosen a mode, but zeros must still not hold the chain.
        if len(watched := blocks.doubtful(zeros_only=init is not None)):
            patience = max(n_sweeps, _LEAST_TEST_SWEEPS)
            if (stuck := find_stuck(chain, watched, patience, generator, _CURE)) is not None:
                raise ValueError(
                    f"two chains from different starts disagree on {store.names[stuck]!r} over "
                    f"{patience:,} sweeps, since deterministic or nearly deterministic tables tie "
                    f"variables that are too entangled to sample at once: {_CURE}. If the chain is "
                    "only slow, raise n_sweeps. If no table has a 0, init samples around one mode"
                )
            if init is not None:
                chain.start_at(start)

        counts, labels = call.backend.xp.zeros(model.n_states), chain.labels.copy
        call.iterate("burn-in", lambda _: chain.sweep(), labels, burn_in, None, None, progress)
        n_iter, _ = call.iterate(
            "gibbs", lambda _: chain.tally(counts), labels, n_sweeps, None, callback, progress
        )
        return make_marginals(
            store, counts / n_iter, None, n_iter=n_iter, converged=False, backend=call.backend.name
        )
