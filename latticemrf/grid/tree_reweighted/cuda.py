"""Launches of kernels/grid/tree_reweighted/messages.cu, on the reference's arrays.

An image has too few chains to fill a GPU, so a sweep cuts them into segments. With K kinds of
chain, a pixel passes on only 1 / K of the message that it gets. A few steps before a segment
therefore give the message into it, up to rounding. A bound's pass forgets nothing, and is not cut.
"""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.packed.cuda.model import lattice_arguments, lattice_kernel
from latticemrf.grid.packed.cuda.wavefronts import TILE, slice_lag, staggered_diagonals
from latticemrf.grid.tree_reweighted import reference
from latticemrf.grid.tree_reweighted.chains import (
    FLOAT32_ERROR,
    Blend,
    bounding_blend,
    count_chains,
    count_steps,
    sweeping_blend,
)
from latticemrf.grid.tree_reweighted.reference import Chains, open_chains

__all__ = ["bound_chains", "decode_chains", "open_chains", "sweep_chains"]

_WARP = 32
# Labels per thread. More would spill registers, so the reference steps then take over.
_DEPTHS = (1, 2, 4, 8, 16)
# A tile's block of 512 threads leaves each of them 128 registers.
_ROUNDING_LANES = 16
# As many blocks of one warp as a large GPU holds at once.
_WANTED_BLOCKS = 4096
# With fewer segments than this, the steps that are saved do not pay for one more launch.
_LEAST_SEGMENTS = 4
_PASS = lattice_kernel(
    "grid/tree_reweighted/messages",
    "pass_messages",
    f"struct float32* float32* float32* float64* float32* {'int32 ' * 5}uint32 int32 int32",
    [(depth,) for depth in _DEPTHS],
)
_ROUND = lattice_kernel(
    "grid/tree_reweighted/messages",
    "round_labels",
    f"float32* float32* uint16* {'int32 ' * 8}",
)
_BLEND = np.dtype([(name, np.float32) for name in Blend._fields])


def sweep_chains(chains: Chains, kind: int) -> None:
    if not _fits_registers(chains):
        return reference.sweep_chains(chains, kind)
    for direction in (2 * kind, 2 * kind + 1):
        _pass_messages(chains, direction, sweeping_blend(chains.lattice), None)


def bound_chains(chains: Chains, kind: int) -> Array:
    if not _fits_registers(chains):
        return reference.bound_chains(chains, kind)
    lattice = chains.lattice
    totals = lattice.xp.empty((lattice.batch, count_chains(lattice, kind)), np.float64)
    _pass_messages(chains, 2 * kind, bounding_blend(lattice), totals)
    return totals


def decode_chains(chains: Chains, labels: Array) -> None:
    lattice = chains.lattice
    lanes = _team_size(chains, _ROUNDING_LANES)
    threads = -(-min(TILE, lattice.height) * lanes // _WARP) * _WARP
    arguments = [*lattice_arguments(lattice), chains.costs, chains.held, labels, len(chains.kinds)]
    lag = slice_lag(lattice)
    launch = _ROUND.prepare((lattice.n_directions,), (threads,), [*arguments, lanes, lag])
    for diagonal, slices, tile_rows in staggered_diagonals(lattice):
        blocks = lattice.batch * len(slices) * len(tile_rows)
        launch(blocks, diagonal, slices.start, len(slices), tile_rows.start, len(tile_rows))


def _fits_registers(chains: Chains) -> bool:
    return chains.lattice.n_labels <= _WARP * _DEPTHS[-1]


def _team_size(chains: Chains, most: int) -> int:
    return min(most, 1 << (chains.lattice.n_labels - 1).bit_length())


def _pass_messages(chains: Chains, direction: int, blend: Blend, totals: Array | None) -> None:
    lattice, kind, lanes = chains.lattice, direction >> 1, _team_size(chains, _WARP)
    depth = next(depth for depth in _DEPTHS if depth * lanes >= lattice.n_labels)
    teams = _WARP // lanes
    n_chains, n_steps = count_chains(lattice, kind), count_steps(lattice, kind)
    blocks, lead_steps = -(-lattice.batch * n_chains // teams), _steps_to_forget(chains)
    n_segments, entering = _count_segments(n_steps, lead_steps, blocks), None
    if totals is None and n_segments > 1:
        shape = lattice.batch, n_chains, n_segments, lattice.n_labels
        entering = lattice.xp.empty(shape, np.float32)
    state = np.array([tuple(blend)], _BLEND), chains.costs, chains.sums, chains.held, totals
    place = direction, chains.kinds.index(kind), len(chains.kinds), lanes, n_steps, n_chains
    launch = _PASS.prepare(
        (lattice.n_directions, depth),
        (_WARP,),
        [*lattice_arguments(lattice), *state, entering, *place],
        teams * 2 * 4 * lattice.n_labels,
    )
    if entering is None:
        launch(blocks, 1, 0)
    else:
        launch(blocks * n_segments, n_segments, lead_steps)
        launch(blocks * n_segments, n_segments, 0)


def _steps_to_forget(chains: Chains) -> float:
    """Count the steps that shrink the largest message to float32's rounding of it, and of 1."""
    if len(chains.kinds) == 1:
        return math.inf
    return math.ceil(math.log(max(chains.lattice.strength, 1) / FLOAT32_ERROR, len(chains.kinds)))


def _count_segments(n_steps: int, lead_steps: float, blocks: int) -> int:
    """Cut a chain into parts that are no shorter than their lead, and of which none is empty."""
    most = min(math.ceil(_WANTED_BLOCKS / blocks), int(n_steps / lead_steps))
    return 1 if most < _LEAST_SEGMENTS else math.ceil(n_steps / math.ceil(n_steps / most))
