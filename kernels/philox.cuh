// The random numbers of backends/reference/philox.py.
#include "quads.cuh"

struct Words {
  unsigned values[4];
};

__device__ inline Words philox(Words words, unsigned key_0, unsigned key_1) {
  constexpr unsigned long long FIRST = 0xD2511F53u, SECOND = 0xCD9E8D57u;
#pragma unroll
  for (int round = 0; round < 10; ++round, key_0 += 0x9E3779B9u, key_1 += 0xBB67AE85u) {
    unsigned long long first = FIRST * words.values[0], second = SECOND * words.values[2];
    words = {unsigned(second >> 32) ^ words.values[1] ^ key_0, unsigned(second),
             unsigned(first >> 32) ^ words.values[3] ^ key_1, unsigned(first)};
  }
  return words;
}

// The top 23 bits as the mantissa of a number in [1, 2), moved down to the middle of its step.
__device__ inline float uniform_of(unsigned word) {
  return __uint_as_float((word >> 9) + 0x3f800000u) - (1.f - 1.f / (1 << 24));
}

// A key, and the first two words of the counter at the lattice's corner.
#define DRAW_PARAMETERS \
  unsigned key_0, unsigned key_1, unsigned first_quad, unsigned first_half_row, unsigned sweep
#define DRAW_ARGUMENTS key_0, key_1, first_quad, first_half_row, sweep

// The words of the aligned four sites of a half row that `site` is among.
__device__ inline Words random_words(Site site, DRAW_PARAMETERS) {
  Words counter = {first_quad + (unsigned(site.x) >> 3),
                   first_half_row + 2u * site.y + (site.x & 1), sweep, unsigned(site.item)};
  return philox(counter, key_0, key_1);
}

// Whether `uniform` draws spin +1, which costs `field` more than spin -1.
__device__ inline bool draws_up(float uniform, float field, float beta) {
  return uniform * (1.f + __expf(-beta * field)) >= 1.f;
}
