"""Launches of kernels/imaging/refinement/lattice.cu."""

import math
from collections.abc import Sequence

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.launcher import Kernel
from latticemrf.backends.memory import TooLargeError, require_memory
from latticemrf.imaging.refinement import permutohedral
from latticemrf.imaging.refinement.cuda.filtering import (
    BLOCK,
    VERTEX_BYTES,
    DevicePermutohedral,
    blocks_for,
    filtered,
)

_TABLE = "uint32 uint64* int32*"
_PLACE = Kernel(
    "imaging/refinement/lattice",
    "place_pixels",
    f"float32* int32 int32 int32 int32 int32 int64 int32 float64* uint64* uint64 {_TABLE} "
    "uint64* int32* uint32* float32*",
)
_NEIGHBOURS = Kernel(
    "imaging/refinement/lattice", "find_neighbours", f"uint64* int64 uint64* int32 {_TABLE} int32*"
)
# An entry is one corner of one pixel's simplex. Vertices and slots are numbered in 32 bits.
_MAX_ENTRIES = (1 << 31) - 1
_ENTRY_BYTES = 40


def build_lattice(
    guide: Array, sigmas: Sequence[float], mask: Array | None = None, is_spatial: bool = True
) -> DevicePermutohedral:
    xp, n_pixels = arrays.namespace(guide), math.prod(guide.shape[:-1])
    n_entries = (len(sigmas) + 1) * n_pixels
    if n_entries > _MAX_ENTRIES:
        raise TooLargeError(
            f"a lattice on the GPU takes at most {_MAX_ENTRIES // (len(sigmas) + 1):,} pixels "
            f"with this many channels, not {n_pixels:,}: split the batch"
        )
    require_memory(xp, _ENTRY_BYTES * n_entries, f"a lattice for {n_pixels:,} pixels")
    lattice = _unnormalised_lattice(guide, sigmas, is_spatial)
    if mask is not None:
        xp.multiply(lattice.weights, mask, out=lattice.weights)
    ones = xp.ones((len(guide), math.prod(guide.shape[1:-2]), guide.shape[-2], 1), np.float32)
    density = filtered(lattice, ones).ravel()
    if mask is not None:
        density += 1 - mask
    # A pixel's density is at least the sum of its squared weights, so they stay at most 1.
    xp.divide(lattice.weights, xp.sqrt(density), out=lattice.weights)
    return lattice


def _unnormalised_lattice(
    guide: Array, sigmas: Sequence[float], is_spatial: bool
) -> DevicePermutohedral:
    """Build a lattice whose weights are barycentric."""
    xp, d, n_pixels = arrays.namespace(guide), len(sigmas), math.prod(guide.shape[:-1])
    slots, weights = (xp.empty((d + 1, n_pixels), dtype) for dtype in (np.uint32, np.float32))
    n_slots = slots.size * 3 // 2
    vertex_of_slot = xp.empty(n_slots, np.int32)
    table = n_slots, xp.zeros(n_slots, np.uint64), vertex_of_slot
    codes, count = xp.empty(slots.size, np.uint64), xp.zeros(1, np.int32)
    scales = xp.asarray(permutohedral.feature_scales(sigmas))
    axis_codes = xp.asarray(permutohedral.axis_codes(d).view(np.uint64))
    n_axes, depth = guide.ndim - 2 if is_spatial else 0, math.prod(guide.shape[1:-3])
    pixels = guide if d > n_axes else None, n_axes, depth, *guide.shape[-3:], n_pixels
    geometry = d, scales, axis_codes, permutohedral.item_code() % (1 << 64)
    arguments = [*pixels, *geometry, *table, codes, count, slots, weights]
    _PLACE.launch((), -(-n_pixels // BLOCK), (BLOCK,), arguments, shared_bytes=4 * d * BLOCK)
    corners = vertex_of_slot.take(slots)

    n_vertices = count.item()
    n_bytes = (8 * (d + 1) + VERTEX_BYTES) * n_vertices
    require_memory(xp, n_bytes, f"a lattice of {n_vertices:,} vertices")
    neighbours = xp.empty((d + 1, n_vertices, 2), np.int32)
    arguments = [codes, n_vertices, axis_codes, d + 1, *table, neighbours]
    _NEIGHBOURS.launch((), blocks_for((d + 1) * n_vertices), (BLOCK,), arguments)
    return DevicePermutohedral(corners, weights, neighbours)
