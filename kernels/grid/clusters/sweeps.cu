// A Swendsen-Wang sweep in three launches, as grid/clusters/reference.py defines it.
// `parents` and `roots` hold each item's sites in raster order. Between sweeps, every site is its
// own parent. `sums` is null if there are no unary costs.
#include "common/philox.cuh"
#include "common/teams.cuh"
#include "grid/packed/lattice.cuh"

__device__ inline unsigned count_sites(const Shape& shape) {
  return unsigned(shape.depth) * shape.height * shape.width;
}

__device__ inline Site site_at(const Shape& shape, unsigned item, unsigned index) {
  unsigned row = index / shape.width, z = row / shape.height;
  return {int(item), int(row - z * shape.height), int(index - row * shape.width), true, int(z)};
}

__device__ inline float pick_uniform(Words words, unsigned index) {
  unsigned even = index & 2 ? words.values[2] : words.values[0];
  unsigned odd = index & 2 ? words.values[3] : words.values[1];
  return uniform_of(index & 1 ? odd : even);
}

// Halves the path on the way, since in an ordered phase it would be as long as the lattice is wide.
__device__ inline unsigned root_of(unsigned* parents, unsigned site) {
  while (true) {
    unsigned parent = __ldcg(parents + site), above = __ldcg(parents + parent);
    if (above == parent) return parent;
    atomicCAS(parents + site, parent, above);
    site = above;
  }
}

// Hangs the later site under the earlier one. If it had a parent, that is joined in its place.
// Parents only fall, so threads need no locks, and a cluster's root ends up as its first site.
__device__ inline void join(unsigned* parents, unsigned first, unsigned second) {
  while ((first = root_of(parents, first)) != (second = root_of(parents, second))) {
    unsigned earlier = min(first, second), later = max(first, second);
    first = atomicMin(parents + later, earlier);
    second = first == later ? first : earlier;
  }
}

// A thread takes the four sites that share a counter.
template <int DIRECTIONS, class Value>
__global__ void bond_sites(LATTICE_PARAMETERS, const Value* labels, unsigned* parents,
                           const double* betas, unsigned key_0, unsigned key_1, unsigned sweep) {
  shape.form = POTTS;
  auto lattice = LATTICE;
  unsigned n_sites = count_sites(shape), quads = (n_sites + 3) / 4;
  unsigned item = thread_index() / quads, quad = thread_index() - item * quads;
  if (item >= shape.batch) return;
  float beta = betas[item];
#pragma unroll 1
  for (int kind = 0; kind < DIRECTIONS / 2; ++kind) {
    Words random = philox({quad, unsigned(kind), sweep, item}, key_0, key_1);
#pragma unroll 1
    for (unsigned index = 4 * quad; index < min(4 * quad + 4, n_sites); ++index) {
      Site site = site_at(shape, item, index), other = lattice.neighbour(site, 2 * kind);
      if (lattice.value_at(labels, site) != lattice.value_at(labels, other)) continue;
      float weight = lattice.edge(site, other, 2 * kind).weight;
      if (pick_uniform(random, index) > __expf(-beta * weight)) {
        unsigned row = unsigned(other.z) * shape.height + other.y;
        join(parents + Offset(item) * n_sites, index, row * shape.width + other.x);
      }
    }
  }
}

// Also adds each site's costs to its root's. The costs are floats, so their sum in doubles is exact
// in any order unless it is 2^29 times one of them, and then it differs only in the last bits.
template <int DIRECTIONS>
__global__ void find_roots(LATTICE_PARAMETERS, unsigned* parents, unsigned* roots, double* sums) {
  unsigned n_sites = count_sites(shape);
  unsigned item = thread_index() / n_sites, index = thread_index() - item * n_sites;
  if (item >= shape.batch) return;
  unsigned root = roots[thread_index()] = root_of(parents + Offset(item) * n_sites, index);
  if (!sums) return;
  int planes = shape.form == BINARY ? 1 : shape.n_labels;
  Site site = site_at(shape, item, index);
  for (int plane = 0; plane < planes; ++plane) {
    float cost = costs ? LATTICE.planes(costs, site, planes)[plane] : shape.field;
    if (cost != 0.f) atomicAdd(sums + (Offset(item) * planes + plane) * n_sites + root, cost);
  }
}

