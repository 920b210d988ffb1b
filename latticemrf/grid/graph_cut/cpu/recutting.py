"""Cut a two-label model again, in the residual network and the trees that its last cut left."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.backends.pieces import runs_of
from latticemrf.grid.graph_cut.cpu.costs import CostArrays, as_cost_arrays, rows_reached
from latticemrf.grid.graph_cut.cpu.moves import PIXEL_WORK, MoveNetwork
from latticemrf.grid.graph_cut.cpu.network import ROUNDING
from latticemrf.grid.graph_cut.move_model import FINAL_FLOW, Changes, Cut, MoveModel
from latticemrf.maxflow.cpu.bands import maximise_flow
from latticemrf.maxflow.cpu.network import ARCS, NEXT, TERMINAL
from latticemrf.maxflow.cpu.repair import resume_search
from latticemrf.maxflow.cpu.search import SINK

# If more than this share of the costs change, new trees on all threads beat repairs on one.
_MOST_REPAIRED = 1 / 16
_PIXELS_PER_PIECE = 1 << 14  # whose new nodes stay in the cache


class _KeptNetwork(MoveNetwork):
    def __init__(self, model: MoveModel, scales: Array) -> None:
        super().__init__(model, model.constant(0), model.constant(1), scales)
        self.cursor: Array | None = None  # until the first cut
        self.orphans = np.empty(len(self.network.nodes), np.int32)
        self.least_values = np.zeros(model.shape[0])


def keep_network(model: MoveModel, scales: Array) -> _KeptNetwork:
    return _KeptNetwork(model, scales)


def cut_again(model: MoveModel, kept: _KeptNetwork, changes: Changes) -> Cut:
    costs, (batch, height, width) = as_cost_arrays(model), kept.shape
    if kept.cursor is None or changes.is_afresh:
        kept.for_each_band(lambda first, stop: kept.build(costs, first, kept.pixels[first:stop]))
    elif changes.n_costs > _MOST_REPAIRED * model.unary.size:
        _shift_terminals(kept, costs, 0, batch * height, forget_trees=True)
    else:
        _repair(kept, costs, changes.rows)
        # The exact value takes a pass over all the nodes, and only matters if it is small.
        if (kept.least_values >= 2 * FINAL_FLOW).all():
            switched = (kept.states[:, :width] & SINK).astype(bool).reshape(model.shape)
            return Cut(switched, kept.least_values, kept.totals[..., ROUNDING].sum(axis=1))
        return _read(kept)
    kept.network.parents[:] = kept.network.states[:] = 0
    kept.cursor = maximise_flow(kept.network, kept.layout, nearly_done=False)
    return _read(kept)


def _read(kept: _KeptNetwork) -> Cut:
    cut = kept.read()
    kept.least_values = cut.value
    return cut


def _repair(kept: _KeptNetwork, costs: CostArrays, rows: Array) -> None:
    (margin, end), item_size = kept.layout.span, kept.shape[1] * kept.pitch
    changed = [np.zeros(0, np.intp)]
    for first, stop in runs_of(rows):
        shifts = _shift_terminals(kept, costs, first, stop, forget_trees=False).ravel()
        places = np.flatnonzero(shifts != 0)
        changed.append(first * kept.pitch + places)
        sizes = abs(shifts[places].astype(np.float64))
        falls = np.bincount(changed[-1] // item_size, sizes, len(kept.least_values))
        kept.least_values = kept.least_values - falls
    resume_search(
        kept.network, kept.cursor, kept.orphans, margin + np.concatenate(changed), margin, end
    )


def _shift_terminals(
    kept: _KeptNetwork, costs: CostArrays, first: int, stop: int, *, forget_trees: bool
) -> Array:
    """Bring the terminals of some rows up to date, and return how much each has risen."""
    shifts = np.empty((stop - first, kept.pitch), np.int32)
    step = max(4 * rows_reached(costs), _PIXELS_PER_PIECE // kept.pitch)

    def shift(start: int, end: int) -> None:
        for top in range(start, end, step):
            pixels = kept.pixels[first + top : first + min(top + step, end)]
            fresh = np.empty_like(pixels)
            kept.build(costs, first + top, fresh)
            _keep_flow(pixels, fresh, forget_trees, shifts[top:])

    for_each_band(shift, stop - first, PIXEL_WORK * kept.pitch)
    return shifts


@entry_point
def _keep_flow(pixels: Array, fresh: Array, forget_trees: bool, shifts: Array) -> None:
    """Give each pixel its `fresh` terminal, less the flow that has left it along its arcs."""
    for y in range(len(pixels)):
        for x in range(pixels.shape[1]):
            terminal = fresh[y, x, TERMINAL]
            for arc in range(ARCS, pixels.shape[2]):
                terminal -= fresh[y, x, arc] - pixels[y, x, arc]
            shifts[y, x], pixels[y, x, TERMINAL] = terminal - pixels[y, x, TERMINAL], terminal
            for field in range(NEXT, ARCS if forget_trees else 0):
                pixels[y, x, field] = 0
