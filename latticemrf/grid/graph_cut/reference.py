"""Find the best binary move by a minimum cut."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array, beside, namespace, sum_items, to_host
from latticemrf.grid.graph_cut.move_model import Changes, Cut, MoveModel
from latticemrf.maxflow.reference import min_cut

__all__ = ["cut_again", "cut_move", "keep_network", "move_gains", "rehearse_flow", "rehearse_move"]


class KeptFlow(NamedTuple):
    scales: Array
    flows: Array


@dataclass(frozen=True)
class JudgedCut(Cut):
    """What `cut_move` may return where asking for `move_gains` would cost another wait."""

    gains: Array


def cut_move(
    model: MoveModel, current: Array, proposal: Array, scales: Array, flows: Array | None
) -> Cut:
    """Cut the move between two labelings, ``(batch, *sides)``, at each item's scale.

    `flows`, int32 ``(batch, kinds, *sides)``, is sent along the edges first, as far as
    it fits, and is then replaced by this cut's flow. It saves time, and changes no result.
    """
    xp = model.xp
    terminals, capacities, rounding = _build_network(model, current, proposal, scales)
    deficit = sum_items(xp.minimum(terminals, 0))
    for kind in model.neighbourhood.kinds if flows is not None else ():
        forward, backward = _arcs(model, capacities, kind)
        stored, _ = model.neighbourhood.edge_ends(flows[:, kind], kind)  # type: ignore[index]
        flow = xp.maximum(xp.minimum(stored, forward), -backward)
        stored[...] = forward
        tail, head = model.neighbourhood.edge_ends(terminals, kind)
        for gaining, losing in ((backward, forward), (head, tail)):
            gaining += flow
            losing -= flow
    switched = min_cut(terminals, capacities, model.neighbourhood.offsets)
    if flows is not None:
        flows -= capacities[:, ::2]
    value = sum_items(xp.minimum(terminals, 0)) - deficit
    return Cut(switched, to_host(value), to_host(rounding))


def keep_network(model: MoveModel, scales: Array) -> KeptFlow:
    """Prepare `cut_again` for a model with two labels. What it returns is the backend's own."""
    return KeptFlow(scales, model.zero_flows())


def cut_again(model: MoveModel, kept: KeptFlow, changes: Changes) -> Cut:
    """Cut between labels 0 and 1, starting from what the last call left in `kept`.

    Since then, only unary costs have changed. The cut's value may be understated, but not to
    less than `FINAL_FLOW`.
    """
    return cut_move(model, model.constant(0), model.constant(1), kept.scales, kept.flows)


def move_gains(model: MoveModel, current: Array, proposal: Array, switched: Array) -> Array:
    """Return how far a move lowers each item's energy, on the host. Only changes are summed."""
    moved = model.xp.where(switched, proposal, current)
    gains = sum_items(model.unary_costs(current).astype(np.float64) - model.unary_costs(moved))
    for kind in model.neighbourhood.kinds:
        before, after = (
            model.pair_costs(kind, *model.neighbourhood.edge_ends(labels, kind))
            for labels in (current, moved)
        )
        gains += sum_items(before - after)
    return to_host(gains)


def rehearse_flow(offsets: tuple[tuple[int, ...], ...]) -> None:
    """Compile the maximum flow between these neighbours, on a backend where that takes long."""


def rehearse_move(model: MoveModel) -> None:
    """Compile the steps of a move, and its maximum flow last."""


def coupling(neither: Array, only_head: Array, only_tail: Array, both: Array) -> Array:
    """Return ``only_head + only_tail - neither - both``, pairing huge costs so that they cancel."""
    first, second = only_head - neither, only_tail - both
    third, fourth = only_head - both, only_tail - neither
    return namespace(first).where(abs(first) <= abs(third), first + second, third + fourth)


def split_edges(
    neither: Array, only_head: Array, only_tail: Array, both: Array
) -> tuple[Array, ...]:
    """Return the arcs along and against each edge, and what its tail and its head pay to switch.

    Just enough cost moves into the terminals to leave no arc negative. An edge that is not
    submodular loses its arcs, which overstates the cost of only one end switching.
    """
    xp, forward, backward = namespace(neither), only_head - neither, only_tail - both
    total = coupling(neither, only_head, only_tail, both)
    shift = xp.minimum(forward, 0) - xp.minimum(backward, 0)
    head = xp.where(total < 0, 0.5 * (forward - backward), shift)
    first = xp.where(backward < 0, only_tail, both) - xp.where(forward < 0, only_head, neither)
    tail = xp.where(total < 0, 0.5 * ((only_tail - neither) + (both - only_head)), first)
    return xp.minimum(forward, total), xp.minimum(backward, total), tail, head


def _arcs(model: MoveModel, capacities: Array, kind: int) -> tuple[Array, Array]:
    """Return views of the arcs along the edges of a kind, and against them."""
    forward, backward = capacities[:, 2 * kind], capacities[:, 2 * kind + 1]
    edge_ends = model.neighbourhood.edge_ends
    return edge_ends(forward, kind)[0], edge_ends(backward, kind)[1]


def _build_network(
    model: MoveModel, current: Array, proposal: Array, scales: Array
) -> tuple[Array, Array, Array]:
    xp, (batch, *sides) = model.xp, model.shape
    scale = beside(scales, model.unary).reshape(batch, *[1] * len(sides))
    terminals = model.unary_costs(proposal).astype(np.float64) - model.unary_costs(current)
    capacities = xp.zeros((batch, model.neighbourhood.n_directions, *sides), np.int32)
    inflow, rounding = xp.zeros(model.shape, np.int32), xp.zeros(batch)
    for kind in model.neighbourhood.kinds:
        a, b = model.neighbourhood.edge_ends(current, kind)
        new_a, new_b = model.neighbourhood.edge_ends(proposal, kind)
        neither, both = model.pair_costs(kind, a, b), model.pair_costs(kind, new_a, new_b)
        only_head, only_tail = model.pair_costs(kind, a, new_b), model.pair_costs(kind, new_a, b)
        *costs, tail_shift, head_shift = split_edges(neither, only_head, only_tail, both)
        tail, head = model.neighbourhood.edge_ends(terminals, kind)
        head += head_shift
        tail += tail_shift
        heads = model.neighbourhood.edge_ends(inflow, kind)[::-1]
        for arc, cost, entered in zip(_arcs(model, capacities, kind), costs, heads, strict=True):
            scaled = xp.minimum(xp.maximum(cost * scale, 0), model.max_arc)
            arc[...] = xp.rint(scaled)
            entered += arc
            rounding += sum_items(abs(scaled - arc))
    # A terminal larger than all opposing arcs together fixes its pixel, so it can be clamped.
    scaled = xp.maximum(xp.minimum(terminals * scale, capacities.sum(axis=1) + 1), -inflow - 1)
    terminals = xp.rint(scaled).astype(np.int32, order="C")
    return terminals, capacities, rounding + sum_items(abs(scaled - terminals))
