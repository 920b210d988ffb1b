"""Order a block's variables for elimination, in few levels.

A level costs a few array operations in every sweep, whatever its size. So each round takes many
variables that share no table, and a chain of n needs about log n levels where `ordering` gives n.
"""

import heapq
import math
from typing import Any, NamedTuple

from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import TooLargeError
from latticemrf.grid.marginals.junction_tree.ordering import find_order

# No table within any budget has more neighbours of two or more states.
_TOO_WIDE = 24
# `find_order` counts at most this much memory for each entry.
_BYTES_PER_ENTRY = 40


class Bucket(NamedTuple):
    """A variable, and the later ones that its message joins."""

    variable: int
    level: int  # above that of every bucket that sends it a message
    separator: list[int]


def eliminate(
    near: dict[int, set[int]], sizes: list[int], budget: int
) -> tuple[list[Bucket], int] | None:
    """Return the buckets in order and their table entries, or None past `budget` entries.

    `near` has each variable's neighbours, and is used up.
    """
    share = budget // len(near)

    def entries(variable: int) -> int:
        if len(near[variable]) > _TOO_WIDE:
            return budget + 1
        return sizes[variable] * math.prod([sizes[other] for other in near[variable]])

    def cost(variable: int) -> int:
        """A link of a chain never widens the graph, so it is free if it is within its share."""
        count = entries(variable)
        return 0 if len(near[variable]) <= 2 and count <= share else count

    costs, levels = {variable: cost(variable) for variable in near}, dict.fromkeys(near, 0)
    heap = sorted((count, variable) for variable, count in costs.items())
    buckets, total = [], 0
    while near:
        least, touched = heap[0][0], set()
        while heap and heap[0][0] == least:
            variable = heapq.heappop(heap)[1]
            if variable in touched or costs.get(variable) != least:
                continue
            total += entries(variable)
            if total > budget:
                return None
            others = near.pop(variable)
            del costs[variable]
            buckets.append(Bucket(variable, levels[variable], sorted(others)))
            touched |= others
            for other in others:
                near[other] |= others
                near[other] -= {other, variable}
                levels[other] = max(levels[other], levels[variable] + 1)
        for variable in touched:
            costs[variable] = cost(variable)
            heapq.heappush(heap, (costs[variable], variable))
    return buckets, total


def eliminate_narrowly(
    links: Any, members: Array, sizes: Array, budget: int
) -> tuple[list[Bucket], int] | None:
    """Do the same in the order of exact inference, which has smaller tables but more levels."""
    try:
        found = find_order(links[members][:, members], sizes[members], _BYTES_PER_ENTRY * budget)
    except TooLargeError:
        return None
    if found.n_entries > budget:
        return None
    variables, levels, buckets = members[found.order].tolist(), [0] * len(members), []
    for step, later in enumerate(found.separators):
        buckets.append(Bucket(variables[step], levels[step], [variables[each] for each in later]))
        for each in later:
            levels[each] = max(levels[each], levels[step] + 1)
    return buckets, found.n_entries
