"""Turn tree-reweighted messages into labels, by the rule of `reference.decode_chains`.

Raster order cannot be vectorised or threaded, so most of the work is done beforehand. Threads first
sum each pixel's costs and messages, and find its two cheapest labels. Pair costs are at least 0, so
the cheapest label wins outright unless its own pair costs raise it to the second's cost.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.lanes import N_LANES, get, maximum, minimum, put, spread, where
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.backends.cpu.transpose import transpose
from latticemrf.grid.packed.cpu.lattice_tuple import ABSENT, LatticeTuple
from latticemrf.grid.packed.cpu.single_sites import photo_gap, value_at
from latticemrf.grid.packed.cpu.transfer import QUADRATIC, SEAM, TABLE
from latticemrf.grid.tree_reweighted.cpu.bundles import (
    Chains,
    aligned_zeros,
    count_tiles,
    gather_row,
)
from latticemrf.grid.tree_reweighted.cpu.transfer import HUGE

# Rows of tiles are processed about this many values at a time, so that they stay in the cache.
_VALUES_PER_CALL = 1 << 20
# The planes of a tile that follow those of the labels.
_LABEL, _SECOND = range(2)

Site: TypeAlias = tuple[int, int, int]  # item, row, x


class Earlier(NamedTuple):
    """A pixel's earlier neighbours, one for each kind of edge. Off the grid, -1 stands for each."""

    offsets: Array  # (dz, dy, dx) from the neighbour to the pixel
    rows: Array
    labels: Array
    weights: Array


