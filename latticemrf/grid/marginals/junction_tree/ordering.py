"""Find an order in which to eliminate variables that keeps the tables small.

No one heuristic will do. On an n×n grid a sweep has width n and min-fill about 1.5 n, while on
irregular graphs min-fill is far better. So the given order, a breadth-first sweep and min-fill are
tried, and the cheapest is kept.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.sparse import csgraph

from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import TooLargeError

# The pass up keeps tables of at most this size. The pass down builds the others again.
KEPT_ENTRIES = 1 << 10
# The float64 arrays as large as a clique that are alive at once take this many bytes per entry.
_WORKING_BYTES = 3 * 8
# An order is given up at a table of this many entries, which no machine holds.
_TOO_MANY_ENTRIES = 1 << 48
_TOO_WIDE = 48
# Tables of this mean size take less time than a search for a better order.
_CHEAP_TABLE = 512
# Min-fill starts on this many variables of a large graph.
_FIRST_PROBE = 2048


class Elimination(NamedTuple):
    """An order of the variables, and the tables that it leads to. Step i sums out order[i]."""

    order: Array
    separators: list[list[int]]  # the later steps whose variables are in each step's table
    width: int
    n_entries: int  # in all tables
    n_bytes: int  # at the peak


def find_order(links: Any, sizes: Array, max_memory: float, search: bool = True) -> Elimination:
    """Return the cheapest elimination found within `max_memory`, or refuse.

    `links` is the symmetric adjacency, and every size is at least 2. Without `search`, only
    the given order is tried.
    """
    found: list[Elimination] = []
    refused: list[tuple[float, int]] = []  # log10 of the bytes, and the width
    candidates = _candidates(links, sizes, max_memory / _WORKING_BYTES)
    for order, largest in itertools.islice(candidates, None if search else 1):
        later = _later_neighbours(links, order)
        elimination = _eliminate(later, order, sizes, largest)
        if elimination is None:
            refused.append(_widest_front(later, sizes[order]))
        elif elimination.n_bytes > max_memory:
            refused.append((math.log10(elimination.n_bytes), elimination.width))
        else:
            found.append(elimination)
            adds_no_edge = sum(map(len, elimination.separators)) == later.nnz
            if adds_no_edge or elimination.n_entries <= _CHEAP_TABLE * len(sizes):
                break
    if found:
        return min(found, key=lambda each: each.n_entries)
    digits, width = map(min, zip(*refused, strict=True))
    need = f"{10 ** (digits - 9):.3g}" if digits < 12 else f"10^{digits - 9:.0f}"
    raise TooLargeError(
        f"the treewidth found is {width:,}, so exact inference needs about {need} GB, and "
        f"max_memory is {max_memory / 1e9:.3g} GB. Use marginals or sum_product, or "
        "max_product for the best states, or observe more variables"
    )


def _candidates(links: Any, sizes: Array, largest: float) -> Iterator[tuple[Array, float]]:
    """Yield orders, each with the size of table at which to give it up."""
    n = len(sizes)
    give_up_at = max(largest, _TOO_MANY_ENTRIES)
    # Following a failed order to its end gives a truer width, but is slow on a large graph.
    limit = largest if n > 2 * _FIRST_PROBE else give_up_at
    yield np.arange(n), limit
    sweep = _sweep(links)
    yield sweep[::-1], limit
    if links.nnz > 2 * _TOO_WIDE * n:  # a graph of treewidth k has under k n edges
        return
    # Min-fill meets its large tables last, so growing parts show a failure much sooner.
    count = _FIRST_PROBE
    while 2 * count < n:
        part = sweep[:count]
        if _min_fill(links[part][:, part], sizes[part], largest) is None:
            return
        count *= 4
    order = _min_fill(links, sizes, give_up_at)
    if order is not None:
        yield order, give_up_at


def _later_neighbours(links: Any, order: Array) -> Any:
    """Return the CSR matrix whose row i has the later steps that are linked to step i."""
    step = np.argsort(order)
    first, second = step.repeat(np.diff(links.indptr)), step[links.indices]
    ahead = first < second
    return sparse.csr_array((links.data[ahead], (first[ahead], second[ahead])), shape=links.shape)


def _eliminate(later: Any, order: Array, sizes: Array, largest: float) -> Elimination | None:
    size_at, starts = sizes[order].tolist(), later.indptr.tolist()
    inherited: dict[int, set[int]] = {}
    separators, entries = [], []
    for step, size in enumerate(size_at):
        others = inherited.pop(step, set())
        others.update(later.indices[starts[step] : starts[step + 1]].tolist())
        if len(others) > _TOO_WIDE:
            return None
        separator = sorted(others)
        separators.append(separator)
        entries.append(size * math.prod([size_at[other] for other in separator]))
        if entries[-1] > largest:
            return None
        if len(separator) > 1:
            inherited.setdefault(separator[0], set()).update(separator[1:])
    messages = sum(count // size for count, size in zip(entries, size_at, strict=True))
    kept = sum(count for count in entries if count <= KEPT_ENTRIES)
    n_bytes = 8 * (messages + kept) + _WORKING_BYTES * max(entries, default=0)
    width = max(map(len, separators), default=0)
    return Elimination(order, separators, width, sum(entries), n_bytes)


def _widest_front(later: Any, size_at: Array) -> tuple[float, int]:
    """Bound log10 of the bytes, and the width, by the order's path decomposition.

    A variable joins the front with its first neighbour, so this takes no elimination to find.
    """
    n, logs = len(size_at), np.log(size_at)
    joins = np.arange(n)
    np.minimum.at(joins, later.indices, np.arange(n).repeat(np.diff(later.indptr)))
    widths = (np.bincount(joins, minlength=n) - 1).cumsum()
    messages = (np.bincount(joins, logs, n) - logs).cumsum()
    working = (messages + logs).max() + math.log(_WORKING_BYTES)
    total = np.logaddexp(special.logsumexp(messages) + math.log(8), working)
    return float(total) / math.log(10), int(widths.max())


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
        if len(others) <= _TOO_WIDE:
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
