"""Iterated conditional modes on a graph, in array operations."""

from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.grid.call import relative
from latticemrf.grid.irregular.call import GraphCall, host_backend
from latticemrf.grid.irregular.terms import GraphTerms
from latticemrf.grid.results import Labeling

# A gain below this share of a node's costs may be rounding, and could go round in circles.
_ROUNDING = 2.0**-44


def icm_on_graph(
    terms: GraphTerms, init: ArrayLike | None, backend: str | None, **loop_options: Any
) -> Labeling:
    """Update the nodes colour by colour. `loop_options` are those of `Loop.iterate`."""
    call = GraphCall(terms, host_backend(backend, "a graph"))
    cheapest = terms.unary.argmin(axis=1).astype(np.int32)
    labels = cheapest.copy() if init is None else call.initial_labels(init)[0]
    with call.backend.activate():
        groups = _colour_groups(terms)
        floor = terms.unary_costs(cheapest).sum() + terms.pair_cost_range()[0].sum()

        def iteration(n_iter: int, check: bool) -> Array | None:
            gain = sum(_improve(terms, labels, *group) for group in groups)
            excess = terms.energy(labels[None]) - floor
            return relative(np.array([gain]), excess) if loop_options["tol"] or check else None

        outcome = call.iterate(iteration, lambda: labels[None].copy(), **loop_options)
        energy = call.give_back(terms.energy(labels[None]))
    return Labeling(
        labels=call.give_back(labels[None]), energy=energy, lower_bound=None, **call.report(outcome)
    )


def _colour_groups(terms: GraphTerms) -> list[tuple[Array, Array, Array]]:
    """Return each colour's nodes, the edges that leave them, and the edges that enter them."""
    from scipy import sparse  # both imports are slow

    from latticemrf.backends.colouring import greedy_colours

    ends = np.concatenate([terms.edges, terms.edges[:, ::-1]]).T
    colours = greedy_colours(
        sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (len(terms.unary),) * 2)
    )

    def by_colour(values: Array) -> list[Array]:
        stops = np.bincount(values, minlength=colours.max() + 1).cumsum()
        return np.split(np.argsort(values, kind="stable"), stops[:-1])

    return list(zip(*map(by_colour, (colours, *colours[terms.edges.T])), strict=True))


def _improve(
    terms: GraphTerms, labels: Array, nodes: Array, leaving: Array, entering: Array
) -> float:
    """Give `nodes` their best labels, and return the fall in energy."""
    costs, (tails, heads) = terms.unary[nodes], terms.edges.T
    rows = np.searchsorted(nodes, np.append(tails[leaving], heads[entering]))
    ahead, behind = labels[heads[leaving]], labels[tails[entering]]
    for label in np.arange(terms.n_labels, dtype=np.int32):
        pairs = np.append(
            terms.pair_costs(label, ahead, leaving), terms.pair_costs(behind, label, entering)
        )
        costs[:, label] += np.bincount(rows, pairs, len(nodes))
    best = costs.argmin(axis=1)
    before, after = (costs[np.arange(len(nodes)), chosen] for chosen in (labels[nodes], best))
    is_better = before - after > _ROUNDING * abs(before)
    labels[nodes[is_better]] = best[is_better]
    return float((before - after)[is_better].sum())
