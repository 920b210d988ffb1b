"""Launches of kernels/grid/belief_propagation/decode.cu, one for each anti-diagonal of tiles."""

from latticemrf.backends.arrays import Array
from latticemrf.grid.packed.cuda.model import lattice_arguments, lattice_kernel
from latticemrf.grid.packed.cuda.wavefronts import TILE, slice_lag, staggered_diagonals
from latticemrf.grid.packed.lattice import Lattice

_PLACE = "int32 int32 int32 int32 int32 int32"
_DECODE_SPINS = lattice_kernel(
    "grid/belief_propagation/decode", "decode", f"float32* int8* {_PLACE}", [("Spin",)]
)
_DECODE_LABELS = lattice_kernel(
    "grid/belief_propagation/decode", "decode", f"float32* uint16* {_PLACE}", [("Label",)]
)


def decode(lattice: Lattice, messages: Array, labels: Array) -> None:
    kernel, kind = (_DECODE_SPINS, "Spin") if lattice.binary else (_DECODE_LABELS, "Label")
    lag = slice_lag(lattice)
    arguments = [*lattice_arguments(lattice), messages, labels, lag]
    launch = kernel.prepare((lattice.n_directions, kind), (TILE,), arguments)
    for diagonal, slices, tile_rows in staggered_diagonals(lattice):
        blocks = lattice.batch * len(slices) * len(tile_rows)
        launch(blocks, diagonal, slices.start, len(slices), tile_rows.start, len(tile_rows))
