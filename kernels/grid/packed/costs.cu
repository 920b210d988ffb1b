// Bring unary costs into the packed layout in one pass, as in grid/packed/reference/costs.py.
#include "common/teams.cuh"
#include "grid/energy/pixels.cuh"

// A block takes `span` pixels of one item, where `span` is a power of two. It reads them
// into shared memory along the labels, and writes them along the half rows, so both are coalesced.
// Two labels share one plane if `n_planes` is 1. The totals are of each pixel's smallest cost.
__global__ void pack_costs(Grid grid, const Strides strides, const void* values, int n_labels,
                           int n_planes, int pitch, int span, double scale, double forbidden,
                           float* packed, double* totals) {
  extern __shared__ __align__(16) unsigned char smem[];
  // A pixel's costs, then their smallest. An odd length spreads the pixels over the banks.
  int length = (n_labels + 1) | 1;
  double* staged = reinterpret_cast<double*>(smem);
  Offset* sources = reinterpret_cast<Offset*>(staged + span * length);
  Offset* targets = sources + span;

  Offset n_pixels = Offset(grid.height) * grid.width;
  unsigned spans = (n_pixels + span - 1) / span, item = blockIdx.x / spans;
  Offset first = Offset(blockIdx.x % spans) * span;
  int count = min(Offset(span), n_pixels - first);
  for (int pixel = threadIdx.x; pixel < count; pixel += blockDim.x) {
    int y = (first + pixel) / grid.width, x = first + pixel - Offset(y) * grid.width;
    sources[pixel] = strides.place(item, {0, y, x});
    targets[pixel] = ((Offset(item) * grid.height + y) * 2 + (x & 1)) * n_planes * pitch + (x >> 1);
  }
  __syncthreads();

  auto stage = [&](auto* costs) {
#pragma unroll 4
    for (unsigned index = threadIdx.x; index < count * n_labels; index += blockDim.x) {
      unsigned pixel = index / n_labels, label = index - pixel * n_labels;
      staged[pixel * length + label] = __ldg(costs + sources[pixel] + label * strides.row);
    }
  };
  if (strides.itemsize == sizeof(float)) {
    stage(static_cast<const float*>(values));
  } else {
    stage(static_cast<const double*>(values));
  }
  __syncthreads();

  int lanes = max(1, min(int(blockDim.x) / span, WARP)), lane = threadIdx.x & (lanes - 1);
  double total = 0;
  for (int base = 0; base < count; base += blockDim.x / lanes) {
    int pixel = base + threadIdx.x / lanes;
    double* costs = staged + min(pixel, count - 1) * length;
    double smallest = costs[0];
    for (int label = lane; label < n_labels; label += lanes) {
      smallest = fmin(smallest, costs[label]);
    }
    smallest = over_team(smallest, lanes, Smallest());
    if (lane == 0 && pixel < count) total += costs[n_labels] = smallest;
  }
  total = over_block(total, Sum());
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
  __syncthreads();

  int shift = __ffs(span) - 1;
  for (int index = threadIdx.x; index < span * n_planes; index += blockDim.x) {
    // The even pixels come first, and then the odd ones.
    int plane = index >> shift, twice = 2 * (index & (span - 1));
    int pixel = twice < span ? twice : twice - span + 1;
    if (pixel >= count) continue;
    const double* costs = staged + pixel * length;
    auto cost = [&](int label) {
      return fmin((costs[label] - costs[n_labels]) * scale, forbidden);
    };
    packed[targets[pixel] + Offset(plane) * pitch] =
        n_planes < n_labels ? cost(1) - cost(0) : cost(plane);
  }
}
