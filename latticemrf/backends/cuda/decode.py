"""Launches of kernels/decode.cu, one for each anti-diagonal of tiles."""

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.model import lattice_arguments, lattice_kernel
from latticemrf.backends.lattice import Lattice

_TILE = 32
_DECODE_SPINS = lattice_kernel("decode", "decode", "float32* int8* int32 int32 int32", [("Spin",)])
_DECODE_LABELS = lattice_kernel(
    "decode", "decode", "float32* uint16* int32 int32 int32", [("Label",)]
)


def decode(lattice: Lattice, messages: Array, labels: Array) -> None:
    kernel, kind = (_DECODE_SPINS, "Spin") if lattice.binary else (_DECODE_LABELS, "Label")
    skew, arguments = lattice.n_directions // 8, [*lattice_arguments(lattice), messages, labels]
    # Tile row r holds sites in `span` tiles, from the tile in column skew * r on.
    rows, span = -(-lattice.height // _TILE), -(-(lattice.width + skew * (_TILE - 1)) // _TILE)
    for diagonal in range(span + (1 + skew) * (rows - 1)):
        first = max(0, (diagonal - span) // (1 + skew) + 1)
        count = min(rows, diagonal // (1 + skew) + 1) - first
        if count:
            kernel.launch(
                (lattice.n_directions, kind),
                lattice.batch * count,
                (_TILE,),
                [*arguments, diagonal, first, count],
            )
