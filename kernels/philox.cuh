// The random numbers of backends/reference/philox.py.
#include "quads.cuh"

// The numbers in (0, 1) of the aligned four sites of a half row that `site` is among.
__device__ inline Quad uniforms(Site site, unsigned key_0, unsigned key_1, unsigned sweep) {
  constexpr unsigned FIRST = 0xD2511F53u, SECOND = 0xCD9E8D57u;
  unsigned words[4] = {unsigned(site.x) >> 3, 2u * site.y + (site.x & 1), sweep,
                       unsigned(site.item)};
#pragma unroll
  for (int round = 0; round < 10; ++round, key_0 += 0x9E3779B9u, key_1 += 0xBB67AE85u) {
    unsigned a = words[0], c = words[2];
    words[0] = __umulhi(SECOND, c) ^ words[1] ^ key_0;
    words[1] = SECOND * c;
    words[2] = __umulhi(FIRST, a) ^ words[3] ^ key_1;
    words[3] = FIRST * a;
  }
  // The top 23 bits as the mantissa of a number in [1, 2), moved down to the middle of its step.
  Quad quad;
  EACH_LANE quad[lane] = __uint_as_float(words[lane] >> 9 | 0x3f800000u) - (1.f - 1.f / (1 << 24));
  return quad;
}
