"""Find an order in which to eliminate variables that keeps the tables small.

No one heuristic will do. On an n×n grid a sweep has width n and min-fill about 1.5 n, while on
irregular graphs min-fill is far better. So several are tried, and the cheapest is kept.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from latticemrf.backends.arrays import Array

# An order is given up at a table of this many entries, which no machine holds.
_HOPELESS = 1 << 48
_HOPELESS_WIDTH = 48
# Tables of this mean size take less time than a search for a better order.
_CHEAP_TABLE = 512
# Min-fill starts on this many variables of a large graph.
_FIRST_PROBE = 2048


@dataclass(frozen=True, eq=False)
class Elimination:
    """An order of the variables, and the tables that it leads to. Step i sums out order[i]."""

    order: Array
    separators: list[list[int]]  # the later steps whose variables are in each step's table
    entries: list[int]  # the size of each step's table

    @property
    def width(self) -> int:
        return max(map(len, self.separators), default=0)


def find_order(links: Any, sizes: Array, largest: float) -> Elimination | int:
    """Return the cheapest elimination found, or only a width if every order is hopeless.

    `links` is the symmetric adjacency, and every size is at least 2. The search of a large graph
    ends early if a part of it already needs a table of more than `largest` entries.
    """
    found: list[Elimination] = []
    widths: list[int] = []
    for order in _candidates(links, sizes, largest):
        later = _later_neighbours(links, order)
        elimination = _eliminate(later, order, sizes)
        if elimination is None:
            widths.append(_front_width(later))
            continue
        found.append(elimination)
        adds_no_edge = sum(map(len, elimination.separators)) == later.nnz
        if adds_no_edge or sum(elimination.entries) <= _CHEAP_TABLE * len(sizes):
            break
    return min(found, key=lambda each: sum(each.entries)) if found else min(widths)


def _candidates(links: Any, sizes: Array, largest: float) -> Iterator[Array]:
    n = len(sizes)
    yield np.arange(n)
    sweep = _sweep(links)
    yield sweep[::-1]
    if links.nnz > 2 * _HOPELESS_WIDTH * n:  # a graph of treewidth k has under k n edges
        return
    # Min-fill meets its large tables last, so growing parts show a failure much sooner.
    count = _FIRST_PROBE
    while 2 * count < n:
        part = sweep[:count]
        if _min_fill(links[part][:, part], sizes[part], largest) is None:
            return
        count *= 4
    order = _min_fill(links, sizes, _HOPELESS)
    if order is not None:
        yield order


def _later_neighbours(links: Any, order: Array) -> Any:
    """Return the CSR matrix whose row i has the later steps that are linked to step i."""
    step = np.argsort(order)
    first, second = step.repeat(np.diff(links.indptr)), step[links.indices]
    ahead = first < second
    return sparse.csr_array((links.data[ahead], (first[ahead], second[ahead])), shape=links.shape)


def _eliminate(later: Any, order: Array, sizes: Array) -> Elimination | None:
    size_at, starts = sizes[order].tolist(), later.indptr.tolist()
    inherited: dict[int, set[int]] = {}
    separators, entries = [], []
    for step, size in enumerate(size_at):
        others = inherited.pop(step, set())
        others.update(later.indices[starts[step] : starts[step + 1]].tolist())
        if len(others) > _HOPELESS_WIDTH:
            return None
        separator = sorted(others)
        separators.append(separator)
        entries.append(size * math.prod([size_at[other] for other in separator]))
        if entries[-1] > _HOPELESS:
            return None
        if len(separator) > 1:
            inherited.setdefault(separator[0], set()).update(separator[1:])
    return Elimination(order, separators, entries)


def _front_width(later: Any) -> int:
    """Return the width of the order's path decomposition, which takes no elimination to find."""
    n = later.shape[0]
    joins = np.arange(n)
    np.minimum.at(joins, later.indices, np.arange(n).repeat(np.diff(later.indptr)))
    return int((np.bincount(joins, minlength=n) - 1).cumsum().max())


def _sweep(links: Any) -> Array:
    """Return a Cuthill-McKee order, from a far end of each component.

    SciPy's own sorts each variable's neighbours in quadratic time, and may start in the middle.
    """
    by_degree = np.argsort(np.diff(links.indptr), kind="stable")
    links = links[by_degree][:, by_degree].sorted_indices()
    _, parts = csgraph.connected_components(links, connection="strong")
    n = len(parts)
    order = np.arange(n)[::-1]
    for _ in range(2):
        _, last = np.unique(parts[order[::-1]], return_index=True)
        # One more vertex, linked to every component, lets one search cover them all.
        indices = np.concatenate([links.indices, order[::-1][last]])
        rows = np.ones(len(indices)), indices, np.append(links.indptr, len(indices))
        rooted = sparse.csr_matrix(rows, shape=(n + 1, n + 1))
        order = csgraph.breadth_first_order(rooted, n, return_predecessors=False)[1:]
    return by_degree[order[np.argsort(parts[order], kind="stable")]]


def _min_fill(links: Any, sizes: Array, largest: float) -> Array | None:
    """Always take the variable that adds the fewest edges. Give up past `largest` entries."""
    size_of = sizes.tolist()
    near: list[set[int]] = [set(row) for row in links.tolil().rows]

    def score(variable: int) -> tuple[float, int, int]:
        others = near[variable]
        if len(others) <= _HOPELESS_WIDTH:
            entries = size_of[variable] * math.prod([size_of[other] for other in others])
            if entries <= largest:
                linked = sum([len(others & near[other]) for other in others])
                return len(others) * (len(others) - 1) - linked, entries, variable
        return math.inf, 0, variable

    scores = {variable: score(variable) for variable in range(len(near))}
    heap, order = sorted(scores.values()), []
    while scores:
        fill, _, variable = best = heapq.heappop(heap)
        if scores.get(variable) != best:
            continue
        if fill == math.inf:
            return None
        order.append(variable)
        del scores[variable]
        others = near[variable]
        changed = set(others)
        for first in others:
            near[first].remove(variable)
        for first in others:
            for second in others - near[first] - {first}:
                changed |= near[first] & near[second]
                near[first].add(second)
                near[second].add(first)
        for other in changed:
            scores[other] = score(other)
            heapq.heappush(heap, scores[other])
    return np.array(order, np.int64)
