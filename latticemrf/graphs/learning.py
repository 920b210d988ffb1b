"""Learn the weights that log-linear factors share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.blas import one_blas_thread
from latticemrf.backends.lbfgs import Point, descend, dot
from latticemrf.backends.progress import progress_bar
from latticemrf.backends.public_calls import public, warn
from latticemrf.backends.selection import choose_backend
from latticemrf.graphs.coordinates import WhitenedCoordinates
from latticemrf.graphs.factor_graph import FactorGraph
from latticemrf.graphs.likelihood import GraphLikelihood
from latticemrf.graphs.store import FREE, Evidence, Store
from latticemrf.grid.call import check_stopping
from latticemrf.grid.marginals.junction_tree.planning import DEFAULT_MEMORY

# The change in the loss that rounding can hide, for each variable of each example.
_NOISE = 1e-14


@public
def learn_weights(
    graphs: FactorGraph | Iterable[FactorGraph],
    states: Iterable[Evidence],
    *,
    c2: float = 1.0,
    init: ArrayLike | None = None,
    max_iter: int = 1000,
    tol: float = 1e-6,
    max_memory: float = DEFAULT_MEMORY,
    progress: bool = False,
    backend: str | None = None,
) -> ArrayLike:
    """Learn the weights of the graphs' features by exact conditional likelihood.

    L-BFGS minimises::

        -sum_i log P(states[i] | evidence of graphs[i]) + c2 |weights|^2

    Factors given as tables stay as they are. The graphs are not changed, and their own weights
    play no part.

    Parameters
    ----------
    graphs : FactorGraph or list of FactorGraph
        One graph for all examples, or one for each. They may differ in everything but K, the
        number of features.
    states : list of dict
        ``{name: state}`` for each example. A variable that is left out is hidden, and is summed
        out. The loss may then have several minima, and `init` decides which is found.
    c2 : float
        The weight of the L2 penalty, at least 0.
    init : array_like of shape (K,), optional
        Where to start. The default is zeros. With hidden variables it is a fixed point near
        them, since at zeros nothing would tell the hidden states apart.
    max_iter : int
        The most iterations to run.
    tol : float
        Stop once the loss changes by less than this share of itself in 10 iterations. With 0,
        run to `max_iter` or until no step helps.
    max_memory : float
        The most bytes that a junction tree may take, as for `FactorGraph.exact`.
    progress : bool
        Whether to draw a progress bar.
    backend : {"cuda", "numba", "numpy"}, optional
        Where inference on the junction trees runs.

    Returns
    -------
    float64 array of shape (K,)
        The weights, to be assigned to `FactorGraph.weights`.

    Raises
    ------
    MemoryError
        Before any learning, if a graph is too wide for `max_memory`.
    ValueError
        If an example has probability 0, or contradicts its graph's evidence.

    Warns
    -----
    ConvergenceWarning
        If learning stops before it meets `tol`.

    References
    ----------
    Sutton and McCallum, "An introduction to conditional random fields", Foundations and Trends in
    Machine Learning, 2012.

    Liu and Nocedal, "On the limited memory BFGS method for large scale optimization", Mathematical
    Programming, 1989.

    Examples
    --------
    >>> from latticemrf.graphs import FactorGraph, learn_weights
    >>> coin = FactorGraph({"side": ["tails", "heads"]})
    >>> coin.add_factor(["side"], features=[[0], [1]])
    >>> coin.weights = learn_weights(coin, [{"side": "heads"}] * 3 + [{"side": "tails"}], c2=0)
    >>> coin.exact()["side"].round(2).tolist()
    [0.25, 0.75]
    """
    if (c2 := checks.real_number(c2, "c2")) < 0:
        raise ValueError(f"c2 must be at least 0, not {c2}")
    max_iter, tol = check_stopping(max_iter, tol)
    max_memory = checks.positive_number(max_memory, "max_memory")
    progress = checks.flag(progress, "progress")
    stores, known = _read_examples(graphs, states)
    n_weights = _count_weights(stores)
    init = None if init is None else _check_init(init, n_weights)
    origin = next((store.origin for store in stores if store.origin != Origin()), Origin())

    likelihood = GraphLikelihood(stores, known, n_weights, max_memory)
    chosen = choose_backend(backend, origin, likelihood.clique_size)
    with chosen.activate(), one_blas_thread():
        coordinates = WhitenedCoordinates(likelihood.features, likelihood.shares, c2)
        if init is None:
            has_hidden = any((each == FREE).any() for each in known)
            init = coordinates.near_zero() if has_hidden else np.zeros(n_weights)

        def evaluate(position: Array) -> Point:
            weights = init + coordinates.weights(position)
            loss, gradient = likelihood.evaluate(weights, chosen)
            loss += dot(c2 * weights, weights)
            return Point(position, loss, coordinates.gradient(gradient + 2 * c2 * weights))

        n_variables = sum(map(len, known))
        position = _minimise(evaluate, np.zeros(n_weights), n_variables, max_iter, tol, progress)
        return origin.give_back(init + coordinates.weights(position))


def _minimise(
    evaluate: Callable[[Array], Point],
    start: Array,
    n_variables: int,
    max_iter: int,
    tol: float,
    progress: bool,
) -> Array:
    # A huge loss changes by a tiny share even on a steep slope, so the gradient must be small too.
    steepest = 100 * max(tol, _NOISE) * n_variables
    iterates = descend(evaluate, start, tol, _NOISE * n_variables)
    with progress_bar("learn_weights", max_iter, progress) as advance:
        for n_iter, (point, is_level) in enumerate(iterates):
            if is_level and dot(point.gradient, point.gradient) <= steepest:
                return point.position
            if n_iter == max_iter:
                break
            advance()
    if tol:
        from sklearn.exceptions import ConvergenceWarning  # slow to import

        cause = f"at max_iter={n_iter}: raise it"
        if n_iter < max_iter:
            cause = f"as no step lowers the loss of {point.loss:.3g}: check init and the tables"
        message = f"learn_weights stopped short of tol={tol:g} {cause}"
        warn(message, ConvergenceWarning)
    return point.position


def _read_examples(graphs: Any, states: Any) -> tuple[list[Store], list[Array]]:
    """Return each example's graph, and its variables' states with the graph's evidence."""
    if isinstance(states, Mapping | str) or not isinstance(states, Iterable):
        raise TypeError(f"states must be a list of dicts, not {type(states).__name__}")
    if not (states := list(states)):
        raise ValueError("states has no examples")
    graphs = list(graphs) if isinstance(graphs, Iterable) else [graphs] * len(states)
    if len(graphs) != len(states):
        raise ValueError(f"there are {len(graphs)} graphs, but states has {len(states)} examples")
    stores, known, n_targets = [], [], 0
    for index, (graph, example) in enumerate(zip(graphs, states, strict=True)):
        if not isinstance(graph, FactorGraph):
            raise TypeError(f"graphs[{index}] must be a FactorGraph, not {type(graph).__name__}")
        store = graph._store
        given, observed = store.assignment(example, f"states[{index}]"), store.observed()
        for variable, state in store.evidence.items():
            if given.get(variable, state) != state:
                name = store.names[variable]
                raise ValueError(f"states[{index}][{name!r}] contradicts the graph's evidence")
        observed[list(given)] = list(given.values())
        stores.append(store)
        known.append(observed)
        n_targets += len(given.keys() - store.evidence.keys())
    if not n_targets:
        raise ValueError("states gives nothing beyond the graphs' evidence, which is not predicted")
    return stores, known


def _count_weights(stores: list[Store]) -> int:
    first_with: dict[int, int] = {}
    for index, store in enumerate(stores):
        if store.weights is not None:
            first_with.setdefault(len(store.weights), index)
    if len(first_with) > 1:
        found = ", and ".join(f"graphs[{index}] has {count}" for count, index in first_with.items())
        raise ValueError(f"the graphs must share their weights, but {found}")
    if not any(block.has_features for store in set(stores) for block in store.blocks):
        raise ValueError("no factor has features, so there are no weights to learn")
    return next(iter(first_with))


def _check_init(init: ArrayLike, n_weights: int) -> Array:
    weights = arrays.to_host(arrays.take_in(init, "init")[0]).astype(np.float64)
    if weights.shape != (n_weights,):
        raise ValueError(f"init must have shape {(n_weights,)}, not {weights.shape}")
    checks.require_finite(weights, "init")
    return weights
