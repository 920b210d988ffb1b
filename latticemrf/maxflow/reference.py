"""A minimum cut by SciPy's maximum flow."""

from collections.abc import Sequence

import numpy as np

from latticemrf.backends.arrays import Array

_LARGEST = 2**31 - 1  # of SciPy's capacities


def min_cut(terminals: Array, capacities: Array, offsets: Sequence[tuple[int, ...]]) -> Array:
    """Leave the residual network of a maximum flow in place, and return what reaches the sink.

    `terminals` is int32 ``(batch, *sides)`` and `capacities` is int32 ``(batch, directions,
    *sides)``. Each direction leads to the node at its entry in `offsets`.
    """
    pixels = np.arange(terminals.size, dtype=np.int32).reshape(terminals.shape)
    windows = [
        (slice(None), *(slice(max(0, -step), -1 if step > 0 else None) for step in offset))
        for offset in offsets
    ]
    views = [capacities[:, direction][window] for direction, window in enumerate(windows)]
    tails = np.concatenate([pixels[window].ravel() for window in windows])
    heads = np.concatenate([pixels[windows[d ^ 1]].ravel() for d in range(len(windows))])
    limits = np.concatenate([view.ravel() for view in views])
    reached, flows = min_cut_of_arcs(terminals.ravel(), tails, heads, limits)
    parts = np.split(flows, np.cumsum([view.size for view in views])[:-1])
    for view, window, sent in zip(views, windows, parts, strict=True):
        view -= sent.reshape(view.shape)
        terminals[window] -= sent.reshape(view.shape)
    return reached.reshape(terminals.shape)


def min_cut_of_arcs(
    terminals: Array, tails: Array, heads: Array, limits: Array
) -> tuple[Array, Array]:
    """Return which nodes reach the sink, and the net flow from each arc's tail to its head."""
    from scipy.sparse import csr_array  # slow to import, and only this backend needs it
    from scipy.sparse.csgraph import breadth_first_order, maximum_flow

    source, sink, has_arc = len(terminals), len(terminals) + 1, limits > 0
    groups, n_nodes = [(tails[has_arc], heads[has_arc], limits[has_arc])], sink + 1
    for sign, end in ((1, source), (-1, sink)):
        sizes = np.maximum(sign * terminals.astype(np.int64), 0)
        nodes = np.flatnonzero(sizes)
        counts, rests = np.divmod(sizes[nodes], _LARGEST)
        # What is too large for one arc goes through extra nodes.
        extra, n_nodes = n_nodes + np.arange(counts.sum()), n_nodes + int(counts.sum())
        full = np.full(len(extra), _LARGEST)
        for outer, inner, size in (
            (np.full_like(nodes, end), nodes, rests),
            (np.full_like(extra, end), extra, full),
            (extra, nodes.repeat(counts), full),
        ):
            groups.append((outer, inner, size) if sign > 0 else (inner, outer, size))
    starts, ends, sizes = (
        np.concatenate(each).astype(np.int32) for each in zip(*groups, strict=True)
    )
    graph = csr_array((sizes, (starts, ends)), shape=(n_nodes, n_nodes))
    # Each arc's flow fits int32. SciPy's total of them does not, so it is never used.
    flow = csr_array(maximum_flow(graph, source, sink).flow)  # older SciPy gives a matrix

    residual = graph - flow
    residual.eliminate_zeros()
    reached = np.zeros(n_nodes, bool)
    reached[breadth_first_order(residual.T, sink, return_predecessors=False)] = True
    return reached[:source], flow[tails, heads] if len(tails) else limits
