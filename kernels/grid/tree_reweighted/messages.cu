// The steps of grid/tree_reweighted/reference.py, on arrays of [item][z][y][x][label].
//
// A team of `lanes` threads, a power of two within a warp, shares the labels of a site.
#include "grid/packed/lattice.cuh"

constexpr unsigned WARP = 0xffffffffu;
constexpr int TILE = 32;
constexpr float HUGE_COST = 10 * FORBIDDEN;
constexpr double FLOAT32_ERROR = 1.0 / (1 << 24);

// Class Blend of grid/tree_reweighted/chains.py.
struct Blend {
  float incoming, others, held, low_anchor, high_anchor;
};

__device__ inline float team_minimum(float value, int lanes) {
  for (int gap = lanes >> 1; gap; gap >>= 1) {
    value = fminf(value, __shfl_xor_sync(WARP, value, gap));
  }
  return value;
}

template <int DIRECTIONS> __device__ int depth_of(const Lattice<DIRECTIONS>& lattice) {
  return is_volume(DIRECTIONS) ? lattice.depth : 1;
}

template <int DIRECTIONS>
__device__ Offset first_label(const Lattice<DIRECTIONS>& lattice, Site site) {
  Offset slice = Offset(site.item) * depth_of(lattice) + (is_volume(DIRECTIONS) ? site.z : 0);
  return ((slice * lattice.height + site.y) * lattice.width + site.x) * lattice.n_labels;
}

// Counts the values in one kind's array.
template <int DIRECTIONS> __device__ Offset count_values(const Lattice<DIRECTIONS>& lattice) {
  return first_label(lattice, {lattice.batch, 0, 0, false, 0});
}

__device__ inline int modulo(int coordinate, int side) {
  int rest = coordinate % side;
  return rest < 0 ? rest + side : rest;
}

// The site at `step` on a chain of the kind that `direction` follows or opposes.
template <int DIRECTIONS>
__device__ Site site_on_chain(const Lattice<DIRECTIONS>& lattice, int direction, int item,
                              int chain, int step) {
  int forward = direction & ~1, height = lattice.height;
  if (forward == 0) {
    int z = is_volume(DIRECTIONS) ? chain / height : 0;
    return {item, chain - z * height, step, true, z};
  }
  int sheet = is_volume(DIRECTIONS) ? chain / lattice.width : 0;
  int x = modulo(chain + step_x<DIRECTIONS>(forward) * step, lattice.width);
  if (!step_z<DIRECTIONS>(forward)) return {item, step, x, true, sheet};
  return {item, modulo(sheet + step_y<DIRECTIONS>(forward) * step, height), x, true, step};
}

// A chain that leaves the grid at one side comes back at the other.
template <int DIRECTIONS>
__device__ Site next_on_chain(const Lattice<DIRECTIONS>& lattice, Site site, int direction) {
  auto around = [](int at, int side) { return at < 0 ? side - 1 : at == side ? 0 : at; };
  int y = site.y + step_y<DIRECTIONS>(direction), x = site.x + step_x<DIRECTIONS>(direction);
  return {site.item, DIRECTIONS == 26 ? around(y, lattice.height) : y, around(x, lattice.width),
          true, site.z + step_z<DIRECTIONS>(direction)};
}

// Min-sum with an attractive truncated linear form, by steps that double in length. The two
// rows take turns, and the one that holds the result is returned.
template <class AnyLattice>
__device__ float* double_steps(const AnyLattice& lattice, float slope, float* source,
                               float* result, int lane, int lanes) {
  for (int distance = 1; distance < lattice.window; distance <<= 1) {
    for (int label = lane; label < lattice.n_labels; label += lanes) {
      float below = label >= distance ? source[label - distance] : HUGE_COST;
      float above = label + distance < lattice.n_labels ? source[label + distance] : HUGE_COST;
      result[label] = fminf(source[label], fminf(below, above) + slope * distance);
    }
    __syncwarp();
    float* written = result;
    result = source, source = written;
  }
  return source;
}

// Min-sum with any form, over the sources that are less than `reach` labels away.
template <class AnyLattice>
__device__ void scan_sources(const AnyLattice& lattice, const Edge& edge, int reach,
                             const float* source, float* result, int lane, int lanes) {
  for (int label = lane; label < lattice.n_labels; label += lanes) {
    float best = HUGE_COST;
    int stop = min(label + reach, lattice.n_labels);
    for (int from = max(label - reach + 1, 0); from < stop; ++from) {
      best = fminf(best, source[from] + fmaxf(lattice.pair_cost(edge, from, label), 0.f));
    }
    result[label] = best;
  }
}

