"""Sweeps of bits, compiled by Numba.

The bits lie as ``(batch, colour, rows, words)``. A piece of a slice is drawn in two passes. The
first adds up the neighbours row by row, and lines up the results in the scratch. The second takes
eight words at a time from there, whatever their rows, so that short or ragged rows waste no
random numbers. Eight planes decide seven words in eight. The rest are lined up again for the next
eight planes, which is quicker than a branch for each vector.
"""

import threading
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array, aligned_zeros
from latticemrf.backends.cpu.compiling import entry_point, inlined, subroutine
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.backends.cpu.words import (
    N_WORDS,
    Words,
    count_bits,
    nonzero_lanes,
    philox,
    read,
    read_one,
    read_signs,
    select,
    spread,
    total,
    write,
    write_signs,
)
from latticemrf.backends.philox import WORD, Key
from latticemrf.grid.gibbs.bit_planes.solver import (
    GROUP_SHIFT,
    N_BITS,
    N_GROUPS,
    bit_key,
    chances_of,
    fill_trace,
    lead_of,
    words_per_row,
)
from latticemrf.grid.gibbs.cpu.trapezoids import Trapezoid, for_each_trapezoid
from latticemrf.grid.gibbs.site_keys import SiteKey
from latticemrf.grid.packed.cpu.lattice_tuple import or_absent
from latticemrf.grid.packed.lattice import Lattice
from latticemrf.grid.packed.layout import half_width

__all__ = ["draw_sweeps"]

# The words of a piece, unless a row has more. Its scratch stays in the first cache.
_PIECE = 256
# The rows of the scratch. For each word it has: a bit of the level, from the lowest up; two words
# of the counter; the sites to draw; the spins drawn; and the sites left undecided. The next round
# takes those in the same rows from `_QUEUE` on. `_PLACE` says where they came from.
_ODD, _TWOS, _FOURS, _EIGHTS, _COLUMN, _HALF_ROW, _EXISTS, _QUEUE = range(8)
_DRAWN, _PENDING, _UNDECIDED, _PLACE, _SCRATCH_ROWS = range(2 * _QUEUE, 2 * _QUEUE + 5)
_MAX_LEVELS = 14
# For each byte, the places of its ones, and their number.
_IS_SET = np.arange(256)[:, None] >> np.arange(N_WORDS) & 1
_SET_LANES = np.argsort(1 - _IS_SET, axis=1, kind="stable").astype(np.uint32)
_N_SET = _IS_SET.sum(axis=1, dtype=np.uint8)
# A word takes about as long as this many values of another step.
_WORD_WORK = 32


class _Grid(NamedTuple):
    depth: int
    height: int
    width: int
    periodic: bool
    n_directions: int
    n_words: int
    lead: int
    # For each parity, the words that mark: the sites, those with no neighbour in the same bit of
    # the other half row, and those whose other neighbour in the row is over the border.
    marks: Array
    zeros: int  # where a row of zeros lies among the bits. One of ones follows.


