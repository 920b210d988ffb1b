// The neighbours and the colouring of push_relabel.cu, used both for the sites of a tile and for
// the tiles of a grid. D is the number of neighbours, and no two neighbours have the same colour.

// In an image, z is 0.
struct Cell {
  int z, y, x;
};

template <int D> constexpr bool IS_VOLUME = D == 6 || D == 26;
template <int D> constexpr bool HAS_DIAGONALS = D > 6;
template <int D> constexpr int N_COLOURS = !HAS_DIAGONALS<D> ? 2 : IS_VOLUME<D> ? 8 : 4;

// The step along an edge of a kind. The order is that of _EDGES in maxflow/cuda.py.
template <int D> __device__ Cell edge_step(int kind) {
  if (!IS_VOLUME<D>) return {0, kind > 0, kind == 1 ? 0 : kind == 3 ? -1 : 1};
  if (!HAS_DIAGONALS<D> || kind < 3) return {kind == 2, kind == 1, kind == 0};
  if (kind < 5) return {0, 1, kind == 3 ? 1 : -1};
  int place = kind - (kind < 9 ? 5 : 4);  // in the 3 x 3 square behind, whose middle is kind 2
  return {1, 1 - place / 3, 1 - place % 3};
}

// Direction 2k follows edge kind k, and d ^ 1 is the opposite of d.
template <int D> __device__ Cell neighbour(Cell cell, int direction) {
  int sign = direction & 1 ? -1 : 1;
  Cell step = edge_step<D>(direction >> 1);
  return {cell.z + sign * step.z, cell.y + sign * step.y, cell.x + sign * step.x};
}

template <int D> __device__ int colour_of(Cell cell) {
  if (!HAS_DIAGONALS<D>) return (cell.z + cell.y + cell.x) & 1;
  return 4 * (cell.z & 1) + ((cell.y + 2 * (cell.x & 1)) & 3);
}

// Numbers the cells of a colour in a box of size `sides`. If a side is odd, some lie outside it.
// A colour takes every second cell of a row, and with diagonals only every second row and slice.
// Successive rows start in alternate columns, which spreads a warp over the shared memory banks.
template <int D> __device__ Cell cell_of_colour(int colour, unsigned index, Cell sides) {
  constexpr int SPACING = HAS_DIAGONALS<D> ? 2 : 1;
  unsigned n_columns = (sides.x + 1) / 2, n_rows = (sides.y + SPACING - 1) / SPACING;
  int row = index / n_columns, column = index % n_columns, slice = 0;
  if (IS_VOLUME<D>) slice = row / n_rows, row %= n_rows;
  int parity = (colour / SPACING + row + (HAS_DIAGONALS<D> ? 0 : slice)) & 1;
  int z = IS_VOLUME<D> ? SPACING * slice + colour / 4 : 0;
  return {z, SPACING * row + colour % SPACING, 2 * column + parity};
}