// Turns `values`, whose smallest is 0, into the message. `rows` has room for two sets of labels.
template <int DEPTH, class AnyLattice>
__device__ void send(const AnyLattice& lattice, const Edge& edge, float (&values)[DEPTH],
                     float* rows, int lane, int lanes) {
  if (lattice.form == POTTS) {
    float same = fmaxf(edge.weigh(0.f), 0.f), other = fmaxf(edge.weight, 0.f), second = 0.f;
    int best = -1;
    if (lattice.repulsive) {  // the best label cannot be its own other label
      float first = HUGE_COST;
#pragma unroll
      for (int i = 0; i < DEPTH; ++i) {
        if (values[i] == 0.f) first = fminf(first, lane + i * lanes);
      }
      best = team_minimum(first, lanes), second = HUGE_COST;
#pragma unroll
      for (int i = 0; i < DEPTH; ++i) {
        if (lane + i * lanes != best) second = fminf(second, values[i]);
      }
      second = team_minimum(second, lanes);
    }
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) {
      values[i] = fminf(values[i] + same, other + (lane + i * lanes == best ? second : 0.f));
    }
    return;
  }
  int n_labels = lattice.n_labels;
  bool banded = lattice.form < TABLE && !lattice.repulsive;
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) {
    if (lane + i * lanes < n_labels) rows[lane + i * lanes] = values[i];
  }
  __syncwarp();
  float* result = rows + n_labels;
  if (banded && lattice.form == LINEAR) {
    result = double_steps(lattice, edge.weight, rows, result, lane, lanes);
  } else {
    scan_sources(lattice, edge, banded ? lattice.window : n_labels, rows, result, lane, lanes);
  }
  float ceiling = banded ? edge.weight * lattice.cap : HUGE_COST;
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) {
    if (lane + i * lanes < n_labels) values[i] = fminf(result[lane + i * lanes], ceiling);
  }
  __syncwarp();
}

// One pass along every chain of a kind. A block is one warp, with one team per chain, and each
// thread keeps DEPTH labels of the running message in registers. `kind_index` is the kind's place
// among the `n_kinds` in `sums` and `held`. With `totals` it bounds the chains, and changes no
// message.
//
// A block takes one of `n_segments` parts of its chains, and starts from the message in `entering`.
// With `lead_steps` it only finds that message, from so many steps before its segment.
template <int DIRECTIONS, int DEPTH>
__global__ void pass_messages(LATTICE_PARAMETERS, Blend blend, const float* __restrict__ unary,
                              float* sums, float* held, double* totals, float* entering,
                              int direction, int kind_index, int n_kinds, int lanes, int n_steps,
                              unsigned n_chains, int n_segments, int lead_steps) {
  extern __shared__ __align__(16) unsigned char smem[];
  // With too many kinds for the registers, their sums are added to the cost as they arrive.
  constexpr int OTHERS = DIRECTIONS / 2 - 1, KEPT = OTHERS * DEPTH <= 48 ? OTHERS : 1;
  auto lattice = LATTICE;
  int n_labels = shape.n_labels, lane = threadIdx.x & (lanes - 1);
  float* rows = reinterpret_cast<float*>(smem) + threadIdx.x / lanes * 2 * n_labels;
  bool backward = direction & 1;
  unsigned team = (blockIdx.x / n_segments * blockDim.x + threadIdx.x) / lanes;
  int segment = blockIdx.x % n_segments, length = (n_steps + n_segments - 1) / n_segments;
  int start = segment * length, stop = min(start + length, n_steps);
  if (lead_steps) stop = start, start = max(start - lead_steps, 0);
  // A team past the last chain does no work, but must still take part in its warp's shuffles.
  bool active = team / n_chains < shape.batch;
  Site site = site_on_chain(lattice, direction, active ? team / n_chains : 0, team % n_chains,
                            backward ? n_steps - 1 - start : start);
  Offset n_values = count_values(lattice);
  float* own_sums = sums + kind_index * n_values;
  float* own_held = totals ? own_sums : held + kind_index * n_values;

  // A site's values are fetched a step early, so that the wait overlaps the work on its message.
  float message[DEPTH] = {}, cost[DEPTH] = {}, opposite[DEPTH] = {}, crossing[KEPT][DEPTH] = {};
  Edge coming;
  auto fetch = [&] {
    coming = lattice.edge(site, lattice.neighbour(site, direction), direction);
    Offset first = first_label(lattice, site) + lane;
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) {
      if (!active || lane + i * lanes >= n_labels) continue;
      cost[i] = unary[first + i * lanes], opposite[i] = own_held[first + i * lanes];
      auto other_sum = [&](int k) {
        return sums[(k + (k >= kind_index)) * n_values + first + i * lanes];
      };
      if constexpr (KEPT == OTHERS) {
#pragma unroll
        for (int k = 0; k < OTHERS; ++k) {
          // An image has either all its kinds or one.
          if (n_kinds > (is_volume(DIRECTIONS) ? k + 1 : 1)) crossing[k][i] = other_sum(k);
        }
      } else {
#pragma unroll 1
        for (int k = 0; k < n_kinds - 1; ++k) cost[i] += other_sum(k);
      }
    }
  };
  fetch();
  auto for_entering = [&](auto move) {
    Offset first = (Offset(team) * n_segments + segment) * n_labels + lane;
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) {
      if (active && lane + i * lanes < n_labels) move(message[i], entering[first + i * lanes]);
    }
  };
  if (entering && !lead_steps) for_entering([](float& own, float& kept) { own = kept; });
  double total = 0.0;
  for (int step = start; step < stop; ++step) {
    Offset first = first_label(lattice, site) + lane;
    float smallest = HUGE_COST;
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) {
      bool exists = lane + i * lanes < n_labels;
      if (exists && active && !totals && !lead_steps) {
        own_held[first + i * lanes] = message[i];
        if (backward) own_sums[first + i * lanes] = message[i] + opposite[i];
      }
      float others = cost[i];
#pragma unroll
      for (int k = 0; k < KEPT; ++k) others += crossing[k][i];
      float value =
          blend.incoming * message[i] + (blend.others * others - blend.held * opposite[i]);
      message[i] = exists ? value : HUGE_COST;
      smallest = fminf(smallest, message[i]);
    }
    Edge edge = coming;
    edge.anchor = edge.weight < 0.f ? blend.high_anchor : blend.low_anchor;
    if (step + 1 < stop) {
      site = next_on_chain(lattice, site, direction);
      fetch();
    }
    smallest = team_minimum(smallest, lanes);
    if (totals) total += smallest - fabs(double(smallest)) * FLOAT32_ERROR;
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) message[i] -= smallest;
    if (step + 1 < n_steps) send(lattice, edge, message, rows, lane, lanes);
  }
  if (lead_steps) for_entering([](float& own, float& kept) { kept = own; });
  if (totals && active && lane == 0) totals[team] = total;
}

