// Steps on one label per site: Gibbs draws and greedy moves.
// grid/gibbs/reference.py defines them. Outputs that are null are not wanted.
#include "grid/gibbs/draws.cuh"
#include "grid/packed/conditional.cuh"

template <int DIRECTIONS>
__global__ void draw_spins(LATTICE_PARAMETERS, Spin* spins, float beta, DRAW_PARAMETERS,
                           float* counts) {
  Quads<DIRECTIONS> quads(LATTICE);
  if (!quads.site.exists) return;
  Quad field = quads.field(spins), spin;
  Words random = random_words<DIRECTIONS>(quads.site, DRAW_ARGUMENTS);
  EACH_LANE spin[lane] = draws_up(uniform_of(random.values[lane]), field[lane], beta) ? 1.f : -1.f;
  quads.write(spins, spin);
  if (counts) {
    Quad count = quads.at_sites(counts);
    EACH_LANE count[lane] += spin[lane];
    quads.write(counts, count);
  }
}

template <int DIRECTIONS>
__global__ void improve_spins(LATTICE_PARAMETERS, Spin* spins, float* gains) {
  Quads<DIRECTIONS> quads(LATTICE);
  if (!quads.site.exists) return;
  Quad field = quads.field(spins), spin = quads.at_sites(spins), gain;
  EACH_LANE {
    gain[lane] = fmaxf(field[lane] * spin[lane], 0.f);
    if (gain[lane] > 0.f) spin[lane] = -spin[lane];
  }
  quads.write(spins, spin);
  if (gains) quads.write(gains, gain);
}

#define EACH_OF_BATCH _Pragma("unroll") for (int index = 0; index < BATCH; ++index)

// Needs one column of shared memory, long enough for whole batches of labels. Potts loads a batch
// of labels at once, to hide latency. The other forms have too much code to unroll so.
template <int DIRECTIONS, bool IS_POTTS>
__global__ void draw_labels(LATTICE_PARAMETERS, Label* labels, float beta, DRAW_PARAMETERS,
                            float* counts) {
  constexpr int BATCH = IS_POTTS ? 8 : 1;
  if (IS_POTTS) shape.form = POTTS;
  auto lattice = LATTICE;
  Site site = lattice.locate(thread_index());
  if (!site.exists) return;
  Conditional<DIRECTIONS> conditional(lattice, site, labels);
  Column column = shared_column(0, shape.n_labels, threadIdx.x);
  float smallest = 10 * FORBIDDEN, total = 0.f;
  const float* next = conditional.unary.first;
#pragma unroll 1
  for (int first = 0; first < shape.n_labels; first += BATCH) {
    float unary[BATCH];
    EACH_OF_BATCH {
      unary[index] = first + index < shape.n_labels ? *next : 10 * FORBIDDEN;
      next += shape.pitch;
    }
    EACH_OF_BATCH {
      float cost = column[first + index] = conditional.add_pair_costs(unary[index], first + index);
      smallest = fminf(smallest, cost);
    }
  }
#pragma unroll 1
  for (int first = 0; first < shape.n_labels; first += BATCH) {
    float weights[BATCH];
    EACH_OF_BATCH weights[index] = __expf((smallest - column[first + index]) * beta);
    EACH_OF_BATCH column[first + index] = total += weights[index];
  }
  Words random = random_words<DIRECTIONS>(site, DRAW_ARGUMENTS);
  unsigned even = site.x & 4 ? random.values[2] : random.values[0];
  unsigned odd = site.x & 4 ? random.values[3] : random.values[1];
  float threshold = uniform_of(site.x & 2 ? odd : even) * total;
  int drawn = 0;
#pragma unroll 1
  for (int first = 0; first < shape.n_labels; first += BATCH) {
    EACH_OF_BATCH drawn += column[first + index] <= threshold;
  }
  drawn = min(drawn, shape.n_labels - 1);
  lattice.value_at(labels, site) = drawn;
  if (counts) lattice.planes(counts, site, shape.n_labels)[drawn] += 1.f;
}

template <int DIRECTIONS>
__global__ void improve_labels(LATTICE_PARAMETERS, Label* labels, float* gains) {
  auto lattice = LATTICE;
  Site site = lattice.locate(thread_index());
  if (!site.exists) return;
  Conditional<DIRECTIONS> conditional(lattice, site, labels);
  int current = lattice.value_at(labels, site), best = 0;
  float current_cost = 0.f, smallest = 10 * FORBIDDEN;
  for (int label = 0; label < shape.n_labels; ++label) {
    float cost = conditional.cost(label);
    if (label == current) current_cost = cost;
    if (cost < smallest) smallest = cost, best = label;
  }
  if (smallest < current_cost) lattice.value_at(labels, site) = best;
  if (gains) lattice.value_at(gains, site) = current_cost - smallest;
}
