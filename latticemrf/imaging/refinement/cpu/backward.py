"""The backward pass of a Gaussian filter on a tiled lattice."""

import numpy as np

from latticemrf.backends.arrays import Array, aligned_zeros
from latticemrf.backends.cpu.compiling import entry_point
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.backends.memory import require_memory
from latticemrf.imaging.refinement.cpu.filtering import FilterBuffers, blurred, pixel_rows
from latticemrf.imaging.refinement.cpu.lattice import TiledPermutohedral
from latticemrf.imaging.refinement.cpu.octets import OCTET, copy, read, spread, total, write


def filter_backward(
    lattice: TiledPermutohedral, values: Array, upstream: Array, slopes: Array
) -> Array:
    n_labels = values.shape[3]
    n_bytes = 2 * FilterBuffers.n_bytes(lattice, n_labels) + values.nbytes
    require_memory(np, n_bytes, f"the gradient of {values.size:,} probabilities")
    sources, sinks = pixel_rows(values), pixel_rows(upstream)
    sent, returned = blurred(lattice, sources), blurred(lattice, sinks, is_transposed=True)
    width = sent.vertices.shape[1]

    def run(first: int, stop: int) -> None:
        work = aligned_zeros(np, (3, width))
        _add_slopes(
            lattice, sources, sinks, sent.vertices, returned.vertices, work, slopes, first, stop
        )

    for_each_band(run, len(lattice.tiles), 2 * slopes.size * width // len(lattice.tiles))
    return returned.slice(n_labels).reshape(values.shape)


@entry_point
def _add_slopes(
    lattice: TiledPermutohedral,
    values: Array,
    upstream: Array,
    sent: Array,
    returned: Array,
    work: Array,
    slopes: Array,
    first: int,
    stop: int,
) -> None:
    """`work` holds a pixel's values and its upstream gradient, padded with 0, and a sum."""
    tiles, n_labels, width = lattice.tiles, values.shape[1], work.shape[1]
    for k in range(first, stop):
        vertex_of = lattice.vertex_of[lattice.first_copy[k] :]
        for row in range(tiles[k, 1]):
            start = tiles[k, 0] + row * tiles[k, 3]
            for pixel in range(start, start + tiles[k, 2]):
                copy(work, 0, values, pixel * n_labels, n_labels)
                copy(work, width, upstream, pixel * n_labels, n_labels)
                for corner in short_range(len(slopes), 1):
                    vertex, products = vertex_of[lattice.corners[pixel, corner]], spread(0.0)
                    for at in short_range(width, OCTET):
                        products += read(work, at) * read(returned, vertex * width + at)
                        products += read(work, width + at) * read(sent, vertex * width + at)
                    write(work, 2 * width, total(products))
                    slopes[corner, pixel] += work[2, 0]


def simplices(lattice: TiledPermutohedral) -> tuple[Array, Array, Array]:
    n_corners, width = len(lattice.neighbours), lattice.tiles[0, 3]
    first_copies = np.empty((len(lattice.corners) // width, width), np.uint32)
    for (start, n_rows, n_columns, _), first in zip(
        lattice.tiles, lattice.first_copy, strict=False
    ):
        top, left = divmod(start, width)
        first_copies[top : top + n_rows, left : left + n_columns] = first
    copies = np.add(lattice.corners.T[:n_corners], first_copies.ravel(), order="C")
    weights = np.ascontiguousarray(lattice.weights.T[:n_corners])
    return lattice.vertex_of.take(copies), weights, lattice.neighbours[:, :, 1]
