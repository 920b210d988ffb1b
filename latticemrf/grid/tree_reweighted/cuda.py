"""Launches of kernels/grid/tree_reweighted/messages.cu, on the reference's arrays."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.packed.cuda.model import lattice_arguments, lattice_kernel
from latticemrf.grid.packed.cuda.wavefronts import TILE, slice_lag, staggered_diagonals
from latticemrf.grid.tree_reweighted import reference
from latticemrf.grid.tree_reweighted.chains import (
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
_PASS = lattice_kernel(
    "grid/tree_reweighted/messages",
    "pass_messages",
    "struct float32* float32* float32* float64* int32 int32 int32 int32 int32 uint32",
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
    state = np.array([tuple(blend)], _BLEND), chains.costs, chains.sums, chains.held, totals
    place = direction, chains.kinds.index(kind), len(chains.kinds), lanes
    n_chains = count_chains(lattice, kind)
    _PASS.launch(
        (lattice.n_directions, depth),
        -(-lattice.batch * n_chains // teams),
        (_WARP,),
        [*lattice_arguments(lattice), *state, *place, count_steps(lattice, kind), n_chains],
        teams * 2 * 4 * lattice.n_labels,
    )
