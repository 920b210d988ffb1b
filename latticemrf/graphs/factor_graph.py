"""The factor graph model."""

from collections.abc import Hashable, Iterable, Mapping
from types import MappingProxyType
from typing import Any

from latticemrf.backends.arrays import ArrayLike
from latticemrf.graphs import building
from latticemrf.graphs.store import FREE, Evidence, Store


class FactorGraph:
    """Discrete variables, and factors that give each joint state of a few a potential::

        P(x) = prod_f potential_f(x_f) / Z

    The graph keeps its own float64 copy of the tables, on the host. Results are NumPy arrays,
    unless a table was a CuPy or torch array: then they are of that kind, on its device.

    Parameters
    ----------
    variables : dict, optional
        Each variable's states by its name, as for `add_variable`.

    Examples
    --------
    >>> from latticemrf.graphs import FactorGraph
    >>> graph = FactorGraph({"rain": 2, "season": ["dry", "wet"]})
    >>> graph.add_factor(["rain", "season"], [[9, 4], [1, 6]])
    >>> graph
    FactorGraph(n_variables=2, n_factors=1)
    """

    def __init__(self, variables: Mapping[Any, int | Iterable[Hashable]] | None = None) -> None:
        if not isinstance(variables, Mapping | None):
            raise TypeError(f"variables must be a dict of states, not {type(variables).__name__}")
        self._store = Store()
        for name, states in (variables or {}).items():
            self.add_variable(name, states)

    @property
    def variables(self) -> tuple[Any, ...]:
        """The variables' names, in the order of every result."""
        return tuple(self._store.names)

    @property
    def n_factors(self) -> int:
        """The number of factors."""
        return sum(len(block.scopes) for block in self._store.blocks)

    @property
    def weights(self) -> ArrayLike | None:
        """A copy of the ``(K,)`` weights that all features share. Assign to change them.

        They start as zeros, and are None until they are set or a factor has features.
        """
        weights = self._store.weights
        return None if weights is None else self._store.origin.give_back(weights.copy())

    @weights.setter
    def weights(self, weights: ArrayLike) -> None:
        building.set_weights(self._store, weights)

    @property
    def evidence(self) -> Evidence:
        """The observed states, ``{name: state}``, that every query uses. Assign to change them."""
        names, states = self._store.names, self._store.states
        return MappingProxyType({names[v]: states[v][s] for v, s in self._store.evidence.items()})

    @evidence.setter
    def evidence(self, evidence: Evidence) -> None:
        self._store.evidence = self._store.assignment(evidence, "evidence")

    def states(self, name: Hashable) -> tuple[Any, ...]:
        """Return a variable's states, in the order of its axis in tables and results."""
        return tuple(self._store.states[self._store.number(name, "name")])

    def add_variable(self, name: Hashable, states: int | Iterable[Hashable]) -> None:
        """Add a variable.

        Parameters
        ----------
        name : hashable
        states : int or list of hashable
            The states' names, or their number L, which names them 0 to L - 1.
        """
        building.add_variable(self._store, name, states)

    def add_factor(
        self,
        scope: Iterable[Hashable],
        table: ArrayLike | None = None,
        *,
        log_table: ArrayLike | None = None,
        features: ArrayLike | None = None,
    ) -> None:
        """Add a factor, given by exactly one of `table`, `log_table` and `features`.

        Parameters
        ----------
        scope : list of names
            Distinct variables, one for each axis. An empty scope makes a constant.
        table : array_like of shape (L_1, ..., L_k)
            Potentials, which are at least 0. A 0 forbids a joint state.
        log_table : array_like of shape (L_1, ..., L_k)
            Their natural logs, with ``-inf`` to forbid.
        features : array_like of shape (L_1, ..., L_k, K)
            The log potentials are ``features @ graph.weights``, at the time of each query.
        """
        given = {"table": table, "log_table": log_table, "features": features}
        building.add_factors(self._store, [scope], given, many=False)

    def add_factors(
        self,
        scopes: Iterable[Iterable[Hashable]],
        tables: ArrayLike | None = None,
        *,
        log_tables: ArrayLike | None = None,
        features: ArrayLike | None = None,
    ) -> None:
        """Add F factors of one shape, much faster than one at a time.

        Parameters
        ----------
        scopes : list of F scopes, or an array of names of shape (F, k)
        tables, log_tables, features : array_like
            As for `add_factor`, for one table that all share, or with a leading axis of F.
        """
        given = {"tables": tables, "log_tables": log_tables, "features": features}
        building.add_factors(self._store, scopes, given, many=True)

    def log_score(self, states: Evidence) -> float:
        """Return ``sum_f log potential_f(x_f)``, which is ``log P(x) + log Z``.

        Parameters
        ----------
        states : dict
            ``{name: state}`` for every variable that the graph's evidence does not give.
        """
        store = self._store
        given = store.evidence | store.assignment(states, "states")
        labels = store.observed()
        labels[list(given)] = list(given.values())
        if (labels == FREE).any():
            raise ValueError(f"states lacks the variable {store.names[labels.argmin()]!r}")
        return store.log_score(labels)

    def __repr__(self) -> str:
        return f"FactorGraph(n_variables={len(self._store.names)}, n_factors={self.n_factors})"
