"""Turn min-sum messages into labels in raster order, by the rule of `reference.decode`."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined, subroutine
from latticemrf.backends.cpu.lanes import N_LANES, get, put, spread
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.grid.packed.cpu.columns import as_view, neighbour_column, site_column
from latticemrf.grid.packed.cpu.lattice_tuple import LatticeTuple, as_lattice_tuple
from latticemrf.grid.packed.cpu.single_sites import photo_gap, value_at
from latticemrf.grid.packed.cpu.sites import (
    STEP_X,
    STEP_Y,
    STEP_Z,
    Run,
    as_inner,
    half_row_at,
    is_inner,
    link_to,
    run_at,
    step_of,
)
from latticemrf.grid.packed.cpu.transfer import BINARY, EDGE_TABLES, QUADRATIC, SEAM, TABLE
from latticemrf.grid.packed.lattice import Lattice

# Python gets control back after this many values, so that Ctrl-C is answered.
_VALUES_PER_CALL = 1 << 24


def decode(lattice: Lattice, messages: Array, labels: Array) -> None:
    lattice_tuple, rows = as_lattice_tuple(lattice), lattice.rows
    row_work = 4 * lattice.width * lattice.planes * lattice.n_directions

    def decode_items(first_item: int, stop_item: int) -> None:
        costs, stop = np.empty(lattice.planes, np.float32), stop_item * rows
        ahead = np.empty((2, lattice.planes, N_LANES), np.float32)
        stretch = max(1, _VALUES_PER_CALL // row_work)
        for first in range(first_item * rows, stop, stretch):
            _decode_rows(
                lattice_tuple, first, min(first + stretch, stop), costs, ahead, messages, labels
            )

    for_each_band(decode_items, lattice.batch, rows * row_work)


@entry_point
def _decode_rows(
    lattice: LatticeTuple,
    first: int,
    stop: int,
    costs: Array,
    ahead: Array,
    messages: Array,
    labels: Array,
) -> None:
    for index in range(first, stop):
        item, row = divmod(index, lattice.depth * lattice.height)
        z, y = divmod(row, lattice.height)
        evens, odds = half_row_at(lattice, item, z, y, 0), half_row_at(lattice, item, z, y, 1)
        for start in range(0, lattice.width, 2 * N_LANES):
            even, odd = run_at(evens, start >> 1), run_at(odds, start >> 1)
            inner = is_inner(lattice, even) and is_inner(lattice, odd)
            if inner:
                _sum_ahead(lattice, as_inner(even), messages, ahead[0])
                _sum_ahead(lattice, as_inner(odd), messages, ahead[1])
            for x in range(start, min(start + 2 * N_LANES, lattice.width)):
                if inner:
                    _inner_costs(lattice, item, row, x, ahead, labels, costs)
                else:
                    _any_costs(lattice, item, z, y, x, messages, labels, costs)
                best, smallest = 0, costs[0]
                for plane in range(1, len(costs)):
                    if costs[plane] < smallest:
                        best, smallest = plane, costs[plane]
                if lattice.form == BINARY:
                    best = 1 if smallest < 0 else -1
                labels[item, row, x & 1, 0, x >> 1] = best


@inlined
def _sum_ahead(lattice: LatticeTuple, run: Run, messages: Array, total: Array) -> None:
    """Sum the costs and the messages of undecoded neighbours, which lie in even directions."""
    put(total, 0, spread(lattice.field))
    costs = (
        site_column(lattice, lattice.costs, run, 0, total) if lattice.costs.size else as_view(total)
    )
    for direction in range(0, lattice.n_directions, 2):
        link = link_to(lattice, run, direction)
        incoming = neighbour_column(
            lattice, messages, run.item, link, (direction + 1) * len(total), total
        )
        for plane in range(len(total)):
            put(total, plane, get(costs, plane) + get(incoming, plane))
        costs = as_view(total)


@inlined
def _inner_costs(
    lattice: LatticeTuple, item: int, row: int, x: int, ahead: Array, labels: Array, costs: Array
) -> None:
    for plane in range(len(costs)):
        costs[plane] = ahead[x & 1, plane, (x >> 1) & (N_LANES - 1)]
    for direction in range(1, lattice.n_directions, 2):
        step = step_of(lattice, direction)
        other_row, other_x = row + STEP_Z[step] * lattice.height + STEP_Y[step], x + STEP_X[step]
        other = int(value_at(labels, item, other_row, other_x, 0))
        _add_pair_costs(lattice, item, other_row, other_x, direction, other, costs)


@subroutine
def _any_costs(
    lattice: LatticeTuple,
    item: int,
    z: int,
    y: int,
    x: int,
    messages: Array,
    labels: Array,
    costs: Array,
) -> None:
    planes, skew, row = len(costs), lattice.skew, z * lattice.height + y
    for plane in range(planes):
        costs[plane] = (
            value_at(lattice.costs, item, row, x, plane) if lattice.costs.size else lattice.field
        )
    for direction in range(lattice.n_directions):
        step = step_of(lattice, direction)
        other_z = _wrapped(z + STEP_Z[step], lattice.depth, lattice.periodic)
        other_y = _wrapped(y + STEP_Y[step], lattice.height, lattice.periodic)
        other_x = _wrapped(x + STEP_X[step], lattice.width, lattice.periodic)
        if other_z < 0 or other_y < 0 or other_x < 0:
            continue
        other_row, dz, dy = other_z * lattice.height + other_y, other_z - z, other_y - y
        if dz <= 0 and dy + skew * dz <= 0 and other_x - x + skew * (dy + 2 * dz) <= 0:
            holder_row, holder_x = (other_row, other_x) if direction & 1 else (row, x)
            other = int(value_at(labels, item, other_row, other_x, 0))
            _add_pair_costs(lattice, item, holder_row, holder_x, direction, other, costs)
            continue
        first_plane = (direction ^ 1) * planes
        for plane in range(planes):
            costs[plane] += value_at(messages, item, other_row, other_x, first_plane + plane)


@inlined
def _wrapped(coordinate: int, size: int, periodic: bool) -> int:
    """Return a coordinate inside the grid, or -1."""
    if 0 <= coordinate < size:
        return coordinate
    return coordinate % size if periodic else -1


@inlined
def _add_pair_costs(
    lattice: LatticeTuple, item: int, y: int, x: int, direction: int, other: int, costs: Array
) -> None:
    """Add the costs against the label `other`, on an edge that column x of packed row y holds."""
    n_labels, cap, weight = lattice.n_labels, np.float32(lattice.cap), np.float32(lattice.weight)
    if lattice.weights.size:
        weight = np.float32(
            value_at(lattice.weights, min(item, len(lattice.weights) - 1), y, x, direction >> 1)
        )
    if lattice.form == BINARY:
        costs[0] -= weight * np.float32(other)
        return
    anchor = cap if weight < 0 else np.float32(0)
    if lattice.form < TABLE:
        for label in range(n_labels):
            distance = np.float32(np.int32(label - other))
            value = distance * distance if lattice.form == QUADRATIC else abs(distance)
            costs[label] += weight * ((value if value < cap else cap) - anchor)
        return
    for label in range(n_labels):
        row, column = (other, label) if direction & 1 else (label, other)
        if lattice.form == EDGE_TABLES:
            plane = ((direction >> 1) * n_labels + row) * n_labels + column
            costs[label] += value_at(lattice.table, min(item, len(lattice.table) - 1), y, x, plane)
        elif lattice.form == SEAM:
            end_y = (y + STEP_Y[direction & ~1]) % lattice.height
            end_x = (x + STEP_X[direction & ~1]) % lattice.width
            seam = photo_gap(lattice, y, x, label, other) + photo_gap(
                lattice, end_y, end_x, label, other
            )
            costs[label] += weight * (seam - anchor)
        else:
            costs[label] += weight * (lattice.table[0, 0, 0, row, column] - anchor)
