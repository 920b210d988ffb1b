"""Launches of kernels/grid/graph_cut/moves.cu, around a cut by push-relabel."""

from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array, to_host
from latticemrf.backends.cuda.launcher import Kernel
from latticemrf.grid.energy.cuda import pixels
from latticemrf.grid.energy.cuda.exact_costs import ExactCosts, cost_arguments, cost_kernel
from latticemrf.grid.graph_cut.move_model import Changes, Cut, MoveModel
from latticemrf.grid.graph_cut.reference import (
    JudgedCut,
    KeptFlow,
    keep_network,
    rehearse_flow,
    rehearse_move,
)
from latticemrf.maxflow.cuda import min_cut, push_and_relabel, sink_side

__all__ = ["cut_again", "cut_move", "keep_network", "move_gains", "rehearse_flow", "rehearse_move"]

_LABELINGS = "struct int32* struct int32*"
_BUILD = cost_kernel(
    "grid/graph_cut/moves",
    "build_network",
    f"{_LABELINGS} float64* float64 {'int32* ' * 5} float64*",
)
_READ = Kernel(
    "grid/graph_cut/moves", "read_flows", f"struct int32 {'int32* ' * 5} uint64* float64*"
)
_GAINS = cost_kernel("grid/graph_cut/moves", "move_gains", f"{_LABELINGS} bool* uint64* float64*")


def cut_move(
    model: MoveModel, current: Array, proposal: Array, scales: Array, flows: Array | None
) -> Cut:
    xp, (batch, *sides) = model.xp, model.shape
    n_directions = model.neighbourhood.n_directions
    deficits, terminals = xp.empty(model.shape, np.int32), xp.empty(model.shape, np.int32)
    capacities = xp.empty((batch, n_directions, *sides), np.int32)
    # Pixels read each other's old flows, so the arcs that give the new ones are kept separately.
    full_arcs = None if flows is None else xp.empty_like(flows)
    network, offsets = (full_arcs, deficits, terminals, capacities), model.neighbourhood.offsets
    is_judged = model.n_labels > 2  # the cut of two labels is as a rule the answer, and no move
    totals = pixels.new_totals(model.shape, 2 + is_judged)  # the value, rounding and gains

    move = _move_arguments(model, current, proposal)
    building = [*move, xp.asarray(scales), model.max_arc, flows, *network]
    pixels.launch_runs(_BUILD, (n_directions,), building, totals[1])
    reading = [pixels.grid_argument(model.shape), model.neighbourhood.n_kinds, *network, flows]
    if not is_judged:
        switched = min_cut(terminals, capacities, offsets)
        pixels.launch_runs(_READ, (), [*reading, None], totals[0])
        return Cut(switched, *to_host(totals.sum(axis=2)))

    # One wait tells whether the cut has ended, and if so all that the move needs to know of it.
    rounds = push_and_relabel(terminals, capacities, offsets)
    while True:
        heights, n_finished = next(rounds)
        switched = sink_side(heights)
        pixels.launch_runs(_READ, (), [*reading, n_finished], totals[0])
        pixels.launch_runs(_GAINS, (n_directions,), [*move, switched, n_finished], totals[2])
        cut = JudgedCut(switched, *to_host(totals.sum(axis=2)))
        if not np.isnan(cut.value).any():
            return cut


def cut_again(model: MoveModel, kept: KeptFlow, changes: Changes) -> Cut:
    return cut_move(model, model.constant(0), model.constant(1), kept.scales, kept.flows)


def move_gains(model: MoveModel, current: Array, proposal: Array, switched: Array) -> Array:
    gains, move = pixels.new_totals(model.shape)[0], _move_arguments(model, current, proposal)
    pixels.launch_runs(_GAINS, (model.neighbourhood.n_directions,), [*move, switched, None], gains)
    return to_host(gains.sum(axis=1))


def _move_arguments(model: MoveModel, current: Array, proposal: Array) -> list[Any]:
    n_axes = model.neighbourhood.n_axes
    labelings = (
        *pixels.strided_arguments(current, n_axes),
        *pixels.strided_arguments(proposal, n_axes),
    )
    costs = ExactCosts(model.unary, model.weights, model.table, model.edge_tables, model.photos)
    return [*cost_arguments(costs, model.shape), *labelings]
