"""Fill a store from a grid, a chain or a Bayesian network."""

import graphlib
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.chain.model import Chain
from latticemrf.graphs import building
from latticemrf.graphs.store import LARGEST_LOG, FactorBlock, Store
from latticemrf.grid.model import GridMRF
from latticemrf.grid.terms import Terms

# The memory that Python uses for a variable's name and number.
_BYTES_PER_VARIABLE = 200
# Published tables are often rounded to a few digits.
_SUM_TOLERANCE = 1e-3


def add_grid(store: Store, mrf: GridMRF, temperature: float, item: Any) -> None:
    if not isinstance(mrf, GridMRF):
        raise TypeError(f"mrf must be a GridMRF, not {type(mrf).__name__}")
    temperature = checks.positive_number(temperature, "temperature")
    terms, n_labels = mrf._terms, mrf.n_labels
    index = _check_item(item, terms.batch_shape)
    shared = None if terms.weights is not None else terms.shared_host_costs()
    n_values = n_labels + (0 if shared is not None else len(terms.kinds) * n_labels**2)
    n_bytes = math.prod(terms.sides) * (_BYTES_PER_VARIABLE + 16 * n_values) + 32 * n_labels**2
    require_memory(np, n_bytes, "the grid's factors")

    def add(scopes: Array, costs: Array) -> None:
        with np.errstate(over="ignore"):
            logs = costs.astype(np.float64, copy=False) / -temperature
        _add_block(store, scopes, logs, np.isinf(costs), "the costs over the temperature")

    store.add_variables(list(itertools.product(*map(range, terms.sides))), range(n_labels))
    store.origin = terms.origin
    pixels = np.arange(math.prod(terms.sides)).reshape(terms.sides)
    unary = np.broadcast_to(arrays.to_host(terms.unary), (*mrf.shape, n_labels))[index]
    add(pixels.reshape(-1, 1), unary.reshape(-1, n_labels))
    if shared is not None and shared.ndim == 1:
        labels = np.arange(n_labels)
        shared = shared[abs(labels[:, None] - labels)]
    for kind in terms.kinds:
        scopes = np.stack(terms.edge_ends(pixels, kind), axis=-1).reshape(-1, 2)
        if len(scopes):
            add(scopes, _edge_tables(terms, kind, index) if shared is None else shared[None])


def _edge_tables(terms: Terms, kind: int, index: tuple[int, ...]) -> Array:
    """Return the weighted costs of one item's edges of a kind, ``(edges, L, L)``."""
    edges, square = terms.edge_shape(kind), (terms.n_labels, terms.n_labels)

    def of_item(values: Array, *tail: int) -> Array:
        return np.broadcast_to(arrays.to_host(values), (*terms.batch_shape, *edges, *tail))[index]

    tables = np.empty((*edges, *square))
    if isinstance(terms.pairwise, tuple):
        tables[...] = of_item(terms.pairwise[kind], *square)
    else:
        with arrays.device_of(terms.unary):
            xp = arrays.namespace(terms.unary)
            second = xp.asarray(np.indices((terms.n_labels, *edges))[0])
            for label in range(terms.n_labels):
                costs = terms.unweighted_costs(kind, xp.full_like(second, label), second)
                tables[..., label, :] = np.moveaxis(arrays.to_host(costs), 0, -1)
    if terms.weights is not None:
        tables *= of_item(terms.weights[kind])[..., None, None]
    return tables.reshape(-1, *square)


def add_chain(store: Store, chain: Chain, item: Any) -> None:
    if not isinstance(chain, Chain):
        raise TypeError(f"chain must be a Chain, not {type(chain).__name__}")
    padded, index = chain._padded, _check_item(item, chain.shape[:-1])

    def of_item(values: Array) -> Array:
        return arrays.to_host(values[sum(index) % len(values)])

    def add(scopes: Array, scores: Array) -> None:
        _add_block(store, scopes, scores.astype(np.float64), np.isinf(scores), "the chain's scores")

    tokens = np.arange(chain.shape[-1])
    tokens = tokens if padded.mask is None else tokens[arrays.to_host(padded.mask)[index]]
    store.add_variables(tokens.tolist(), range(chain.n_labels))
    store.origin = chain._origin
    variables, transitions = np.arange(len(tokens))[:, None], of_item(padded.transitions)
    add(variables, arrays.to_host(padded.emissions)[index][tokens])
    add(variables[:1], of_item(padded.start)[None])
    add(variables[-1:], of_item(padded.end)[None])
    pairs = np.hstack([variables[:-1], variables[1:]])
    add(pairs, transitions if len(transitions) == 1 else transitions[tokens[1:] - 1])


def add_bayesian_network(store: Store, conditionals: Mapping[Any, Any]) -> None:
    if not isinstance(conditionals, Mapping):
        raise TypeError(f"conditionals must be a dict, not {type(conditionals).__name__}")
    parents_of = {}
    for name, entry in conditionals.items():
        child, argument = store.number(name, "conditionals"), f"conditionals[{name!r}]"
        if not isinstance(entry, tuple | list) or len(entry) != 2:
            raise TypeError(f"{argument} must be a pair, (parents, table)")
        parents = building.in_order(entry[0], f"the parents in {argument}", "a list of names")
        parents_of[child] = store.numbered(parents, argument)
        scope = [store.names[variable] for variable in (*parents_of[child], child)]
        if len(set(scope)) < len(scope):
            raise ValueError(f"{argument} names a variable twice, or its own as a parent")
        given = {argument: entry[1]}
        building.add_factors(store, [scope], given, many=False)
        totals = np.exp(store.blocks[-1].values[0]).sum(axis=-1)
        rule = "the last axis is the variable's own, and must sum to 1"
        checks.refuse_where(abs(totals - 1) > _SUM_TOLERANCE, totals, f"a sum in {argument}", rule)
    for variable, name in enumerate(store.names):
        if variable not in parents_of:
            raise ValueError(f"conditionals lacks the variable {name!r}")
    try:
        graphlib.TopologicalSorter(parents_of).prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(repr(store.names[variable]) for variable in error.args[1])
        raise ValueError(f"the parents in conditionals form a cycle: {cycle}") from None


def _add_block(store: Store, scopes: Array, logs: Array, forbidden: Array, name: str) -> None:
    if len(scopes):
        if not ((abs(logs) <= LARGEST_LOG) | (forbidden & (logs < 0))).all():
            raise ValueError(f"{name} pass ±{LARGEST_LOG:g}: scale them down")
        store.blocks.append(FactorBlock(scopes.astype(np.int64, copy=False), logs))


def _check_item(item: Any, batch: tuple[int, ...]) -> tuple[int, ...]:
    if item is None and math.prod(batch) == 1:
        return (0,) * len(batch)
    index = item if isinstance(item, tuple) else () if item is None else (item,)
    if len(index) != len(batch):
        raise ValueError(
            f"item must pick one model from the batch, whose shape is {batch}, but is {item!r}"
        )
    return tuple(
        checks.whole_number(place, "item", 0, size - 1)
        for place, size in zip(index, batch, strict=True)
    )
