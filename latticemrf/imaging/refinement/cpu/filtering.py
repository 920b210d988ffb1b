"""Splat, blur and slice on a tiled lattice.

The labels of a pixel or a vertex are padded to whole octets, which are vectors of eight floats.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from latticemrf.backends.arrays import Array, aligned_zeros
from latticemrf.backends.cpu.compiling import entry_point, inlined, subroutine
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.imaging.refinement.cpu import octets
from latticemrf.imaging.refinement.cpu.lattice import GROUP, TILE_COLUMNS, TiledPermutohedral
from latticemrf.imaging.refinement.cpu.octets import OCTET, read, spread, write

_WIDE = 3 * OCTET


def padded(n_labels: int) -> int:
    return math.ceil(n_labels / OCTET) * OCTET


class FilterBuffers:
    """A lattice and its values: `copies` by tile, and `vertices`, whose extra last row is 0."""

    def __init__(self, lattice: TiledPermutohedral, n_labels: int) -> None:
        self.lattice, width = lattice, padded(n_labels)
        self.copies = aligned_zeros(np, (len(lattice.vertex_of), width))
        self.vertices, self._spare = aligned_zeros(np, (2, len(lattice.last_copy) + 1, width))

    @staticmethod
    def n_bytes(lattice: TiledPermutohedral, n_labels: int) -> int:
        return 4 * padded(n_labels) * (len(lattice.vertex_of) + 2 * len(lattice.last_copy))

    def splat(self, values: Array) -> None:
        """Add ``(N, L)`` values to the copies."""
        self._transfer(values, True)

    def slice(self, n_labels: int) -> Array:
        """Return ``(N, L)`` values from the vertices. The copies are overwritten."""
        result = np.empty((len(self.lattice.corners), n_labels), np.float32)
        self._transfer(result, False)
        return result

    def blur(self, is_transposed: bool = False) -> None:
        """Sum the copies into the vertices, and blur those."""
        self._apply(_sum_copies, 3, self.copies, self.lattice.last_copy, self.lattice.earlier_copy)
        for neighbours in self.lattice.neighbours[:: -1 if is_transposed else 1]:
            self._apply(_blur_axis, 2, self.vertices, neighbours)

    def mix(self, table: Array) -> None:
        """Multiply the vertices' values by a table ``(L, padded L)``."""
        self._apply(_mix_labels, len(table), self.vertices, table)

    def _apply(self, step: Callable[..., None], work: int, *inputs: Array) -> None:
        result = self._spare
        if len(result) > 1:
            for_each_band(partial(step, *inputs, result), len(result) - 1, work * result.shape[1])
        self.vertices, self._spare = result, self.vertices

    def _transfer(self, pixels: Array, is_splat: bool) -> None:
        lattice, width = self.lattice, self.copies.shape[1]

        def run(first: int, stop: int) -> None:
            work = aligned_zeros(np, (TILE_COLUMNS, width))
            _transfer(lattice, self.copies, self.vertices, pixels, work, is_splat, first, stop)

        for_each_band(run, len(lattice.tiles), lattice.corners.size * width // len(lattice.tiles))


def blurred(
    lattice: TiledPermutohedral, values: Array, is_transposed: bool = False
) -> FilterBuffers:
    """Splat and blur ``(N, L)`` values."""
    buffers = FilterBuffers(lattice, values.shape[1])
    buffers.splat(values)
    buffers.blur(is_transposed)
    return buffers


def pixel_rows(values: Array) -> Array:
    """Return ``(N, L)`` values, with the flags for which the steps are compiled."""
    return np.require(values.reshape(-1, values.shape[3]), requirements=("A", "W"))


@entry_point
def _transfer(
    lattice: TiledPermutohedral,
    copies: Array,
    vertices: Array,
    pixels: Array,
    work: Array,
    is_splat: bool,
    first: int,
    stop: int,
) -> None:
    tiles, n_labels, width = lattice.tiles, pixels.shape[1], work.shape[1]
    for k in range(first, stop):
        tile_values, n = copies[lattice.first_copy[k] :], tiles[k, 2]
        if not is_splat:
            fetch(lattice, k, vertices, 1.0, tile_values)
        for row in range(tiles[k, 1]):
            start = tiles[k, 0] + row * tiles[k, 3]
            corners, weights = lattice.corners[start:], lattice.weights[start:]
            if is_splat:
                for i in short_range(n, 1):
                    octets.copy(work, i * width, pixels, (start + i) * n_labels, n_labels)
                splat(corners, weights, n, work, tile_values)
                continue
            clear(work, n)
            add_slice(corners, weights, n, tile_values, work)
            for i in short_range(n, 1):
                octets.copy(pixels, (start + i) * n_labels, work, i * width, n_labels)


@inlined
def clear(rows: Array, n: int) -> None:
    for at in range(0, n * rows.shape[1], OCTET):
        write(rows, at, spread(0.0))


@inlined
def fetch(
    lattice: TiledPermutohedral, tile: int, vertices: Array, weight: float, tile_values: Array
) -> None:
    """Copy the values of a tile's vertices into `tile_values`, times `weight`."""
    vertex_of = lattice.vertex_of[lattice.first_copy[tile] : lattice.first_copy[tile + 1]]
    width = tile_values.shape[1]
    for copy in range(len(vertex_of)):
        for at in short_range(width, OCTET):
            write(
                tile_values,
                copy * width + at,
                read(vertices, vertex_of[copy] * width + at) * weight,
            )


@subroutine
def splat(corners: Array, weights: Array, n: int, work: Array, tile_values: Array) -> None:
    """Add the `n` rows of `work` to a tile's copies."""
    at = 0
    while at + _WIDE <= work.shape[1]:
        _splat_labels(corners, weights, n, work, tile_values, at, True)
        at += _WIDE
    while at < work.shape[1]:
        _splat_labels(corners, weights, n, work, tile_values, at, False)
        at += OCTET


@subroutine
def add_slice(corners: Array, weights: Array, n: int, tile_values: Array, work: Array) -> None:
    """Add a tile's copies to the `n` rows of `work`."""
    at = 0
    while at + _WIDE <= work.shape[1]:
        _slice_labels(corners, weights, n, tile_values, work, at, True)
        at += _WIDE
    while at < work.shape[1]:
        _slice_labels(corners, weights, n, tile_values, work, at, False)
        at += OCTET


@inlined
def _splat_labels(
    corners: Array, weights: Array, n: int, work: Array, copies: Array, at: int, is_wide: bool
) -> None:
    """Splat one octet of labels from `at`, or three. A pixel's stay in registers."""
    width = work.shape[1]
    for i in short_range(n, 1):
        row, pixel = i * width + at, np.uint64(i)
        low = middle = high = read(work, row)
        if is_wide:
            middle, high = read(work, row + OCTET), read(work, row + 2 * OCTET)
        for group in short_range(corners.shape[1], GROUP):
            for member in range(GROUP):
                corner = np.uint64(group + member)
                to, weight = corners[pixel, corner] * width + at, spread(weights[pixel, corner])
                write(copies, to, read(copies, to) + low * weight)
                if is_wide:
                    write(copies, to + OCTET, read(copies, to + OCTET) + middle * weight)
                    write(copies, to + 2 * OCTET, read(copies, to + 2 * OCTET) + high * weight)


@inlined
def _slice_labels(
    corners: Array, weights: Array, n: int, copies: Array, work: Array, at: int, is_wide: bool
) -> None:
    """Slice one octet of labels from `at`, or three. A pixel's stay in registers."""
    width = work.shape[1]
    for i in short_range(n, 1):
        row, pixel = i * width + at, np.uint64(i)
        low = middle = high = read(work, row)
        if is_wide:
            middle, high = read(work, row + OCTET), read(work, row + 2 * OCTET)
        for group in short_range(corners.shape[1], GROUP):
            for member in range(GROUP):
                corner = np.uint64(group + member)
                to, weight = corners[pixel, corner] * width + at, spread(weights[pixel, corner])
                low += read(copies, to) * weight
                if is_wide:
                    middle += read(copies, to + OCTET) * weight
                    high += read(copies, to + 2 * OCTET) * weight
        write(work, row, low)
        if is_wide:
            write(work, row + OCTET, middle)
            write(work, row + 2 * OCTET, high)


@entry_point
def _sum_copies(
    copies: Array, last_copy: Array, earlier_copy: Array, result: Array, first: int, stop: int
) -> None:
    width = result.shape[1]
    for vertex in range(first, stop):
        for at in short_range(width, OCTET):
            value, copy = spread(0.0), last_copy[vertex]
            while copy != len(copies):
                value += read(copies, copy * width + at)
                copy = earlier_copy[copy]
            write(result, vertex * width + at, value)


@entry_point
def _blur_axis(values: Array, neighbours: Array, result: Array, first: int, stop: int) -> None:
    width = result.shape[1]
    for vertex in range(first, stop):
        before, after = neighbours[vertex, 0] * width, neighbours[vertex, 1] * width
        for at in short_range(width, OCTET):
            sides = read(values, before + at) + read(values, after + at)
            write(result, vertex * width + at, read(values, vertex * width + at) + sides * 0.5)


@entry_point
def _mix_labels(values: Array, table: Array, result: Array, first: int, stop: int) -> None:
    width = result.shape[1]
    for vertex in range(first, stop):
        for at in short_range(width, OCTET):
            value = spread(0.0)
            for label in range(len(table)):
                value += read(table, label * width + at) * values[vertex, label]
            write(result, vertex * width + at, value)
