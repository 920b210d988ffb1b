"""The layout of the tree-reweighted steps: chains side by side in bundles, one chain per lane.

An array of bundles has shape ``(batch, bundles, steps, planes, N_LANES)``, so a pass reads memory
in order, and is vectorised for any form and any number of labels. A bundle of rows has one step per
x. The other kinds have one step per row of the grid, which serves the sheet that crosses that row.
At the n-th row of its sheet, chain c is at x = c + dx * n, modulo the padded width, and dx * n is
that row's shift. The arrays that the kinds share are the `layers`. They all have one step per row,
so bundles of rows transpose them, one square tile at a time. Padding holds zeros.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.lanes import N_LANES, get, put, spread, view, where
from latticemrf.backends.cpu.threads import for_each_band, thread_count
from latticemrf.backends.memory import require_memory
from latticemrf.grid.packed.cpu.lattice_tuple import ABSENT, LatticeTuple, as_lattice_tuple
from latticemrf.grid.packed.lattice import Form, Lattice
from latticemrf.grid.tree_reweighted.chains import chain_kinds, count_steps, crossed_rows

_LANE_INDEX = np.arange(N_LANES, dtype=np.float32)


class Bundles(NamedTuple):
    """The chains of one kind. An edge's values lie at the step that it leaves."""

    kind: int
    sheets: Array  # (sheets, chain length): the steps that each sheet visits, in order
    held: Array
    weights: Array
    table: Array  # edge tables, a seam's photos, or a shared table of shape (1, 1, 1, L, L)


@dataclass(frozen=True)
class Chains:
    """The state of the steps.

    `layers` holds the costs, each kind's sums, and the held messages of all kinds but rows.
    """

    lattice: Lattice
    lattice_tuple: LatticeTuple
    kinds: tuple[int, ...]
    layers: Array
    shifts: Array  # (layers, rows)
    bundles: dict[int, Bundles]
    spare_scratch: deque[tuple[Array, Array, Array]] = field(default_factory=deque)


def open_chains(lattice: Lattice) -> Chains:
    kinds, n_labels = chain_kinds(lattice), lattice.n_labels
    upright = [kind for kind in kinds if kind]
    layer_kinds = [0, *kinds, *upright]
    _require_room(lattice, len(layer_kinds))
    shifts = np.array([_shifts(lattice, kind) for kind in layer_kinds])
    layers = aligned_zeros(len(shifts), lattice.batch, *_extent(lattice, 1), n_labels)
    _arrange(lattice, lattice.costs, 0, 1, layers[0])
    bundles = {}
    for kind in kinds:
        if kind:
            held = layers[1 + len(kinds) + upright.index(kind)]
        else:
            held = aligned_zeros(lattice.batch, *_extent(lattice, 0), n_labels)
        edges = _weights(lattice, kind), _table(lattice, kind)
        bundles[kind] = Bundles(kind, _sheets(lattice, kind), held, *edges)
    return Chains(lattice, as_lattice_tuple(lattice), kinds, layers, shifts, bundles)


