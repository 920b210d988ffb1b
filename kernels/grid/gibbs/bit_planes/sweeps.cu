// Gibbs sweeps of the uniform Ising model, as grid/gibbs/bit_planes/reference.py defines them.
// The bits lie as (batch, colour, rows, n_words), a half row's first site is bit `lead`, and the
// bits of no site are 0. A thread takes one word at a time.
#include "common/philox.cuh"
#include "common/teams.cuh"
#include "grid/packed/lattice.cuh"

constexpr int GROUP_SHIFT = 28, N_GROUPS = 8;

// The bits of a word that lie below bit `count`, which may be out of its range.
__device__ inline unsigned bits_below(int count) { return (1ull << min(max(count, 0), 32)) - 1; }

// One word of one colour. `index` counts the words of its item.
template <int DIRECTIONS> struct Place {
  int row, word, z, y, parity, first_site;  // the last is that of bit 0
  unsigned exists;

  __device__ Place(const Shape& shape, int n_words, int lead, int colour, unsigned index) {
    row = index / n_words, word = index - row * n_words;
    z = is_volume(DIRECTIONS) ? unsigned(row) / shape.height : 0, y = row - z * shape.height;
    parity = (z + y + colour) & 1, first_site = 32 * word - lead;
    exists = sites_below((shape.width + 1 - parity) >> 1) & ~sites_below(0);
  }

  __device__ unsigned sites_below(int site) const { return bits_below(site - first_site); }

  // Where bit 0 would lie in a packed array.
  __device__ Offset in_packed(const Shape& shape, unsigned item) const {
    return (2 * (Offset(item) * shape.depth * shape.height + row) + parity) * shape.pitch +
           first_site;
  }
};

template <int DIRECTIONS>
__global__ void convert_bits(LATTICE_PARAMETERS, unsigned* bits, int n_words, int lead, Spin* spins,
                             int to_bits) {
  unsigned size = shape.depth * shape.height * n_words, half = thread_index() / size;
  if (half >= 2u * shape.batch) return;
  Place<DIRECTIONS> place(shape, n_words, lead, half & 1, thread_index() - half * size);
  unsigned word = to_bits ? 0 : bits[thread_index()];
  // The lead and the pitch are multiples of 4, so four spins move at once.
#pragma unroll
  for (int bit = 0; bit < 32; bit += 4) {
    constexpr unsigned ONES = 0x01010101u, SPREAD = 0x00204081u, GATHER = 0x10204080u;
    unsigned exist = place.exists >> bit & 15;
    if (!exist) continue;
    auto quad = reinterpret_cast<unsigned*>(spins + place.in_packed(shape, half >> 1) + bit);
    if (to_bits) {
      word |= (*quad & ~(*quad >> 7) & ONES) * GATHER >> 28 << bit;
    } else {
      unsigned ups = (word >> bit & 15) * SPREAD & ONES;
      *quad = (exist * SPREAD & ONES) * 255 - ups * 254;
    }
  }
  if (to_bits) bits[thread_index()] = word;
}

// The four binary digits of each site's level, which is the total of its neighbours' spins plus
// DIRECTIONS. Two neighbours that are missing count as one down and one up.
struct Levels {
  unsigned digits[4];

  __device__ void add(unsigned ups, unsigned missing) {
    unsigned carry = (ups & ~missing) | (digits[0] & missing);
    digits[0] ^= missing;
#pragma unroll
    for (int digit = 1; digit < 4; ++digit) {
      unsigned next = digits[digit] & carry;
      digits[digit] ^= carry, carry = next;
    }
  }

  // The row one `step` from `place` along an axis.
  __device__ void add_row(const unsigned* level, int place, int side, int step, int stride,
                          bool periodic) {
    bool inside = unsigned(place + step) < unsigned(side), exists = inside || periodic;
    add(exists ? level[(inside ? step : step * (1 - side)) * stride] : 0, exists ? 0 : ~0u);
  }

  __device__ unsigned equal_to(int level) const {
    unsigned equal = ~0u;
#pragma unroll
    for (int digit = 0; digit < 4; ++digit) {
      equal &= level >> digit & 1 ? digits[digit] : ~digits[digit];
    }
    return equal;
  }
};

// `level` points to the same word of the other colour.
template <int DIRECTIONS>
__device__ Levels levels_of(const Shape& shape, int n_words, const Place<DIRECTIONS>& place,
                            const unsigned* level) {
  Levels levels = {};
  int half = shape.width >> 1, step = 2 * place.parity - 1;
  unsigned one = *level, near = unsigned(place.word + step) < unsigned(n_words) ? level[step] : 0;
  unsigned two = place.parity ? one >> 1 | near << 31 : one << 1 | near >> 31;
  unsigned border =
      place.parity ? ~place.sites_below((shape.width - 1) >> 1) : place.sites_below(1);
  if (shape.periodic && border & place.exists) {
    int site = place.parity ? 0 : half - 1;
    two = (two & ~border) | (level[(site >> 5) - place.word] >> (site & 31) & 1 ? border : 0);
  }
  levels.add(one, ~place.sites_below((shape.width + place.parity) >> 1));
  levels.add(two, shape.periodic ? 0 : border);
#pragma unroll
  for (int way = -1; way <= 1; way += 2) {
    levels.add_row(level, place.y, shape.height, way, n_words, shape.periodic);
    if (is_volume(DIRECTIONS)) {
      levels.add_row(level, place.z, shape.depth, way, shape.height * n_words, shape.periodic);
    }
  }
  return levels;
}

