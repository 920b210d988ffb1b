"""`graph_cut` on a graph, or with label costs."""

import math
from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.memory import require_memory
from latticemrf.grid.call import Call, Loop, Outcome, relative
from latticemrf.grid.graph_cut.binary_cut import NotSubmodularError, bound_after_rounding
from latticemrf.grid.graph_cut.expansion import Expansion
from latticemrf.grid.graph_cut.reference import coupling
from latticemrf.grid.irregular.call import GraphCall, host_backend
from latticemrf.grid.irregular.from_grid import graph_of
from latticemrf.grid.irregular.moves import GraphMoves
from latticemrf.grid.irregular.terms import GraphTerms
from latticemrf.grid.results import Labeling
from latticemrf.grid.terms import Terms


def cut_graph(
    terms: GraphTerms | Terms,
    kind: str,
    label_costs: ArrayLike | None,
    init: ArrayLike | None,
    backend: str | None,
    **loop_options: Any,
) -> Labeling:
    """Solve each item by moves of a `kind`. `loop_options` are those of `Loop.iterate`."""
    chosen = host_backend(backend, "a graph" if label_costs is None else "label_costs")
    label_costs = None if label_costs is None else _check_label_costs(label_costs, terms.n_labels)
    with chosen.activate():
        call = GraphCall(terms, chosen) if isinstance(terms, GraphTerms) else Call(terms, chosen)
        starts = [None] * math.prod(call.batch_shape) if init is None else call.initial_labels(init)
        searches = []
        for item, start in zip(np.ndindex(call.batch_shape), starts, strict=True):
            graph = terms if isinstance(terms, GraphTerms) else graph_of(terms, item)
            if kind == "expansion" and label_costs is None:  # each label's flow is kept
                n_bytes = 4 * len(graph.edges) * graph.n_labels
                require_memory(np, n_bytes, f"expanding {graph.n_labels:,} labels on this graph")
            moves = GraphMoves(graph, chosen, label_costs)
            searches.append(Expansion(moves, None if start is None else start.reshape(1, -1)))

        def labels() -> Array:
            return np.concatenate([search.labels for search in searches]).reshape(-1, *call.sides)

        def iteration(n_iter: int, check: bool) -> Array | None:
            changes = [_sweep(search, kind) for search in searches]
            return np.concatenate(changes) if loop_options["tol"] or check else None

        def cut_once(n_iter: int, check: bool) -> None:
            errors.extend(_minimise_exactly(search, call.sides) for search in searches)

        errors: list[Array] = []
        if terms.n_labels == 2:
            loop_options.update(max_iter=1, tol=None)
            call.iterate(cut_once, labels, **loop_options)
            outcome = Outcome(1, np.ones(len(searches), bool))
        else:
            outcome = call.iterate(iteration, labels, **loop_options)
        energy = np.concatenate([search.moves.energy(search.labels) for search in searches])
        bound = bound_after_rounding(np.concatenate(errors), energy) if errors else None
        return _result(call, labels(), energy, bound, outcome)


def _sweep(search: Expansion, kind: str) -> Array:
    """Try every move once, and return the relative fall in energy."""
    moves: Any = search.moves
    gains = search.sweep(kind)
    # Large label costs would make every other gain look negligible.
    return relative(gains, search.excess - moves.paid_for_labels(search.labels).sum())


def _result(
    loop: Loop, labels: Array, energy: Array, bound: Array | None, outcome: Outcome
) -> Labeling:
    return Labeling(
        labels=loop.give_back(labels),
        energy=loop.give_back(energy),
        lower_bound=None if bound is None else loop.give_back(bound),
        **loop.report(outcome),
    )


def _minimise_exactly(search: Expansion, sides: tuple[int, ...]) -> Array:
    """Leave the minimum of a two-label model in `search`, and return how far it may be off."""
    moves: Any = search.moves
    largest, overstated = _check_couplings(moves.terms, sides)
    switched, rounding = moves.cut(moves.constant(0), moves.constant(1), np.array([largest]))
    # The cut may use both labels. If not using one is cheaper, a constant labeling is the best.
    constants = [] if moves.label_costs is None else [moves.constant(0), moves.constant(1)]
    best = switched.astype(np.int32)
    for rival in (*constants, search.labels):
        # Unlike a difference of energies, a gain is not lost beside a huge cost that both pay.
        gain = moves.gains(best, rival, rival != best)[0]
        if gain > 0 or (gain == 0 and not rival.any()):  # a tie goes to the smaller
            best = rival
    search.labels = best
    return rounding + overstated


def _check_couplings(terms: GraphTerms, sides: tuple[int, ...]) -> tuple[float, float]:
    """Return the largest coupling, and the total size of the tolerated negative ones."""
    ends = [terms.pair_costs(np.array(a), np.array(b)) for a in (0, 1) for b in (0, 1)]
    couplings = coupling(*ends)
    # A coupling that was meant to be 0 can be slightly negative, from rounding of the entries.
    allowance = np.finfo(np.float32).eps * sum(abs(end) for end in ends)
    if (index := arrays.first_index(couplings < -allowance)) is not None:
        nodes = terms.edges[index]
        if len(sides) == 1:
            where, cure = f"nodes {tuple(nodes.tolist())}", "Use icm, or FactorGraph"
        else:
            first, second = (tuple(map(int, np.unravel_index(node, sides))) for node in nodes)
            where, cure = f"pixels {first} and {second}", "Use max_product, without label_costs"
        raise NotSubmodularError(
            "graph_cut needs a submodular model, with w * (V(0, 1) + V(1, 0) - V(0, 0) - V(1, 1)) "
            f">= 0, but the edge between {where} prefers unequal labels. {cure}"
        )
    return float(couplings.max(initial=0)), -float(couplings.clip(None, 0).sum())


def _check_label_costs(value: ArrayLike, n_labels: int) -> Array:
    costs = arrays.to_host(arrays.take_in(value, "label_costs")[0]).astype(np.float64)
    if costs.shape not in ((), (n_labels,)):
        raise ValueError(
            f"label_costs must be one number, or {n_labels} with one for each label, "
            f"not of shape {costs.shape}"
        )
    is_bad = ~(np.isfinite(costs) & (costs >= 0))
    checks.refuse_where(is_bad, costs, "label_costs", "it must be finite and at least 0")
    costs = np.broadcast_to(costs, n_labels)
    if math.isinf(sum(costs.tolist())):
        raise ValueError("the sum of label_costs overflows float64: scale the costs down")
    return costs
