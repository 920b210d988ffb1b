"""Plan exact inference from a graph's structure alone. `propagation` does the sums.

The tree has one clique for each variable that is summed out, numbered in that order. A clique's
axes are in that order too, so its own variable comes first, the rest are the separator, and a
message needs only a reshape to fit the parent. Observed and one-state variables have no axis.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import TooLargeError
from latticemrf.graphs.ordering import Elimination, find_order
from latticemrf.graphs.store import FREE
from latticemrf.graphs.structure import adjacency

DEFAULT_MEMORY = 4e9
# The pass up keeps tables of at most this size. The pass down builds the others again.
KEPT_ENTRIES = 1 << 10
# The arrays as large as a clique that are alive at once.
_WORKING_TABLES = 3


class Fit(NamedTuple):
    """How a table over some of a clique's variables lies in it."""

    shape: tuple[int, ...]  # broadcasts to the clique's
    absent: tuple[int, ...]  # the axes that it lacks


class Clique(NamedTuple):
    shape: tuple[int, ...]
    separator: list[int]  # the cliques of its other variables, of which the first is the parent
    factors: list[tuple[int, int, Fit]]  # a bundle, a row of it, and its fit
    children: list[tuple[int, Fit]]


@dataclass(frozen=True, eq=False)
class Bundle:
    """Factors of one block whose axes are cut and permuted alike."""

    block: int
    rows: Array
    axes: tuple[int, ...]  # the fixed axes, then the free ones in the tree's order
    states: Array  # (fixed axes, rows)


@dataclass(frozen=True, eq=False)
class JunctionTree:
    """A plan that serves any tables on the same scopes, with the same evidence."""

    sizes: Array
    fixed: Array  # each variable's state, or FREE
    order: Array  # each clique's own variable
    cliques: list[Clique]
    bundles: list[Bundle]
    width: int
    n_entries: int  # in all cliques
    n_bytes: int  # at the peak, for one set of tables


def plan(
    sizes: Array, scopes: Sequence[Array], observed: Array, max_memory: float = DEFAULT_MEMORY
) -> JunctionTree:
    """Plan for blocks of factors with `scopes`, each ``(F, arity)``, or refuse past the limit."""
    fixed = np.where(sizes == 1, 0, observed)
    free = np.flatnonzero(fixed == FREE)
    links = adjacency(scopes, fixed == FREE)
    links = links if len(free) == len(sizes) else links[free][:, free]
    elimination = find_order(links, sizes[free], max_memory / (8 * _WORKING_TABLES))
    if isinstance(elimination, int):
        raise _too_wide(elimination, "far more", max_memory)
    order = free[elimination.order]
    size_at = sizes[order].tolist()
    n_bytes = _peak_bytes(elimination, size_at)
    if n_bytes > max_memory:
        raise _too_wide(elimination.width, f"{n_bytes / 1e9:,.3g} GB, more", max_memory)

    cliques = _join_cliques(elimination.separators, size_at)
    step = np.full(len(sizes), -1)
    step[order] = np.arange(len(order))
    bundles: list[Bundle] = []
    for block, scope in enumerate(scopes):
        for bundle, steps in _bundles(block, step[scope], fixed[scope]):
            for row, members in enumerate(steps.tolist() if steps.size else ()):
                home = cliques[members[0]]
                home.factors.append((len(bundles), row, _fit(members, home)))
            bundles.append(bundle)
    n_entries = sum(elimination.entries)
    return JunctionTree(
        sizes, fixed, order, cliques, bundles, elimination.width, n_entries, n_bytes
    )


def _too_wide(width: int, need: str, max_memory: float) -> TooLargeError:
    return TooLargeError(
        f"the treewidth found is {width:,}, so exact inference needs {need} than max_memory = "
        f"{max_memory / 1e9:.3g} GB. Use sum_product or gibbs for marginals and max_product for "
        "the best states, or observe more variables"
    )


def _peak_bytes(elimination: Elimination, size_at: list[int]) -> int:
    entries = elimination.entries
    messages = sum(count // size for count, size in zip(entries, size_at, strict=True))
    kept = sum(count for count in entries if count <= KEPT_ENTRIES)
    return 8 * (messages + kept + _WORKING_TABLES * max(entries, default=0))


def _join_cliques(separators: list[list[int]], size_at: list[int]) -> list[Clique]:
    cliques = [
        Clique((size, *[size_at[other] for other in separator]), separator, [], [])
        for size, separator in zip(size_at, separators, strict=True)
    ]
    for child, separator in enumerate(separators):
        if separator:
            parent = cliques[separator[0]]
            parent.children.append((child, _fit(separator, parent)))
    return cliques


def _fit(members: list[int], clique: Clique) -> Fit:
    """Fit a table whose first variable is the clique's own."""
    shape, absent = list(clique.shape), []
    for axis, other in enumerate(clique.separator, 1):
        if other not in members:
            shape[axis] = 1
            absent.append(axis)
    return Fit((*shape, -1), tuple(absent))


def _bundles(block: int, steps: Array, states: Array) -> Iterator[tuple[Bundle, Array]]:
    """Split a block into bundles, and give the sorted steps of their free variables."""
    axes = np.argsort(steps, axis=1, kind="stable")
    kinds = np.column_stack([(steps < 0).sum(axis=1), axes])
    by_kind = np.lexsort(kinds.T)
    changes = np.flatnonzero(np.diff(kinds[by_kind], axis=0).any(axis=1))
    for rows in np.split(by_kind, changes + 1):
        n_fixed, *order = kinds[rows[0]].tolist()
        bundle = Bundle(block, rows, tuple(order), states[rows][:, order[:n_fixed]].T)
        yield bundle, steps[rows][:, order[n_fixed:]]