// Four digits of a level's chance, each filling a word.
struct __align__(16) Digits {
  unsigned values[4];
};

// The spins that four planes draw at the sites of every second level from FIRST on.
template <int DIRECTIONS, int FIRST>
__device__ unsigned spins_of(const Levels& levels, const Digits* by_level, const Words& decided) {
  unsigned ups = 0;
#pragma unroll
  for (int level = FIRST; level <= 2 * DIRECTIONS; level += 2) {
    Digits digits = by_level[level];
    unsigned drawn = 0;
#pragma unroll
    for (int plane = 0; plane < 4; ++plane) drawn |= decided.values[plane] & digits.values[plane];
    ups |= drawn & levels.equal_to(level);
  }
  return ups;
}

// Step h draws colour h % 2 of sweep `sweep` + h / 2. Only if one block takes a whole item may a
// launch run several steps. `counts` and `tallies`, which `fill_trace` describes, may be null.
template <int DIRECTIONS>
__global__ void draw_bits(LATTICE_PARAMETERS, unsigned* bits, int n_words, int lead,
                          const unsigned* __restrict__ chances, unsigned key_0, unsigned key_1,
                          unsigned first_word, unsigned first_half_row, unsigned sweep,
                          float* counts, unsigned long long* tallies, int n_sweeps,
                          int blocks_per_item, int first_step, int stop_step) {
  static_assert(!has_diagonals(DIRECTIONS));
  unsigned item = blockIdx.x / blocks_per_item, block = blockIdx.x - item * blocks_per_item;
  unsigned size = shape.depth * shape.height * n_words;
  constexpr int LEVELS = 2 * DIRECTIONS + 1;
  __shared__ Digits digits[N_GROUPS][LEVELS];
#pragma unroll 1
  for (unsigned entry = threadIdx.x; entry < N_GROUPS * LEVELS; entry += blockDim.x) {
    unsigned level = entry / N_GROUPS, group = entry % N_GROUPS;
    int first = chances[Offset(item) * LEVELS + level] << 4 * group;
    digits[group][level] = {unsigned(first >> 31), -unsigned(first >> 30 & 1),
                            -unsigned(first >> 29 & 1), -unsigned(first >> 28 & 1)};
  }
  __syncthreads();
  bits += Offset(item) * 2 * size;
#pragma unroll 1
  for (int step = first_step; step < stop_step; ++step) {
    int colour = step & 1, n_ups = 0, mismatch = 0;
#pragma unroll 1
    for (unsigned index = block * blockDim.x + threadIdx.x; index < size;
         index += blocks_per_item * blockDim.x) {
      Place<DIRECTIONS> place(shape, n_words, lead, colour, index);
      Levels levels = levels_of(shape, n_words, place, bits + (colour ? 0 : size) + index);
      unsigned pending = place.exists, ups = 0;
#pragma unroll 1
      for (unsigned group = 0; pending; ++group) {
        Words counter = {sweep + (step >> 1), first_word + place.word + (group << GROUP_SHIFT),
                         item, first_half_row + 2u * place.y + place.parity};
        Words decided = philox(counter, key_0, key_1 + place.z);
        if (group == N_GROUPS - 1) decided.values[3] = ~0u;
#pragma unroll
        for (int plane = 0; plane < 4; ++plane) pending ^= decided.values[plane] &= pending;
        ups |= spins_of<DIRECTIONS, 0>(levels, digits[group], decided);
        if (levels.digits[0]) ups |= spins_of<DIRECTIONS, 1>(levels, digits[group], decided);
      }
      bits[(colour ? size : 0) + index] = ups;
#pragma unroll 1
      for (int bit = 0; counts && bit < 32; ++bit) {
        if (!(place.exists >> bit & 1)) continue;
        counts[place.in_packed(shape, item) + bit] += ups >> bit & 1 ? 1.f : -1.f;
      }
      if (!tallies) continue;
      n_ups += __popc(ups);
      // This adds the level of a spin that is -1, and 15 minus that of one that is +1.
#pragma unroll
      for (int digit = 0; digit < 4; ++digit) {
        mismatch += __popc((ups ^ levels.digits[digit]) & place.exists) << digit;
      }
    }
    if (tallies) {
      mismatch = colour * (mismatch - (15 - 2 * DIRECTIONS) * n_ups);
      unsigned long long both = over_block(1ull * mismatch << 32 | unsigned(n_ups), Sum());
      unsigned long long* tally = tallies + 2 * (Offset(item) * n_sweeps + (step >> 1));
      if (threadIdx.x == 0) atomicAdd(tally, both >> 32), atomicAdd(tally + 1, unsigned(both));
    }
    if (step + 1 < stop_step) __syncthreads();
  }
}
