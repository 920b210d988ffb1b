"""Build a permutohedral lattice, one tile of pixels at a time.

Each tile has its own copy of every vertex that it touches. So its hash table and its values stay
in the cache, and no two threads write to the same place. The tiles depend only on the image's
shape, which fixes the order of every sum.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.backends.memory import require_memory
from latticemrf.imaging.refinement import permutohedral
from latticemrf.imaging.refinement.permutohedral import FRACTION_BITS

TILE_ROWS, TILE_COLUMNS = 64, 256
# Corners are padded to a multiple of this with weights of 0, so that one loop serves any guide.
GROUP = 3

_ONE = 1 << FRACTION_BITS
_AXIS_BITS = 6
_MIXER = 0x2545F4914F6CDD1D
_USUAL_COPIES = (1 << 14) - 1  # more than a photo's tile has, and their table stays in the cache
_COPIES_PER_CALL = 1 << 21  # few enough that Ctrl-C is answered quickly


class TiledPermutohedral(NamedTuple):
    """The simplices of N pixels, and M vertices with K copies in all. Indices are uint32."""

    tiles: Array  # as `tiles_of` gives them
    corners: Array  # (N, padded corners): copies, counted from the tile's first
    weights: Array  # (N, padded corners)
    first_copy: Array  # (tiles + 1,): where each tile's copies start
    vertex_of: Array  # (K,): each copy's vertex
    last_copy: Array  # (M,): where each vertex's linked list of copies starts
    earlier_copy: Array  # (K,): the previous copy of the same vertex, or K for none
    neighbours: Array  # (d + 1, M, 2): M for none


def tiles_of(shape: tuple[int, ...]) -> Array:
    """Cut ``(B, ..., W, C)`` into even tiles: first pixel, rows, columns, and the image's width."""
    batch, height, width = shape[0], math.prod(shape[1:-2]), shape[-2]
    tops, lefts = (
        np.linspace(0, length, math.ceil(length / most) + 1).astype(np.int64)
        for length, most in ((height, TILE_ROWS), (width, TILE_COLUMNS))
    )
    firsts = (np.arange(batch)[:, None, None] * height + tops[:-1, None]) * width + lefts[:-1]
    fields = np.broadcast_arrays(firsts, np.diff(tops)[:, None], np.diff(lefts), width)
    return np.stack(fields, axis=-1).reshape(-1, 4)


def empty_lattice(tiles: Array) -> TiledPermutohedral:
    """Return a lattice with no corners, which stands for a kernel that is off."""
    none = np.empty(0, np.uint32)
    corners, first_copy = none.reshape(0, 0), np.zeros(len(tiles) + 1, np.int64)
    return TiledPermutohedral(
        tiles,
        corners,
        corners.astype(np.float32),
        first_copy,
        none,
        none,
        none,
        none.reshape(0, 0, 2),
    )


def unnormalised_lattice(
    guide: Array, sigmas: Sequence[float], is_spatial: bool
) -> TiledPermutohedral:
    """Build a lattice whose weights are barycentric."""
    d, n_pixels, tiles = len(sigmas), math.prod(guide.shape[:-1]), tiles_of(guide.shape)
    shape = n_pixels, math.ceil((d + 1) / GROUP) * GROUP
    # The corners and weights, and at worst a code for each.
    require_memory(np, 16 * math.prod(shape), f"a lattice for {n_pixels:,} pixels")
    corners, weights = np.empty(shape, np.uint32), np.empty(shape, np.float32)
    scales, steps = permutohedral.feature_scales(sigmas), permutohedral.axis_codes(d)
    tile_pixels = int((tiles[:, 1] * tiles[:, 2]).max())
    tile_codes: list[Array] = [None] * len(tiles)
    colours, item_code = read_only(guide.reshape(n_pixels, -1)), permutohedral.item_code()
    sides = np.array(guide.shape[-2:0:-1] if is_spatial else (), np.int64)
    item_pixels = n_pixels // len(guide)

    def place_band(first: int, stop: int) -> None:
        codes = np.empty(tile_pixels * (d + 1), np.int64)
        scaled, keys = (np.empty((d + 2, TILE_COLUMNS), dtype) for dtype in (np.int64, np.int32))
        geometry = scales, steps, item_pixels, item_code
        room = min(len(codes), _USUAL_COPIES)
        while first < stop:
            results = corners, weights, _new_table(room), codes
            count = _place_tile(colours, sides, tiles[first], *geometry, *results, scaled, keys)
            if count < 0:
                room = len(codes)
            else:
                tile_codes[first] = codes[:count].copy()
                first += 1

    for_each_band(place_band, len(tiles), 8 * tile_pixels * (d + 1))
    first_copy = np.cumsum([0, *map(len, tile_codes)], dtype=np.int64)
    return TiledPermutohedral(
        tiles, corners, weights, first_copy, *_join_tiles(tile_codes, int(first_copy[-1]), steps)
    )


