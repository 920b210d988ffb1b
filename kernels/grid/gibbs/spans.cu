// Gibbs draws for two labels, unary costs, no diagonals and one weight, as
// grid/gibbs/reference.py defines them. The pitch must be a multiple of SPAN.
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

template <int DIRECTIONS>
__global__ void draw_spin_spans(LATTICE_PARAMETERS, Spin* spins, float beta, DRAW_PARAMETERS) {
  static_assert(!has_diagonals(DIRECTIONS));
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
    const float* first = costs + (band.half_row(y, parity) - spins) + start;
    EACH_WORD cost[word] = load_quad(first + 4 * word);
    EACH_WORD {
      // Each byte is DIRECTIONS plus the total of a site's neighbours.
      unsigned totals = above.words[word] + level.words[word] + below.words[word];
      totals = (totals + beside.words[word] + DIRECTIONS * ONES) & NIBBLES;
      Words counter = {first_quad + start / 4u + word, first_half_row + 2u * y + parity, sweep,
                       item};
      Words random = philox(counter, key_0, key_1 + z);
      drawn.words[word] = ONES;
      EACH_LANE {
        float field = cost[word][lane] - shape.weight * (byte_of(totals, lane) - DIRECTIONS);
        bool is_up = draws_up(uniform_of(random.values[lane]), field, beta);
        drawn.words[word] |= is_up ? 0 : 0xffu << 8 * lane;
      }
    }
    band.store(y, parity, drawn);
  }
}
