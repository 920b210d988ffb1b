"""Gibbs draws for the uniform Ising model, with one field, one weight and no diagonals.

A spin's probability then depends only on the sum of its neighbours. So spins are summed as bytes
and a threshold is looked up, which avoids an exponential per site.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.lanes import intrinsic, view
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.backends.philox import Key
from latticemrf.grid.gibbs.cpu.trapezoids import for_each_trapezoid
from latticemrf.grid.gibbs.cpu.uniforms import CHUNK, fill_uniforms
from latticemrf.grid.gibbs.site_keys import SiteKey, site_key
from latticemrf.grid.packed.cpu.lattice_tuple import LatticeTuple, as_lattice_tuple
from latticemrf.grid.packed.cpu.single_sites import value_at
from latticemrf.grid.packed.cpu.sites import Run, half_row, row_towards, step_of
from latticemrf.grid.packed.lattice import Lattice

# The number of spins drawn together.
_SPAN = 32
_WORD = ir.IntType(32)
_SPINS, _LIMITS = ir.VectorType(ir.IntType(8), _SPAN), ir.VectorType(ir.FloatType(), _SPAN)


def is_uniform_ising(lattice: Lattice) -> bool:
    """Tell whether a lattice is binary, with one field, one weight and no diagonals."""
    is_uniform = lattice.costs is None and lattice.weights is None
    return lattice.binary and is_uniform and len(lattice.colours) == 2


def draw_uniform_spins(
    lattice: Lattice, spins: Array, beta: float, key: Key, half_sweeps: range
) -> None:
    """Draw colour h % 2 of sweep h // 2, for each h in `half_sweeps`."""
    ising = as_lattice_tuple(lattice), beta * lattice.field, beta * lattice.weight
    no_spins = np.zeros((1, lattice.pitch), np.int8)  # stands for a row that is missing

    def draw(item: int, first: int, stop: int, slope: int, steps: range) -> None:
        scratch = np.zeros((2, 8), np.float32), np.empty(CHUNK, np.float32)
        rows, halves = (item, first, stop, slope), (steps.start, steps.stop)
        _draw_trapezoid(*ising, spins, no_spins, *rows, *halves, *scratch, site_key(lattice, key))

    for_each_trapezoid(draw, lattice, 2 * max(lattice.pitch, _SPAN), half_sweeps)


@entry_point
def _draw_trapezoid(
    lattice: LatticeTuple,
    field: float,
    weight: float,
    spins: Array,
    no_spins: Array,
    item: int,
    first: int,
    stop: int,
    slope: int,
    first_half: int,
    stop_half: int,
    limits: Array,
    uniforms: Array,
    key: SiteKey,
) -> None:
    rows = spins.shape[1]
    for total in range(-6, 7):
        # The probability of spin -1. A uniform number at or above it draws +1.
        limits[total & 1, total >> 1] = 1 / (1 + math.exp(weight * total - field))
    for half in range(first_half, stop_half):
        for index in range(first, stop):
            row = half_row(lattice, half & 1, item * rows + (index + rows if index < 0 else index))
            _draw_row(lattice, spins, no_spins, row, limits, uniforms, key, half >> 1)
        first, stop = first + slope, stop - slope


