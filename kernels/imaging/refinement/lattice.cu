// Building a permutohedral lattice, as in imaging/refinement/reference.py.
// Threads insert vertices into a hash table by compare-and-swap, with no locks. Vertices are
// numbered as they arrive. That order varies from run to run, but no sum depends on it.
#include "imaging/refinement/permutohedral.cuh"

typedef unsigned long long Code;

constexpr int FRACTION_BITS = 20, ONE = 1 << FRACTION_BITS, AXIS_BITS = 6;

// The table is probed linearly, and always has free slots. A free slot holds 0, so the origin,
// whose code is 0, uses the key 1.
__device__ inline Code key_of(Code code) { return code ? code : 1; }

__device__ inline unsigned first_slot(Code key, unsigned n_slots) {
  // Codes are linear in the coordinates, so without mixing they could fall in clusters.
  return __umulhi(unsigned((key ^ key >> 32) * 0x9e3779b97f4a7c15ull >> 32), n_slots);
}

__device__ inline unsigned next_slot(unsigned slot, unsigned n_slots) {
  return slot + 1 == n_slots ? 0 : slot + 1;
}

// One thread per pixel. It inserts the pixel's corners into the table, and writes their `slots` and
// `weights`. A corner's row is the sum of its coordinates modulo d + 1, so a vertex that adjacent
// pixels share is in the same row for both. Shared memory holds d ints per thread.
// An image has a depth of 1. The first `n_axes` features are the pixel's place: 2, 3 or none.
__global__ void place_pixels(const float* guide, int n_axes, int depth, int height, int width,
                             int n_channels, Index n_pixels, int d, const double* scales,
                             const Code* axis_codes, Code item_code, unsigned n_slots, Code* keys,
                             int* vertex_of_slot, Code* vertex_codes, int* n_vertices,
                             unsigned* slots, float* weights) {
  extern __shared__ int smem[];
  int* ranks = smem + threadIdx.x;
  // Threads past the end repeat the last pixel, because the whole warp must vote below.
  const Index pixel = min(first_task(), n_pixels - 1), row = pixel / width;
  const unsigned slice = unsigned(row) / height;  // the launch has fewer than 2^31 pixels
  auto scaled = [&](int k) {
    double feature = k >= n_axes ? double(guide[pixel * n_channels + k - n_axes])
                     : k == 0    ? double(pixel - row * width)
                     : k == 1    ? double(unsigned(row) % height)
                                 : double(slice % depth);
    return Index(rint(feature * scales[k]));
  };

  Code code = Code(slice / depth) * item_code;
  Index current = scaled(d - 1), tail = d * current, cell_sum = 0;
  for (int axis = d - 1; axis >= 0; --axis) {
    Index below = axis ? scaled(axis - 1) : 0;
    tail += current;
    Index position = tail - axis * below, cell = position >> FRACTION_BITS;
    code += Code(cell) * axis_codes[axis];
    cell_sum += cell;
    ranks[axis * blockDim.x] = (ONE - int(position & (ONE - 1))) << AXIS_BITS | axis;
    current = below;
  }

  const int lane = threadIdx.x % WARP_SIZE;
  int corner_row = (cell_sum % (d + 1) + d + 1) % (d + 1), rank = 0;
  for (int corner = 0; corner <= d; ++corner) {
    int next_rank = ONE << AXIS_BITS | d;
    for (int axis = 0; axis < d; ++axis) {
      int candidate = ranks[axis * blockDim.x];
      if (candidate > rank) next_rank = min(next_rank, candidate);
    }

    // Of consecutive lanes with the same vertex, only the first looks it up in the table.
    Code code_before = __shfl_up_sync(~0u, code, 1);
    bool leads = lane == 0 || code != code_before;
    unsigned slot = 0;
    if (leads) {
      const Code key = key_of(code);
      slot = first_slot(key, n_slots);
      Code found;
      while ((found = atomicCAS(keys + slot, 0ull, key)) != 0 && found != key) {
        slot = next_slot(slot, n_slots);
      }
      if (found == 0) {
        int vertex = atomicAdd(n_vertices, 1);
        vertex_of_slot[slot] = vertex;
        vertex_codes[vertex] = code;
      }
    }
    unsigned leaders = __ballot_sync(~0u, leads) & ~0u >> (WARP_SIZE - 1 - lane);
    slot = __shfl_sync(~0u, slot, WARP_SIZE - 1 - __clz(leaders));

    if (first_task() < n_pixels) {
      Index entry = corner_row * n_pixels + pixel;
      slots[entry] = slot;
      weights[entry] = float((next_rank >> AXIS_BITS) - (rank >> AXIS_BITS)) * (1.0f / ONE);
    }
    code += axis_codes[next_rank & ((1 << AXIS_BITS) - 1)];
    corner_row = corner_row == d ? 0 : corner_row + 1;
    rank = next_rank;
  }
}

// One thread per axis and vertex. `neighbours` is [axis][vertex][side].
__global__ void find_neighbours(const Code* vertex_codes, Index n_vertices, const Code* axis_codes,
                                int n_axes, unsigned n_slots, const Code* keys,
                                const int* vertex_of_slot, int* neighbours) {
  auto find = [&](Code code) {
    const Code key = key_of(code);
    for (unsigned slot = first_slot(key, n_slots);; slot = next_slot(slot, n_slots)) {
      if (keys[slot] == key) return vertex_of_slot[slot];
      if (keys[slot] == 0) return NO_VERTEX;
    }
  };
  for (Index task = first_task(); task < n_axes * n_vertices; task += task_stride()) {
    Code code = vertex_codes[task % n_vertices], step = axis_codes[task / n_vertices];
    reinterpret_cast<int2*>(neighbours)[task] = make_int2(find(code - step), find(code + step));
  }
}
