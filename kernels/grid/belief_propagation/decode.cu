// Turn min-sum messages into labels by the rule of grid/belief_propagation/reference/decoding.py.
//
// A site's label depends on those of its decoded neighbours, but few labels change when theirs do.
// So `guess_labels` labels all sites at once, given the last guess, and `mend_labels` then visits
// in the reference's order only the sites whose neighbours were guessed wrong. Both add a site's
// terms in the reference's order, so the guesses change no result.
#include "grid/packed/lattice.cuh"

constexpr int TILE = 32, GUESS_THREADS = 256;

// What a neighbour adds to a site's costs, in fewer registers than an Edge takes.
struct Term {
  const float* values;  // by plane: a message, or a table's entries beside `other`; or null
  int stride;
  bool is_message;
  float weight;
  int other;

  __device__ float value(int plane) const { return values ? values[Offset(plane) * stride] : 0.f; }
};

struct Choice {
  float cost = 10 * FORBIDDEN;
  int plane = 0;

  __device__ void offer(float other_cost, int other_plane) {
    if (other_cost < cost || (other_cost == cost && other_plane < plane)) {
      cost = other_cost, plane = other_plane;
    }
  }
  template <class T> __device__ T label() const {
    return sizeof(T) == sizeof(Spin) ? (cost < 0.f ? 1 : -1) : plane;
  }
};

template <int DIRECTIONS> __device__ bool is_decoded(Site site, Site other) {
  constexpr int SKEW = has_diagonals(DIRECTIONS);
  int dz = other.z - site.z, dy = other.y - site.y, dx = other.x - site.x;
  return other.exists && dz <= 0 && dy + SKEW * dz <= 0 && dx + SKEW * (dy + 2 * dz) <= 0;
}

// Tells whether two labelings differ at a decoded neighbour.
template <int DIRECTIONS, class T>
__device__ bool is_stale(const Lattice<DIRECTIONS>& lattice, Site site, const T* before,
                         const T* after) {
  bool differs = false;
  EACH_DIRECTION_IN_TURN {
    Site other = lattice.neighbour(site, direction);
    if (is_decoded<DIRECTIONS>(site, other)) {
      differs |= lattice.value_at(before, other) != lattice.value_at(after, other);
    }
  }
  return differs;
}

// The cheapest of every `step`-th plane from `first` on. With no `given` labels, every neighbour
// adds its message.
template <int DIRECTIONS, class T>
__device__ Choice choose(const Lattice<DIRECTIONS>& lattice, Site site, const float* messages,
                         const T* given, int first, int step) {
  constexpr bool IS_BINARY = sizeof(T) == sizeof(Spin);
  int n_planes = IS_BINARY ? 1 : lattice.n_labels;
  auto term_from = [&](int direction) -> Term {
    Site other = lattice.neighbour(site, direction);
    if (other.exists && !(given && is_decoded<DIRECTIONS>(site, other))) {
      int plane = (direction ^ 1) * n_planes;
      auto sent = lattice.planes(messages, other, DIRECTIONS * n_planes, plane);
      return {sent.first, lattice.pitch, true, 0.f, 0};
    }
    Edge edge = lattice.edge(site, other, direction);
    int label = other.exists ? lattice.value_at(given, other) : 0;
    bool has_table = !IS_BINARY && (lattice.form == TABLE || lattice.form == EDGE_TABLES);
    const float* entries = has_table ? edge.table + label * edge.other_stride : nullptr;
    return {entries, int(edge.label_stride), false, edge.weight, label};
  };
  auto added_by = [&](const Term& term, int plane, float value) {
    if (term.is_message) return value;
    if (IS_BINARY) return -term.weight * term.other;
    Edge edge = {term.weight, term.weight < 0.f ? lattice.cap : 0.f};
    return term.values ? edge.weigh(value) : lattice.truncated_cost(edge, plane, term.other);
  };
  auto unary = [&](int plane) {
    return lattice.costs ? lattice.planes(lattice.costs, site, n_planes)[plane] : lattice.field;
  };

  Choice best;
  if constexpr (DIRECTIONS <= FEW_DIRECTIONS) {
    if (IS_BINARY || lattice.form != SEAM) {
      Term terms[DIRECTIONS];
      EACH_DIRECTION terms[direction] = term_from(direction);
      // A few planes are loaded before any is used, so that the waits overlap.
      constexpr int BATCH = IS_BINARY ? 1 : 16 / DIRECTIONS;
#pragma unroll 1
      for (; first < n_planes; first += BATCH * step) {
        float costs[BATCH], values[BATCH][DIRECTIONS];
#pragma unroll
        for (int index = 0; index < BATCH; ++index) {
          int plane = first + index * step < n_planes ? first + index * step : first;
          costs[index] = unary(plane);
          EACH_DIRECTION values[index][direction] = terms[direction].value(plane);
        }
#pragma unroll
        for (int index = 0; index < BATCH; ++index) {
          int plane = first + index * step;
          EACH_DIRECTION {
            costs[index] += added_by(terms[direction], plane, values[index][direction]);
          }
          if (plane < n_planes) best.offer(costs[index], plane);
        }
      }
      return best;
    }
  }
  // The terms of a seam or of many directions would not fit the registers, and are found again.
#pragma unroll 1
  for (int plane = first; plane < n_planes; plane += step) {
    float cost = unary(plane);
#pragma unroll 1
    for (int direction = 0; direction < DIRECTIONS; ++direction) {
      Term term = term_from(direction);
      if (!IS_BINARY && lattice.form == SEAM && !term.is_message) {
        Edge edge = lattice.edge(site, lattice.neighbour(site, direction), direction);
        cost += lattice.pair_cost(edge, plane, term.other);
      } else {
        cost += added_by(term, plane, term.value(plane));
      }
    }
    best.offer(cost, plane);
  }
  return best;
}

