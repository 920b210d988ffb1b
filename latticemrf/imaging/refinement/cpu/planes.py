"""Splat, blur and slice of one number per pixel, which would leave most of an octet empty."""

from functools import partial

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, subroutine
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.imaging.refinement.cpu.lattice import GROUP, TiledPermutohedral


class PlaneBuffers:
    """A lattice and its values: `copies` by tile, and `vertices`, whose extra last entry is 0."""

    def __init__(self, lattice: TiledPermutohedral) -> None:
        self.lattice, self.copies = lattice, np.zeros(len(lattice.vertex_of), np.float32)
        self.vertices, self._spare = np.zeros((2, len(lattice.last_copy) + 1), np.float32)

    @staticmethod
    def n_bytes(lattice: TiledPermutohedral) -> int:
        return 4 * (len(lattice.vertex_of) + 2 * len(lattice.last_copy))

    def blur(self) -> None:
        """Sum the copies into the vertices, and blur those."""
        self.vertices.fill(0)
        _sum_copies(self.copies, self.lattice.vertex_of, self.vertices)
        for neighbours in self.lattice.neighbours:
            step = partial(_blur_axis, self.vertices, neighbours, self._spare)
            for_each_band(step, len(neighbours), 2)
            self.vertices, self._spare = self._spare, self.vertices


def density(lattice: TiledPermutohedral) -> Array:
    """Return the filter of a plane of ones, ``(N,)``."""
    buffers, plane = PlaneBuffers(lattice), np.ones(len(lattice.corners), np.float32)
    n_tiles, tile_work = len(lattice.tiles), 4 * lattice.corners.size // len(lattice.tiles)
    transfer = partial(_transfer, lattice, buffers.copies, plane)
    for_each_band(partial(transfer, buffers.vertices, True), n_tiles, tile_work)
    buffers.blur()
    plane.fill(0)
    for_each_band(partial(transfer, buffers.vertices, False), n_tiles, tile_work)
    return plane


@entry_point
def _transfer(
    lattice: TiledPermutohedral,
    copies: Array,
    plane: Array,
    vertices: Array,
    is_splat: bool,
    first: int,
    stop: int,
) -> None:
    tiles = lattice.tiles
    for k in range(first, stop):
        tile_values, n = copies[lattice.first_copy[k] :], tiles[k, 2]
        if not is_splat:
            fetch(lattice.vertex_of, lattice.first_copy, k, vertices, np.float32(1), tile_values)
        for row in range(tiles[k, 1]):
            start = tiles[k, 0] + row * tiles[k, 3]
            corners, weights = lattice.corners[start:], lattice.weights[start:]
            if is_splat:
                splat(corners, weights, n, plane[start:], tile_values)
            else:
                add_slice(corners, weights, n, tile_values, plane[start:])


@subroutine
def fetch(
    vertex_of: Array, first_copy: Array, tile: int, vertices: Array, weight: Array, fetched: Array
) -> None:
    """Copy the values of a tile's vertices into `fetched`, times `weight`."""
    for copy in short_range(first_copy[tile + 1] - first_copy[tile], 1):
        fetched[np.uint64(copy)] = vertices[vertex_of[np.uint64(first_copy[tile] + copy)]] * weight


@subroutine
def splat(corners: Array, weights: Array, n: int, row: Array, tile_values: Array) -> None:
    """Add `n` values to a tile's copies."""
    for i in short_range(n, 1):
        pixel = np.uint64(i)
        value = row[pixel]
        for group in short_range(corners.shape[1], GROUP):
            for member in range(GROUP):
                corner = np.uint64(group + member)
                tile_values[corners[pixel, corner]] += value * weights[pixel, corner]


@subroutine
def add_slice(corners: Array, weights: Array, n: int, tile_values: Array, row: Array) -> None:
    """Add a tile's copies to `n` values."""
    for i in short_range(n, 1):
        pixel = np.uint64(i)
        value = row[pixel]
        for group in short_range(corners.shape[1], GROUP):
            for member in range(GROUP):
                corner = np.uint64(group + member)
                value += tile_values[corners[pixel, corner]] * weights[pixel, corner]
        row[pixel] = value


@entry_point
def _sum_copies(copies: Array, vertex_of: Array, vertices: Array) -> None:
    for copy in range(len(copies)):
        vertices[vertex_of[copy]] += copies[copy]


@entry_point
def _blur_axis(values: Array, neighbours: Array, result: Array, first: int, stop: int) -> None:
    for offset in short_range(stop - first, 1):
        vertex = np.uint64(first + offset)
        sides = values[neighbours[vertex, 0]] + values[neighbours[vertex, 1]]
        result[vertex] = values[vertex] + sides * np.float32(0.5)
