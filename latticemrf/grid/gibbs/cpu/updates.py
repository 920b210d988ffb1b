"""Steps on one label per site: Gibbs draws and greedy moves."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.functions import decay
from latticemrf.backends.cpu.lanes import (
    N_LANES,
    Lanes,
    get,
    load,
    maximum,
    minimum,
    put,
    spread,
    where,
)
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.backends.philox import Key
from latticemrf.grid.gibbs.cpu.totals import total_of
from latticemrf.grid.gibbs.cpu.trapezoids import Trapezoid, for_each_trapezoid
from latticemrf.grid.gibbs.cpu.uniforms import CHUNK, fill_uniforms
from latticemrf.grid.gibbs.site_keys import SiteKey, site_key
from latticemrf.grid.packed.cpu.columns import smallest_of
from latticemrf.grid.packed.cpu.conditionals import conditional_costs
from latticemrf.grid.packed.cpu.energies import cost_of, label_energies
from latticemrf.grid.packed.cpu.lattice_tuple import (
    LatticeTuple,
    as_lattice_tuple,
    for_each_half_row,
    or_absent,
    row_work,
    scratch_for,
)
from latticemrf.grid.packed.cpu.sites import (
    Run,
    at_sites,
    binary_field,
    half_row,
    half_row_at,
    run_at,
    write,
)
from latticemrf.grid.packed.lattice import Lattice
from latticemrf.grid.packed.traces import trace_from_changes

_NO_PARTS = np.zeros((0, 0, 0, 0))
# Read from place N_LANES - n, this marks the first n lanes.
_MARKS = np.repeat(np.array([1, 0], np.float32), N_LANES)


def draw_sweeps(
    lattice: Lattice,
    labels: Array,
    betas: Array,
    key: Key,
    sweeps: range,
    counts: Array | None,
    trace: Array | None,
) -> None:
    draw, n_colours = _draw_spins if lattice.binary else _draw_labels, len(lattice.colours)
    state = as_lattice_tuple(lattice), labels, betas, site_key(lattice, key), or_absent(counts)

    def run(group: range, parts: Array) -> None:
        def visit(trapezoid: Trapezoid) -> None:
            scratch = scratch_for(lattice, 3), np.zeros(CHUNK, np.float32)
            draw(*state, parts, group.start, n_colours, trapezoid, *scratch)

        steps = range(n_colours * group.start, n_colours * group.stop)
        for_each_trapezoid(
            visit, lattice, row_work(lattice) // lattice.neighbourhood.row_step, steps
        )

    if trace is None:
        run(sweeps, _NO_PARTS)
    else:
        trace_from_changes(run, lattice.rows, lattice, labels, label_energies, sweeps, trace)


def improve_labels(lattice: Lattice, labels: Array, colour: int, gains: Array | None) -> None:
    step = _improve_spins if lattice.binary else _improve_labels
    for_each_half_row(step, lattice, colour, labels, or_absent(gains), columns=2)


@entry_point
def _draw_spins(
    lattice: LatticeTuple,
    spins: Array,
    betas: Array,
    key: SiteKey,
    counts: Array,
    parts: Array,
    first_traced: int,
    n_colours: int,
    trapezoid: Trapezoid,
    scratch: Array,
    uniforms: Array,
) -> None:
    item, first, stop, slope, first_step, stop_step = trapezoid
    for step in range(first_step, stop_step):
        sweep, colour = divmod(step, n_colours)
        for index in range(first, stop):
            row = _half_row(lattice, colour, item, index)
            beta, change, ups = betas[row.item], spread(0.0), spread(0.0)
            for start in range(0, row.size, N_LANES):
                run = run_at(row, start)
                field = binary_field(lattice, run, spins)
                odds = decay(maximum(field * beta, -87.0))
                uniform = _uniform(lattice, uniforms, row, start, key, sweep)
                spin = where(uniform * (1.0 + odds) >= 1.0, 1.0, -1.0)
                if parts.size:
                    old = at_sites(spins, run, 0)  # 0 past the end of the row
                    change += where(old * spin < 0.0, field * spin, 0.0)
                    ups += maximum(spin, 0.0) * (old * old)
                write(spins, run, 0, spin)
                if counts.size:
                    write(counts, run, 0, at_sites(counts, run, 0) + spin)
            if parts.size and row.size:
                parts[row.item, sweep - first_traced, 0, row.row] += total_of(change)
                parts[row.item, sweep - first_traced, 1, row.row] += total_of(ups)
        first, stop = first + slope, stop - slope


@entry_point
def _draw_labels(
    lattice: LatticeTuple,
    labels: Array,
    betas: Array,
    key: SiteKey,
    counts: Array,
    parts: Array,
    first_traced: int,
    n_colours: int,
    trapezoid: Trapezoid,
    scratch: Array,
    uniforms: Array,
) -> None:
    item, first, stop, slope, first_step, stop_step = trapezoid
    costs, running, tallies = scratch[0], scratch[1], scratch[2]
    for step in range(first_step, stop_step):
        sweep, colour = divmod(step, n_colours)
        for index in range(first, stop):
            row = _half_row(lattice, colour, item, index)
            beta, change = betas[row.item], spread(0.0)
            for start in range(0, row.size, N_LANES):
                run = run_at(row, start)
                conditional_costs(lattice, run, labels, 1.0, scratch)
                smallest, total, drawn = smallest_of(costs), spread(0.0), spread(0.0)
                for label in range(lattice.n_labels):
                    total += decay((get(costs, label) - smallest) * beta)
                    put(running, label, total)
                threshold = _uniform(lattice, uniforms, row, start, key, sweep) * total
                for label in range(lattice.n_labels - 1):
                    drawn += where(get(running, label) <= threshold, 1.0, 0.0)
                if parts.size:
                    change += _tally(costs, at_sites(labels, run, 0), drawn, run.size, tallies)
                write(labels, run, 0, drawn)
                for label in range(lattice.n_labels if counts.size else 0):
                    hit = where(drawn == label, 1.0, 0.0)
                    write(counts, run, label, at_sites(counts, run, label) + hit)
            if parts.size and row.size:
                entry = parts[row.item, sweep - first_traced]
                entry[0, row.row] += total_of(change)
                for label in short_range(lattice.n_labels, 1):
                    entry[1 + label, row.row] += total_of(get(tallies, label))
                    put(tallies, label, spread(0.0))
        first, stop = first + slope, stop - slope


@entry_point
def _improve_spins(
    lattice: LatticeTuple,
    colour: int,
    first: int,
    stop: int,
    scratch: Array,
    spins: Array,
    gains: Array,
) -> None:
    for index in range(first, stop):
        row = half_row(lattice, colour, index)
        for start in range(0, row.size, N_LANES):
            run = run_at(row, start)
            spin = at_sites(spins, run, 0)
            gain = maximum(binary_field(lattice, run, spins) * spin, 0.0)
            write(spins, run, 0, where(gain > 0.0, 0.0 - spin, spin))
            if gains.size:
                write(gains, run, 0, gain)


@entry_point
def _improve_labels(
    lattice: LatticeTuple,
    colour: int,
    first: int,
    stop: int,
    scratch: Array,
    labels: Array,
    gains: Array,
) -> None:
    column = scratch[0]
    for index in range(first, stop):
        row = half_row(lattice, colour, index)
        for start in range(0, row.size, N_LANES):
            run = run_at(row, start)
            conditional_costs(lattice, run, labels, 1.0, scratch)
            best = at_sites(labels, run, 0)
            current = smallest = cost_of(column, best)
            for label in range(lattice.n_labels):
                cost = get(column, label)
                best, smallest = where(cost < smallest, label, best), minimum(cost, smallest)
            write(labels, run, 0, best)
            if gains.size:
                write(gains, run, 0, current - smallest)


@inlined
def _half_row(lattice: LatticeTuple, colour: int, item: int, index: int) -> Run:
    """Return the sites of a colour in a row of a trapezoid. With diagonals there may be none."""
    rows = lattice.depth * lattice.height
    z, y = 0, index + rows if index < 0 else index
    if y >= rows:
        item, y = item + y // rows, y % rows
    if lattice.is_volume:
        z, y = divmod(y, lattice.height)
    parity = (z + y + colour) & 1
    if lattice.row_step > 1:
        parity, y = colour & 1, y if 2 * (z & 1) + (y & 1) == colour >> 1 else lattice.height
    return half_row_at(lattice, item, z, y, parity)


@inlined
def _tally(costs: Array, old: Lanes, new: Lanes, size: int, tallies: Array) -> Lanes:
    """Count the `new` labels of a run, and return how much more they cost than the `old`."""
    marks = load(_MARKS, (N_LANES - size,), 0, N_LANES)
    label = before = after = spread(0.0)
    for row in short_range(len(costs), 1):
        cost = get(costs, row)
        before, after = where(old == label, cost, before), where(new == label, cost, after)
        put(tallies, row, get(tallies, row) + where(new == label, marks, 0.0))
        label += 1.0
    return where(marks > 0.0, after - before, 0.0)


@inlined
def _uniform(
    lattice: LatticeTuple, uniforms: Array, row: Run, start: int, key: SiteKey, sweep: int
) -> Lanes:
    if start % CHUNK == 0:
        fill_uniforms(uniforms, row, lattice.height, start, key, sweep)
    return load(uniforms, (start % CHUNK,), 0, N_LANES)
