"""Launches of kernels/decode.cu, one for each anti-diagonal of tiles."""

from collections.abc import Iterator

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.model import lattice_arguments, lattice_kernel
from latticemrf.backends.lattice import Lattice

TILE = 32
_DECODE_SPINS = lattice_kernel("decode", "decode", "float32* int8* int32 int32 int32", [("Spin",)])
_DECODE_LABELS = lattice_kernel(
    "decode", "decode", "float32* uint16* int32 int32 int32", [("Label",)]
)


def decode(lattice: Lattice, messages: Array, labels: Array) -> None:
    kernel, kind = (_DECODE_SPINS, "Spin") if lattice.binary else (_DECODE_LABELS, "Label")
    arguments = [*lattice_arguments(lattice), messages, labels]
    launch = kernel.prepare((lattice.n_directions, kind), (TILE,), arguments)
    for diagonal, first, count in tile_diagonals(lattice):
        launch(lattice.batch * count, diagonal, first, count)


def tile_diagonals(lattice: Lattice) -> Iterator[tuple[int, int, int]]:
    """Yield each anti-diagonal of tiles that holds sites, its first tile row and its length."""
    skew = lattice.n_directions // 8
    # Tile row r holds sites in `span` tiles, from the tile in column skew * r on.
    rows, span = -(-lattice.height // TILE), -(-(lattice.width + skew * (TILE - 1)) // TILE)
    for diagonal in range(span + (1 + skew) * (rows - 1)):
        first = max(0, (diagonal - span) // (1 + skew) + 1)
        if count := min(rows, diagonal // (1 + skew) + 1) - first:
            yield diagonal, first, count