def read_only(array: Array) -> Array:
    """Return a read-only view, so that Numba compiles once whatever the caller's flags."""
    view = np.require(array, requirements="A").view()
    view.flags.writeable = False
    return view


def _join_tiles(tile_codes: list[Array], n_copies: int, steps: Array) -> tuple[Array, ...]:
    """Find the copies of each vertex, and its neighbours."""
    purpose = f"a lattice of up to {n_copies:,} vertices"
    if n_copies >= 2**31:
        raise ValueError(f"{purpose} is too large: widen the sigmas, or split the batch")
    require_memory(np, (36 + 8 * len(steps)) * n_copies, purpose)
    codes, table, count = np.concatenate(tile_codes), _new_table(n_copies), 0
    vertex_of, last_copy, earlier_copy = np.empty((3, n_copies), np.uint32)
    for first in range(0, n_copies, _COPIES_PER_CALL):
        stop = min(first + _COPIES_PER_CALL, n_copies)
        count = _number_vertices(
            codes, table, count, vertex_of, last_copy, earlier_copy, first, stop
        )
    neighbours = np.full((len(steps), count, 2), count, np.uint32)
    for_each_band(
        lambda first, stop: _link(codes, table, steps, neighbours, first, stop),
        count,
        16 * len(steps),
    )
    return vertex_of, last_copy[:count], earlier_copy, neighbours


def _new_table(n_codes: int) -> Array:
    """Return a hash table that stays under half full. A slot holds an index plus 1, or 0."""
    return np.zeros(2 << n_codes.bit_length(), np.uint32)


@inlined
def _find(table: Array, codes: Array, code: int) -> Array:
    """Return the slot that holds `code`, or the empty one where it belongs."""
    mask = len(table) - 1
    slot = ((code ^ (code >> 32)) * _MIXER) >> 32
    while True:
        place = np.uint64(slot & mask)
        held = table[place]
        if held == 0 or codes[np.uint32(held - 1)] == code:
            return place
        slot += 1


@inlined
def _scale_features(
    colours: Array, first: int, sides: Array, n: int, scales: Array, scaled: Array
) -> None:
    """Scale the features of `n` pixels of a row. `sides` begin with W, or are empty."""
    rest = first
    for axis in range(len(sides)):
        place, step, scale = rest % sides[axis], axis == 0, scales[axis]
        rest //= sides[axis]
        for i in range(n):
            scaled[axis, i] = np.rint((place + i * step) * scale)
    for k in short_range(len(scales) - len(sides), 1):
        scale, row = scales[k + len(sides)], scaled[k + len(sides)]
        for i in short_range(n, 1):
            row[np.uint64(i)] = np.rint(colours[np.uint64(first + i), np.uint64(k)] * scale)


