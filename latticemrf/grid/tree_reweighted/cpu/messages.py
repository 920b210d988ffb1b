"""Pass tree-reweighted messages along bundles of chains. Each bundle runs on one thread."""

import threading

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined, subroutine
from latticemrf.backends.cpu.lanes import N_LANES, View, get, minimum, put, spread, view
from latticemrf.backends.cpu.prefetch import prefetch
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.backends.cpu.transpose import transpose
from latticemrf.grid.packed.cpu.lattice_tuple import LatticeTuple
from latticemrf.grid.packed.cpu.transfer import POTTS
from latticemrf.grid.packed.lattice import Form
from latticemrf.grid.tree_reweighted.chains import (
    FLOAT32_ERROR,
    Blend,
    bounding_blend,
    sweeping_blend,
)
from latticemrf.grid.tree_reweighted.cpu.bundles import (
    Bundles,
    Chains,
    aligned_zeros,
    count_tiles,
    gather_row,
)
from latticemrf.grid.tree_reweighted.cpu.transfer import (
    BLOCK,
    HUGE,
    MESSAGE,
    VALUES,
    padding,
    transfer_step,
)

# Python gets control back after this many values, so that Ctrl-C is answered.
_VALUES_PER_CALL = 1 << 28
_STEPS_AHEAD = 4
_NO_TOTALS = np.zeros((0, 0, N_LANES))
# The message is min(MESSAGE - floor, ceiling), and the last column stores the floor and the
# ceiling. Applying them late means that an attractive Potts edge needs no loop of its own.
_PENDING, _FLOOR, _CEILING = 3, 0, 1


def sweep_chains(chains: Chains, kind: int) -> None:
    _pass_along_bundles(chains, kind, sweeping_blend(chains.lattice), _NO_TOTALS)


def bound_chains(chains: Chains, kind: int) -> Array:
    bundles = chains.bundles[kind]
    totals = np.zeros((len(bundles.held), bundles.held.shape[1] * len(bundles.sheets), N_LANES))
    _pass_along_bundles(chains, kind, bounding_blend(chains.lattice), totals)
    return totals.reshape(len(totals), -1)


