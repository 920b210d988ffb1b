"""Which variables share a factor."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from scipy.sparse import csgraph

from latticemrf.backends.arrays import Array
from latticemrf.graphs.store import Store
from latticemrf.grid.marginals.junction_tree.planning import adjacency


def markov_blanket(store: Store, name: Hashable) -> set[Any]:
    variable, links = store.number(name, "name"), _all_links(store)
    others = links.indices[links.indptr[variable] : links.indptr[variable + 1]]
    return {store.names[other] for other in others.tolist()}


def separated(store: Store, a: Any, b: Any, given: Any) -> bool:
    first, second = _one_or_many(store, a, "a"), _one_or_many(store, b, "b")
    kept = np.ones(len(store.names), bool)
    kept[_one_or_many(store, given, "given")] = False
    if not kept.any():
        return True
    _, parts = csgraph.connected_components(_links(store, kept), directed=False)
    return {parts[v] for v in first if kept[v]}.isdisjoint(parts[second])


def maximal_cliques(store: Store) -> list[set[Any]]:
    import networkx

    cliques = networkx.find_cliques(networkx.Graph(_neighbours(store)))
    return [{store.names[v] for v in clique} for clique in sorted(map(sorted, cliques))]


def to_networkx(store: Store) -> Any:
    import networkx

    graph = networkx.Graph(_neighbours(store))
    networkx.set_node_attributes(graph, dict(enumerate(map(tuple, store.states))), "states")
    return networkx.relabel_nodes(graph, dict(enumerate(store.names)))


def _links(store: Store, kept: Array) -> Any:
    return adjacency([group.scopes for group in store.groups()], kept)


def _all_links(store: Store) -> Any:
    return store.derived("links", lambda: _links(store, np.ones(len(store.names), bool)))


def _neighbours(store: Store) -> dict[int, list[int]]:
    return dict(enumerate(_all_links(store).tolil().rows))


def _one_or_many(store: Store, names: Any, argument: str) -> list[int]:
    """Number one name or a collection of them. A tuple may be either, and a name comes first."""
    try:
        is_name = names in store.numbers
    except TypeError:
        is_name = False
    if is_name or isinstance(names, str | bytes) or not isinstance(names, Iterable):
        names = [names]
    return store.numbered(names, argument)
