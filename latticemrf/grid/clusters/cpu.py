"""Swendsen-Wang sweeps by union-find, compiled by Numba.

Whether a bond holds is a coin toss, so a branch on it would be mispredicted half of the time.
Instead, bonds along a row make runs by arithmetic, and the others are gathered in a list.

A site's parent never comes after it. So one pass in raster order brings each label from its root.
"""

import math
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined, subroutine
from latticemrf.backends.cpu.functions import decay
from latticemrf.backends.cpu.lanes import N_LANES, load, store
from latticemrf.backends.cpu.philox import BLOCK, fill_block
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.backends.cpu.threads import LARGEST_BAND, for_each_band, thread_count
from latticemrf.backends.philox import Key
from latticemrf.grid.clusters.solver import cluster_key
from latticemrf.grid.packed.cpu.lattice_tuple import or_absent
from latticemrf.grid.packed.lattice import Lattice

__all__ = ["draw_sweeps"]

# The stages of a sweep. Bands of rows can be bonded at once, and the rest goes in raster order.
_BOND, _BOND_SEAMS, _SUM, _DRAW, _MEASURE, _DONE = range(6)
# The random numbers of this many sites are made together, unless a row has more.
_CHUNK = 1024
# A smaller item is not split into bands, since its threads would meet too often.
LEAST_BANDED_SITES = 1 << 16
# Up to this many labels, a vectorised pass for each counts them sooner than a histogram.
_FEW_LABELS = 8
_NO_TRACE = np.zeros((0, 0, 0))


class _Grid(NamedTuple):
    depth: int
    height: int
    width: int
    periodic: bool
    n_labels: int
    binary: bool
    steps: Array  # (dz, dy, dx) for each kind of edge
    columns: Array  # x + dx round the torus, for dx from -1 to 1
    has_unary: bool
    costs: Array
    field: float
    weights: Array
    weight: float


class _Scratch(NamedTuple):
    uniforms: Array
    odds: Array  # exp(-beta w) along a row
    bonds: Array  # 1 for each edge along a row that is bonded
    columns: Array  # of those edges


