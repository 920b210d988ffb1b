"""The factor graph model."""

import os
from collections.abc import Hashable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.public_calls import public_methods
from latticemrf.chain.model import Chain
from latticemrf.graphs import building, conversions, structure
from latticemrf.graphs.exact import exact, exact_map
from latticemrf.graphs.gibbs.solver import gibbs
from latticemrf.graphs.loopy import propagation
from latticemrf.graphs.marginals import marginals
from latticemrf.graphs.results import GraphLabeling, GraphMarginals
from latticemrf.graphs.store import FREE, Evidence, Store
from latticemrf.graphs.uai import loading, writing
from latticemrf.grid.call import Callback
from latticemrf.grid.marginals.junction_tree.planning import DEFAULT_MEMORY
from latticemrf.grid.marginals.options import check_options
from latticemrf.grid.model import GridMRF


@public_methods
class FactorGraph:
    """Discrete variables, and factors that give a potential to each joint state of a few of them::

        P(x) = prod_f potential_f(x_f) / Z

    The graph keeps its own float64 copy of the tables, on the host. Results are NumPy arrays,
    unless a table was a CuPy or torch array: then they are of that kind, on its device.

    Parameters
    ----------
    variables : dict, optional
        Each variable's states by its name, as for `add_variable`.

    References
    ----------
    Kschischang, Frey and Loeliger, "Factor graphs and the sum-product algorithm", IEEE Transactions
    on Information Theory, 2001.

    Examples
    --------
    >>> from latticemrf.graphs import FactorGraph
    >>> graph = FactorGraph({"rain": 2, "season": ["dry", "wet"]})
    >>> graph.add_factor(["rain", "season"], [[9, 4], [1, 6]])
    >>> graph.exact(evidence={"season": "wet"})["rain"].round(2).tolist()
    [0.4, 0.6]
    >>> graph.exact_map().states
    {'rain': 0, 'season': 'dry'}
    """

    def __init__(self, variables: Mapping[Any, int | Iterable[Hashable]] | None = None) -> None:
        if not isinstance(variables, Mapping | None):
            raise TypeError(f"variables must be a dict of states, not {type(variables).__name__}")
        self._store = Store()
        for name, states in (variables or {}).items():
            self.add_variable(name, states)

    @classmethod
    def from_grid(
        cls, mrf: GridMRF, *, temperature: float = 1.0, item: int | tuple[int, ...] | None = None
    ) -> "FactorGraph":
        """Convert a grid, with potentials ``exp(-cost / temperature)``.

        Parameters
        ----------
        mrf : GridMRF
        temperature : float
        item : int or tuple of int, optional
            Which model of a batch.

        Returns
        -------
        FactorGraph
            Its variables are named ``(row, column)``, and come row by row.
        """
        graph = cls()
        conversions.add_grid(graph._store, mrf, temperature, item)
        return graph

    @classmethod
    def from_chain(cls, chain: Chain, *, item: int | None = None) -> "FactorGraph":
        """Convert a chain, with its scores as log potentials.

        Parameters
        ----------
        chain : Chain
        item : int, optional
            Which sequence of a batch.

        Returns
        -------
        FactorGraph
            Its variables are the kept tokens, named by their positions.
        """
        graph = cls()
        conversions.add_chain(graph._store, chain, item)
        return graph

    @classmethod
    def from_bayesian_network(
        cls,
        variables: Mapping[Any, int | Iterable[Hashable]],
        conditionals: Mapping[Any, tuple[Iterable[Hashable], ArrayLike]],
    ) -> "FactorGraph":
        """Moralise a Bayesian network: ``P(x) = prod_i P(x_i | parents of i)``.

        Parameters
        ----------
        variables : dict
            As for `FactorGraph`.
        conditionals : dict
            ``(parents, table)`` for every variable. The table has an axis for each parent, and
            a last one for the variable, along which it sums to 1 within 0.001.

        Returns
        -------
        FactorGraph
            Its ``exact().log_partition`` is the log probability of the evidence.
        """
        graph = cls(variables)
        conversions.add_bayesian_network(graph._store, conditionals)
        return graph

    @classmethod
    def from_uai(
        cls, path: str | os.PathLike[str], evidence: str | os.PathLike[str] | None = None
    ) -> "FactorGraph":
        """Read a MARKOV or BAYES file of the UAI competitions. The variables are 0 to n - 1.

        Parameters
        ----------
        path : str or path-like
        evidence : str or path-like, optional
            A file of one sample, which becomes `evidence`: ``count variable state ...``, or the
            same after a 1 that counts the samples. No file is read unless it is named here,
            not even a ``.evid`` beside the model.

        Raises
        ------
        OSError
            If a file cannot be opened.
        ValueError
            If it is cut short or malformed. The message gives the line and what was expected.
        """
        graph = cls()
        loading.load(graph._store, path, evidence)
        return graph

    @property
    def variables(self) -> tuple[Any, ...]:
        """The variables' names, in the order of every result."""
        return self._store.derived("names", lambda: tuple(self._store.names))

    @property
    def n_factors(self) -> int:
        """The number of factors."""
        return sum(len(block.scopes) for block in self._store.blocks)

    @property
    def weights(self) -> ArrayLike | None:
        """A copy of the ``(K,)`` weights that all features share. Assign to change them.

        They start as zeros, and are None until they are set or a factor has features. A NumPy
        copy is read-only, since a change to it would not reach the graph.
        """
        if self._store.weights is None:
            return None
        weights = self._store.origin.give_back(self._store.weights.copy())
        if isinstance(weights, np.ndarray):
            weights.flags.writeable = False
        return weights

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

    def marginals(
        self,
        *,
        evidence: Evidence | None = None,
        method: str = "auto",
        n_sweeps: int | None = None,
        n_chains: int | None = None,
        tol: float = 0.02,
        rng: Any = None,
        progress: bool = False,
        backend: str | None = None,
    ) -> GraphMarginals:
        """Return ``P(x_i = a | evidence)`` and its standard error, by the method that suits.

        A graph whose junction tree takes a few seconds is solved exactly. Any other is sampled by
        independent chains from ordered and disordered starts, with parallel tempering if the
        couplings are strong. Zeros are softened at high temperatures, so that chains can cross
        them, and only the samples that no zero forbids are counted.

        Parameters
        ----------
        evidence : dict, optional
            ``{name: state}``, which adds to the graph's own evidence and overrides it.
        method, n_sweeps, n_chains, tol, rng, progress
            As for `latticemrf.marginals`.
        backend : {"cuda", "numba", "numpy"}, optional
            A graph is sampled on the CPU, so ``"cuda"`` takes only those that are solved exactly.

        Returns
        -------
        GraphMarginals
            With `standard_error`. `log_partition` is exact, or None if the graph was sampled.

        Raises
        ------
        ValueError
            If the evidence is impossible, or a chain finds no assignment that the zeros allow.

        References
        ----------
        Hukushima and Nemoto, "Exchange Monte Carlo method and application to spin glass
        simulations", Journal of the Physical Society of Japan 65(6), 1996.

        Examples
        --------
        >>> graph = FactorGraph({"rain": 2, "season": ["dry", "wet"]})
        >>> graph.add_factor(["rain", "season"], [[9, 4], [1, 6]])
        >>> graph.marginals(rng=0)["rain"].round(2)
        array([0.65, 0.35])
        """
        options = check_options(method, n_sweeps, n_chains, tol, rng, progress)
        return marginals(self._store, evidence, options, backend)

    def exact(
        self,
        *,
        evidence: Evidence | None = None,
        max_memory: float = DEFAULT_MEMORY,
        backend: str | None = None,
    ) -> GraphMarginals:
        """Return every variable's marginal and log Z, by a junction tree.

        For n variables of L states and a treewidth of w, time and memory grow as n L^(w + 1).

        Parameters
        ----------
        evidence : dict, optional
            ``{name: state}``, which adds to the graph's own evidence and overrides it.
        max_memory : float
            The most bytes that the tree's tables and messages may take.
        backend : {"cuda", "numba", "numpy"}, optional
            Where to work. ``"numba"`` runs the same array operations as ``"numpy"``.

        Returns
        -------
        GraphMarginals

        Raises
        ------
        MemoryError
            Before any table is built, if they would pass `max_memory`. It gives the treewidth.
        ValueError
            If no assignment that agrees with the evidence has a potential above 0.

        References
        ----------
        Lauritzen and Spiegelhalter, "Local computations with probabilities on graphical structures
        and their application to expert systems", Journal of the Royal Statistical Society B, 1988.
        """
        return exact(self._store, evidence, max_memory, backend)

    def exact_map(
        self,
        *,
        evidence: Evidence | None = None,
        max_memory: float = DEFAULT_MEMORY,
        backend: str | None = None,
    ) -> GraphLabeling:
        """Return the likeliest joint state, ``argmax_x P(x | evidence)``, by a junction tree.

        Parameters
        ----------
        evidence, max_memory, backend
            As for `exact`, whose cost and errors it shares.

        Returns
        -------
        GraphLabeling

        References
        ----------
        Dawid, "Applications of a general propagation algorithm for probabilistic expert systems",
        Statistics and Computing, 1992.
        """
        return exact_map(self._store, evidence, max_memory, backend)

    def sum_product(
        self,
        *,
        evidence: Evidence | None = None,
        init: Evidence | None = None,
        damping: float | None = None,
        max_iter: int = 100,
        tol: float = 1e-4,
        callback: Callback | None = None,
        progress: bool = False,
        backend: str | None = None,
    ) -> GraphMarginals:
        """Find the marginals by belief propagation: exactly on a forest, and else approximately.

        In an iteration every factor f sends each of its variables i::

            m_fi(x_i) ∝ sum_(x_f given x_i) potential_f(x_f) prod_(j != i) prod_(g != f) m_gj(x_j)

        If the evidence leaves no loop, one pass to the roots and one back give the exact answer,
        in linear time. They count as one iteration. A `damping` above 0, or ``tol=0``, asks for
        the iterations instead.

        Parameters
        ----------
        evidence : dict, optional
            ``{name: state}``, on top of the graph's own. If the messages prove it impossible,
            that is an error. On a graph with loops they may fail to.
        init : dict, optional
            ``{name: state}`` for every variable that is not observed. The first messages are
            those that variables held at these states would send. The default is uniform ones.
        damping : float, optional
            The share, from 0 to below 1, of the old log message that is kept. The default is 0.3
            if a table of several variables has an entry under a thousandth of its largest, and
            else 0. Try 0.5 if the messages oscillate.
        max_iter : int
            The most iterations to run.
        tol : float
            The messages have converged when all further iterations together would change no
            probability by more than this, at the rate at which the changes are shrinking.
            0 runs exactly `max_iter` iterations.
        callback : callable, optional
            Called as ``callback(n_iter, labels)`` after each iteration. Returning True stops.
        progress : bool
            Whether to draw a progress bar.
        backend : {"cuda", "numba", "numpy"}, optional
            The last two run the same NumPy code.

        Returns
        -------
        GraphMarginals
            `log_partition` is Bethe's estimate, which is exact on a forest. It is None if a factor
            and one of its variables still differ on a probability by more than 0.01.

        References
        ----------
        Kschischang, Frey and Loeliger, "Factor graphs and the sum-product algorithm", IEEE
        Transactions on Information Theory, 2001.

        Yedidia, Freeman and Weiss, "Constructing free-energy approximations and generalized belief
        propagation algorithms", IEEE Transactions on Information Theory, 2005.

        Examples
        --------
        >>> graph = FactorGraph({"rain": 2, "season": ["dry", "wet"]})
        >>> graph.add_factor(["rain", "season"], [[9, 4], [1, 6]])
        >>> graph.sum_product()["rain"].round(2)
        array([0.65, 0.35])
        """
        options = init, damping, max_iter, tol, callback, progress, backend
        return propagation.sum_product(self._store, evidence, *options)

    def max_product(
        self,
        *,
        evidence: Evidence | None = None,
        init: Evidence | None = None,
        damping: float = 0.0,
        max_iter: int = 100,
        tol: float = 1e-9,
        callback: Callback | None = None,
        progress: bool = False,
        backend: str | None = None,
    ) -> GraphLabeling:
        """Look for the likeliest assignment by loopy belief propagation.

        The messages are those of `sum_product`, with a maximum for the sum. If the evidence
        leaves no loop, its two passes give a best assignment, ties included. Otherwise variables
        are decoded breadth first, each given those before it.

        Parameters
        ----------
        evidence, init, damping, max_iter, callback, progress, backend
            As for `sum_product`. The result is never worse than `init`.
        tol : float
            Stop when the messages move no log belief by more than this. Where the log
            potentials of every factor lie within less than 1, it is a share of the widest range.

        Returns
        -------
        GraphLabeling
            The best assignment seen. It never has potential 0: if no other can be found,
            that is a ValueError.

        References
        ----------
        Weiss and Freeman, "On the optimality of solutions of the max-product belief-propagation
        algorithm in arbitrary graphs", IEEE Transactions on Information Theory, 2001.
        """
        options = init, damping, max_iter, tol, callback, progress, backend
        return propagation.max_product(self._store, evidence, *options)

    def gibbs(
        self,
        *,
        evidence: Evidence | None = None,
        n_sweeps: int = 1000,
        burn_in: int = 100,
        init: Evidence | None = None,
        rng: Any = None,
        callback: Callback | None = None,
        progress: bool = False,
        backend: str | None = None,
    ) -> GraphMarginals:
        """Estimate ``P(x_i = a)`` as ``sum_t [x_i(t) == a] / n_sweeps`` over Gibbs sweeps t.

        Strongly coupled variables, such as those of logic gates or a pedigree, form blocks. A sweep
        redraws each block, and each other variable, exactly from its distribution given the rest.
        If a block is a whole connected component, its samples are independent.

        Parameters
        ----------
        n_sweeps : int
            The number of sweeps kept.
        burn_in : int
            The number of sweeps discarded before those.
        init : dict, optional
            ``{name: state}`` for every variable that is not observed. The default is a random
            assignment that no zero forbids. If none can be found, that is a ValueError.
        rng : int, numpy.random.Generator or None
            A seed or a generator, as for `numpy.random.default_rng`.
        callback : callable, optional
            Called as ``callback(n_iter, labels)`` after each sweep kept, with that sample's
            ``(n,)`` state indices. Returning True stops.
        evidence, progress, backend
            As for `sum_product`.

        Returns
        -------
        GraphMarginals
            `n_iter` counts the sweeps kept. `log_partition` is None and `converged` is False.

        Raises
        ------
        ValueError
            If deterministic or nearly deterministic tables would hold the chain near its start,
            and their variables are too entangled for a block.

        References
        ----------
        Geman and Geman, "Stochastic relaxation, Gibbs distributions, and the Bayesian restoration
        of images", IEEE TPAMI, 1984.
        """
        options = n_sweeps, burn_in, init, rng, callback, progress, backend
        return gibbs(self._store, evidence, *options)

    def markov_blanket(self, name: Hashable) -> set[Any]:
        """Return the variables that share a factor with one, and so shield it from the rest."""
        return structure.markov_blanket(self._store, name)

    def separated(self, a: Any, b: Any, given: Any = frozenset()) -> bool:
        """Tell whether every path from `a` to `b` meets `given`.

        If so, they are independent given those variables, whatever the tables hold. The graph's
        evidence plays no part.

        Parameters
        ----------
        a, b, given : a name, or a list or set of names
        """
        return structure.separated(self._store, a, b, given)

    def maximal_cliques(self) -> list[set[Any]]:
        """Return each set of mutual neighbours that no other variable could join."""
        return structure.maximal_cliques(self._store)

    def to_networkx(self) -> Any:
        """Return a `networkx.Graph` that joins variables that share a factor.

        Its nodes are the names, each with the attribute ``"states"``.
        """
        return structure.to_networkx(self._store)

    def to_uai(
        self,
        path: str | os.PathLike[str],
        evidence: str | os.PathLike[str] | None = None,
        *,
        bayes: bool = False,
    ) -> None:
        """Write a file of the UAI competitions, whole or not at all.

        The format has no names or features: variables and states are numbered in order, and
        tables are written at the present weights. Tables that were given as potentials come
        back from `from_uai` bit for bit, and the others to within a rounding of the potential.

        Parameters
        ----------
        path : str or path-like
        evidence : str or path-like, optional
            Where to write the graph's evidence. Without it the evidence is not written.
        bayes : bool
            Whether to write BAYES instead of MARKOV. The factors must then form a Bayesian
            network: each is the distribution of its last variable given the others.

        Warns
        -----
        RuntimeWarning
            If a potential is beyond the range of a double. It is written with its true
            exponent, which `from_uai` reads and other programs may not.
        """
        writing.save(self._store, path, evidence, bayes)

    def __copy__(self) -> Self:
        """Return a graph that can change independently of this one. No table is copied."""
        other = type(self).__new__(type(self))
        vars(other).update(vars(self), _store=self._store.copy())
        return other

    def __repr__(self) -> str:
        return f"FactorGraph(n_variables={len(self._store.names)}, n_factors={self.n_factors})"
