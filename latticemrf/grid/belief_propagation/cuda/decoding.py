"""Launches of kernels/grid/belief_propagation/decode.cu, one for each anti-diagonal of tiles."""

from collections.abc import Iterator

from latticemrf.backends.arrays import Array
from latticemrf.grid.packed.cuda.model import lattice_arguments, sweep_kernel
from latticemrf.grid.packed.cuda.wavefronts import TILE, tile_diagonals
from latticemrf.grid.packed.lattice import Lattice

_PLACE = "int32 int32 int32 int32 int32 int32"
_DECODE_SPINS = sweep_kernel(
    "grid/belief_propagation/decode", "decode", f"float32* int8* {_PLACE}", [("Spin",)]
)
_DECODE_LABELS = sweep_kernel(
    "grid/belief_propagation/decode", "decode", f"float32* uint16* {_PLACE}", [("Label",)]
)


def decode(lattice: Lattice, messages: Array, labels: Array) -> None:
    kernel, kind = (_DECODE_SPINS, "Spin") if lattice.binary else (_DECODE_LABELS, "Label")
    # A diagonal neighbour in the slice in front can lie one tile down and one to the right.
    lag = 1 + 2 * lattice.neighbourhood.skew
    arguments = [*lattice_arguments(lattice), messages, labels, lag]
    launch = kernel.prepare((lattice.n_directions, kind), (TILE,), arguments)
    for diagonal, slices, tile_rows in _staggered_diagonals(lattice, lag):
        blocks = lattice.batch * len(slices) * len(tile_rows)
        launch(blocks, diagonal, slices.start, len(slices), tile_rows.start, len(tile_rows))


def _staggered_diagonals(lattice: Lattice, lag: int) -> Iterator[tuple[int, range, range]]:
    """Yield each anti-diagonal through the slices, and the slices and tile rows that it meets."""
    spans = {diagonal: (first, first + count) for diagonal, first, count in tile_diagonals(lattice)}
    last = max(spans)
    for diagonal in range(last + lag * (lattice.depth - 1) + 1):
        slices = range(max(0, -((last - diagonal) // lag)), min(lattice.depth, diagonal // lag + 1))
        if met := [spans[diagonal - lag * z] for z in slices if diagonal - lag * z in spans]:
            yield diagonal, slices, range(met[-1][0], met[0][1])