@inlined
def _sort_axes(n: int, steps: Array, scaled: Array, keys: Array) -> None:
    """From scaled features in `scaled`, put the cells' codes in its last row, and sort the axes.

    Rows 1 to d of `keys` get 1 - fraction in their high bits, and the axis in their low bits.
    """
    d = len(steps) - 1
    tails, cells = scaled[d], scaled[d + 1]
    for i in range(n):
        tails[i] = d * scaled[d - 1, i]
    for j in range(d - 1, -1, -1):
        feature, before, row, step = scaled[j], scaled[max(j - 1, 0)], keys[j + 1], steps[j]
        for i in range(n):
            tails[i] += feature[i]
            position = tails[i] - j * before[i]
            cells[i] += (position >> FRACTION_BITS) * step
            row[i] = (_ONE - (position & (_ONE - 1))) << _AXIS_BITS | j
    for stop in range(d, 1, -1):
        for j in range(1, stop):
            lower, upper = keys[j], keys[j + 1]
            for i in range(n):
                lower[i], upper[i] = min(lower[i], upper[i]), max(lower[i], upper[i])


@entry_point
def _place_tile(
    colours: Array,
    sides: Array,
    tile: Array,
    scales: Array,
    steps: Array,
    item_pixels: int,
    item_code: int,
    corners: Array,
    weights: Array,
    table: Array,
    codes: Array,
    scaled: Array,
    keys: Array,
) -> int:
    """Write a tile's corners and weights, and the `codes` of its copies.

    Return their count, or -1 if the table is too small.
    """
    origin, n_rows, n, width = tile[0], tile[1], tile[2], tile[3]
    d, count = len(scales), 0
    cells = scaled[d + 1]
    for i in short_range(n, 1):
        keys[0, i], keys[d + 1, i] = 0, _ONE << _AXIS_BITS
    for row in range(n_rows):
        if 2 * (count + n * (d + 1)) > len(table):
            return -1
        first = origin + row * width
        _scale_features(colours, first, sides, n, scales, scaled)
        for i in range(n):
            cells[i] = origin // item_pixels * item_code
        _sort_axes(n, steps, scaled, keys)
        run_corners, run_weights = corners[first:], weights[first:]
        for corner in range(d + 1):
            lower, upper, column = keys[corner], keys[corner + 1], np.uint64(corner)
            for i in range(n):
                code = cells[i]
                slot = _find(table, codes, code)
                held = table[slot]
                if held == 0:
                    codes[count] = code
                    count += 1
                    table[slot] = held = np.uint32(count)
                run_corners[i, column] = held - 1
                cells[i] = code + steps[upper[i] & ((1 << _AXIS_BITS) - 1)]
            for i in short_range(n, 1):
                pixel = np.uint64(i)
                share = np.int32((upper[pixel] >> _AXIS_BITS) - (lower[pixel] >> _AXIS_BITS))
                run_weights[pixel, column] = np.float32(share) * np.float32(1 / _ONE)
        for corner in range(d + 1, corners.shape[1]):
            for i in short_range(n, 1):
                run_corners[i, corner], run_weights[i, corner] = run_corners[i, corner - d - 1], 0
    return count


@entry_point
def _number_vertices(
    codes: Array,
    table: Array,
    count: int,
    vertex_of: Array,
    last_copy: Array,
    earlier_copy: Array,
    first: int,
    stop: int,
) -> int:
    """Number the vertices and link their copies. Their codes move to the front of `codes`."""
    for copy in range(first, stop):
        slot = _find(table, codes, codes[copy])
        if table[slot] == 0:
            codes[count], last_copy[count] = codes[copy], len(codes)
            count += 1
            table[slot] = count
        vertex = table[slot] - 1
        vertex_of[copy], earlier_copy[copy] = vertex, last_copy[vertex]
        last_copy[vertex] = copy
    return count


@entry_point
def _link(
    codes: Array, table: Array, steps: Array, neighbours: Array, first: int, stop: int
) -> None:
    for axis in range(len(steps)):
        for vertex in range(first, stop):
            held = table[_find(table, codes, codes[vertex] + steps[axis])]
            if held:
                neighbours[axis, vertex, 1], neighbours[axis, held - 1, 0] = held - 1, vertex
