// Draw a site's label, with the random numbers of grid/gibbs/site_keys.py.
#include "common/philox.cuh"
#include "grid/packed/conditional.cuh"
#include "grid/packed/quads.cuh"

// A key, and the first two words of the counter at the lattice's corner.
#define DRAW_PARAMETERS \
  unsigned key_0, unsigned key_1, unsigned first_quad, unsigned first_half_row, unsigned sweep
#define DRAW_ARGUMENTS key_0, key_1, first_quad, first_half_row, sweep

// The random words of the aligned group of four sites in a half row that includes `site`.
template <int DIRECTIONS> __device__ Words random_words(Site site, DRAW_PARAMETERS) {
  Words counter = {first_quad + (unsigned(site.x) >> 3),
                   first_half_row + 2u * site.y + (site.x & 1), sweep, unsigned(site.item)};
  return philox(counter, key_0, is_volume(DIRECTIONS) ? key_1 + site.z : key_1);
}

// Whether `uniform` draws spin +1, which costs `field` more than spin -1.
__device__ inline bool draws_up(float uniform, float field, float beta) {
  return uniform * (1.f + __expf(-beta * field)) >= 1.f;
}

// Draws four spins, given what +1 costs more than -1, and adds them to `counts` unless it is null.
template <int DIRECTIONS>
__device__ Quad draw_quad(const Quads<DIRECTIONS>& quads, Quad field, Spin* spins, float beta,
                          DRAW_PARAMETERS, float* counts) {
  Quad spin;
  Words random = random_words<DIRECTIONS>(quads.site, DRAW_ARGUMENTS);
  EACH_LANE spin[lane] = draws_up(uniform_of(random.values[lane]), field[lane], beta) ? 1.f : -1.f;
  quads.write(spins, spin);
  if (counts) {
    Quad count = quads.at_sites(counts);
    EACH_LANE count[lane] += spin[lane];
    quads.write(counts, count);
  }
  return spin;
}

#define EACH_OF_BATCH _Pragma("unroll") for (int index = 0; index < BATCH; ++index)

// The same for one label. It needs one column of shared memory, long enough for whole batches of
// labels. Potts loads a batch at once, to hide latency. Other forms are too long to unroll so.
template <int DIRECTIONS, bool IS_POTTS>
__device__ int draw_label(const Conditional<DIRECTIONS>& conditional, Label* labels, float beta,
                          DRAW_PARAMETERS, float* counts) {
  constexpr int BATCH = IS_POTTS ? 8 : 1;
  const auto& lattice = conditional.lattice;
  Site site = conditional.site;
  Column column = shared_column(0, lattice.n_labels, threadIdx.x);
  float smallest = 10 * FORBIDDEN, total = 0.f;
  const float* next = conditional.unary.first;
#pragma unroll 1
  for (int first = 0; first < lattice.n_labels; first += BATCH) {
    float unary[BATCH];
    EACH_OF_BATCH {
      unary[index] = first + index < lattice.n_labels ? *next : 10 * FORBIDDEN;
      next += lattice.pitch;
    }
    EACH_OF_BATCH {
      float cost = column[first + index] = conditional.add_pair_costs(unary[index], first + index);
      smallest = fminf(smallest, cost);
    }
  }
#pragma unroll 1
  for (int first = 0; first < lattice.n_labels; first += BATCH) {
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
  for (int first = 0; first < lattice.n_labels; first += BATCH) {
    EACH_OF_BATCH drawn += column[first + index] <= threshold;
  }
  drawn = min(drawn, lattice.n_labels - 1);
  lattice.value_at(labels, site) = drawn;
  if (counts) lattice.planes(counts, site, lattice.n_labels)[drawn] += 1.f;
  return drawn;
}
