"""Decide whether a model is narrow enough for a junction tree, and solve a batch on one."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from latticemrf.backends.arrays import Array, Origin
from latticemrf.backends.memory import TooLargeError, require_memory
from latticemrf.backends.progress import progress_bar
from latticemrf.backends.selection import choose_backend
from latticemrf.grid.marginals.estimate import Estimate
from latticemrf.grid.marginals.junction_tree.planning import (
    DEFAULT_MEMORY,
    FREE,
    JunctionTree,
    plan,
)
from latticemrf.grid.marginals.junction_tree.propagation import sum_out
from latticemrf.grid.marginals.options import Options
from latticemrf.grid.marginals.widths import MOST_ENTRIES, MOST_VARIABLES

_MOST_BYTES = 1e9
# The items of a batch are solved together up to this size.
_BYTES_AT_ONCE = 1 << 26


def plan_if_narrow(
    sizes: Array,
    scopes: Sequence[Array],
    method: str,
    observed: Array | None = None,
    search: bool = True,
) -> JunctionTree | None:
    """Return the tree to solve on, or None if the model is to be sampled."""
    observed = np.full(len(sizes), FREE) if observed is None else observed
    if method == "sample" or (method == "auto" and (observed == FREE).sum() > MOST_VARIABLES):
        return None
    try:
        tree = plan(
            sizes, scopes, observed, _MOST_BYTES if method == "auto" else DEFAULT_MEMORY, search
        )
    except TooLargeError as error:
        if method == "auto":
            return None
        raise TooLargeError(
            f"{str(error).partition(', and max_memory')[0]}, and method='exact' may take "
            f"{DEFAULT_MEMORY / 1e9:g} GB: leave out method"
        ) from None
    return tree if method == "exact" or tree.n_entries <= MOST_ENTRIES else None


def solve(
    tree: JunctionTree,
    log_tables: Callable[[range], list[Array]],
    n_items: int,
    origin: Origin,
    options: Options,
    backend: str | None,
) -> Estimate:
    """Solve a batch. `log_tables` gives some items' tables on the host, as `sum_out` takes them."""
    n_states = int(tree.sizes.sum())
    # An item's tables, and the copies that are made of them, have no more entries than the cliques.
    n_bytes = tree.n_bytes + 32 * min(tree.n_entries, 4 * n_states * int(tree.sizes.max(initial=1)))
    count = min(max(_BYTES_AT_ONCE // max(n_bytes, 1), 1), n_items)
    # Cliques are processed one at a time, so only large ones keep a GPU busy.
    chosen = choose_backend(backend, origin, count * tree.n_entries // max(len(tree.cliques), 1))
    xp, n_visits = chosen.xp, 2 * len(tree.cliques) * math.ceil(n_items / count)
    with chosen.activate(), progress_bar("marginals", n_visits, options.progress) as advance:
        n_bytes = count * n_bytes + 24 * n_items * n_states
        require_memory(xp, n_bytes, f"exact inference at treewidth {tree.width}")
        probabilities, log_partition = xp.empty((n_items, n_states)), xp.empty(n_items)
        for first in range(0, n_items, count):
            items = range(first, min(first + count, n_items))
            tables = [chosen.asarray(table) for table in log_tables(items)]
            beliefs = sum_out(xp, tree, tables, advance=advance)
            probabilities[first : items.stop] = beliefs.variables.T
            log_partition[first : items.stop] = beliefs.log_partition
        errors = xp.zeros(probabilities.shape)
    done = np.ones(n_items, int), np.ones(n_items, bool)
    return Estimate(probabilities, errors, log_partition, *done, chosen.name)
