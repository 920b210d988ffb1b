"""A minimum cut on several threads, by merging the flows of bands (Liu and Sun 2010).

The items of a batch are stacked into one tall grid. Each thread solves a band of its rows as
if the arcs between bands were 0. One search then goes on from their trees with those arcs back.
"""

from itertools import pairwise

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.layout import STEPS
from latticemrf.backends.numba.compiling import entry_point
from latticemrf.backends.numba.max_flow import (
    ARCS,
    CLOCK,
    HEAD,
    SINK,
    SOURCE,
    Network,
    activate,
    plant_trees,
    search,
)
from latticemrf.backends.numba.threads import for_each_band, thread_count

_LEAST_BAND = 1 << 14  # pixels
# Python gets control back after this many steps of a search, so that Ctrl-C answers.
_BUDGET = 1 << 23
# To `for_each_band`, this makes every band a task of its own.
_HEAVY = 1 << 30


def pitch_of(width: int) -> int:
    """Return the nodes in a row. At a power of two, a column would crowd into one cache set."""
    return width + 2 if width % 32 == 0 else width


def new_network(n_rows: int, width: int, n_directions: int) -> Network:
    """Allocate a network whose pixels are yet to be written, between two margins of zeros."""
    margin, size = margin_of(width), n_rows * width
    if size + 2 * margin >= 1 << 31:
        raise ValueError(f"a cut takes fewer than 2**31 pixels in a batch, not {size:,}")
    nodes = np.empty((size + 2 * margin, ARCS + n_directions), np.int32)
    nodes[:margin] = nodes[-margin:] = 0
    offsets = tuple(dy * width + dx for dy, dx in STEPS[:n_directions])
    return Network(nodes, np.zeros(len(nodes), np.uint8), np.zeros(len(nodes), np.int32), offsets)


def margin_of(width: int) -> int:
    """Return the number of the first pixel's node. Its neighbours stop short of node 0."""
    return width + 2


def maximise_flow(network: Network, width: int, *, nearly_done: bool) -> None:
    """Leave a maximum flow in `network`, with the sink's tree holding all that reaches it.

    If little flow is left to find, only the sink's tree grows, from the few deficits.
    """
    margin = margin_of(width)
    size = len(network.nodes) - 2 * margin
    n_bands = max(1, min(thread_count(), size // _LEAST_BAND, size // width // 2))
    bounds = [margin + size // width * band // n_bands * width for band in range(n_bands + 1)]
    trees = SINK if nearly_done else SOURCE | SINK

    nodes, seams = network.nodes, bounds[1:-1]
    held = [nodes[seam - width : seam + width, ARCS:].copy() for seam in seams]
    for seam, arcs in zip(seams, held, strict=True):
        for direction, (dy, _) in enumerate(STEPS[: len(network.offsets)]):
            arcs[slice(width, None) if dy > 0 else slice(width if dy else None), direction] = 0
        nodes[seam - width : seam + width, ARCS:] -= arcs

    # Cursors lie a cache line apart. A band's ring of orphans needs one place to spare.
    cursors, orphans = np.zeros((n_bands, 16), np.int64), np.empty(len(nodes) + n_bands, np.int32)
    spans = list(pairwise(bounds))

    def start(band: int, _: int) -> None:
        plant_trees(network, cursors[band], *spans[band], trees)
        resume(band, _)

    def resume(band: int, _: int) -> None:
        first, stop = spans[band]
        search(network, cursors[band], orphans[first + band : stop + band + 1], trees, _BUDGET)

    for_each_band(start, n_bands, _HEAVY)
    while cursors[:, HEAD].any():
        for_each_band(resume, n_bands, _HEAVY)

    cursor = cursors[0]
    cursor[CLOCK] = cursors[:, CLOCK].max()
    for seam, arcs in zip(seams, held, strict=True):
        nodes[seam - width : seam + width, ARCS:] += arcs
        _activate_all(network, cursor, seam - width, seam + width)
    while cursor[HEAD]:
        search(network, cursor, orphans, trees, _BUDGET)


@entry_point
def _activate_all(network: Network, cursor: Array, first: int, stop: int) -> None:
    for node in range(first, stop):
        activate(network, cursor, node)