def aligned_zeros(*shape: int) -> Array:
    """Return rows of lanes on cache lines, with a row to spare at each end for `gather_row`."""
    size = math.prod(shape) * N_LANES
    memory = np.zeros(size + 3 * N_LANES, np.float32)
    skip = N_LANES + -(memory.ctypes.data // 4) % N_LANES
    return memory[skip : skip + size].reshape(*shape, N_LANES)


def count_tiles(length: int) -> int:
    return -(-length // N_LANES)


@inlined
def gather_row(
    layers: Array,
    shifts: Array,
    factors: Array,
    item: int,
    bundle: int,
    layer: int | np.intp,
    row: int,
    target: Array,
) -> None:
    """Sum `factors` times `layers` at the pixels of a row that lie on one bundle of `layer`."""
    n_bundles, n_labels = layers.shape[2], layers.shape[4]
    # With four neighbours a sweep needs only the costs and one more layer, so one loop reads both.
    done = 0
    if shifts[layer, -1] == 0:  # as it is in every row, unless the kind moves along x
        partner = 1
        while partner < len(factors) and factors[partner] == 0:
            partner += 1
        partner = partner if partner < len(factors) and shifts[partner, -1] == 0 else 0
        costs, more = layers[0, item, bundle, row], layers[partner, item, bundle, row]
        factor, other_factor = factors[0], factors[partner] if partner else np.float32(0)
        for label in range(n_labels):
            put(target, label, factor * get(costs, label) + other_factor * get(more, label))
        done = partner + 1
    else:
        for label in range(n_labels):
            put(target, label, spread(0.0))
    for index in range(done, len(factors)):
        factor, shift = factors[index], shifts[layer, row] - shifts[index, row]
        if factor == 0:
            continue
        if shift == 0:
            more = layers[index, item, bundle, row]
            for label in range(n_labels):
                put(target, label, get(target, label) + factor * get(more, label))
            continue
        # The pixels may straddle two bundles. Each load runs over into lanes that are not chosen.
        first, lane = divmod((bundle * N_LANES + shift) % (n_bundles * N_LANES), N_LANES)
        second = (first + (lane > 0)) % n_bundles
        left = view(layers, (index, item, first, row, 0, lane))
        right = view(layers, (index, item, second, row, 0, lane - N_LANES))
        from_left = get(_LANE_INDEX, 0) < N_LANES - lane
        for label in range(n_labels):
            value = where(from_left, get(left, label), get(right, label))
            put(target, label, get(target, label) + factor * value)


def _sheets(lattice: Lattice, kind: int) -> Array:
    steps = np.arange(count_steps(lattice, kind))
    if not kind:
        return steps[None]
    return crossed_rows(lattice, kind, np.arange(lattice.rows // len(steps))[:, None], steps)


def _shifts(lattice: Lattice, kind: int) -> Array:
    dz, _, dx = lattice.offsets[2 * kind]
    z, y = np.divmod(np.arange(lattice.rows), lattice.height)
    return (dx if kind else 0) * (z if dz else y)


def _extent(lattice: Lattice, kind: int) -> tuple[int, int]:
    """Return the bundles of a kind, and their steps, which for rows fill whole tiles."""
    if kind:
        return count_tiles(lattice.width), lattice.rows
    return count_tiles(lattice.rows), count_tiles(lattice.width) * N_LANES


def _table_planes(lattice: Lattice) -> int:
    depth = lattice.n_labels if lattice.form is Form.EDGE_TABLES else lattice.channels
    return lattice.n_labels * depth


def _require_room(lattice: Lattice, n_layers: int) -> None:
    extents = {kind: _extent(lattice, kind) for kind in (0, 1, *chain_kinds(lattice))}
    steps = {kind: math.prod(extent) for kind, extent in extents.items()}
    rows = lattice.batch * lattice.n_labels * (n_layers * steps[1] + steps[0])
    tables: Array = ABSENT if lattice.table is None else lattice.table
    for kind in chain_kinds(lattice):
        rows += steps[kind] * (lattice.batch + len(tables) * _table_planes(lattice))
    lengths = {kind: count_steps(lattice, kind) for kind in extents}
    lines = (min(thread_count() * lengths[kind], lattice.batch * steps[kind]) for kind in extents)
    rows += 2 * max(lines) * (lattice.n_labels + 1)  # scratch space, to sweep and to decode
    costs: Array = lattice.costs
    require_memory(np, 4.0 * N_LANES * rows + costs.nbytes + tables.nbytes, "passing messages")


def _weights(lattice: Lattice, kind: int) -> Array:
    packed, plane = lattice.weights, kind
    if packed is None:
        packed, plane = np.full((1, lattice.rows, 2, 1, lattice.pitch), lattice.weight, "f4"), 0
        dz, dy, dx = lattice.offsets[2 * kind]
        if dz:
            lattice.by_slice(packed)[:, -1] = 0
        if dy:
            lattice.by_slice(packed)[:, :, -1 if dy > 0 else 0] = 0
        if dx:
            last = lattice.width - 1 if dx > 0 else 0
            packed[:, :, last & 1, :, last >> 1] = 0
    weights = aligned_zeros(len(packed), *_extent(lattice, kind), 1)
    _arrange(lattice, packed, plane, kind, weights)
    return weights


def _table(lattice: Lattice, kind: int) -> Array:
    if lattice.form <= Form.TABLE:
        return as_lattice_tuple(lattice).table
    packed: Array = lattice.table
    planes = _table_planes(lattice)
    table = aligned_zeros(len(packed), *_extent(lattice, kind), planes)
    _arrange(lattice, packed, kind * planes if lattice.form is Form.EDGE_TABLES else 0, kind, table)
    return table


def _arrange(lattice: Lattice, packed: Array, first_plane: int, kind: int, bundles: Array) -> None:
    """Copy planes of a packed array into the bundles of a kind."""
    shifts = _shifts(lattice, kind)

    def copy_band(first: int, stop: int) -> None:
        _copy_steps(packed, lattice.width, first_plane, kind, shifts, first, stop, bundles)

    for_each_band(copy_band, math.prod(bundles.shape[:3]), 4 * N_LANES * bundles.shape[3])


@entry_point
def _copy_steps(
    packed: Array,
    width: int,
    first_plane: int,
    kind: int,
    shifts: Array,
    first: int,
    stop: int,
    bundles: Array,
) -> None:
    _, n_bundles, n_steps, n_planes, _ = bundles.shape
    padded = n_bundles * N_LANES
    for index in range(first, stop):
        item, place = divmod(index, n_bundles * n_steps)
        # The packed array is read in order, since its planes lie far apart.
        step, bundle = divmod(place, n_bundles) if kind else divmod(place, n_steps)[::-1]
        start = (bundle * N_LANES + (shifts[step] if kind else 0)) % padded
        target = bundles[item, bundle, step]
        for lane in range(N_LANES):
            chain = start + lane if start + lane < padded else start + lane - padded
            y, x = (step, chain) if kind else (chain, step)
            if y < packed.shape[1] and x < width:
                source, column = packed[item, y, x & 1], np.uintp(x >> 1)
                for plane in range(n_planes):
                    target[plane, lane] = source[np.uintp(first_plane + plane), column]