@inlined
def _draw_row(
    lattice: LatticeTuple,
    spins: Array,
    no_spins: Array,
    row: Run,
    limits: Array,
    uniforms: Array,
    key: SiteKey,
    sweep: int,
) -> None:
    parity = row.parity
    others = (
        _adjacent_row(lattice, row, 2),
        _adjacent_row(lattice, row, 3),
        _adjacent_row(lattice, row, 4),
        _adjacent_row(lattice, row, 5),
    )
    starts = (
        _address_of(spins, no_spins, row, others[0]),
        _address_of(spins, no_spins, row, others[1]),
        _address_of(spins, no_spins, row, others[2]),
        _address_of(spins, no_spins, row, others[3]),
        view(spins, (row.item, row.row, 1 - parity, 0, parity - 1))[0],
        view(spins, (row.item, row.row, 1 - parity, 0, parity))[0],
        view(spins, (row.item, row.row, parity, 0, 0))[0],
    )
    # A total is odd if the number of missing rows is.
    span_limits = limits[np.uintp((others[0] ^ others[1] ^ others[2] ^ others[3]) < 0)]
    for chunk in range(0, row.size, CHUNK):
        fill_uniforms(uniforms, row, lattice.height, chunk, key, sweep)
        end = min(chunk + CHUNK, row.size)
        left = right = end
        if end - chunk >= _SPAN:
            left, right = max(chunk, 1 - parity), min(end, (lattice.width - parity) >> 1)
            for start in short_range(end - chunk, _SPAN):
                # A draw ignores the site's own spin, so the last span may overlap the one before,
                # and the sites at the row's ends can be drawn again with their true neighbours.
                site = min(chunk + start, end - _SPAN)
                _draw_span(starts, site, span_limits, uniforms, site - chunk)
        for place in short_range(left - chunk, 1):
            _draw_site(lattice, spins, row, others, chunk + place, limits, uniforms[place])
        for done in short_range(end - right, 1):
            site = right + done
            _draw_site(lattice, spins, row, others, site, limits, uniforms[site - chunk])


@inlined
def _adjacent_row(lattice: LatticeTuple, row: Run, direction: int) -> int:
    if direction >= lattice.n_directions:
        return -1
    return row_towards(lattice, row, step_of(lattice, direction))


@inlined
def _address_of(spins: Array, no_spins: Array, row: Run, other: int) -> int:
    address: int = view(no_spins, (0, 0))[0]
    if other >= 0:
        address = view(spins, (row.item, other, row.parity, 0, 0))[0]
    return address


@inlined
def _draw_site(
    lattice: LatticeTuple,
    spins: Array,
    row: Run,
    others: tuple[int, ...],
    site: int,
    limits: Array,
    uniform: float,
) -> None:
    item, width, x = row.item, lattice.width, 2 * site + row.parity
    total = _spin(spins, item, others[0], x) + _spin(spins, item, others[1], x)
    total += _spin(spins, item, others[2], x) + _spin(spins, item, others[3], x)
    if lattice.periodic or x > 0:
        total += _spin(spins, item, row.row, x - 1 if x else width - 1)
    if lattice.periodic or x + 1 < width:
        total += _spin(spins, item, row.row, x + 1 if x + 1 < width else 0)
    is_up = uniform >= limits[total & 1, total >> 1]
    spins[item, row.row, row.parity, 0, site] = 1 if is_up else -1


@inlined
def _spin(spins: Array, item: int, row: int, x: int) -> int:
    return int(value_at(spins, item, row, x, 0)) if row >= 0 else 0


@intrinsic
def _draw_span(typing: Any, starts: Any, site: Any, limits: Any, uniforms: Any, place: Any) -> Any:
    """Do as `_draw_site` does for a span of sites from `site` on, but for those at a row's ends.

    `starts` holds the addresses of the neighbours of the row's first site, and then that site's.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def read(argument: int, offset: Any, kind: Any) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            address = builder.gep(array.data, [offset])
            return builder.load(builder.bitcast(address, kind.as_pointer()), align=4)

        *neighbours, target = (
            builder.inttoptr(builder.add(start, values[1]), _SPINS.as_pointer())
            for start in cgutils.unpack_tuple(builder, values[0])
        )
        total = _SPINS(None)
        for neighbour in neighbours:
            total = builder.add(total, builder.load(neighbour, align=1))
        words = ir.VectorType(_WORD, _SPAN)
        entries = builder.and_(builder.lshr(builder.sext(total, words), words(1)), words(7))
        # LLVM turns this look-up in eight values into a shuffle.
        table, limit = read(2, _WORD(0), ir.VectorType(ir.FloatType(), 8)), _LIMITS(ir.Undefined)
        for lane in map(_WORD, range(_SPAN)):
            value = builder.extract_element(table, builder.extract_element(entries, lane))
            limit = builder.insert_element(limit, value, lane)
        is_up = builder.fcmp_ordered(">=", read(3, values[4], _LIMITS), limit)
        builder.store(builder.select(is_up, _SPINS(1), _SPINS(-1)), target, align=1)

    return types.void(starts, types.intp, limits, uniforms, types.intp), lower
