// The random numbers of each site, as in grid/gibbs/site_keys.py.
#include "common/philox.cuh"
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
