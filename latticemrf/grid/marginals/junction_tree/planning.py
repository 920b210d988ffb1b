"""Plan exact inference from a graph's structure alone. `propagation` does the sums.

The tree has one clique for each variable that is summed out, numbered in that order. A clique's
axes are in that order too, so its own variable comes first, the rest are the separator, and a
message needs only a reshape to fit the parent. Observed and one-state variables have no axis.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from latticemrf.backends.arrays import Array
from latticemrf.grid.marginals.junction_tree.ordering import find_order

DEFAULT_MEMORY = 4e9
# The state of a variable that is not observed.
FREE = -1


class Alignment(NamedTuple):
    """How the axes of a table over some of a clique's variables line up with the clique's."""

    shape: tuple[int, ...]  # broadcasts to the clique's
    absent: tuple[int, ...]  # the axes that it lacks


class Clique(NamedTuple):
    shape: tuple[int, ...]
    separator: list[int]  # the cliques of its other variables, of which the first is the parent
    factors: list[tuple[int, int, Alignment]]  # a bundle, a row of it, and its alignment
    children: list[tuple[int, Alignment]]


@dataclass(frozen=True, eq=False)
class Bundle:
    """Factors of one block whose axes are sliced at the evidence and permuted in the same way."""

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
    sizes: Array,
    scopes: Sequence[Array],
    observed: Array,
    max_memory: float = DEFAULT_MEMORY,
    search: bool = True,
) -> JunctionTree:
    """Plan for blocks of factors with `scopes`, each ``(F, arity)``, or refuse past the limit.

    Without `search`, the variables are summed out in the order of their numbers.
    """
    fixed = np.where(sizes == 1, 0, observed)
    free = np.flatnonzero(fixed == FREE)
    links = adjacency(scopes, fixed == FREE)
    links = links if len(free) == len(sizes) else links[free][:, free]
    order, separators, width, n_entries, n_bytes = find_order(
        links, sizes[free], max_memory, search
    )
    order = free[order]
    cliques = _join_cliques(separators, sizes[order].tolist())
    step = np.full(len(sizes), -1)
    step[order] = np.arange(len(order))
    bundles: list[Bundle] = []
    for block, scope in enumerate(scopes):
        for bundle, steps in _bundles(block, step[scope], fixed[scope]):
            for row, members in enumerate(steps.tolist() if steps.size else ()):
                home = cliques[members[0]]
                home.factors.append((len(bundles), row, _align(members, home)))
            bundles.append(bundle)
    return JunctionTree(sizes, fixed, order, cliques, bundles, width, n_entries, n_bytes)


def adjacency(scopes: Sequence[Array], kept: Array) -> Any:
    """Return the symmetric CSR matrix that joins the `kept` variables of each scope."""
    pairs = [np.empty((0, 2), np.int64)]
    for block in scopes:
        pairs += [block[:, ends] for ends in itertools.permutations(range(block.shape[1]), 2)]
    first, second = np.concatenate(pairs).T
    both = kept[first] & kept[second]
    ends = first[both], second[both]
    return sparse.csr_array((np.ones(len(ends[0]), bool), ends), shape=(len(kept), len(kept)))


def _join_cliques(separators: list[list[int]], size_at: list[int]) -> list[Clique]:
    cliques = [
        Clique((size, *[size_at[other] for other in separator]), separator, [], [])
        for size, separator in zip(size_at, separators, strict=True)
    ]
    for child, separator in enumerate(separators):
        if separator:
            parent = cliques[separator[0]]
            parent.children.append((child, _align(separator, parent)))
    return cliques


def _align(members: list[int], clique: Clique) -> Alignment:
    """Align a table whose first variable is the clique's own."""
    return _align_axes(clique.shape, *map(clique.separator.index, members[1:]))


@functools.lru_cache(maxsize=256)
def _align_axes(shape: tuple[int, ...], *places: int) -> Alignment:
    absent = tuple(place + 1 for place in range(len(shape) - 1) if place not in places)
    return Alignment(
        (*[1 if axis in absent else size for axis, size in enumerate(shape)], -1), absent
    )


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
