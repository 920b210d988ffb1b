"""Sum-product and max-product: two passes on a forest, and iterations on any other graph."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from latticemrf.backends.arrays import Array, to_host
from latticemrf.graphs.loopy.call import LoopyCall, initial_labels, open_call
from latticemrf.graphs.loopy.decoding import decode
from latticemrf.graphs.loopy.factors import BOTTOM
from latticemrf.graphs.loopy.feasibility import FeasibilitySearch
from latticemrf.graphs.loopy.forest import Forest, is_forest
from latticemrf.graphs.loopy.messages import GraphMessages
from latticemrf.graphs.loopy.model import LoopyModel
from latticemrf.graphs.loopy.stopping import Drift
from latticemrf.graphs.results import GraphLabeling, GraphMarginals, make_labeling, make_marginals
from latticemrf.graphs.store import Evidence, Store
from latticemrf.grid.call import Callback, check_damping, check_stopping

# Undamped messages between deterministic tables tend to swing ever wider, as on most pedigrees.
_STIFF_DAMPING = 0.3
# A table counts as such if its entries differ by a factor of 1,000.
_STIFF = math.log(1000)


def sum_product(
    store: Store,
    evidence: Evidence | None,
    init: Evidence | None,
    damping: float | None,
    max_iter: int,
    tol: float,
    callback: Callback | None,
    progress: bool,
    backend: str | None,
) -> GraphMarginals:
    max_iter, tol = check_stopping(max_iter, tol)
    damping = None if damping is None else check_damping(damping)
    with open_call(store, evidence, backend) as call:
        model = call.model
        start = None if init is None else initial_labels(store, model, init)
        if _takes_two_passes(model, damping, max_iter, tol):
            forest = Forest(model, marginalise=True)
            marginals = forest.probabilities()
            _report_once(
                call, "sum-product", lambda: _likeliest(model, marginals), callback, progress
            )
            return make_marginals(
                store,
                marginals,
                forest.log_total,
                n_iter=1,
                converged=True,
                backend=call.backend.name,
            )
        if damping is None:
            damping = _STIFF_DAMPING if model.stiffness >= _STIFF else 0.0
        messages = GraphMessages(model, call.backend, marginalise=True)
        if start is not None:
            messages.start_at(start)
        drift, counter = Drift(model.stiffness), itertools.count(1)

        def sweep(check: bool) -> float | None:
            n_iter, change = next(counter), messages.sweep(damping, check)
            # Log beliefs that move by d move a probability by at most d / 2.
            return drift.update(n_iter, (change or 0.0) / 2) if check else None

        n_iter, _ = call.iterate(
            "sum-product", sweep, messages.labels, max_iter, tol, callback, progress
        )
        return make_marginals(
            store,
            messages.probabilities(),
            messages.log_partition(),
            n_iter=n_iter,
            converged=drift.remaining <= tol,
            backend=call.backend.name,
        )


def max_product(
    store: Store,
    evidence: Evidence | None,
    init: Evidence | None,
    damping: float,
    max_iter: int,
    tol: float,
    callback: Callback | None,
    progress: bool,
    backend: str | None,
) -> GraphLabeling:
    (max_iter, tol), damping = check_stopping(max_iter, tol), check_damping(damping)
    with open_call(store, evidence, backend) as call:
        model = call.model
        start = None if init is None else initial_labels(store, model, init)
        if _takes_two_passes(model, damping, max_iter, tol):
            best = Forest(model, marginalise=False).best_labels()
            _report_once(call, "max-product", best.copy, callback, progress)
            return make_labeling(store, best, n_iter=1, converged=True, backend=call.backend.name)
        messages = GraphMessages(model, call.backend, marginalise=False)
        if start is None:
            best = to_host(messages.labels())
        else:
            messages.start_at(best := start)
        best_score = model.score(best)

        def sweep(check: bool) -> float | None:
            nonlocal best, best_score
            change = messages.sweep(damping, check)
            if check:  # messages that oscillate may end worse than they were
                labels = to_host(messages.labels())
                if (score := model.score(labels)) > best_score:
                    best, best_score = labels, score
            return change

        tol *= min(1.0, model.spread) or 1.0
        n_iter, converged = call.iterate(
            "max-product", sweep, messages.labels, max_iter, tol, callback, progress
        )
        # Neither rounding nor what the messages have yet to move explains a lead this large.
        margin = 1e-9 * model.spread + tol * len(model.sizes) if converged else -BOTTOM
        decoded = decode(messages, margin)
        if (score := model.score(decoded)) >= best_score:
            best, best_score = decoded, score
        if best_score == -math.inf:
            best = FeasibilitySearch(model).find(
                best, "use exact_map, or more iterations with damping"
            )
        return make_labeling(
            store, best, n_iter=n_iter, converged=converged, backend=call.backend.name
        )


def _takes_two_passes(model: LoopyModel, damping: float | None, max_iter: int, tol: float) -> bool:
    """Damping, or a fixed number of iterations, asks for the iterations themselves."""
    return not damping and max_iter > 0 and tol > 0 and is_forest(model)


def _report_once(
    call: LoopyCall,
    name: str,
    labels: Callable[[], Array],
    callback: Callback | None,
    progress: bool,
) -> None:
    """Show the two passes to the callback and the bar as one iteration."""
    call.iterate(name, lambda _: None, labels, 1, None, callback, progress)


def _likeliest(model: LoopyModel, marginals: Array) -> Array:
    return np.array([each.argmax() for each in np.split(marginals, model.starts[1:])], np.int32)
