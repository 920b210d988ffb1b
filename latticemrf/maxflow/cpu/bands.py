"""A minimum cut of a grid on several threads, by merging the flows of bands (Liu and Sun 2010).

The items of a batch are stacked into one tall grid. Its slabs are the rows of images, or the slices
of volumes. Bands of slabs are solved as if the arcs between them were 0. Pairs of bands then get
those arcs back, and the search resumes from their existing trees, until one band is left.
"""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point
from latticemrf.backends.cpu.threads import for_each_band, thread_count
from latticemrf.maxflow.cpu.hybrid import advance, new_cursors
from latticemrf.maxflow.cpu.network import ARCS, GridNetwork
from latticemrf.maxflow.cpu.search import CLOCK, HEAD, SINK, SOURCE, SPENT, activate, plant_trees

_LEAST_BAND = 1 << 14  # pixels
# So much work per band that `for_each_band` makes every band a separate task.
_WORK_PER_BAND = 1 << 30


class GridLayout(NamedTuple):
    """Where the pixels of `shape` ``(batch, *sides)`` lie among a network's nodes."""

    shape: tuple[int, ...]
    offsets: Sequence[tuple[int, ...]]

    @property
    def pitch(self) -> int:
        """The nodes per padded row. Unpadded, a column could fall into a single cache set."""
        return self.shape[-1] + 2 * (self.shape[-1] % 32 == 0)

    @property
    def n_rows(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def slab(self) -> int:
        return math.prod(self.shape[2:-1]) * self.pitch

    @property
    def jumps(self) -> tuple[int, ...]:
        strides = (self.slab, self.pitch, 1)[3 - len(self.offsets[0]) :]
        return tuple(sum(map(operator.mul, offset, strides)) for offset in self.offsets)

    @property
    def span(self) -> tuple[int, int]:
        """The first pixel's node and the one after the last, so that 0 is never a neighbour."""
        margin = max(self.jumps) + 1
        return margin, margin + self.n_rows * self.pitch


def new_network(layout: GridLayout) -> GridNetwork:
    """Allocate a network of uninitialised pixels, between two margins of zeroed nodes."""
    first, stop = layout.span
    if first + stop >= 1 << 31:
        raise ValueError(f"a cut takes fewer than 2**31 pixels in a batch, not {stop - first:,}")
    nodes = np.empty((first + stop, ARCS + len(layout.offsets)), np.int32)
    nodes[:first] = nodes[stop:] = 0
    states, parents = np.zeros(len(nodes), np.uint8), np.zeros(len(nodes), np.int32)
    return GridNetwork(nodes, states, parents, layout.jumps)


def maximise_flow(network: GridNetwork, layout: GridLayout, *, nearly_done: bool) -> Array:
    """Leave a maximum flow in `network`. The sink's tree then holds every node that reaches it.

    With `nearly_done`, little flow is left to find, so only the sink's tree is grown, from the few
    deficits. The search's cursor is returned.
    """
    (first, stop), slab = layout.span, layout.slab
    n_slabs = (stop - first) // slab
    n_bands = max(1, min(2 * thread_count(), (stop - first) // _LEAST_BAND, n_slabs // 2))
    bounds = [first + n_slabs * band // n_bands * slab for band in range(n_bands + 1)]
    trees = SINK if nearly_done else SOURCE | SINK

    steps = [offset[0] for offset in layout.offsets]
    held = {seam: _take_arcs_across(network, seam, slab, steps) for seam in bounds[1:-1]}
    # Each band's ring buffer of orphans needs one spare slot.
    cursors, orphans = new_cursors(n_bands), np.empty(len(network.nodes) + n_bands, np.int32)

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
            network.nodes[seam - slab : seam + slab, ARCS:] += held[seam]
            _activate_all(network, cursors[band], seam - slab, seam + slab)
        bounds = [*bounds[:-1:2], bounds[-1]]


def rehearse_flow(offsets: tuple[tuple[int, ...], ...]) -> None:
    layout = GridLayout((1,) * (1 + len(offsets[0])), offsets)
    network = new_network(layout)
    network.nodes[:] = 0
    # The search comes first, since the process that waits for it can plant the trees meanwhile.
    advance(network, new_cursors(1)[0], np.empty(1, np.int32), 0, 0, SINK)
    maximise_flow(network, layout, nearly_done=False)


def _take_arcs_across(network: GridNetwork, seam: int, slab: int, steps: list[int]) -> Array:
    """Zero the arcs between the slabs before and after the node `seam`, and return them."""
    slabs = network.nodes[seam - slab : seam + slab, ARCS:].reshape(2, slab, -1)
    arcs = slabs * (np.reshape([1, -1], (2, 1, 1)) == steps)
    slabs -= arcs
    return arcs.reshape(2 * slab, -1)


@entry_point
def _activate_all(network: GridNetwork, cursor: Array, first: int, stop: int) -> None:
    for node in range(first, stop):
        activate(network, cursor, node)