def draw_sweeps(
    lattice: Lattice,
    labels: Array,
    betas: Array,
    key: Key,
    sweeps: range,
    counts: Array | None,
    trace: Array | None,
) -> None:
    grid, batch, rows = _grid_of(lattice), lattice.batch, lattice.rows
    # Vectors are read from just before the first row to past the last.
    bits = aligned_zeros(np, (grid.zeros + 2 * grid.n_words + 2 * N_WORDS,), np.uint32)
    bits[grid.zeros + grid.n_words :] = WORD
    state = bits, chances_of(lattice, betas), bit_key(lattice, key), or_absent(counts)
    tallies, lock = (
        np.zeros((batch, 0 if trace is None else len(sweeps), 2), np.int64),
        threading.Lock(),
    )
    stride = max(_PIECE, -(-grid.n_words // N_WORDS) * N_WORDS) + 2 * N_WORDS

    def convert(to_bits: bool) -> None:
        def run_band(first: int, stop: int) -> None:
            _convert(grid, bits, labels, to_bits, first, stop)

        for_each_band(run_band, batch * rows, lattice.pitch)

    def visit(trapezoid: Trapezoid) -> None:
        item, first, stop, slope, first_step, stop_step = trapezoid
        n_items = 1 if slope else (stop - first) // rows
        own = tallies[item : item + n_items, first_step // 2 - sweeps.start :]
        own = own[:, : (stop_step + 1) // 2 - first_step // 2]
        added = np.zeros(own.shape, np.int64)
        scratch = (
            aligned_zeros(np, (_SCRATCH_ROWS, stride), np.uint32),
            aligned_zeros(np, (_MAX_LEVELS * N_BITS,), np.uint32),
        )
        _draw_trapezoid(grid, *state, added, *scratch, n_items, trapezoid)
        if added.size:
            with lock:
                own += added

    convert(True)
    steps = range(2 * sweeps.start, 2 * sweeps.stop)
    for_each_trapezoid(visit, lattice, _WORD_WORK * (grid.n_words + 1), steps)
    convert(False)
    if trace is not None:
        fill_trace(lattice, tallies, trace)


def _grid_of(lattice: Lattice) -> _Grid:
    if _Grid not in lattice.prepared:
        n_words, lead = words_per_row(lattice), lead_of(lattice)
        sites = np.arange(N_BITS * (n_words + N_WORDS)) - lead
        evens, odds = ((sites >= 0) & (sites < half_width(lattice.width, p)) for p in (0, 1))
        marks = [
            (evens, evens & ~odds, sites == 0),
            (odds, odds & ~evens, 2 * sites + 2 == lattice.width),
        ]
        lattice.prepared[_Grid] = _Grid(
            lattice.depth,
            lattice.height,
            lattice.width,
            lattice.periodic,
            lattice.n_directions,
            n_words,
            lead,
            np.packbits(marks, axis=-1, bitorder="little").view(np.uint32),
            N_WORDS + lattice.batch * 2 * lattice.rows * n_words,
        )
    grid: _Grid = lattice.prepared[_Grid]
    return grid


@inlined
def _row_start(grid: _Grid, item: int, colour: int, row: int) -> int:
    return N_WORDS + ((2 * item + colour) * grid.depth * grid.height + row) * grid.n_words


@entry_point
def _convert(grid: _Grid, bits: Array, spins: Array, to_bits: bool, first: int, stop: int) -> None:
    """Copy rows of the batch from packed spins to bits, or back."""
    for index in range(2 * first, 2 * stop):
        (item, row), parity = divmod(index >> 1, spins.shape[1]), index & 1
        colour = (row // grid.height + row % grid.height + parity) & 1
        start, size = _row_start(grid, item, colour, row), (grid.width + 1 - parity) >> 1
        half_row = spins[item, row, parity, 0]
        for word in short_range(grid.n_words, 1):
            site = word * N_BITS - grid.lead
            low, high, value = max(0, -site), min(N_BITS, size - site), np.intp(bits[start + word])
            if high - low == N_BITS and to_bits:
                value = read_signs(half_row, site)
            elif high - low == N_BITS:
                write_signs(half_row, site, value)
            else:
                for done in short_range(high - low, 1):
                    bit = low + done
                    if to_bits:
                        value |= np.intp(half_row[site + bit] > 0) << bit
                    else:
                        half_row[site + bit] = 2 * (value >> bit & 1) - 1
            bits[start + word] = value


@entry_point
def _draw_trapezoid(
    grid: _Grid,
    bits: Array,
    chances: Array,
    key: SiteKey,
    counts: Array,
    tallies: Array,
    piece: Array,
    digits: Array,
    n_items: int,
    trapezoid: Trapezoid,
) -> None:
    """Sweep a trapezoid of each item. `digits` gets a whole word for each digit of each chance."""
    first_item, first, stop, slope, first_step, stop_step = trapezoid
    rows, rows_per_piece = grid.depth * grid.height, max(1, _PIECE // grid.n_words)
    for item in range(first_item, first_item + n_items):
        for index in short_range(chances.shape[1] * N_BITS, 1):
            digit = np.intp(chances[item, index >> 5]) >> (N_BITS - 1 - (index & 31)) & 1
            digits[index] = -digit
        for step in range(first_step, stop_step):
            inset, sweep, colour = slope * (step - first_step), step >> 1, step & 1
            index, end = first + inset, min(stop - inset, rows)
            while index < end:
                row = index + rows if index < 0 else index
                z, y = divmod(row, grid.height)
                count = min(end - index, grid.height - y, rows_per_piece)
                _add_neighbours(grid, bits, piece, key, item, colour, z, y, count)
                start, size = _row_start(grid, item, colour, row), count * grid.n_words
                counter, slice_key = (sweep, item), (key[0], key[1] + z)
                _draw_piece(bits, start, size, piece, digits, grid.n_directions, counter, slice_key)
                if tallies.size:
                    tally = tallies[item - first_item, sweep - (first_step >> 1)]
                    _tally(bits, start, size, piece, grid.n_directions, colour, tally)
                for done in short_range(count if counts.size else 0, 1):
                    parity = (z + y + done + colour) & 1
                    half_row = counts[item, row + done, parity, 0]
                    _count(grid, bits, start + done * grid.n_words, parity, half_row)
                index += count


@inlined
def _beyond(
    grid: _Grid, level: int, place: int, side: int, step: int, stride: int, odd: int
) -> tuple[int, int]:
    """Return the start of the row one `step` from `place` along an axis, and `odd` after it.

    Two neighbours that are missing count as one down and one up, and one alone makes `odd` 1.
    """
    if 0 <= place + step < side:
        return level + step * stride, odd
    if grid.periodic:
        return level - step * stride * (side - 1), odd
    return grid.zeros + odd * grid.n_words, 1 - odd


@inlined
def _add(first: Words, second: Words, third: Words) -> tuple[Words, Words]:
    """Return the low and the high bit of the sum of three bits."""
    either = first ^ second
    return either ^ third, (first & second) | (either & third)


@subroutine
def _add_neighbours(
    grid: _Grid,
    bits: Array,
    piece: Array,
    key: SiteKey,
    item: int,
    colour: int,
    z: int,
    top: int,
    n_rows: int,
) -> None:
    """Fill `piece` for some rows of a slice. Each row replaces what the last wrote past its end."""
    n_words, height, marks, stride = grid.n_words, grid.height, grid.marks, piece.shape[1]
    first, pitch = _row_start(grid, item, 1 - colour, z * height + top), marks.shape[2]
    for row in short_range(n_rows, 1):
        y, level = top + row, first + row * n_words
        parity = (z + y + colour) & 1
        above, odd_rows = _beyond(grid, level, y, height, -1, n_words, 0)
        below, odd_rows = _beyond(grid, level, y, height, 1, n_words, odd_rows)
        front = back = 0
        if grid.n_directions > 4:
            front, odd_rows = _beyond(grid, level, z, grid.depth, -1, height * n_words, odd_rows)
            back, odd_rows = _beyond(grid, level, z, grid.depth, 1, height * n_words, odd_rows)
        last = 0 if parity else max(0, (grid.width >> 1) - 1)  # the site beyond, on a torus
        wrapped = spread(-(np.intp(bits[np.uintp(level + (last >> 5))]) >> (last & 31) & 1))
        for word in short_range(n_words, N_WORDS):
            one, near = read(bits, level + word), read(bits, level + word + 2 * parity - 1)
            two = one >> 1 | near << 31 if parity else one << 1 | near >> 31
            mark, odd = 3 * parity * pitch + word, spread(-odd_rows)
            border = read(marks, mark + 2 * pitch)
            if grid.periodic:
                two = select(border, wrapped, two)
            else:
                lone = read(marks, mark + pitch)
                one, odd = one | lone & odd, odd ^ lone
                two, odd = select(border, odd, two), odd ^ border
            twos, fours = _add(one, two, read(bits, above + word))
            if grid.n_directions > 4:
                low, high = _add(
                    read(bits, below + word), read(bits, front + word), read(bits, back + word)
                )
                twos, carry = twos ^ low, twos & low
                fours, eights = _add(fours, high, carry)
            else:
                low = read(bits, below + word)
                twos, carry = twos ^ low, twos & low
                fours, eights = fours ^ carry, fours & carry
            place, exists = row * n_words + word, read(marks, mark)
            write(piece, place + _ODD * stride, odd)
            write(piece, place + _TWOS * stride, twos)
            write(piece, place + _FOURS * stride, fours)
            write(piece, place + _EIGHTS * stride, eights)
            write(piece, place + _EXISTS * stride, exists)
            write(piece, place + _COLUMN * stride, read(_SET_LANES, 0) + (key[2] + word))
            write(piece, place + _HALF_ROW * stride, spread(key[3] + 2 * y + parity))
    write(piece, n_rows * n_words + _EXISTS * stride, spread(0))


@inlined
def _toss(pending: Words, planes: tuple[Words, ...]) -> tuple[Words, tuple[Words, ...]]:
    """Return the sites that four planes leave undecided, and those that each of them decides."""
    one = pending & planes[0]
    two = (pending ^ one) & planes[1]
    three = (pending ^ one ^ two) & planes[2]
    four = (pending ^ one ^ two ^ three) & planes[3]
    return pending ^ one ^ two ^ three ^ four, (one, two, three, four)


@inlined
def _spins(digits: Array, start: int, decided: tuple[Words, ...]) -> Words:
    """Give the sites that each of eight planes decides its digit, from `start` on."""
    spins = decided[0] & read_one(digits, start)
    for plane in range(1, 8):
        spins |= decided[plane] & read_one(digits, start + plane)
    return spins


@inlined
def _either(digits: Array, start: int, decided: tuple[Words, ...], twos: Words) -> Words:
    """Draw at the level of `start`, or at that which is two higher."""
    return select(twos, _spins(digits, start + 2 * N_BITS, decided), _spins(digits, start, decided))


@subroutine
def _draw_piece(
    bits: Array,
    start: int,
    size: int,
    piece: Array,
    digits: Array,
    n_directions: int,
    counter: tuple[int, int],
    key: Key,
) -> None:
    """Draw `size` words into `bits`, from `start` on."""
    source, stride = 0, piece.shape[1]
    for group in short_range(N_GROUPS, 2):
        left = _draw_planes(piece, source * stride, size, digits, n_directions, group, counter, key)
        if group == 0:
            for index in range(size):
                bits[np.uintp(start + index)] = piece[_DRAWN, np.uintp(index)]
        for index in short_range(size if group else 0, 1):
            lane = np.uintp(index)
            bits[np.uintp(start) + piece[_PLACE, lane]] |= piece[_DRAWN, lane]
        if left == 0:
            return
        for index in short_range(left, 1):
            lane = np.uintp(index)
            origin = piece[_UNDECIDED, lane]
            for row in range(_EXISTS):
                piece[np.uintp(_QUEUE + row), lane] = piece[np.uintp(source + row), origin]
            piece[_QUEUE + _EXISTS, lane] = piece[_PENDING, origin]
            piece[_PLACE, lane] = piece[_PLACE, origin] if group else origin
        write(piece, (_QUEUE + _EXISTS) * stride + left, spread(0))
        source, size = _QUEUE, left


@inlined
def _draw_planes(
    piece: Array,
    source: int,
    size: int,
    digits: Array,
    n_directions: int,
    group: int,
    counter: tuple[int, int],
    key: Key,
) -> int:
    """Toss eight planes for the words from `source` on, and count those left undecided."""
    sweep, item, stride, left = spread(counter[0]), spread(counter[1]), piece.shape[1], 0
    last_toss = spread(-np.intp(group == N_GROUPS - 2))
    for place in short_range(size, N_WORDS):
        word = source + place
        first = read(piece, word + _COLUMN * stride) + (group << GROUP_SHIFT)
        second, half_row = first + (1 << GROUP_SHIFT), read(piece, word + _HALF_ROW * stride)
        planes = philox((sweep, first, item, half_row, sweep, second, item, half_row), key)
        pending, early = _toss(read(piece, word + _EXISTS * stride), planes[:4])
        pending, late = _toss(pending, (planes[4], planes[5], planes[6], planes[7] | last_toss))
        write(piece, place + _PENDING * stride, pending)
        lanes = nonzero_lanes(pending)
        write(piece, left + _UNDECIDED * stride, read(_SET_LANES, N_WORDS * lanes) + place)
        left += _N_SET[np.uintp(lanes)]

        odd, twos = read(piece, word + _ODD * stride), read(piece, word + _TWOS * stride)
        fours, eights = read(piece, word + _FOURS * stride), read(piece, word + _EIGHTS * stride)
        decided, drawn = early + late, spread(0)
        # Only sites at an open border have odd levels.
        for lowest in short_range(1 + (nonzero_lanes(odd) != 0), 1):
            start = lowest * N_BITS + 4 * group
            low = _either(digits, start, decided, twos)
            low = select(fours, _either(digits, start + 4 * N_BITS, decided, twos), low)
            high = _spins(digits, start + 8 * N_BITS, decided)
            if n_directions > 4:
                high = select(twos, _spins(digits, start + 10 * N_BITS, decided), high)
                high = select(fours, _spins(digits, start + 12 * N_BITS, decided), high)
            spins = select(eights, high, low)
            drawn = select(odd, spins, drawn) if lowest else spins
        write(piece, place + _DRAWN * stride, drawn)
    return left


@subroutine
def _tally(
    bits: Array, start: int, size: int, piece: Array, n_directions: int, colour: int, tally: Array
) -> None:
    """Add a piece that has just been drawn to the two numbers that `fill_trace` takes."""
    ups, flipped, stride = spread(0), spread(0), piece.shape[1]
    for place in short_range(size, N_WORDS):
        exists = read(piece, place + _EXISTS * stride)
        spins = read(bits, start + place)
        ups += count_bits(spins & exists)
        # This adds the level of a spin that is -1, and 15 minus that of one that is +1.
        for digit in range(4 if colour else 0):
            flipped += count_bits((spins ^ read(piece, place + digit * stride)) & exists) << digit
    tally[0] += total(flipped) - colour * (15 - 2 * n_directions) * total(ups)
    tally[1] += total(ups)


@subroutine
def _count(grid: _Grid, bits: Array, start: int, parity: int, counts: Array) -> None:
    for site in short_range((grid.width + 1 - parity) >> 1, 1):
        place = site + grid.lead
        word = np.intp(bits[np.uintp(start + (place >> 5))])
        counts[np.uintp(site)] += np.float32(2 * (word >> (place & 31) & 1) - 1)