def _pass_along_bundles(chains: Chains, kind: int, blend: Blend, totals: Array) -> None:
    lattice, bundles, sums_layer = (
        chains.lattice,
        chains.bundles[kind],
        1 + chains.kinds.index(kind),
    )
    factors = np.full(1 + len(chains.kinds), blend.others, np.float32)
    factors[sums_layer] = -blend.held if totals.size else 0
    shared = (
        chains.lattice_tuple,
        bundles,
        blend,
        chains.layers,
        chains.shifts,
        factors,
        sums_layer,
        totals,
    )
    n_sheets, n_steps = bundles.sheets.shape
    n_visits = n_steps * (1 if totals.size else 2)
    reach = lattice.n_labels * (1 + lattice.channels) if lattice.form >= Form.TABLE else 0
    visit_work = N_LANES * lattice.n_labels * (2 + (reach or lattice.window))
    stretch, abandoned = max(1, _VALUES_PER_CALL // visit_work), threading.Event()

    def run_band(first: int, stop: int) -> None:
        scratch = _take_scratch(chains)
        group = stop - first if stretch >= n_visits else 1
        try:
            for bundle in range(first, stop, group):
                for visit in range(0, n_visits, stretch):
                    if not abandoned.is_set():
                        last = min(visit + stretch, n_visits)
                        _visit_bundles(*shared, bundle, bundle + group, visit, last, *scratch)
        except BaseException:
            abandoned.set()  # the other threads may be far from the ends of their bundles
            raise
        chains.spare_scratch.append(scratch)

    for_each_band(run_band, lattice.batch * bundles.held.shape[1] * n_sheets, n_visits * visit_work)


def _take_scratch(chains: Chains) -> tuple[Array, Array, Array]:
    """Return scratch space for a bundle, for a tile, and for the columns of a transfer."""
    try:
        return chains.spare_scratch.pop()
    except IndexError:
        lattice = chains.lattice
    # An odd stride spreads the rows of a tile over the cache's sets.
    planes, n_steps = lattice.n_labels | 1, count_tiles(max(lattice.sides))
    columns = aligned_zeros(_PENDING + 1, lattice.n_labels + 2 * lattice.window + BLOCK)
    columns[VALUES] = HUGE
    return aligned_zeros(n_steps * N_LANES, planes), aligned_zeros(N_LANES, planes), columns


@entry_point
def _visit_bundles(
    lattice: LatticeTuple,
    bundles: Bundles,
    blend: Blend,
    layers: Array,
    shifts: Array,
    factors: Array,
    sums_layer: int,
    totals: Array,
    first_bundle: int,
    stop_bundle: int,
    first_visit: int,
    stop_visit: int,
    line: Array,
    tile: Array,
    columns: Array,
) -> None:
    """Visit the steps of some bundles: in order, and then, unless bounding, in reverse.

    A bundle counts once for each sheet.
    """
    n_labels, (n_sheets, n_steps), bounding = (
        lattice.n_labels,
        bundles.sheets.shape,
        totals.size > 0,
    )
    is_potts = lattice.form == POTTS and not lattice.repulsive
    # Chains through the slices jump too far for the processor to foresee their next rows.
    is_scattered = n_steps > 1 and bundles.sheets[0, 1] > 1
    message, pending = columns[MESSAGE], columns[_PENDING]
    values = message if is_potts else columns[VALUES, padding(lattice) :]
    incoming_share, held_share = spread(blend.incoming), spread(blend.held)
    floor, ceiling = get(pending, _FLOOR), get(pending, _CEILING)
    for index in range(first_bundle, stop_bundle):
        item, within = divmod(index, bundles.held.shape[1] * n_sheets)
        bundle, sheet = divmod(within, n_sheets)
        steps = bundles.sheets[sheet]
        weights = bundles.weights[min(item, len(bundles.weights) - 1), bundle]
        for visit in range(first_visit, stop_visit):
            forward = visit < n_steps
            along = visit if forward else 2 * n_steps - 1 - visit
            step, place = steps[np.uintp(along)], along % N_LANES if bounding else along
            upcoming = steps[
                np.uintp(min(along + 2, n_steps - 1) if forward else max(along - 2, 0))
            ]
            others, held = line[place], bundles.held[item, bundle, step]
            if forward and is_scattered:
                far = steps[np.uintp(min(along + _STEPS_AHEAD, n_steps - 1))]
                _prefetch_step(layers[: len(factors)], bundles, item, bundle, far)
            if forward and bundles.kind:
                gather_row(layers, shifts, factors, item, bundle, sums_layer, step, others)
            elif forward and step % N_LANES == 0:
                _gather_tile(layers, shifts, factors, item, step, bundle, tile, line[place:])
            if visit in (0, n_steps):
                floor, ceiling = spread(-HUGE), spread(0.0)  # nothing comes in at an end

            smallest = spread(HUGE)
            sums = layers[sums_layer, item, bundle, step] if bundles.kind else others
            costs_ahead, sums_ahead = _upcoming_rows(
                layers, sums_layer, bundles.kind, item, bundle, step, upcoming, forward
            )
            held_ahead = view(bundles.held, (item, bundle, upcoming, 0, 0))
            for label in range(n_labels):
                prefetch(costs_ahead, label)
                prefetch(sums_ahead, label)
                incoming = minimum(get(message, label) - floor, ceiling)
                value = incoming_share * incoming + get(others, label)
                if not bounding:
                    prefetch(held_ahead, label)
                    opposite = get(held, label)
                    value -= held_share * opposite
                    put(held, label, incoming)
                    if not forward:
                        put(sums, label, incoming + opposite)
                put(values, label, value)
                smallest = minimum(smallest, value)

            if bounding:
                put(pending, _FLOOR, smallest)
                _add_from_below(pending[_FLOOR], totals[item, within])
            elif not forward and bundles.kind == 0 and step % N_LANES == 0:
                _scatter_tile(line[step:], tile, layers[sums_layer, item, step // N_LANES], bundle)
            if along == (n_steps - 1 if forward else 0):
                continue
            edge = step if forward else steps[np.uintp(along - 1)]
            floor, ceiling = smallest, get(weights, edge)
            if lattice.form != POTTS or lattice.repulsive:
                for label in range(n_labels):
                    put(values, label, get(values, label) - smallest)
                floor = spread(0.0)
                ceiling = transfer_step(
                    lattice, bundles, blend, item, bundle, edge, forward, bounding, ceiling, columns
                )
    put(pending, _FLOOR, floor)
    put(pending, _CEILING, ceiling)


@inlined
def _upcoming_rows(
    layers: Array,
    sums_layer: int,
    kind: int,
    item: int,
    bundle: int,
    step: int,
    upcoming: int,
    forward: bool,
) -> tuple[View, View]:
    """Return rows of `layers` that a bundle will soon use, to be loaded while it computes."""
    if kind:
        column, y = bundle, upcoming
    else:
        column, y = step // N_LANES + forward, bundle * N_LANES + step % N_LANES
    first, second = (0, 2 if sums_layer == 1 else 1) if forward else (sums_layer, sums_layer)
    return view(layers, (first, item, column, y, 0, 0)), view(
        layers, (second, item, column, y, 0, 0)
    )


@inlined
def _prefetch_step(layers: Array, bundles: Bundles, item: int, bundle: int, row: int) -> None:
    owner = min(item, len(bundles.weights) - 1)
    prefetch(view(bundles.weights, (owner, bundle, row, 0, 0)), 0)
    for layer in range(len(layers)):
        values = view(layers, (layer, item, bundle, row, 0, 0))
        for label in range(layers.shape[4]):
            prefetch(values, label)


@inlined
def _add_from_below(terms: Array, totals: Array) -> None:
    for lane in range(N_LANES):
        term = np.float64(terms[lane])
        totals[lane] += term - abs(term) * FLOAT32_ERROR


@subroutine
def _gather_tile(
    layers: Array,
    shifts: Array,
    factors: Array,
    item: int,
    x: int,
    bundle: int,
    tile: Array,
    target: Array,
) -> None:
    """Sum `factors` times `layers` for a tile of steps from `x` on, in a bundle of rows."""
    for lane in range(N_LANES):
        y = bundle * N_LANES + lane
        if y < layers.shape[3]:
            gather_row(layers, shifts, factors, item, x // N_LANES, np.intp(0), y, tile[lane])
        else:
            for label in range(layers.shape[4]):
                put(tile[lane], label, spread(0.0))
    for label in range(layers.shape[4]):
        transpose(tile, target, label)


@subroutine
def _scatter_tile(source: Array, tile: Array, target: Array, bundle: int) -> None:
    """Write a tile of steps of a bundle of rows to the bundle of columns that it crosses."""
    n_rows, n_labels, _ = target.shape
    for label in range(n_labels):
        transpose(source, tile, label)
    for lane in range(min(N_LANES, n_rows - bundle * N_LANES)):
        for label in range(n_labels):
            put(target[bundle * N_LANES + lane], label, get(tile[lane], label))
