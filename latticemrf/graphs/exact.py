"""Exact marginals and the best states of a factor graph.

The junction tree is planned from the factors' scopes alone, so a graph that is too wide is refused
before any table is allocated.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from latticemrf.backends import checks
from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import Backend, choose_backend
from latticemrf.graphs.results import GraphLabeling, GraphMarginals, make_labeling, make_marginals
from latticemrf.graphs.store import Evidence, Store, impossible
from latticemrf.grid.marginals.junction_tree import propagation
from latticemrf.grid.marginals.junction_tree.planning import JunctionTree, plan


def exact(
    store: Store, evidence: Evidence | None, max_memory: float, backend: str | None
) -> GraphMarginals:
    observed = store.observed(evidence)
    with _open(store, observed, max_memory, backend) as (chosen, tree, tables):
        beliefs = propagation.sum_out(chosen.xp, tree, tables)
        log_partition = float(beliefs.log_partition[0])
        if log_partition == -math.inf:
            raise impossible(observed)
        marginals = beliefs.variables[:, 0]
    return make_marginals(
        store, marginals, log_partition, n_iter=1, converged=True, backend=chosen.name
    )


def exact_map(
    store: Store, evidence: Evidence | None, max_memory: float, backend: str | None
) -> GraphLabeling:
    observed = store.observed(evidence)
    with _open(store, observed, max_memory, backend) as (chosen, tree, tables):
        best, labels = propagation.maximise(chosen.xp, tree, tables)
    if best == -math.inf:
        raise impossible(observed)
    return make_labeling(store, labels, n_iter=1, converged=True, backend=chosen.name)


@contextmanager
def _open(
    store: Store, observed: Array, max_memory: float, backend: str | None
) -> Iterator[tuple[Backend, JunctionTree, list[Array]]]:
    max_memory = checks.positive_number(max_memory, "max_memory")
    groups = store.groups()
    tree = plan(store.sizes(), [group.scopes for group in groups], observed, max_memory)
    # Cliques are processed one at a time, so only large ones keep a GPU busy.
    chosen = choose_backend(backend, store.origin, tree.n_entries // max(len(tree.cliques), 1))
    with chosen.activate():
        require_memory(chosen.xp, tree.n_bytes, f"exact inference at treewidth {tree.width}")
        tables = [chosen.asarray(group.log_tables(store.weights)[..., None]) for group in groups]
        yield chosen, tree, tables
