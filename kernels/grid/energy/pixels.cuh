// Passes over unpacked arrays that leave a total for each item. See grid/energy/cuda/pixels.py.
//
// A warp takes a run of one item's pixels and writes one partial total, so that sums have a fixed
// order with no atomics.
#include "maxflow/colours.cuh"

using Offset = long long;

constexpr int WARP = 32, RUN = 4 * WARP;

// An image has a depth of 1.
struct Grid {
  int batch, depth, height, width, periodic;

  // Wraps `cell` around a torus, and tells whether it is on the grid.
  __device__ bool admit(Cell& cell) const {
    if (periodic) {
      cell.z = cell.z < 0 ? depth - 1 : cell.z == depth ? 0 : cell.z;
      cell.y = cell.y < 0 ? height - 1 : cell.y == height ? 0 : cell.y;
      cell.x = cell.x < 0 ? width - 1 : cell.x == width ? 0 : cell.x;
    }
    return unsigned(cell.z) < unsigned(depth) && unsigned(cell.y) < unsigned(height) &&
           unsigned(cell.x) < unsigned(width);
  }

  // The place in a contiguous array of shape (batch, n_planes, depth, height, width).
  __device__ Offset place(int item, Cell cell, int n_planes = 1, int plane = 0) const {
    Offset slice = (Offset(item) * n_planes + plane) * depth + cell.z;
    return (slice * height + cell.y) * width + cell.x;
  }
};

// In elements, and 0 along an axis that is broadcast.
struct Strides {
  Offset item, z, y, x, row, column, itemsize;

  __device__ Offset place(int index, Cell cell) const {
    return index * item + cell.z * z + cell.y * y + cell.x * x;
  }
};

struct Labels {
  const int* values;
  const Strides& strides;

  __device__ int operator()(int item, Cell cell) const { return values[strides.place(item, cell)]; }
};

// An array of float or of double, with up to two axes after the pixel's.
struct Reals {
  const void* values;
  const Strides& strides;

  __device__ double operator()(int item, Cell cell, int row = 0, int column = 0) const {
    Offset place = strides.place(item, cell) + row * strides.row + column * strides.column;
    return strides.itemsize == sizeof(float) ? static_cast<const float*>(values)[place]
                                             : static_cast<const double*>(values)[place];
  }
};

// Calls `visit(item, cell)` for each pixel of this warp's run, and stores the sum of the results.
template <class Visit> __device__ void sum_run(Grid grid, double* totals, Visit visit) {
  Offset n_pixels = Offset(grid.depth) * grid.height * grid.width;
  unsigned runs = (n_pixels + RUN - 1) / RUN, lane = threadIdx.x % WARP;
  unsigned run = blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP, item = run / runs;
  if (item >= grid.batch) return;
  Offset first = Offset(run % runs) * RUN, stop = min(first + RUN, n_pixels);
  double total = 0;
#pragma unroll 1
  for (Offset pixel = first + lane; pixel < stop; pixel += WARP) {
    int row = pixel / grid.width, z = grid.depth > 1 ? row / grid.height : 0;
    total += visit(int(item), Cell{z, row - z * grid.height, int(pixel % grid.width)});
  }
  for (int gap = WARP / 2; gap > 0; gap /= 2) total += __shfl_down_sync(~0u, total, gap);
  if (lane == 0) totals[run] = total;
}
