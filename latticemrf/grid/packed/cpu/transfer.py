"""Carry per-label values across an edge, as `reference.transfer` does."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import inlined, subroutine
from latticemrf.backends.cpu.functions import decay, softmin
from latticemrf.backends.cpu.lanes import (
    N_LANES,
    Lanes,
    get,
    minimum,
    put,
    spread,
    square_root,
    where,
)
from latticemrf.grid.packed.cpu.lattice_tuple import LatticeTuple
from latticemrf.grid.packed.cpu.sites import (
    Link,
    Run,
    at_neighbours,
    at_sites,
    edge_weight,
    on_edge,
)
from latticemrf.grid.packed.lattice import ENVELOPE_WINDOW, FORBIDDEN, Algebra, Form

MIN, LOG, EXP, MEAN = map(int, Algebra)
BINARY, POTTS, LINEAR, QUADRATIC, TABLE, EDGE_TABLES, SEAM = map(int, Form)


@inlined
def anchor_of(lattice: LatticeTuple, weight: Lanes) -> Lanes:
    """Return the value of V that costs nothing: the pair cost is weight * (V - anchor)."""
    return where(weight < 0.0, lattice.cap, 0.0)


@inlined
def edge_entry(lattice: LatticeTuple, run: Run, link: Link, row: int, column: int) -> Lanes:
    """Return V(row, column) for a form whose table differs from edge to edge."""
    n_labels, table = lattice.n_labels, lattice.table
    if lattice.form == EDGE_TABLES:
        return on_edge(
            table, run, link, ((link.direction >> 1) * n_labels + row) * n_labels + column
        )
    return _seam(table, table.shape[3] // n_labels, run, link, row, column)


@subroutine
def _seam(photos: Array, channels: int, run: Run, link: Link, first: int, second: int) -> Lanes:
    shared = Run(0, run.row, run.parity, run.start, run.size, run.inner, run.z, run.borders)
    here, there = spread(0.0), spread(0.0)
    for channel in range(channels):
        one, other = first * channels + channel, second * channels + channel
        gap = at_sites(photos, shared, one) - at_sites(photos, shared, other)
        here += gap * gap
        gap = at_neighbours(photos, 0, link, one) - at_neighbours(photos, 0, link, other)
        there += gap * gap
    return square_root(here) + square_root(there)


@subroutine
def transfer(
    lattice: LatticeTuple,
    run: Run,
    link: Link,
    algebra: int,
    outward: bool,
    source: Array,
    result: Array,
) -> None:
    """Carry `source` to the neighbours if `outward`, else from them, into `result`."""
    weight = edge_weight(lattice, run, link)
    if lattice.form >= TABLE:
        source_is_row = outward == (link.direction & 1 == 0)
        _dense(lattice, run, link, weight, algebra, source_is_row, source, result)
    elif algebra == MIN and lattice.form == LINEAR and not lattice.repulsive:
        _distance_transform(lattice, weight, source, result)
    else:
        _banded(lattice, weight, algebra, source, result)


@inlined
def needs_envelope(lattice: LatticeTuple, algebra: int) -> bool:
    """Tell whether a quadratic is wide enough for `lower_envelope`."""
    return bool(lattice.window > ENVELOPE_WINDOW and algebra == MIN and not lattice.repulsive)


@subroutine
def lower_envelope(
    lattice: LatticeTuple, weight: Lanes, source: Array, result: Array, hull: Array
) -> None:
    """Min-sum a truncated quadratic by its parabolas (Felzenszwalb and Huttenlocher 2006).

    The smallest value of `source` must be 0.
    """
    put(result, 0, weight)
    for lane in range(N_LANES):
        slope, values, size = np.float64(result[0, lane]), source[:, lane], 0
        ceiling = slope * lattice.cap
        for label in range(lattice.n_labels):
            if values[label] >= ceiling:
                continue
            while size > 1:
                before, last = int(hull[size - 2, lane]), int(hull[size - 1, lane])
                if _crossing(values, slope, before, last) < _crossing(values, slope, last, label):
                    break
                size -= 1
            hull[size, lane] = label
            size += 1
        place = 0
        for label in range(lattice.n_labels):
            best = ceiling
            while place < size:
                vertex = int(hull[place, lane])
                best = min(best, values[vertex] + slope * (label - vertex) ** 2)
                if place + 1 == size:
                    break
                if _crossing(values, slope, vertex, int(hull[place + 1, lane])) > 2 * slope * label:
                    break
                place += 1
            result[label, lane] = best


@inlined
def _crossing(values: Array, slope: float, left: int, right: int) -> float:
    """Return 2 * slope times the place where the parabolas of two labels cross."""
    rise: float = values[right] - values[left]
    return rise / (right - left) + slope * (left + right)


@inlined
def _zero(algebra: int) -> Lanes:
    return spread(10 * FORBIDDEN if algebra <= LOG else 0.0)


@inlined
def _factor(algebra: int, cost: Lanes) -> Lanes:
    return decay(cost) if algebra == EXP else cost


@inlined
def _plus(algebra: int, first: Lanes, second: Lanes) -> Lanes:
    if algebra >= EXP:
        return first + second
    return minimum(first, second) if algebra == MIN else _softmin(first, second)


@inlined
def _times(algebra: int, value: Lanes, factor: Lanes) -> Lanes:
    return value * factor if algebra >= EXP else value + factor


@subroutine
def _softmin(first: Lanes, second: Lanes) -> Lanes:
    return softmin(first, second)


@subroutine
def _banded(
    lattice: LatticeTuple, weight: Lanes, algebra: int, source: Array, result: Array
) -> None:
    # Constant algebras let LLVM take the branches out of the loops.
    if algebra == MIN:
        _banded_in(lattice, weight, MIN, source, result)
    elif algebra == LOG:
        _banded_in(lattice, weight, LOG, source, result)
    else:
        _banded_in(lattice, weight, max(algebra, EXP), source, result)


@inlined
def _banded_in(
    lattice: LatticeTuple, weight: Lanes, algebra: int, source: Array, result: Array
) -> None:
    n_labels, window, anchor = lattice.n_labels, lattice.window, anchor_of(lattice, weight)
    same = _factor(algebra, weight * (0.0 - anchor))
    far = _factor(algebra, weight * (lattice.cap - anchor))
    running = _zero(algebra)
    for label in range(n_labels - 1, -1, -1):
        if label + window < n_labels:
            running = _plus(algebra, running, get(source, label + window))
        put(result, label, running)
    running = _zero(algebra)
    for label in range(n_labels):
        if label >= window:
            running = _plus(algebra, running, get(source, label - window))
        distant = _times(algebra, _plus(algebra, running, get(result, label)), far)
        put(result, label, _plus(algebra, distant, _times(algebra, get(source, label), same)))
    for distance in range(1, window):
        value = distance * distance if lattice.form == QUADRATIC else distance
        near = _factor(algebra, weight * (value - anchor))
        for label in range(n_labels):
            below = get(source, label - distance) if label >= distance else _zero(algebra)
            above = get(source, label + distance) if label + distance < n_labels else _zero(algebra)
            term = _times(algebra, _plus(algebra, below, above), near)
            put(result, label, _plus(algebra, get(result, label), term))


@subroutine
def _distance_transform(lattice: LatticeTuple, weight: Lanes, source: Array, result: Array) -> None:
    ceiling = weight * lattice.cap  # the smallest value of `source` is 0
    running = ceiling
    for label in range(lattice.n_labels):
        running = minimum(running + weight, get(source, label))
        put(result, label, running)
    running = ceiling
    for label in range(lattice.n_labels - 1, -1, -1):
        running = minimum(running + weight, get(result, label))
        put(result, label, minimum(running, ceiling))


@subroutine
def _dense(
    lattice: LatticeTuple,
    run: Run,
    link: Link,
    weight: Lanes,
    algebra: int,
    source_is_row: bool,
    source: Array,
    result: Array,
) -> None:
    n_labels, anchor = lattice.n_labels, anchor_of(lattice, weight)
    for label in range(n_labels):
        put(result, label, _zero(algebra))
    for other in range(n_labels):
        value = get(source, other)
        for label in range(n_labels):
            row, column = (other, label) if source_is_row else (label, other)
            if lattice.form == TABLE:
                entry = spread(lattice.table[0, 0, 0, np.uintp(row), np.uintp(column)])
            else:
                entry = edge_entry(lattice, run, link, row, column)
            term = _times(algebra, value, _factor(algebra, weight * (entry - anchor)))
            put(result, label, _plus(algebra, get(result, label), term))
