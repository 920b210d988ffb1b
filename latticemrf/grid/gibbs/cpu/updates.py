"""Steps on one label per site: Gibbs draws and greedy moves."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.functions import decay
from latticemrf.backends.cpu.lanes import (
    N_LANES,
    Lanes,
    absolute,
    get,
    load,
    maximum,
    minimum,
    put,
    spread,
    where,
)
from latticemrf.backends.philox import Key
from latticemrf.grid.gibbs.cpu.ising import draw_uniform_spins, is_uniform_ising
from latticemrf.grid.gibbs.cpu.trapezoids import for_each_trapezoid
from latticemrf.grid.gibbs.cpu.uniforms import CHUNK, fill_uniforms
from latticemrf.grid.gibbs.site_keys import SiteKey, site_key
from latticemrf.grid.packed.cpu.columns import smallest_of
from latticemrf.grid.packed.cpu.conditionals import conditional_costs
from latticemrf.grid.packed.cpu.energies import cost_of
from latticemrf.grid.packed.cpu.lattice_tuple import (
    ABSENT,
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
    run_at,
    write,
)
from latticemrf.grid.packed.lattice import Lattice


def draw_labels(
    lattice: Lattice,
    labels: Array,
    colour: int,
    beta: float,
    key: Key,
    sweep: int,
    counts: Array | None,
) -> None:
    if counts is None and is_uniform_ising(lattice):
        half = 2 * sweep + colour
        draw_uniform_spins(lattice, labels, beta, key, range(half, half + 1))
        return
    state = labels, beta, site_key(lattice, key), sweep, or_absent(counts)

    def step(*arguments: Any) -> None:
        _drawing_step(lattice)(*arguments, np.zeros(CHUNK, np.float32), *state)

    for_each_half_row(step, lattice, colour, columns=2)


def draw_sweeps(lattice: Lattice, labels: Array, key: Key, sweeps: range) -> None:
    half_sweeps = range(2 * sweeps.start, 2 * sweeps.stop)
    if is_uniform_ising(lattice):
        draw_uniform_spins(lattice, labels, 1.0, key, half_sweeps)
    elif len(lattice.colours) == 2:
        draw = partial(_draw_trapezoid, lattice, labels, site_key(lattice, key))
        for_each_trapezoid(draw, lattice, row_work(lattice), half_sweeps)
    else:
        for sweep, colour in itertools.product(sweeps, lattice.colours):
            draw_labels(lattice, labels, colour, 1.0, key, sweep, None)


def _drawing_step(lattice: Lattice) -> Callable[..., None]:
    return _draw_spins if lattice.binary else _draw_labels


def _draw_trapezoid(
    lattice: Lattice,
    labels: Array,
    key: SiteKey,
    item: int,
    first: int,
    stop: int,
    slope: int,
    half_sweeps: range,
) -> None:
    draw, lattice_tuple = _drawing_step(lattice), as_lattice_tuple(lattice)
    top, rows = item * lattice.rows, lattice.rows
    state = scratch_for(lattice, 2), np.zeros(CHUNK, np.float32), labels, 1.0, key
    for half in half_sweeps:
        sweep, colour = divmod(half, 2)
        if first < 0:
            draw(lattice_tuple, colour, top + rows + first, top + rows, *state, sweep, ABSENT)
        draw(lattice_tuple, colour, top + max(first, 0), top + stop, *state, sweep, ABSENT)
        first, stop = first + slope, stop - slope


def improve_labels(lattice: Lattice, labels: Array, colour: int, gains: Array | None) -> None:
    step = _improve_spins if lattice.binary else _improve_labels
    for_each_half_row(step, lattice, colour, labels, or_absent(gains), columns=2)


@entry_point
def _draw_spins(
    lattice: LatticeTuple,
    colour: int,
    first: int,
    stop: int,
    scratch: Array,
    uniforms: Array,
    spins: Array,
    beta: float,
    key: SiteKey,
    sweep: int,
    counts: Array,
) -> None:
    for index in range(first, stop):
        row = half_row(lattice, colour, index)
        for start in range(0, row.size, N_LANES):
            run = run_at(row, start)
            odds = decay(maximum(binary_field(lattice, run, spins) * beta, -87.0))
            uniform = _uniform(lattice, uniforms, row, start, key, sweep)
            spin = where(uniform * (1.0 + odds) >= 1.0, 1.0, -1.0)
            write(spins, run, 0, spin)
            if counts.size:
                write(counts, run, 0, at_sites(counts, run, 0) + spin)


@entry_point
def _draw_labels(
    lattice: LatticeTuple,
    colour: int,
    first: int,
    stop: int,
    scratch: Array,
    uniforms: Array,
    labels: Array,
    beta: float,
    key: SiteKey,
    sweep: int,
    counts: Array,
) -> None:
    column = scratch[0]
    for index in range(first, stop):
        row = half_row(lattice, colour, index)
        for start in range(0, row.size, N_LANES):
            run = run_at(row, start)
            conditional_costs(lattice, run, labels, 1.0, scratch)
            smallest, total = smallest_of(column), spread(0.0)
            for label in range(lattice.n_labels):
                total += decay((get(column, label) - smallest) * beta)
                put(column, label, total)
            threshold, drawn = (
                _uniform(lattice, uniforms, row, start, key, sweep) * total,
                spread(0.0),
            )
            for label in range(lattice.n_labels - 1):
                drawn += where(get(column, label) <= threshold, 1.0, 0.0)
            write(labels, run, 0, drawn)
            for label in range(lattice.n_labels if counts.size else 0):
                hit = where(absolute(drawn - label) < 0.5, 1.0, 0.0)
                write(counts, run, label, at_sites(counts, run, label) + hit)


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
def _uniform(
    lattice: LatticeTuple, uniforms: Array, row: Run, start: int, key: SiteKey, sweep: int
) -> Lanes:
    if start % CHUNK == 0:
        fill_uniforms(uniforms, row, lattice.height, start, key, sweep)
    return load(uniforms, (start % CHUNK,), 0, N_LANES)
