"""Visit tiles of sites diagonal by diagonal, which gives the results of raster order."""

from collections.abc import Iterator

from latticemrf.grid.packed.lattice import Lattice

TILE = 32


def tile_diagonals(lattice: Lattice) -> Iterator[tuple[int, int, int]]:
    """Yield each anti-diagonal of tiles that holds sites, its first tile row and its length."""
    skew = lattice.neighbourhood.skew
    # Tile row r holds sites in `span` tiles, from the tile in column skew * r on.
    rows, span = -(-lattice.height // TILE), -(-(lattice.width + skew * (TILE - 1)) // TILE)
    for diagonal in range(span + (1 + skew) * (rows - 1)):
        first = max(0, (diagonal - span) // (1 + skew) + 1)
        if count := min(rows, diagonal // (1 + skew) + 1) - first:
            yield diagonal, first, count


def slice_lag(lattice: Lattice) -> int:
    """Return how many diagonals each slice runs behind the one in front."""
    # A diagonal neighbour in the slice in front can lie one tile down and one to the right.
    return 1 + 2 * lattice.neighbourhood.skew


def staggered_diagonals(lattice: Lattice) -> Iterator[tuple[int, range, range]]:
    """Yield each anti-diagonal through the slices, and the slices and tile rows that it meets."""
    spans = {diagonal: (first, first + count) for diagonal, first, count in tile_diagonals(lattice)}
    last, lag = max(spans), slice_lag(lattice)
    for diagonal in range(last + lag * (lattice.depth - 1) + 1):
        slices = range(max(0, -((last - diagonal) // lag)), min(lattice.depth, diagonal // lag + 1))
        if met := [spans[diagonal - lag * z] for z in slices if diagonal - lag * z in spans]:
            yield diagonal, slices, range(met[-1][0], met[0][1])