__device__ inline int draw_label(Strided<const double> costs, int n_labels, double beta,
                                 float uniform) {
  double smallest = costs[0], total = 0., running = 0.;
  for (int label = 1; label < n_labels; ++label) smallest = fmin(smallest, costs[label]);
#pragma unroll 1
  for (int label = 0; label < n_labels; ++label) total += exp(beta * (smallest - costs[label]));
  int drawn = 0;
#pragma unroll 1
  for (; drawn < n_labels - 1; ++drawn) {
    running += exp(beta * (smallest - costs[drawn]));
    if (running > uniform * total) break;
  }
  return drawn;
}

// Every site repeats its root's draw, which spares a launch.
template <int DIRECTIONS, class Value>
__global__ void draw_clusters(LATTICE_PARAMETERS, Value* labels, unsigned* parents,
                              const double* betas, unsigned key_0, unsigned key_1,
                              const unsigned* roots, const double* sums, float* counts,
                              unsigned sweep) {
  auto lattice = LATTICE;
  unsigned n_sites = count_sites(shape);
  unsigned item = thread_index() / n_sites, index = thread_index() - item * n_sites;
  if (item >= shape.batch) return;
  unsigned root = roots[thread_index()];
  parents[thread_index()] = index;
  float uniform = pick_uniform(philox({root / 4, DIRECTIONS / 2, sweep, item}, key_0, key_1), root);
  Site site = site_at(shape, item, index);
  if constexpr (sizeof(Value) == sizeof(Spin)) {
    double odds = sums ? exp(-betas[item] * sums[Offset(item) * n_sites + root]) : 1.;
    int spin = uniform * (1. + odds) >= 1. ? 1 : -1;
    lattice.value_at(labels, site) = spin;
    if (counts) lattice.value_at(counts, site) += spin;
  } else {
    Strided<const double> totals = {sums + Offset(item) * shape.n_labels * n_sites + root, n_sites};
    int drawn = draw_label(totals, shape.n_labels, betas[item], uniform);
    lattice.value_at(labels, site) = drawn;
    if (counts) lattice.planes(counts, site, shape.n_labels)[drawn] += 1.f;
  }
}

// Adds to entry `index` of the `parts` of grid/packed/traces.py, with a part for each of an item's
// blocks.
template <int DIRECTIONS, class Value>
__global__ void measure_sites(LATTICE_PARAMETERS, const Value* labels, int blocks_per_item,
                              double* parts, int n_sweeps, int index) {
  constexpr bool IS_BINARY = sizeof(Value) == sizeof(Spin);
  shape.form = POTTS;
  auto lattice = LATTICE;
  unsigned item = blockIdx.x / blocks_per_item, block = blockIdx.x - item * blocks_per_item;
  int planes = IS_BINARY ? 1 : shape.n_labels;
  Offset entry = (Offset(item) * n_sweeps + index) * (1 + planes);
  Strided<double> sums = {parts + entry * blocks_per_item + block, blocks_per_item};
  double energy = 0.;
#pragma unroll 1
  for (unsigned first = block * blockDim.x; first < count_sites(shape);
       first += blocks_per_item * blockDim.x) {
    int label = -1;
    if (first + threadIdx.x < count_sites(shape)) {
      Site site = site_at(shape, item, first + threadIdx.x);
      label = lattice.value_at(labels, site);
      float cost = costs ? lattice.planes(costs, site, planes)[IS_BINARY ? 0 : label] : shape.field;
      energy += IS_BINARY ? fmaxf(cost * label, 0.f) : cost;
#pragma unroll 1
      for (int direction = 0; direction < DIRECTIONS; direction += 2) {
        Site other = lattice.neighbour(site, direction);
        if (lattice.value_at(labels, other) == label) continue;
        energy += lattice.edge(site, other, direction).weight;
      }
    }
#pragma unroll 1
    for (int plane = 0; plane < planes; ++plane) {
      // Whole numbers add up to the same in any order.
      int count = __popc(__ballot_sync(warp_mask(), label == plane + IS_BINARY));
      if (count && threadIdx.x % WARP_SIZE == 0) atomicAdd(&sums[1 + plane], count);
    }
  }
  energy = over_block(energy, Sum());
  if (threadIdx.x == 0) sums[0] = energy;
}