def decode_chains(chains: Chains, labels: Array) -> None:
    lattice, layers = chains.lattice, chains.layers
    factors = np.ones(len(layers), np.float32)
    factors[1 : 1 + len(chains.kinds)] = 0
    along_rows = chains.bundles[0].held if 0 in chains.kinds else ABSENT
    n_rows, n_columns = lattice.batch * count_tiles(lattice.rows), count_tiles(lattice.width)
    planes = (lattice.n_labels + 2) | 1
    tile_work = planes * N_LANES**2
    stretch = min(n_rows, max(1, _VALUES_PER_CALL // (n_columns * tile_work)))
    tiles = aligned_zeros(stretch, n_columns, N_LANES, planes)
    offsets = np.array(lattice.offsets[::2])
    earlier = Earlier(
        offsets, *(np.zeros(len(offsets), dtype) for dtype in (np.intp, np.intp, "f4"))
    )
    for first_row in range(0, n_rows, stretch):
        some = tiles[: n_rows - first_row]

        def rank_band(first: int, stop: int, row: int = first_row) -> None:
            spare = aligned_zeros(N_LANES, planes)
            _rank_labels(layers, chains.shifts, factors, along_rows, row, first, stop, spare, tiles)

        for_each_band(rank_band, len(some) * n_columns, 2 * tile_work)
        _choose_labels(chains.lattice_tuple, first_row, some, earlier, labels)


@entry_point
def _rank_labels(
    layers: Array,
    shifts: Array,
    factors: Array,
    along_rows: Array,
    first_row: int,
    first: int,
    stop: int,
    spare: Array,
    tiles: Array,
) -> None:
    _, _, n_columns, n_rows, n_labels, _ = layers.shape
    for index in range(first, stop):
        row, column = divmod(index, n_columns)
        item, bundle = divmod(first_row + row, -(-n_rows // N_LANES))
        for label in range(n_labels if along_rows.size else 0):
            transpose(along_rows[item, bundle, column * N_LANES :], spare, label)
        for lane in range(min(N_LANES, n_rows - bundle * N_LANES)):
            costs, y = tiles[row, column, lane], bundle * N_LANES + lane
            gather_row(layers, shifts, factors, item, column, np.intp(0), y, costs)
            best, least, second = spread(0.0), spread(HUGE), spread(HUGE)
            for label in range(n_labels):
                cost = get(costs, label) + get(spare[lane], label)
                put(costs, label, cost)
                best = where(cost < least, label, best)
                least, second = minimum(least, cost), minimum(second, maximum(least, cost))
            put(costs, n_labels + _LABEL, best)
            put(costs, n_labels + _SECOND, second)


@entry_point
def _choose_labels(
    lattice: LatticeTuple,
    first_row: int,
    tiles: Array,
    earlier: Earlier,
    labels: Array,
) -> None:
    agreeing_is_free = not lattice.repulsive and (lattice.form < TABLE or lattice.form == SEAM)
    n_rows, known = labels.shape[1], earlier.labels
    for row in range(len(tiles)):
        item, bundle = divmod(first_row + row, -(-n_rows // N_LANES))
        for y in range(bundle * N_LANES, min((bundle + 1) * N_LANES, n_rows)):
            _find_earlier_rows(earlier, y, lattice.height)
            best = -1
            for x in range(lattice.width):
                costs = tiles[row, np.uintp(x // N_LANES), np.uintp(y % N_LANES), :, x % N_LANES]
                known[0], best = best, int(costs[np.uintp(lattice.n_labels + _LABEL)])
                settled = agreeing_is_free and known[0] == best
                for kind in range(1, len(known)):
                    from_y, from_x = earlier.rows[kind], x - earlier.offsets[kind, 2]
                    inside = from_y >= 0 and 0 <= from_x < lattice.width
                    known[kind] = value_at(labels, item, from_y, from_x, 0) if inside else -1
                    settled &= known[kind] == best
                if not settled:
                    best = _cheapest(lattice, (item, y, x), best, costs, earlier)
                labels[np.uintp(item), np.uintp(y), np.uintp(x & 1), 0, np.uintp(x >> 1)] = best


@inlined
def _find_earlier_rows(earlier: Earlier, row: int, height: int) -> None:
    for kind in range(len(earlier.rows)):
        z, y = row // height - earlier.offsets[kind, 0], row % height - earlier.offsets[kind, 1]
        earlier.rows[kind] = z * height + y if z >= 0 and 0 <= y < height else -1


@inlined
def _cheapest(
    lattice: LatticeTuple, site: Site, favourite: int, costs: Array, earlier: Earlier
) -> int:
    """Return the first cheapest label, given the `earlier` ones."""
    known, weights = earlier.labels, earlier.weights
    least_pair_cost = np.float32(0)  # of a label that no neighbour has
    for kind in range(len(known)):
        weights[kind] = _weight(lattice, site, earlier, kind) if known[kind] >= 0 else 0
        if lattice.form < TABLE and not lattice.repulsive:
            least_pair_cost += weights[kind]
    best, total = favourite, _total(lattice, site, favourite, costs, earlier)
    second = costs[np.uintp(lattice.n_labels + _SECOND)]
    if total < second:
        return best
    # The neighbours' labels come first, so that few of the others need their pair costs.
    for index in range(-len(known), lattice.n_labels):
        if index == 0 and second + least_pair_cost > total:
            break
        if index >= 0 and costs[np.uintp(index)] + least_pair_cost > total:
            continue
        label = index if index >= 0 else known[index]
        if label >= 0 and label != best:
            cost = _total(lattice, site, label, costs, earlier)
            if cost < total or (cost == total and label < best):
                best, total = label, cost
    return best


@inlined
def _weight(lattice: LatticeTuple, site: Site, earlier: Earlier, kind: int) -> float:
    """Return the weight of the edge from an earlier neighbour."""
    if lattice.weights.size == 0:
        return lattice.weight
    item, _, x = site
    item = min(item, len(lattice.weights) - 1)
    return value_at(lattice.weights, item, earlier.rows[kind], x - earlier.offsets[kind, 2], kind)


@inlined
def _total(
    lattice: LatticeTuple, site: Site, label: int, costs: Array, earlier: Earlier
) -> np.float32:
    """Add the costs of the edges from earlier neighbours to a label's own."""
    (item, y, x), cap = site, np.float32(lattice.cap)
    total: np.float32 = costs[np.uintp(label)]
    for kind in range(len(earlier.labels)):
        other, weight = earlier.labels[kind], earlier.weights[kind]
        from_y, from_x = earlier.rows[kind], x - earlier.offsets[kind, 2]
        if lattice.form < TABLE:
            distance = np.float32(abs(other - label))
            value = min(distance * distance if lattice.form == QUADRATIC else distance, cap)
        elif other < 0:
            continue
        elif lattice.form == TABLE:
            value = lattice.table[0, 0, 0, other, label]
        elif lattice.form == SEAM:
            value = photo_gap(lattice, y, x, other, label) + photo_gap(
                lattice, from_y, from_x, other, label
            )
        else:
            plane = (kind * lattice.n_labels + other) * lattice.n_labels + label
            owner = min(item, len(lattice.table) - 1)
            value = np.float32(value_at(lattice.table, owner, from_y, from_x, plane))
        total += max(weight * (value - cap if weight < 0 else value), np.float32(0))
    return total