def draw_sweeps(
    lattice: Lattice,
    labels: Array,
    betas: Array,
    key: Key,
    sweeps: range,
    counts: Array | None,
    trace: Array | None,
) -> None:
    grid, rows, n_sites = _grid_of(lattice), lattice.rows, math.prod(lattice.sides)
    flat = lattice.unpack_labels(labels).astype(np.uint16).reshape(lattice.batch, n_sites)
    # The compiled code needs a contiguous trace.
    record = _NO_TRACE if trace is None else np.zeros(trace.shape)
    state = flat, betas, cluster_key(key), or_absent(counts), record, sweeps.start
    row_work = lattice.width * (lattice.n_directions + lattice.planes * grid.has_unary)
    chunk = max(_CHUNK, lattice.width) + 2 * BLOCK

    def forest() -> tuple[Array, Array]:
        return np.empty(n_sites, np.uint32), np.empty((n_sites * grid.has_unary, lattice.planes))

    def run(trees: tuple[Array, Array], *spans: int) -> None:
        scratch = _Scratch(
            np.empty(chunk, np.float32),
            np.zeros(lattice.width + N_LANES, np.float32),
            np.empty(lattice.width, np.uint8),
            np.empty(lattice.width + 1, np.uint32),
        )
        _sweep(grid, scratch, trees[0], trees[1], *state, *spans)

    def run_items(group: range, first: int, stop: int) -> None:
        run(forest(), first, stop, group.start, group.stop, _BOND, _DONE, 0, rows)

    has_spare_threads = n_sites >= LEAST_BANDED_SITES and lattice.batch < thread_count()
    if count := 0 if has_spare_threads else LARGEST_BAND // (rows * row_work):
        for start in range(0, len(sweeps), count):
            group = sweeps[start : start + count]
            for_each_band(partial(run_items, group), lattice.batch, len(group) * rows * row_work)
    else:
        trees = forest()
        n_bands = min(rows, thread_count() * -(-rows * row_work // LARGEST_BAND))
        bands = list(pairwise(rows * index // n_bands for index in range(n_bands + 1)))

        def run_bands(item: int, sweep: int, stage: int, first: int, stop: int) -> None:
            for band in bands[first:stop]:
                run(trees, item, item + 1, sweep, sweep + 1, stage, stage + 1, *band)

        for item in range(lattice.batch):
            for sweep in sweeps:
                for_each_band(partial(run_bands, item, sweep, _BOND), n_bands, LARGEST_BAND)
                for stage in range(_BOND_SEAMS, _MEASURE if trace is counts is None else _DONE):
                    if stage != _SUM or grid.has_unary:
                        run_bands(item, sweep, stage, 0, n_bands)
    labels[...] = lattice.pack_labels(flat.reshape(lattice.batch, *lattice.sides))
    if trace is not None:
        trace[...] = record


def _grid_of(lattice: Lattice) -> _Grid:
    if _Grid not in lattice.prepared:
        columns = (np.arange(lattice.width) + np.arange(-1, 2)[:, None]) % lattice.width
        lattice.prepared[_Grid] = _Grid(
            lattice.depth,
            lattice.height,
            lattice.width,
            lattice.periodic,
            lattice.n_labels,
            lattice.binary,
            np.array(lattice.offsets[::2], np.int64),
            columns.astype(np.uint32),
            bool(lattice.field if lattice.costs is None else lattice.costs.any()),
            or_absent(lattice.costs),
            lattice.field,
            or_absent(lattice.weights),
            lattice.weight,
        )
    grid: _Grid = lattice.prepared[_Grid]
    return grid


@entry_point
def _sweep(
    grid: _Grid,
    scratch: _Scratch,
    parents: Array,
    sums: Array,
    all_labels: Array,
    betas: Array,
    key: Key,
    counts: Array,
    trace: Array,
    first_traced: int,
    first_item: int,
    stop_item: int,
    first_sweep: int,
    stop_sweep: int,
    first_stage: int,
    stop_stage: int,
    first: int,
    stop: int,
) -> None:
    """Run some stages of some sweeps of some items, on the rows from `first` to `stop`."""
    for item in range(first_item, stop_item):
        labels, beta = all_labels[item], betas[item]
        for sweep in range(first_sweep, stop_sweep):
            for stage in range(first_stage, stop_stage):
                if stage <= _BOND_SEAMS:
                    seams = stage == _BOND_SEAMS
                    _bond(
                        grid, scratch, parents, labels, beta, key, sweep, item, first, stop, seams
                    )
                elif stage == _SUM and grid.has_unary:
                    _sum_costs(grid, parents, sums, item, first, stop)
                elif stage == _DRAW:
                    _draw(grid, scratch, parents, sums, labels, beta, key, sweep, item, first, stop)
                elif stage == _MEASURE:
                    if counts.size:
                        _count(grid, labels, counts, item, first, stop)
                    if trace.size:
                        _measure(grid, labels, trace[item, sweep - first_traced], item, first, stop)


@subroutine
def _fill_uniforms(
    uniforms: Array, key: Key, purpose: int, sweep: int, item: int, first: int, stop: int
) -> int:
    """Write the numbers of the sites from `first` to `stop`. Return the site of the first one."""
    origin = first & -4
    for place in short_range(stop - origin, BLOCK):
        fill_block(uniforms, place, ((origin + place) >> 2, purpose, sweep, item), key)
    return origin


@subroutine
def _row_towards(grid: _Grid, row: int, kind: int) -> int:
    """Return the row that a kind of edge leads to, or -1 if there is none."""
    z = row // grid.height if grid.depth > 1 else 0
    y, z = row - z * grid.height + grid.steps[kind, 1], z + grid.steps[kind, 0]
    if 0 <= y < grid.height and z < grid.depth:
        return int(z * grid.height + y)
    return int(z % grid.depth * grid.height + y % grid.height) if grid.periodic else -1


@inlined
def _at(packed: Array, item: int, row: int, x: int, plane: int) -> float:
    # Unsigned indices spare the test for negative ones, here and below.
    index = np.uintp(item), np.uintp(row), np.uintp(x & 1), np.uintp(plane), np.uintp(x >> 1)
    value: float = packed[index]
    return value


@subroutine
def _fill_odds(grid: _Grid, odds: Array, beta: float, item: int, row: int, kind: int) -> None:
    """Write the chance that each edge of a kind is left open. It is 1 where there is no edge."""
    item = min(item, len(grid.weights) - 1)
    for x in short_range(grid.width, 1):
        odds[np.uintp(x)] = _at(grid.weights, item, row, x, kind) if item >= 0 else grid.weight
    for x in short_range(grid.width, N_LANES):
        store(odds, (x,), decay(load(odds, (x,), 0, N_LANES) * beta), N_LANES)
    if grid.steps[kind, 2] and not grid.periodic:
        odds[0 if grid.steps[kind, 2] < 0 else grid.width - 1] = 1


@subroutine
def _bond(
    grid: _Grid,
    scratch: _Scratch,
    parents: Array,
    labels: Array,
    beta: float,
    key: Key,
    sweep: int,
    item: int,
    first: int,
    stop: int,
    seams: bool,
) -> None:
    """Draw and join the bonds inside a band of rows or, if `seams`, those that leave it."""
    width, (uniforms, odds, bonds, columns) = grid.width, scratch
    if seams and stop - first == grid.depth * grid.height:
        return
    for kind in range(len(grid.steps)):
        step, origin, end = grid.steps[kind, 2], 0, 0
        for row in range(first, stop):
            other, start = _row_towards(grid, row, kind), row * width
            if other < 0 or (first <= other < stop) == seams:
                continue
            if grid.weights.size or end == 0:
                _fill_odds(grid, odds, beta, item, row, kind)
            if start + width > end:
                end = max(start + width, min(start + _CHUNK, stop * width))
                origin = _fill_uniforms(uniforms, key, kind, sweep, item, start, end)
            _find_bonds(labels, start, other * width, step, uniforms, start - origin, odds, bonds)
            if kind == 0:
                _make_runs(parents, start, bonds)
            else:
                _join_rows(parents, start, other * width, grid.columns[step + 1], bonds, columns)


@subroutine
def _find_bonds(
    labels: Array,
    start: int,
    other: int,
    step: int,
    uniforms: Array,
    place: int,
    odds: Array,
    bonds: Array,
) -> None:
    """Mark the bonds from the row at `start` to the one at `other`, `step` columns along."""
    width, skipped = len(bonds), max(-step, 0)
    for done in range(width - abs(step)):
        x = skipped + done
        is_equal = labels[np.uintp(start + x)] == labels[np.uintp(other + x + step)]
        bonds[np.uintp(x)] = is_equal & (uniforms[np.uintp(place + x)] > odds[np.uintp(x)])
    if step:
        x = width - 1 if step > 0 else 0
        is_equal = labels[start + x] == labels[other + width - 1 - x]
        bonds[x] = is_equal & (uniforms[place + x] > odds[x])


@subroutine
def _make_runs(parents: Array, start: int, bonds: Array) -> None:
    """Make each site of a row a child of the first site of its run."""
    length, last = 0, len(bonds) - 1
    for x in range(last):
        parents[np.uintp(start + x)] = start + x - length
        length = (length + 1) * bonds[x]
    root = parents[start + last] = start + last - length
    parents[root] = root - (root - start) * bonds[last]  # round the torus


@subroutine
def _join_rows(
    parents: Array, start: int, other: int, neighbours: Array, bonds: Array, columns: Array
) -> None:
    count = np.uintp(0)
    for x in range(len(bonds)):
        columns[count] = x
        count += bonds[x]
    for index in range(count):
        x = columns[index]
        _join(parents, np.uintp(start) + x, np.uintp(other) + neighbours[x])


@inlined
def _join(parents: Array, first: int, second: int) -> None:
    # Most roots are within two steps, which are cheaper to take than to test for.
    near, far = parents[first], parents[second]
    one, two = parents[parents[near]], parents[parents[far]]
    while (parents[one] ^ one) | (parents[two] ^ two):
        parents[one], parents[two] = parents[parents[one]], parents[parents[two]]
        one, two = parents[one], parents[two]
    parents[one] = parents[two] = parents[near] = parents[far] = min(one, two)


@subroutine
def _sum_costs(grid: _Grid, parents: Array, sums: Array, item: int, first: int, stop: int) -> None:
    for row in range(first, stop):
        for x in short_range(grid.width, 1):
            site = np.uintp(row * grid.width + x)
            root = parents[site] = parents[parents[site]]
            for plane in short_range(sums.shape[1], 1):
                cost = _at(grid.costs, item, row, x, plane) if grid.costs.size else grid.field
                sums[site, np.uintp(plane)] = 0
                sums[root, np.uintp(plane)] += cost


@subroutine
def _draw(
    grid: _Grid,
    scratch: _Scratch,
    parents: Array,
    sums: Array,
    labels: Array,
    beta: float,
    key: Key,
    sweep: int,
    item: int,
    first: int,
    stop: int,
) -> None:
    uniforms = scratch.uniforms
    for start in range(first * grid.width, stop * grid.width, _CHUNK):
        end = min(start + _CHUNK, stop * grid.width)
        origin = _fill_uniforms(uniforms, key, len(grid.steps), sweep, item, start, end)
        for site in range(start, start if grid.has_unary else end):
            # Drawing for every site is cheaper than asking which are roots.
            uniform = np.float64(uniforms[np.uintp(site - origin)])
            labels[np.uintp(site)] = np.int32(uniform * grid.n_labels)
        for place in short_range(end - start if grid.has_unary else 0, 1):
            site = start + place
            if parents[np.uintp(site)] == site:
                labels[site] = _draw_label(sums[site], grid.binary, beta, uniforms[site - origin])
        for site in range(start, end):
            labels[np.uintp(site)] = labels[parents[np.uintp(site)]]


@subroutine
def _draw_label(costs: Array, binary: bool, beta: float, uniform: float) -> int:
    if binary:
        return int(uniform * (1 + math.exp(-beta * costs[0])) >= 1)
    smallest, total, drawn = costs[0], 0.0, 0
    for label in short_range(len(costs), 1):
        smallest = min(smallest, costs[label])
    for label in short_range(len(costs), 1):
        total += math.exp(beta * (smallest - costs[label]))
        costs[label] = total
    for label in short_range(len(costs) - 1, 1):
        drawn += costs[label] <= uniform * total
    return drawn


@subroutine
def _count(grid: _Grid, labels: Array, counts: Array, item: int, first: int, stop: int) -> None:
    for row in range(first, stop):
        for x in short_range(grid.width, 1):
            label = np.intp(labels[row * grid.width + x])
            plane, added = (0, 2 * label - 1) if grid.binary else (label, 1)
            counts[item, row, x & 1, plane, x >> 1] += added


@subroutine
def _measure(grid: _Grid, labels: Array, entry: Array, item: int, first: int, stop: int) -> None:
    """Add a band to an entry of the trace, row by row, so that the bands do not matter."""
    width, holder = grid.width, min(item, len(grid.weights) - 1)
    if grid.n_labels > _FEW_LABELS:
        for site in short_range((stop - first) * width, 1):
            entry[np.uintp(1) + labels[np.uintp(first * width + site)]] += 1
    for plane in range(0 if grid.n_labels > _FEW_LABELS else len(entry) - 1):
        wanted, count = np.uint16(plane + grid.binary), 0
        for site in range(first * width, stop * width):
            count += labels[np.uintp(site)] == wanted
        entry[1 + plane] += count
    for row in range(first, stop):
        start, energy = row * width, 0.0
        for x in short_range(width if grid.has_unary else 0, 1):
            label = int(np.intp(labels[np.uintp(start + x)]))
            plane = 0 if grid.binary else label
            cost = _at(grid.costs, item, row, x, plane) if grid.costs.size else grid.field
            energy += max(cost * (2 * label - 1), 0.0) if grid.binary else cost
        for kind in range(len(grid.steps)):
            other, step = _row_towards(grid, row, kind) * width, grid.steps[kind, 2]
            if other >= 0 and holder >= 0:
                for x in short_range(width, 1):
                    neighbour = np.uintp(other) + grid.columns[np.uintp(step + 1), np.uintp(x)]
                    differs = labels[np.uintp(start + x)] != labels[neighbour]
                    energy += _at(grid.weights, holder, row, x, kind) * differs
            elif other >= 0:
                one, two, differing = start + max(-step, 0), other + max(step, 0), 0
                for x in range(width - abs(step)):
                    differing += labels[np.uintp(one + x)] != labels[np.uintp(two + x)]
                if step and grid.periodic:
                    x = width - 1 if step > 0 else 0
                    differing += labels[start + x] != labels[other + width - 1 - x]
                energy += differing * grid.weight
        entry[0] += energy
