// The layout of grid/unrolled/layout.py, with one thread per site of a colour.
// A subgrid fills whole warps, so the threads of a warp all take the same branches.
#include "common/teams.cuh"

using Index = long long;

struct Colour {
  Index n_threads, n_sites, margin, pitch;
  int n_subgrids, first_subgrid, subgrids_per_colour, n_labels, n_directions, n_features;
};

// One site's values in successive planes.
template <class T> struct Column {
  T* first;
  Index stride;
  __device__ T& operator[](int plane) const { return first[plane * stride]; }
};

struct Site {
  Index item, x;
  int subgrid;
};

__device__ inline Index thread_number() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

__device__ inline Site site_of_thread(const Colour& colour) {
  const Index row = thread_number() / colour.n_sites;
  return {row / colour.subgrids_per_colour, colour.margin + thread_number() % colour.n_sites,
          colour.first_subgrid + int(row % colour.subgrids_per_colour)};
}

__device__ inline Site neighbour(const Colour& colour, const Index* links, Site site,
                                 int direction) {
  const Index* link = links + 2 * (site.subgrid * colour.n_directions + direction);
  return {site.item, site.x + link[1], int(link[0])};
}

// The planes from `plane` on, in an array that has `n_planes`.
template <class T>
__device__ Column<T> column(const Colour& colour, T* array, int n_planes, Site site, int plane) {
  const Index row = (site.item * colour.n_subgrids + site.subgrid) * n_planes + plane;
  return {array + row * colour.pitch + site.x, colour.pitch};
}

// The weights, or their gradients, of the edge from `site` to `other`.
template <class T>
__device__ Column<T> edge_column(const Colour& colour, T* array, Site site, Site other,
                                 int direction) {
  return column(colour, array, colour.n_directions / 2 * colour.n_features,
                direction & 1 ? other : site, direction / 2 * colour.n_features);
}

// The state that holds what `other` was when `site` was updated.
__device__ inline const float* latest(const float* before, const float* after, Site site,
                                      Site other) {
  return other.subgrid < site.subgrid ? after : before;
}

// Global memory serves as scratch, so that the number of labels has no limit.
__device__ inline Column<float> scratch_column(const Colour& colour, float* scratch, int number) {
  return {scratch + number * colour.n_labels * colour.n_threads + thread_number(),
          colour.n_threads};
}

// Each warp has its own `n_entries` sums, so the order of additions is fixed.
__device__ inline void add_to_table(float* table_sums, Index n_entries, Index entry, float value) {
  value = over_team(value, WARP_SIZE, Sum());
  if (threadIdx.x % WARP_SIZE == 0) {
    table_sums[thread_number() / WARP_SIZE * n_entries + entry] += value;
  }
}

__device__ inline float minus_infinity() { return __int_as_float(0xff800000); }
