"""A mean-field update as one pass over the pixels, one row of a tile at a time.

The pass slices, normalises and splats again while the row is in the cache.
"""

import math
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu import lanes
from latticemrf.backends.cpu.compiling import entry_point, inlined, subroutine
from latticemrf.backends.cpu.functions import decay
from latticemrf.backends.cpu.lanes import N_LANES
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.imaging.refinement.cpu.filtering import add_slice, clear, fetch, splat
from latticemrf.imaging.refinement.cpu.lattice import TiledPermutohedral
from latticemrf.imaging.refinement.cpu.octets import (
    OCTET,
    copy,
    largest,
    maximum,
    read,
    total,
    where_above,
    write,
)
from latticemrf.imaging.refinement.permutohedral import LEAST_PROBABILITY

# Smaller values become 0 before their products can be subnormal, which is slow.
_NEGLIGIBLE = 1e-20


class GaussianTerm(NamedTuple):
    """A lattice with its values, and one thread's buffer for the values of a tile."""

    lattice: TiledPermutohedral
    tile_weights: Array
    copies: Array
    vertices: Array
    fetched: Array


class Pass(NamedTuple):
    """What a pass reads and writes. Per-pixel arrays are flat, with no padding of the labels."""

    values: Array
    distributions: Array
    changes: Array  # (tiles, N_LANES): the largest so far
    is_label: Array  # (padded L,): 1, or 0 in the padding
    n_labels: int
    logits: bool
    slices: bool
    splats: bool
    stores: bool
    checks: bool


@entry_point
def update_tiles(
    job: Pass,
    kernels: tuple[GaussianTerm, ...],
    tiles: Array,
    work: Array,
    packed: Array,
    first: int,
    stop: int,
) -> None:
    """Update tiles. `work` has padded rows and `packed` is flat. Both need a spare row."""
    for k in range(first, stop):
        n = tiles[k, 2]
        for kernel in kernels:
            copy_range = kernel.lattice.first_copy[k:]
            if job.slices:
                fetch(kernel.lattice, k, kernel.vertices, kernel.tile_weights[k], kernel.fetched)
            if job.splats:
                clear(kernel.copies[copy_range[0] :], copy_range[1] - copy_range[0])
        for row in range(tiles[k, 1]):
            start = tiles[k, 0] + row * tiles[k, 3]
            given, count = job.values[start * job.n_labels :], n * job.n_labels
            if len(given) < count + OCTET:  # the last pixel's padding lies outside the array
                copy(packed, 0, given, 0, count)
                given = packed
            _start_scores(job, n, given, work)
            if job.slices:
                for kernel in kernels:
                    lattice = kernel.lattice
                    add_slice(
                        lattice.corners[start:], lattice.weights[start:], n, kernel.fetched, work
                    )
                _take_out_largest(n, work)
            if job.slices or job.logits:
                _exponentiate(n, work)
            _normalise(job, n, given, work)
            if job.stores:
                _pack(job.n_labels, n, work, packed)
                if job.checks:
                    measure_change(job, k, start * job.n_labels, count, packed)
                copy(job.distributions, start * job.n_labels, packed, 0, count)
            if job.splats:
                for kernel in kernels:
                    lattice = kernel.lattice
                    tile_values = kernel.copies[lattice.first_copy[k] :]
                    splat(lattice.corners[start:], lattice.weights[start:], n, work, tile_values)


@inlined
def _start_scores(job: Pass, n: int, given: Array, work: Array) -> None:
    """Write the logits minus their largest, or 0 for probabilities, with -inf in the padding.

    Probabilities that no slice will change get the exponentials of those at once.
    """
    width = work.shape[1]
    for at in short_range(width, OCTET):
        is_label = read(job.is_label, at)
        if job.logits:
            for i in short_range(n, 1):
                logits = read(given, i * job.n_labels + at)
                write(work, i * width + at, where_above(is_label, 0.0, logits, -math.inf))
        else:
            blank = where_above(is_label, 0.0, 0.0, -math.inf) if job.slices else is_label
            for i in short_range(n, 1):
                write(work, i * width + at, blank)
    if job.logits:
        _take_out_largest(n, work)


@subroutine
def _take_out_largest(n: int, work: Array) -> None:
    # Here and in `_normalise` the first octet stays in a register, and is often the only one.
    width = work.shape[1]
    for row in short_range(n * width, width):
        best = first = read(work, row)
        for at in short_range(width - OCTET, OCTET):
            best = maximum(best, read(work, row + OCTET + at))
        best = largest(best)
        write(work, row, first - best)
        for at in short_range(width - OCTET, OCTET):
            write(work, row + OCTET + at, read(work, row + OCTET + at) - best)


@inlined
def _exponentiate(n: int, work: Array) -> None:
    for row in short_range((n * work.shape[1] + N_LANES - 1) // N_LANES, 1):
        value = decay(0.0 - lanes.get(work, row))
        lanes.put(work, row, lanes.where(value > _NEGLIGIBLE, value, 0.0))


@inlined
def _normalise(job: Pass, n: int, given: Array, work: Array) -> None:
    """Scale each row to a sum of 1. Input probabilities multiply in here, which saves a log."""
    width = work.shape[1]
    if not job.logits:
        for at in short_range(width, OCTET):
            for i in short_range(n, 1):
                prior = maximum(read(given, i * job.n_labels + at), LEAST_PROBABILITY)
                write(work, i * width + at, read(work, i * width + at) * prior)
    for row in short_range(n * width, width):
        mass = first = read(work, row)
        for at in short_range(width - OCTET, OCTET):
            mass += read(work, row + OCTET + at)
        share = 1.0 / total(mass)
        write(work, row, first * share)
        for at in short_range(width - OCTET, OCTET):
            write(work, row + OCTET + at, read(work, row + OCTET + at) * share)


@inlined
def _pack(n_labels: int, n: int, work: Array, packed: Array) -> None:
    """Drop the padding: each pixel overwrites the padding of the one before."""
    width = work.shape[1]
    for i in range(n):
        for at in short_range(width, OCTET):
            write(packed, i * n_labels + at, read(work, i * width + at))


@inlined
def measure_change(job: Pass, tile: int, start: int, count: int, packed: Array) -> None:
    change = lanes.get(job.changes, tile)
    for at in range(0, count, N_LANES):
        stop = min(N_LANES, count - at)
        old, new = (
            lanes.load(job.distributions, (start + at,), 0, stop),
            lanes.load(packed, (at,), 0, stop),
        )
        change = lanes.maximum(change, lanes.absolute(new - old))
    lanes.put(job.changes, tile, change)


@entry_point
def likeliest(distributions: Array, labels: Array, first: int, stop: int) -> None:
    """Write each pixel's likeliest label, the first in a tie. Floats are compared as integers."""
    for pixel in range(first, stop):
        row, best = distributions[pixel], np.int64(0)
        for label in range(len(row)):
            best = max(best, np.int64(row[label]) << 32 | (0xFFFFFFFF - label))
        labels[pixel] = 0xFFFFFFFF - (best & 0xFFFFFFFF)
