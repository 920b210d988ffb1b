// Gibbs draws for two labels, no diagonals and one weight, as grid/gibbs/reference.py
// defines them. The pitch must be a multiple of SPAN.
//
// A site needs so few bytes that speed is limited by instructions, and not by memory. So a thread
// takes SPAN sites in each of ROWS rows, and works on the four spins in a word at once.
#include "grid/gibbs/draws.cuh"

constexpr int SPAN = 16, ROWS = 4, WORDS = SPAN / 4;
constexpr unsigned ONES = 0x01010101u, NIBBLES = 15 * ONES;

#define EACH_WORD _Pragma("unroll") for (int word = 0; word < WORDS; ++word)

// SPAN spins of a half row.
struct Span {
  unsigned words[WORDS];
};

// The SPAN sites from `start` on in each half row of one slice. It loads spins modulo 16, so that
// the sum of six does not spill into the next byte.
struct Band {
  const Shape& shape;
  Spin* spins;
  int start;

  __device__ Spin* half_row(int y, int parity) const {
    return spins + Offset(2u * y + parity) * unsigned(shape.pitch);
  }

  // Zeros if there is no such row.
  __device__ Span load(int y, int parity) const {
    int lap = shape.periodic * shape.height;
    y += y < 0 ? lap : y == shape.height ? -lap : 0;
    uint4 loaded = make_uint4(0, 0, 0, 0);
    if (unsigned(y) < unsigned(shape.height)) {
      loaded = *reinterpret_cast<const uint4*>(half_row(y, parity) + start);
    }
    return {loaded.x & NIBBLES, loaded.y & NIBBLES, loaded.z & NIBBLES, loaded.w & NIBBLES};
  }

  // The same in the slice `step` away from this one, which is slice z.
  __device__ Span load_across(int z, int step, int y, int parity) const {
    int lap = shape.periodic * shape.depth;
    step += z + step < 0 ? lap : z + step == shape.depth ? -lap : 0;
    if (unsigned(z + step) >= unsigned(shape.depth)) return {};
    Band other = {shape, spins + Offset(step) * shape.height * 2 * shape.pitch, start};
    return other.load(y, parity);
  }

  // Keeps the padding at zero.
  __device__ void store(int y, int parity, Span span) const {
    int length = ((shape.width + 1 - parity) >> 1) - start;
    EACH_WORD span.words[word] &= (1ull << 8 * min(max(length - 4 * word, 0), 4)) - 1;
    *reinterpret_cast<uint4*>(half_row(y, parity) + start) =
        make_uint4(span.words[0], span.words[1], span.words[2], span.words[3]);
  }

  // The left neighbours of even columns, given their right ones.
  __device__ Span left_of(int y, Span right) const {
    int before = (start > 0 ? start : shape.width >> 1) - 1;
    unsigned carried = start > 0 || shape.periodic ? half_row(y, 1)[before] & 15 : 0;
    Span left;
    left.words[0] = __byte_perm(carried, right.words[0], 0x6540);
    EACH_WORD if (word > 0) {
      left.words[word] = __byte_perm(right.words[word - 1], right.words[word], 0x6543);
    }
    return left;
  }

  // The right neighbours of odd columns, given their left ones. A torus may end inside the span.
  __device__ Span right_of(int y, Span left) const {
    int last = ((shape.width - 1) >> 1) - start, place = min(last, SPAN - 1);
    bool continues = last >= SPAN;
    unsigned carried =
        continues || shape.periodic ? half_row(y, 0)[continues ? start + SPAN : 0] & 15 : 0;
    Span right;
    EACH_WORD {
      unsigned next = word + 1 < WORDS ? left.words[word + 1] : 0;
      unsigned position = unsigned(word == place >> 2) << 8 * (place & 3);
      right.words[word] = __byte_perm(left.words[word], next, 0x4321) + carried * position;
    }
    return right;
  }
};

__device__ inline int byte_of(unsigned word, int lane) {
  return __byte_perm(word, 0, 0x4440 + lane);
}

