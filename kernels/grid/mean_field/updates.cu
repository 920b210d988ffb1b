// Mean-field steps, which grid/mean_field/reference.py defines.
#include "grid/packed/quads.cuh"
#include "grid/packed/strips.cuh"
#include "grid/packed/transfer.cuh"

template <int DIRECTIONS>
__global__ void update_spins(LATTICE_PARAMETERS, float* spins, float* changes) {
  Quads<DIRECTIONS> quads(LATTICE);
  if (!quads.site.exists) return;
  Quad field = quads.field(spins), spin;
  EACH_LANE {
    float odds = __expf(-fabsf(field[lane]));
    spin[lane] = copysignf((1.f - odds) / (1.f + odds), -field[lane]);
  }
  if (changes) {
    Quad change = quads.at_sites(spins);
    EACH_LANE change[lane] = 0.5f * fabsf(change[lane] - spin[lane]);
    quads.write(changes, change);
  }
  quads.write(spins, spin);
}

template <int DIRECTIONS>
__global__ void spin_free_energies(LATTICE_PARAMETERS, const float* spins, float* energies) {
  Quads<DIRECTIONS> quads(LATTICE);
  if (!quads.site.exists) return;
  Quad energy = quads.energy(spins), spin = quads.at_sites(spins);
  EACH_LANE energy[lane] += p_log_p(0.5f - 0.5f * spin[lane]) + p_log_p(0.5f + 0.5f * spin[lane]);
  quads.write(energies, energy);
}

// Up to a constant, a neighbour lowers each label's cost as it does a spin's.
template <int DIRECTIONS>
__global__ void update_potts_strips(LATTICE_PARAMETERS, float* distributions, float* changes) {
  Strips<DIRECTIONS> strips(LATTICE);
  constexpr int HELD = held_directions(DIRECTIONS);
  Strip<DIRECTIONS> updated[1] = {strips.costs()}, others[HELD];
#pragma unroll 1
  for (int first = 0; first < DIRECTIONS; first += HELD) {
#pragma unroll
    for (int index = 0; index < HELD; ++index) {
      others[index] = strips.at_neighbours(distributions, first + index);
    }
#pragma unroll
    for (int index = 0; index < HELD; ++index) {
      float weight = strips.weight(first + index);
      EACH_LABEL updated[0][label] -= weight * others[index][label];
    }
  }
  float totals[1];
  exponentiate(updated, totals);
  float share = __fdividef(1.f, totals[0]);
  EACH_LABEL updated[0][label] *= share;
  if (changes) {
    Strip<DIRECTIONS> old = strips.at_sites(distributions);
    float change = 0.f;
    EACH_LABEL change = fmaxf(change, fabsf(updated[0][label] - old[label]));
    strips.write_largest(changes, change);
  }
  strips.write(distributions, updated[0]);
}

// Each label's unary cost plus `share` of its expected pair costs. Needs two more columns.
template <int DIRECTIONS>
__device__ void expected_costs(const Lattice<DIRECTIONS>& lattice, Site site,
                               const float* shared_table, const float* distributions, float share,
                               Column column) {
  int n_labels = lattice.n_labels;
  Column source = shared_column(1, n_labels, threadIdx.x);
  Column expected = shared_column(2, n_labels, threadIdx.x);
  Strided<const float> unary = lattice.planes(lattice.costs, site, n_labels);
  for (int label = 0; label < n_labels; ++label) column[label] = unary[label];
#pragma unroll 1
  for (int direction = 0; direction < DIRECTIONS; ++direction) {
    Site other = lattice.neighbour(site, direction);
    if (!other.exists) continue;
    Strided<const float> distribution = lattice.planes(distributions, other, n_labels);
    for (int label = 0; label < n_labels; ++label) source[label] = distribution[label];
    Edge edge = lattice.edge(site, other, direction);
    transfer<MEAN, false>(lattice, edge, shared_table, source, expected);
    for (int label = 0; label < n_labels; ++label) column[label] += share * expected[label];
  }
}

// Needs three columns of shared memory, and room for a shared table behind them.
template <int DIRECTIONS>
__global__ void update_distributions(LATTICE_PARAMETERS, float* distributions, float* changes) {
  auto lattice = LATTICE;
  Site site = lattice.locate(thread_index());
  const float* shared_table = share_table<MEAN>(lattice, 3);
  if (!site.exists) return;
  Column column = shared_column(0, shape.n_labels, threadIdx.x);
  expected_costs(lattice, site, shared_table, distributions, 1.f, column);
  float share = 1.f / exponentiate(column, shape.n_labels, smallest_of(column, shape.n_labels));
  Strided<float> distribution = lattice.planes(distributions, site, shape.n_labels);
  float change = 0.f;
  for (int label = 0; label < shape.n_labels; ++label) {
    float probability = column[label] * share;
    if (changes) change = fmaxf(change, fabsf(probability - distribution[label]));
    distribution[label] = probability;
  }
  if (changes) lattice.value_at(changes, site) = change;
}

// Needs three columns of shared memory, and room for a shared table behind them.
template <int DIRECTIONS>
__global__ void free_energies(LATTICE_PARAMETERS, const float* distributions, float* energies) {
  auto lattice = LATTICE;
  Site site = lattice.locate(thread_index());
  const float* shared_table = share_table<MEAN>(lattice, 3);
  if (!site.exists) return;
  Column column = shared_column(0, shape.n_labels, threadIdx.x);
  expected_costs(lattice, site, shared_table, distributions, 0.5f, column);
  Strided<const float> distribution = lattice.planes(distributions, site, shape.n_labels);
  float energy = 0.f;
  for (int label = 0; label < shape.n_labels; ++label) {
    energy += distribution[label] * column[label] + p_log_p(distribution[label]);
  }
  lattice.value_at(energies, site) = energy;
}
