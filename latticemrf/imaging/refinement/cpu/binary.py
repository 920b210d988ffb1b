"""The update for two labels and Potts costs, which needs only one number per pixel.

With ``spin = Q[1] - Q[0]``, the new log-odds are the prior's plus ``sum(weight * K @ spin)``.
"""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu import lanes
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.functions import decay
from latticemrf.backends.cpu.lanes import N_LANES
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.imaging.refinement.cpu.octets import copy
from latticemrf.imaging.refinement.cpu.planes import add_slice, fetch, splat
from latticemrf.imaging.refinement.cpu.update import GaussianTerm, Pass, measure_change
from latticemrf.imaging.refinement.permutohedral import LEAST_PROBABILITY


def log_odds(values: Array, logits: bool) -> Array:
    """Return the prior's log-odds of label 1, ``(N,)``."""
    pairs = values.reshape(-1, 2)
    if logits:
        return pairs[:, 1] - pairs[:, 0]
    pairs = np.maximum(pairs, np.float32(LEAST_PROBABILITY))
    return np.log(pairs[:, 1] / pairs[:, 0])


@entry_point
def update_binary_tiles(
    job: Pass,
    kernels: tuple[GaussianTerm, ...],
    tiles: Array,
    work: Array,
    packed: Array,
    first: int,
    stop: int,
) -> None:
    """Update tiles whose `job.values` are log-odds. `work` has three rows of whole lanes."""
    spins = work[0]
    for k in range(first, stop):
        n = tiles[k, 2]
        for kernel in kernels:
            ends, weight = kernel.lattice.first_copy, kernel.tile_weights[k]
            if job.slices:
                fetch(kernel.lattice.vertex_of, ends, k, kernel.vertices, weight, kernel.fetched)
            if job.splats:
                kernel.copies[ends[k] : ends[k + 1]] = 0
        for row in range(tiles[k, 1]):
            start = tiles[k, 0] + row * tiles[k, 3]
            copy(spins, 0, job.values, start, n)
            if job.slices:
                for kernel in kernels:
                    corners, weights = kernel.lattice.corners, kernel.lattice.weights
                    add_slice(corners[start:], weights[start:], n, kernel.fetched, spins)
            _squash(n, spins, work[1], work[2])
            if job.stores:
                for i in short_range(n, 1):
                    pixel = np.uint64(i)
                    packed[np.uint64(2 * i)] = work[1, pixel]
                    packed[np.uint64(2 * i + 1)] = work[2, pixel]
                if job.checks:
                    measure_change(job, k, 2 * start, 2 * n, packed)
                copy(job.distributions, 2 * start, packed, 0, 2 * n)
            if job.splats:
                for kernel in kernels:
                    corners, weights = kernel.lattice.corners, kernel.lattice.weights
                    tile_values = kernel.copies[kernel.lattice.first_copy[k] :]
                    splat(corners[start:], weights[start:], n, spins, tile_values)


@inlined
def _squash(n: int, spins: Array, of_zero: Array, of_one: Array) -> None:
    """Turn the log-odds in `spins` into spins, and into the two labels' probabilities."""
    for at in short_range((n + N_LANES - 1) // N_LANES, 1):
        odds = lanes.get(spins, at)
        ratio = decay(lanes.absolute(odds))
        larger = 1.0 / (1.0 + ratio)
        smaller = ratio * larger
        zero, one = lanes.where(odds > 0, smaller, larger), lanes.where(odds > 0, larger, smaller)
        lanes.put(spins, at, one - zero)
        lanes.put(of_zero, at, zero)
        lanes.put(of_one, at, one)