// The least of the 23-bit random numbers that draw spin +1, or 2^23 if none does.
__device__ inline int threshold_of(float field, float beta) {
  // The quotient is off by less than two, and `draws_up` settles the exact value.
  int threshold = max(int(__fdividef(1 << 23, 1.f + __expf(-beta * field))) - 2, 0);
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    threshold += threshold < 1 << 23 && !draws_up(uniform_of(threshold << 9), field, beta);
  }
  return threshold;
}

// The spins that are -1 where a margin, of at most 24 bits, is negative.
__device__ inline unsigned signs_of(const int (&margins)[4]) {
  unsigned low = __byte_perm(margins[0], margins[1], 0x73);
  return __byte_perm(low, __byte_perm(margins[2], margins[3], 0x73), 0x5410) | ONES;
}

// If UNIFORM, there is one field, and so one threshold for each total of the neighbours.
template <int DIRECTIONS, bool UNIFORM>
__global__ void draw_spin_spans(LATTICE_PARAMETERS, Spin* spins, float beta, DRAW_PARAMETERS) {
  static_assert(!has_diagonals(DIRECTIONS));
  __shared__ int thresholds[2 * DIRECTIONS + 1];
  if (UNIFORM) {
    if (threadIdx.x <= 2 * DIRECTIONS) {
      thresholds[threadIdx.x] =
          threshold_of(shape.field - shape.weight * (int(threadIdx.x) - DIRECTIONS), beta);
    }
    __syncthreads();
  }
  unsigned spans = unsigned(shape.pitch) / SPAN, tiles = unsigned(shape.height) / ROWS + 1;
  unsigned tile = thread_index() / spans, slice = tile / tiles;
  unsigned item = is_volume(DIRECTIONS) ? slice / shape.depth : slice;
  unsigned z = is_volume(DIRECTIONS) ? slice - item * shape.depth : 0;
  int start = (thread_index() - tile * spans) * SPAN;
  if (item >= shape.batch || 2 * start >= shape.width) return;
  // Odd columns in the first row start a row early, so that parities are known when compiling.
  int top = (tile - slice * tiles) * ROWS - (shape.colour ^ (z & 1));
  Band band = {shape, spins + Offset(slice) * shape.height * 2 * shape.pitch, start};

  Span others[ROWS + 2];  // the other colour, from the row above to the row below
#pragma unroll
  for (int row = 0; row < ROWS + 2; ++row) others[row] = band.load(top + row - 1, row & 1);

#pragma unroll
  for (int row = 0; row < ROWS; ++row) {
    int y = top + row, parity = row & 1;
    if (unsigned(y) >= unsigned(shape.height)) continue;
    Span above = others[row], level = others[row + 1], below = others[row + 2], drawn;
    Span beside = parity ? band.right_of(y, level) : band.left_of(y, level);
    if (is_volume(DIRECTIONS)) {
      Span front = band.load_across(z, -1, y, parity), back = band.load_across(z, 1, y, parity);
      EACH_WORD beside.words[word] += front.words[word] + back.words[word];
    }
    Quad cost[WORDS];
    if (!UNIFORM) {
      const float* first = costs + (band.half_row(y, parity) - spins) + start;
      EACH_WORD cost[word] = load_quad(first + 4 * word);
    }
    EACH_WORD {
      // Each byte is DIRECTIONS plus the total of a site's neighbours.
      unsigned totals = above.words[word] + level.words[word] + below.words[word];
      totals = (totals + beside.words[word] + DIRECTIONS * ONES) & NIBBLES;
      Words counter = {first_quad + start / 4u + word, first_half_row + 2u * y + parity, sweep,
                       item};
      Words random = philox(counter, key_0, key_1 + z);
      int margins[4];
      EACH_LANE {
        if (UNIFORM) {
          // Scaling four indices at once saves one instruction per site.
          const char* entry = reinterpret_cast<char*>(thresholds) + byte_of(4 * totals, lane);
          margins[lane] = int(random.values[lane] >> 9) - *reinterpret_cast<const int*>(entry);
        } else {
          float field = cost[word][lane] - shape.weight * (byte_of(totals, lane) - DIRECTIONS);
          margins[lane] = draws_up(uniform_of(random.values[lane]), field, beta) ? 0 : -1;
        }
      }
      drawn.words[word] = signs_of(margins);
    }
    band.store(y, parity, drawn);
  }
}
