"""A minimum cut on several threads, by merging the flows of bands (Liu and Sun 2010).

The items of a batch are stacked into one tall grid. Bands of its rows are solved as if the arcs
between them were 0. Pairs of bands then get those arcs back, and the search resumes from their
existing trees, until one band is left.
"""

from collections.abc import Sequence

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point
from latticemrf.backends.cpu.threads import for_each_band, thread_count
from latticemrf.maxflow.cpu.hybrid import advance
from latticemrf.maxflow.cpu.search import (
    ARCS,
    CLOCK,
    HEAD,
    SINK,
    SOURCE,
    SPENT,
    Network,
    activate,
    plant_trees,
)

_LEAST_BAND = 1 << 14  # pixels
# So much work per band that `for_each_band` makes every band a separate task.
_WORK_PER_BAND = 1 << 30


def pitch_of(width: int) -> int:
    """Return the nodes per padded row. Unpadded, a column could fall into a single cache set."""
    return width + 2 if width % 32 == 0 else width


def new_network(n_rows: int, width: int, offsets: Sequence[tuple[int, ...]]) -> Network:
    """Allocate a network of uninitialised pixels, between two margins of zeroed nodes."""
    margin, size = margin_of(width), n_rows * width
    if size + 2 * margin >= 1 << 31:
        raise ValueError(f"a cut takes fewer than 2**31 pixels in a batch, not {size:,}")
    nodes = np.empty((size + 2 * margin, ARCS + len(offsets)), np.int32)
    nodes[:margin] = nodes[-margin:] = 0
    jumps = tuple(dy * width + dx for dy, dx in offsets)
    return Network(nodes, np.zeros(len(nodes), np.uint8), np.zeros(len(nodes), np.int32), jumps)


def margin_of(width: int) -> int:
    """Return the index of the first pixel's node, chosen so that node 0 is never a neighbour."""
    return width + 2


def maximise_flow(
    network: Network, width: int, offsets: Sequence[tuple[int, ...]], *, nearly_done: bool
) -> Array:
    """Leave a maximum flow in `network`. The sink's tree then holds every node that reaches it.

    With `nearly_done`, little flow is left to find, so only the sink's tree is grown, from the few
    deficits. The search's cursor is returned.
    """
    margin = margin_of(width)
    size = len(network.nodes) - 2 * margin
    n_bands = max(1, min(2 * thread_count(), size // _LEAST_BAND, size // width // 2))
    bounds = [margin + size // width * band // n_bands * width for band in range(n_bands + 1)]
    trees = SINK if nearly_done else SOURCE | SINK

    held = {
        seam: _take_arcs_across(network, seam, width, [dy for dy, _ in offsets])
        for seam in bounds[1:-1]
    }
    # Cursors lie a cache line apart. Each band's ring buffer of orphans needs one spare slot.
    cursors = np.zeros((n_bands, 16), np.int64)
    orphans = np.empty(len(network.nodes) + n_bands, np.int32)

    def start(band: int, _: int) -> None:
        plant_trees(network, cursors[band], bounds[band], bounds[band + 1], trees)
        resume(band, _)

    def resume(band: int, _: int) -> None:
        band_orphans = orphans[bounds[band] + band : bounds[band + 1] + band + 1]
        advance(network, cursors[band], band_orphans, bounds[band], bounds[band + 1], trees)

    for_each_band(start, n_bands, _WORK_PER_BAND)
    while True:
        while cursors[:, HEAD].any():
            for_each_band(resume, len(bounds) - 1, _WORK_PER_BAND)
        if len(bounds) == 2:
            return cursors[0]
        cursors[:, CLOCK], cursors[:, SPENT] = cursors[:, CLOCK].max(), 0
        for band, seam in enumerate(bounds[1:-1:2]):
            network.nodes[seam - width : seam + width, ARCS:] += held[seam]
            _activate_all(network, cursors[band], seam - width, seam + width)
        bounds = [*bounds[:-1:2], bounds[-1]]


def _take_arcs_across(network: Network, seam: int, width: int, row_offsets: list[int]) -> Array:
    """Zero the arcs between the rows before and after the node `seam`, and return them."""
    rows = network.nodes[seam - width : seam + width, ARCS:]
    towards_seam = np.repeat([1, -1], width)[:, None]
    arcs = rows * (towards_seam == row_offsets)
    rows -= arcs
    return arcs


@entry_point
def _activate_all(network: Network, cursor: Array, first: int, stop: int) -> None:
    for node in range(first, stop):
        activate(network, cursor, node)
