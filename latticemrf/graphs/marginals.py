"""A factor graph's marginals, by exact inference or by several chains."""

import math

from latticemrf.graphs.loopy.model import LoopyModel
from latticemrf.graphs.results import GraphMarginals, make_marginals
from latticemrf.graphs.store import Evidence, Store, impossible
from latticemrf.grid.marginals import exact
from latticemrf.grid.marginals.factors.blocks import Factors
from latticemrf.grid.marginals.options import Options
from latticemrf.grid.marginals.sample_graph import sample_graph


def marginals(
    store: Store, evidence: Evidence | None, options: Options, backend: str | None
) -> GraphMarginals:
    observed, sizes, groups = store.observed(evidence), store.sizes(), store.groups()
    method = options.method if len(sizes) else "exact"
    tree = exact.plan_if_narrow(sizes, [group.scopes for group in groups], method, observed)
    if tree is None:
        model = LoopyModel(store, evidence)
        factors = [Factors(group.scopes, -group.values) for group in model.groups]
        found = sample_graph(sizes, factors, options, backend)
    else:
        tables = [group.log_tables(store.weights)[..., None] for group in groups]
        found = exact.solve(tree, lambda items: tables, 1, store.origin, options, backend)
    log_partition = None if found.log_partition is None else float(found.log_partition[0])
    if log_partition == -math.inf:
        raise impossible(observed)
    return make_marginals(
        store,
        found.probabilities[0],
        log_partition,
        n_iter=int(found.n_iter[0]),
        converged=bool(found.converged[0]),
        backend=found.backend,
        standard_error=found.standard_error[0],
    )
