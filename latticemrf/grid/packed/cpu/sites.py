"""Read packed arrays at a run of sites, one per lane, and at their neighbours."""

from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import inlined, subroutine
from latticemrf.backends.cpu.lanes import N_LANES, Lanes, load, spread, store, where
from latticemrf.grid.neighbourhood import EIGHT_NEIGHBOURS, TWENTY_SIX_NEIGHBOURS
from latticemrf.grid.packed.cpu.lattice_tuple import LatticeTuple
from latticemrf.grid.packed.lattice import in_three_axes

# Constants, so that the compiler folds them: an image's steps, then a volume's. The four neighbours
# are the first of the eight, and the six are the first of the 26.
_OFFSETS = [*map(in_three_axes, EIGHT_NEIGHBOURS.offsets), *TWENTY_SIX_NEIGHBOURS.offsets]
_FIRST_VOLUME_STEP = EIGHT_NEIGHBOURS.n_directions
STEP_Z, STEP_Y, STEP_X = np.array(_OFFSETS, np.int64).T.copy()
# A bit for each border that a row can lie on, and the borders that each step leads over.
_TOP, _BOTTOM, _FRONT, _BACK = 1, 2, 4, 8
_CROSSED = (
    _TOP * (STEP_Y < 0) + _BOTTOM * (STEP_Y > 0) + _FRONT * (STEP_Z < 0) + _BACK * (STEP_Z > 0)
)
_LANE_INDEX = np.arange(N_LANES, dtype=np.float32)


class Run(NamedTuple):
    """The sites `start` to `start + size` of a half row."""

    item: int
    row: int  # z * height + y
    parity: int
    start: int
    size: int
    inner: bool  # whether it is known to be full, and to touch no border
    z: int
    borders: int  # the bits of those that the row lies on


class Link(NamedTuple):
    """Where a run's neighbours in one direction lie.

    Lanes `first` to `stop` find their neighbours from `start` on. On a torus, the lane `wrap` finds
    its neighbour at the other end of the half row. Otherwise `wrap` is -1.
    """

    direction: int
    row: int
    parity: int
    start: int
    first: int
    stop: int
    wrap: int
    wrap_start: int


@inlined
def half_row(lattice: LatticeTuple, colour: int, index: int) -> Run:
    """Return all sites of the `index`-th half row of a colour, counting through the batch."""
    item, y = divmod(index, lattice.colour_rows)
    z = 0
    if lattice.is_volume:
        z, y = divmod(y, lattice.slice_colour_rows)
    if lattice.row_step == 1:
        parity = (z + y + colour) & 1
    else:
        z, y, parity = 2 * z + (colour >> 2), 2 * y + (colour >> 1 & 1), colour & 1
    return half_row_at(lattice, item, z, y, parity)


@inlined
def half_row_at(lattice: LatticeTuple, item: int, z: int, y: int, parity: int) -> Run:
    """Return all sites of a half row. There are none past the last row or slice."""
    size = (lattice.width + 1 - parity) >> 1 if z < lattice.depth and y < lattice.height else 0
    borders = _TOP * (y == 0) | _BOTTOM * (y == lattice.height - 1)
    if lattice.is_volume:
        borders |= _FRONT * (z == 0) | _BACK * (z == lattice.depth - 1)
    return Run(item, z * lattice.height + y, parity, 0, size, False, z, borders)


@inlined
def run_at(row: Run, start: int) -> Run:
    size = min(N_LANES, row.size - start)
    return Run(row.item, row.row, row.parity, start, size, False, row.z, row.borders)


@inlined
def is_inner(lattice: LatticeTuple, run: Run) -> bool:
    x = 2 * run.start + run.parity
    return bool(run.borders == 0 and 0 < x <= lattice.width - 2 * N_LANES)


@inlined
def as_inner(run: Run) -> Run:
    """Mark a run that `is_inner`, so that the compiler drops the border tests in inlined code."""
    return Run(run.item, run.row, run.parity, run.start, N_LANES, True, run.z, 0)


@inlined
def step_of(lattice: LatticeTuple, direction: int) -> int:
    """Return a direction's index in the STEP tables."""
    # Images and volumes share their first four steps, which can therefore stay constants.
    return direction if direction < 4 else direction + _FIRST_VOLUME_STEP * lattice.is_volume


@inlined
def row_towards(lattice: LatticeTuple, run: Run, step: int) -> int:
    """Return the row that a step leads to, or -1 if there is none."""
    row: int = run.row + STEP_Y[step] + STEP_Z[step] * lattice.height
    crossed = run.borders & _CROSSED[step]
    if crossed == 0:
        return row
    if crossed & (_TOP | _BOTTOM):
        row -= STEP_Y[step] * lattice.height
    if crossed & (_FRONT | _BACK):
        row -= STEP_Z[step] * lattice.height * lattice.depth
    return row if lattice.periodic else -1


