"""Launches of kernels/grid/graph_cut/moves.cu, around a cut by push-relabel."""

from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array, to_host
from latticemrf.backends.cuda.launcher import Kernel
from latticemrf.grid.energy.cuda import pixels
from latticemrf.grid.energy.cuda.exact_costs import ExactCosts, cost_arguments, cost_kernel
from latticemrf.grid.graph_cut.move_model import Changes, Cut, MoveModel
from latticemrf.grid.graph_cut.reference import KeptFlow, keep_network
from latticemrf.maxflow.cuda import min_cut

__all__ = ["cut_again", "cut_move", "keep_network", "move_gains"]

_LABELINGS = "struct int32* struct int32*"
_BUILD = cost_kernel(
    "grid/graph_cut/moves",
    "build_network",
    f"{_LABELINGS} float64* float64 {'int32* ' * 5} float64*",
)
_READ = Kernel("grid/graph_cut/moves", "read_flows", f"struct int32 {'int32* ' * 5} float64*")
_GAINS = cost_kernel("grid/graph_cut/moves", "move_gains", f"{_LABELINGS} bool* float64*")


def cut_move(
    model: MoveModel, current: Array, proposal: Array, scales: Array, flows: Array | None
) -> Cut:
    xp, (batch, *sides) = model.xp, model.shape
    n_directions = model.neighbourhood.n_directions
    deficits, terminals = xp.empty(model.shape, np.int32), xp.empty(model.shape, np.int32)
    capacities = xp.empty((batch, n_directions, *sides), np.int32)
    # Pixels read each other's old flows, so the arcs that give the new ones are kept separately.
    full_arcs = None if flows is None else xp.empty_like(flows)
    network, totals = (
        (full_arcs, deficits, terminals, capacities),
        pixels.new_totals(model.shape, 2),
    )

    move = [*_move_arguments(model, current, proposal), xp.asarray(scales), model.max_arc]
    pixels.launch_runs(_BUILD, (n_directions,), [*move, flows, *network], totals[1])
    switched = min_cut(terminals, capacities, model.neighbourhood.offsets)
    grid = pixels.grid_argument(model.shape)
    pixels.launch_runs(_READ, (), [grid, model.neighbourhood.n_kinds, *network, flows], totals[0])
    return Cut(switched, *to_host(totals.sum(axis=2)))


def cut_again(model: MoveModel, kept: KeptFlow, changes: Changes) -> Cut:
    return cut_move(model, model.constant(0), model.constant(1), kept.scales, kept.flows)


def move_gains(model: MoveModel, current: Array, proposal: Array, switched: Array) -> Array:
    gains, move = pixels.new_totals(model.shape)[0], _move_arguments(model, current, proposal)
    pixels.launch_runs(_GAINS, (model.neighbourhood.n_directions,), [*move, switched], gains)
    return to_host(gains.sum(axis=1))


def _move_arguments(model: MoveModel, current: Array, proposal: Array) -> list[Any]:
    n_axes = model.neighbourhood.n_axes
    labelings = (
        *pixels.strided_arguments(current, n_axes),
        *pixels.strided_arguments(proposal, n_axes),
    )
    costs = ExactCosts(model.unary, model.weights, model.table, model.edge_tables, model.photos)
    return [*cost_arguments(costs, model.shape), *labelings]