// Labels every site as if its decoded neighbours had the `given` labels. Those were found from the
// `older` ones, so a site that sees no difference keeps its label. Either may be null.
//
// A block is (sites, shares of the labels), and its sites are adjacent in memory.
template <int DIRECTIONS, class T>
__global__ void guess_labels(LATTICE_PARAMETERS, const float* __restrict__ messages, const T* older,
                             const T* given, T* labels) {
  __shared__ float share_costs[GUESS_THREADS];
  __shared__ int share_planes[GUESS_THREADS];
  auto lattice = LATTICE;
  unsigned half_row = thread_index() / shape.pitch, slice = half_row / 2 / shape.height;
  unsigned item = is_volume(DIRECTIONS) ? slice / shape.depth : slice;
  int x = 2 * (thread_index() - half_row * shape.pitch) + (half_row & 1);
  Site site = {int(item), int(half_row / 2 - slice * shape.height), x,
               item < shape.batch && x < shape.width,
               is_volume(DIRECTIONS) ? int(slice - item * shape.depth) : 0};
  bool chooses = site.exists && (!older || is_stale(lattice, site, older, given));
  Choice best;
  if (chooses) best = choose(lattice, site, messages, given, threadIdx.y, blockDim.y);
  if (blockDim.y > 1) {
    int thread = threadIdx.y * blockDim.x + threadIdx.x;
    share_costs[thread] = best.cost, share_planes[thread] = best.plane;
    __syncthreads();
    if (threadIdx.y > 0) return;
    for (thread += blockDim.x; thread < blockDim.x * blockDim.y; thread += blockDim.x) {
      best.offer(share_costs[thread], share_planes[thread]);
    }
  }
  if (site.exists) {
    lattice.value_at(labels, site) = chooses ? best.label<T>() : lattice.value_at(given, site);
  }
}

// Corrects `labels`, which `guess_labels` found from the `given` ones.
//
// In the coordinates (y, x + skew * y) a site depends only on sites above it and to its left.
// A launch takes one anti-diagonal of tiles, with one block per tile. A step takes one
// anti-diagonal of its sites, and deals the stale ones out to teams of `lanes` threads.
// In a volume, each slice is `lag` anti-diagonals behind the slice in front of it.
template <int DIRECTIONS, class T>
__global__ void mend_labels(LATTICE_PARAMETERS, const float* __restrict__ messages, const T* given,
                            T* labels, int lanes, int lag, int diagonal, int first_slice,
                            int n_slices, int first_tile_row, int n_tiles) {
  using Steps = unsigned long long;  // a bit for each of a tile's 63
  __shared__ Steps stale_steps;
  auto lattice = LATTICE;
  int slice = blockIdx.x / n_tiles, tile_row = first_tile_row + blockIdx.x % n_tiles;
  int item = slice / n_slices, z = is_volume(DIRECTIONS) ? first_slice + slice % n_slices : 0;
  auto site_at = [&](int row, int column) -> Site {
    int y = tile_row * TILE + row;
    int x = (diagonal - lag * z - tile_row) * TILE - has_diagonals(DIRECTIONS) * y + column;
    bool exists = unsigned(column) < TILE && y < shape.height && unsigned(x) < shape.width;
    return {item, y, x, exists, z};
  };
  auto is_stale_at = [&](int row, int column) {
    Site site = site_at(row, column);
    return site.exists && is_stale<DIRECTIONS, T>(lattice, site, given, labels);
  };

  if (threadIdx.x == 0) stale_steps = 0;
  __syncthreads();
  Steps pending = 0;
#pragma unroll 1
  for (int index = threadIdx.x; index < TILE * TILE; index += blockDim.x) {
    int row = index / TILE, column = index % TILE;
    if (is_stale_at(row, column)) pending |= Steps(1) << (row + column);
  }
  if (pending) atomicOr(&stale_steps, pending);
  __syncthreads();
  pending = stale_steps;

  int lane = threadIdx.x & (lanes - 1), team = threadIdx.x / lanes, teams = blockDim.x / lanes;
  for (int step = 0; pending && step < 2 * TILE - 1; ++step, pending >>= 1) {
    if (!(pending & 1)) continue;
    // Each warp finds the stale rows for itself, which spares a barrier.
    unsigned rows = __ballot_sync(~0u, is_stale_at(threadIdx.x % TILE, step - threadIdx.x % TILE));
    int n_stale = __popc(rows);
    bool has_changed = false;
    for (int dealt = 0; dealt < n_stale; dealt += teams) {
#pragma unroll 1
      for (int passed = dealt ? teams : team; passed && rows; --passed) rows &= rows - 1;
      int row = __ffs(rows) - 1;
      Site site = site_at(row, step - row);
      Choice best;
      if (rows) best = choose<DIRECTIONS, T>(lattice, site, messages, labels, lane, lanes);
      for (int gap = lanes >> 1; gap; gap >>= 1) {
        float cost = __shfl_xor_sync(~0u, best.cost, gap);
        best.offer(cost, __shfl_xor_sync(~0u, best.plane, gap));
      }
      if (rows && lane == 0 && lattice.value_at(labels, site) != best.label<T>()) {
        lattice.value_at(labels, site) = best.label<T>();
        has_changed = true;
      }
    }
    // The sites that depend on one come within three steps, or at any later one around a torus.
    if (__syncthreads_or(has_changed)) pending |= shape.periodic ? ~Steps(0) : Steps(0b1110);
  }
}