@inlined
def link_to(lattice: LatticeTuple, run: Run, direction: int) -> Link:
    step = step_of(lattice, direction)
    row, x = row_towards(lattice, run, step), run.parity + STEP_X[step]
    start, size = run.start + (x >> 1), (lattice.width + 1 - (x & 1)) >> 1
    if run.inner:
        return Link(direction, row, x & 1, start, 0, N_LANES, -1, 0)
    first, stop = max(0, -start), min(run.size, size - start)
    wrap, wrap_start = -1, 0
    if lattice.periodic:
        if first > 0:
            wrap, wrap_start = 0, size - 1
        elif stop < run.size:
            wrap, wrap_start = stop, -stop
    elif row < 0:
        row, stop = run.row, first
    return Link(direction, row, x & 1, start, first, stop, wrap, wrap_start)


@inlined
def link_to_itself(run: Run) -> Link:
    return Link(0, run.row, run.parity, run.start, 0, run.size, -1, 0)


@inlined
def at_sites(packed: Array, run: Run, plane: int) -> Lanes:
    """Return the values at a run's sites."""
    return at_neighbours(packed, run.item, link_to_itself(run), plane)


@inlined
def write(packed: Array, run: Run, plane: int, value: Lanes) -> None:
    store(packed, (run.item, run.row, run.parity, plane, run.start), value, run.size)


@inlined
def at_neighbours(packed: Array, item: int, link: Link, plane: int) -> Lanes:
    """Return the values at the neighbours, or 0 where there is none."""
    index = item, link.row, link.parity, plane, link.start
    if link.stop - link.first == N_LANES:
        return load(packed, index, 0, N_LANES)
    # A volume's rows are short, so many runs reach their ends. A whole vector loads faster than a
    # part, and stays inside the array if two more rows follow.
    if link.wrap < 0 and link.row + 2 < packed.shape[1]:
        return _masked(load(packed, index, 0, N_LANES), link)
    return _in_parts(packed, item, link, plane)


@subroutine
def _in_parts(packed: Array, item: int, link: Link, plane: int) -> Lanes:
    value = load(packed, (item, link.row, link.parity, plane, link.start), link.first, link.stop)
    if link.wrap >= 0:
        index = (item, link.row, link.parity, plane, link.wrap_start)
        value += load(packed, index, link.wrap, link.wrap + 1)
    return value


@inlined
def on_edge(packed: Array, run: Run, link: Link, plane: int) -> Lanes:
    """Return the edges' values, stored at the pixels that they leave. A batch may share them."""
    item = min(run.item, packed.shape[0] - 1)
    return at_neighbours(packed, item, link if link.direction & 1 else link_to_itself(run), plane)


@inlined
def edge_weight(lattice: LatticeTuple, run: Run, link: Link) -> Lanes:
    """Return the weights of the edges, or 0 where there is none."""
    if lattice.weights.size:
        return on_edge(lattice.weights, run, link, link.direction >> 1)
    if lattice.periodic or link.stop - link.first == N_LANES:
        return spread(lattice.weight)
    return _masked(spread(lattice.weight), link)


@inlined
def _masked(value: Lanes, link: Link) -> Lanes:
    """Return `value` in the lanes from `first` to `stop`, and 0 in the others."""
    lane = load(_LANE_INDEX, (0,), 0, N_LANES)
    return where(lane >= link.first, where(lane < link.stop, value, 0.0), 0.0)


@inlined
def binary_cost(lattice: LatticeTuple, run: Run) -> Lanes:
    return at_sites(lattice.costs, run, 0) if lattice.costs.size else spread(lattice.field)


@inlined
def binary_field(lattice: LatticeTuple, run: Run, spins: Array) -> Lanes:
    """Return the cost of spin +1 minus that of spin -1, given the neighbours' (mean) spins."""
    if is_inner(lattice, run):
        return _binary_field(lattice, as_inner(run), spins)
    return _binary_field(lattice, run, spins)


@inlined
def _binary_field(lattice: LatticeTuple, run: Run, spins: Array) -> Lanes:
    # Written out, so that each direction's offsets are constants.
    field = (
        binary_cost(lattice, run) - _pull(lattice, run, spins, 0) - _pull(lattice, run, spins, 1)
    )
    field = field - _pull(lattice, run, spins, 2) - _pull(lattice, run, spins, 3)
    if lattice.is_volume:
        field = field - _pull(lattice, run, spins, 4) - _pull(lattice, run, spins, 5)
    for direction in range(6 if lattice.is_volume else 4, lattice.n_directions):
        field -= _pull(lattice, run, spins, direction)
    return field


@inlined
def _pull(lattice: LatticeTuple, run: Run, spins: Array, direction: int) -> Lanes:
    link = link_to(lattice, run, direction)
    spin = at_neighbours(spins, run.item, link, 0)
    if lattice.weights.size:
        return on_edge(lattice.weights, run, link, direction >> 1) * spin
    return lattice.weight * spin  # a missing neighbour reads as 0, so this needs no mask