// A neighbour that has been decoded.
struct Earlier {
  Edge edge;
  int label;
};

// Decodes one anti-diagonal of tiles, in the order of `mend_labels` in
// grid/belief_propagation/decode.cu, with one block per tile and one team per row. Each team is one
// step behind the team above.
template <int DIRECTIONS>
__global__ void round_labels(LATTICE_PARAMETERS, const float* __restrict__ unary,
                             const float* __restrict__ held, Label* labels, int n_kinds, int lanes,
                             int lag, int diagonal, int first_slice, int n_slices,
                             int first_tile_row, int n_tiles) {
  constexpr int KINDS = DIRECTIONS / 2, SKEW = has_diagonals(DIRECTIONS);
  constexpr bool KEEPS_EDGES = DIRECTIONS <= FEW_DIRECTIONS;
  auto lattice = LATTICE;
  int slice = blockIdx.x / n_tiles, tile_row = first_tile_row + blockIdx.x % n_tiles;
  int item = slice / n_slices, z = is_volume(DIRECTIONS) ? first_slice + slice % n_slices : 0;
  int row = threadIdx.x / lanes, lane = threadIdx.x & (lanes - 1), y = tile_row * TILE + row;
  int left = (diagonal - lag * z - tile_row) * TILE - SKEW * y, n_rows = min(TILE, shape.height);
  int n_steps = min(TILE, shape.width + SKEW * (shape.height - 1)) + n_rows - 1;
  Offset n_values = count_values(lattice);
  for (int step = 0; step < n_steps; ++step) {
    int column = step - row, x = left + column, best = 0;
    bool inside = column >= 0 && column < TILE && y < shape.height && x >= 0 && x < shape.width;
    Site site = {item, y, x, inside, z};
    float smallest = HUGE_COST;
    if (inside) {
      auto earlier_of = [&](int kind) -> Earlier {
        Site other = lattice.neighbour(site, 2 * kind + 1);
        return {lattice.edge(site, other, 2 * kind + 1),
                other.exists ? lattice.value_at(labels, other) : 0};
      };
      Earlier kept[KEEPS_EDGES ? KINDS : 1];
      if constexpr (KEEPS_EDGES) {
#pragma unroll
        for (int kind = 0; kind < KINDS; ++kind) kept[kind] = earlier_of(kind);
      }
      Offset first = first_label(lattice, site);
#pragma unroll 1
      for (int label = lane; label < shape.n_labels; label += lanes) {
        float cost = unary[first + label];
#pragma unroll
        for (int k = 0; k < KINDS; ++k) {
          if (k < n_kinds) cost += held[k * n_values + first + label];
        }
#pragma unroll(KEEPS_EDGES ? KINDS : 1)
        for (int kind = 0; kind < KINDS; ++kind) {
          Earlier earlier = KEEPS_EDGES ? kept[kind] : earlier_of(kind);
          cost += fmaxf(lattice.pair_cost(earlier.edge, label, earlier.label), 0.f);
        }
        if (cost < smallest) smallest = cost, best = label;
      }
    }
    best = team_minimum(smallest == team_minimum(smallest, lanes) ? best : HUGE_COST, lanes);
    if (inside && lane == 0) lattice.value_at(labels, site) = best;
    __syncthreads();
  }
}
