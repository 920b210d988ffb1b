"""Launches of kernels/grid/gibbs/bit_planes/sweeps.cu."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.philox import Key
from latticemrf.grid.gibbs.bit_planes.solver import (
    bit_key,
    chances_of,
    fill_trace,
    lead_of,
    words_per_row,
)
from latticemrf.grid.gibbs.cuda import share_out
from latticemrf.grid.neighbourhood import FOUR_NEIGHBOURS, SIX_NEIGHBOURS
from latticemrf.grid.packed.cuda.model import THREADS, lattice_arguments, lattice_kernel
from latticemrf.grid.packed.lattice import Lattice

__all__ = ["draw_sweeps"]

# Where that still fills a GPU, a thread takes several words, which share its set-up.
_MANY_BLOCKS, _WORDS_PER_THREAD = 4096, 4

_FILE, _BITS = "grid/gibbs/bit_planes/sweeps", "uint32* int32 int32"
_NEIGHBOURHOODS = FOUR_NEIGHBOURS, SIX_NEIGHBOURS
_CONVERT = lattice_kernel(_FILE, "convert_bits", f"{_BITS} int8* int32", [()], _NEIGHBOURHOODS)
_DRAW = lattice_kernel(
    _FILE,
    "draw_bits",
    f"{_BITS} uint32* uint32 uint32 uint32 uint32 uint32 float32* uint64* int32 int32 int32 int32",
    [()],
    _NEIGHBOURHOODS,
)


def draw_sweeps(
    lattice: Lattice,
    labels: Array,
    betas: Array,
    key: Key,
    sweeps: range,
    counts: Array | None,
    trace: Array | None,
) -> None:
    xp, batch, n_words = lattice.xp, lattice.batch, words_per_row(lattice)
    bits = xp.empty((batch, 2, lattice.rows, n_words), np.uint32)
    model = *lattice_arguments(lattice), bits, n_words, lead_of(lattice)
    variant, n_steps = (lattice.n_directions,), 2 * len(sweeps)
    tallies = None if trace is None else xp.zeros(trace.shape, np.uint64)
    threads, blocks_per_item, fits_block = share_out(lattice.rows * n_words, 2)
    if batch * blocks_per_item >= _MANY_BLOCKS:
        blocks_per_item = -(-blocks_per_item // _WORDS_PER_THREAD)
    state = xp.asarray(chances_of(lattice, betas)), *bit_key(lattice, key), sweeps.start
    outputs = counts, tallies, len(sweeps), blocks_per_item
    convert = _CONVERT.prepare(variant, (THREADS,), (*model, labels))
    draw = _DRAW.prepare(variant, (threads,), (*model, *state, *outputs))

    convert(-(-bits.size // THREADS), True)
    for step in range(0, n_steps, n_steps if fits_block else 1):
        draw(batch * blocks_per_item, step, n_steps if fits_block else step + 1)
    convert(-(-bits.size // THREADS), False)
    if trace is not None:
        fill_trace(lattice, tallies, trace)
