"""Round tree-reweighted messages to labels, by the rule of `reference.round_chains`.

Raster order cannot be vectorised or threaded, so it is left little to do. Threads first sum
each pixel's costs and messages, and find its two cheapest labels. Pair costs are at least 0, so
the cheapest wins outright unless its own pair costs lift it to the second.
"""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.numba.compiling import entry_point, inlined
from latticemrf.backends.numba.decode import _at, _gap
from latticemrf.backends.numba.lanes import N_LANES, get, maximum, minimum, put, spread, where
from latticemrf.backends.numba.model import ABSENT, Model
from latticemrf.backends.numba.sites import STEP_X, STEP_Y
from latticemrf.backends.numba.strip_transfer import HUGE
from latticemrf.backends.numba.strips import Chains, aligned_zeros, count_tiles, gather_row
from latticemrf.backends.numba.threads import for_each_band
from latticemrf.backends.numba.transfer import EDGE_TABLES, QUADRATIC, SEAM, TABLE
from latticemrf.backends.numba.transpose import transpose

# Rows of tiles are taken about this many values at a time, which stay in the cache.
_STRETCH = 1 << 20
# The planes of a tile that follow those of the labels.
_LABEL, _LEAST, _SECOND = range(3)


def round_chains(chains: Chains, labels: Array) -> None:
    lattice, volumes = chains.lattice, chains.volumes
    factors = np.ones(len(volumes), np.float32)
    factors[1 : 1 + len(chains.kinds)] = 0
    along_rows = chains.strips[0].held if 0 in chains.kinds else ABSENT
    n_rows, n_columns = lattice.batch * count_tiles(lattice.height), count_tiles(lattice.width)
    planes = (lattice.n_labels + 3) | 1
    tile_work = planes * N_LANES**2
    stretch = min(n_rows, max(1, _STRETCH // (n_columns * tile_work)))
    tiles = aligned_zeros(stretch, n_columns, N_LANES, planes)
    for first_row in range(0, n_rows, stretch):
        some = tiles[: n_rows - first_row]

        def rank_band(first: int, stop: int, row: int = first_row) -> None:
            spare = aligned_zeros(N_LANES, planes)
            _rank_labels(
                volumes, chains.shears, factors, along_rows, row, first, stop, spare, tiles
            )

        for_each_band(rank_band, len(some) * n_columns, 2 * tile_work)
        _choose_labels(chains.model, first_row, some, labels)


@entry_point
def _rank_labels(
    volumes: Array,
    shears: Array,
    factors: Array,
    along_rows: Array,
    first_row: int,
    first: int,
    stop: int,
    spare: Array,
    tiles: Array,
) -> None:
    _, _, n_columns, height, n_labels, _ = volumes.shape
    for index in range(first, stop):
        row, column = divmod(index, n_columns)
        item, strip = divmod(first_row + row, -(-height // N_LANES))
        for label in range(n_labels if along_rows.size else 0):
            transpose(along_rows[item, strip, column * N_LANES :], spare, label)
        for lane in range(min(N_LANES, height - strip * N_LANES)):
            costs, y = tiles[row, column, lane], strip * N_LANES + lane
            gather_row(volumes, shears, factors, item, column, np.intp(0), y, costs)
            best, least, second = spread(0.0), spread(HUGE), spread(HUGE)
            for label in range(n_labels):
                cost = get(costs, label) + get(spare[lane], label)
                put(costs, label, cost)
                best = where(cost < least, label, best)
                least, second = minimum(least, cost), minimum(second, maximum(least, cost))
            put(costs, n_labels + _LABEL, best)
            put(costs, n_labels + _LEAST, least)
            put(costs, n_labels + _SECOND, second)


@entry_point
def _choose_labels(model: Model, first_row: int, tiles: Array, labels: Array) -> None:
    n_labels = model.n_labels
    for row in range(len(tiles)):
        item, strip = divmod(first_row + row, -(-model.height // N_LANES))
        for y in range(strip * N_LANES, min((strip + 1) * N_LANES, model.height)):
            for x in range(model.width):
                costs = tiles[row, np.uintp(x // N_LANES), np.uintp(y % N_LANES)]
                lane = np.uintp(x % N_LANES)
                best = favourite = int(costs[np.uintp(n_labels + _LABEL), lane])
                least = costs[np.uintp(n_labels + _LEAST), lane]
                total = _with_pair_costs(model, labels, item, y, x, best, least)
                if total > least and total >= costs[np.uintp(n_labels + _SECOND), lane]:
                    for label in range(n_labels):
                        if costs[label, lane] > total or label == favourite:
                            continue
                        cost = _with_pair_costs(
                            model, labels, item, y, x, label, costs[label, lane]
                        )
                        if cost < total or (cost == total and label < best):
                            best, total = label, cost
                labels[item, y, np.uintp(x & 1), 0, np.uintp(x >> 1)] = best


@inlined
def _with_pair_costs(
    model: Model, labels: Array, item: int, y: int, x: int, label: int, cost: np.float32
) -> np.float32:
    """Add the costs of the edges from earlier neighbours to `cost`."""
    agreeing_is_free = not model.repulsive and (model.form < TABLE or model.form == SEAM)
    for kind in range(model.n_directions // 2):
        from_y, from_x = y - STEP_Y[2 * kind], x - STEP_X[2 * kind]
        if from_y < 0 or not 0 <= from_x < model.width:
            continue
        other = int(_at(labels, item, from_y, from_x, 0))
        if other != label or not agreeing_is_free:
            cost += _pair_cost(model, item, from_y, from_x, kind, other, label)
    return cost


@inlined
def _pair_cost(
    model: Model, item: int, y: int, x: int, kind: int, row: int, column: int
) -> np.float32:
    """Return a cost of the edge that leaves the pixel (y, x)."""
    if model.form == EDGE_TABLES:
        plane = (kind * model.n_labels + row) * model.n_labels + column
        return np.float32(_at(model.table, min(item, len(model.table) - 1), y, x, plane))
    cap, weight = np.float32(model.cap), np.float32(model.weight)
    if model.weights.size:
        weight = np.float32(_at(model.weights, min(item, len(model.weights) - 1), y, x, kind))
    if model.form == SEAM:
        end_y, end_x = y + STEP_Y[2 * kind], x + STEP_X[2 * kind]
        value = _gap(model, y, x, row, column) + _gap(model, end_y, end_x, row, column)
    elif model.form == TABLE:
        value = model.table[0, 0, 0, row, column]
    else:
        distance = np.float32(abs(row - column))
        value = min(distance * distance if model.form == QUADRATIC else distance, cap)
    return max(weight * (value - cap if weight < 0 else value), np.float32(0))
