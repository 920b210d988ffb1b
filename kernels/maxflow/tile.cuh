// Push and relabel inside one tile in shared memory. A thread has one site of each colour, and
// barriers separate the colours, so a site's neighbours do not change while it works.
#include "maxflow/colours.cuh"

// The height of a site that cannot reach the sink. Adding an arc's length cannot overflow.
constexpr int UNREACHED = 0x7fff0000;
// A discharge is up to PASSES times ROUNDS rounds, with exact heights restored between passes.
constexpr int PASSES = 4, ROUNDS = 16;

// A tile is as large as 48 KB of shared memory allows. maxflow/cuda.py has the same sides.
template <int D> constexpr int DEPTH = !IS_VOLUME<D> ? 1 : HAS_DIAGONALS<D> ? 4 : 8;
template <int D> constexpr int HEIGHT = IS_VOLUME<D> ? 8 : 32;
template <int D> constexpr int WIDTH = !IS_VOLUME<D> ? 32 : HAS_DIAGONALS<D> ? 8 : 16;
template <int D> constexpr int THREADS = DEPTH<D> * HEIGHT<D> * WIDTH<D> / N_COLOURS<D>;
// Unrolled, eight colours of 26 directions would flood the instruction cache.
template <int D> constexpr int UNROLLED_COLOURS = D > 8 ? 1 : N_COLOURS<D>;

template <int D> __device__ bool is_in_tile(Cell site) {
  return unsigned(site.z) < DEPTH<D> && unsigned(site.y) < HEIGHT<D> && unsigned(site.x) < WIDTH<D>;
}

// Every thread of the block must call the methods that contain a barrier. They expect a barrier
// after the last write to the tile, and end with one.
template <int D>
struct Tile {
  static constexpr int COLOURS = N_COLOURS<D>, PITCH = WIDTH<D> + 2;
  static constexpr int SIZE = DEPTH<D> * HEIGHT<D> * PITCH, RIM_SLICES = IS_VOLUME<D>;

  int excesses[SIZE];  // negative for capacity to the sink
  int capacities[D][SIZE];
  // With a rim for the sites around the tile. The rim's heights include the extra length of an
  // arc between tiles, so that here every arc has length 1.
  int heights[(DEPTH<D> + 2 * RIM_SLICES) * (HEIGHT<D> + 2) * PITCH];

  __device__ static int place(Cell site) { return (site.z * HEIGHT<D> + site.y) * PITCH + site.x; }
  __device__ int& excess(Cell site) { return excesses[place(site)]; }
  __device__ int& capacity(Cell site, int direction) { return capacities[direction][place(site)]; }
  __device__ int& height(Cell site) {
    return heights[((site.z + RIM_SLICES) * (HEIGHT<D> + 2) + site.y + 1) * PITCH + site.x + 1];
  }
  __device__ bool is_active(Cell site) { return excess(site) > 0 && height(site) < UNREACHED; }

  __device__ static Cell own_site(int colour) {
    return cell_of_colour<D>(colour, threadIdx.x, {DEPTH<D>, HEIGHT<D>, WIDTH<D>});
  }

  // The barrier after a colour. After the last, it tells whether any thread voted.
  __device__ static bool end_colour(int colour, bool vote) {
    if (colour == COLOURS - 1) return __syncthreads_or(vote);
    __syncthreads();
    return vote;
  }

  // Lowers heights that are too high, until each is the distance to the sink given the rim.
  __device__ void settle_heights() {
    unsigned open_arcs[COLOURS] = {};
    int own_heights[COLOURS];
#pragma unroll
    for (int colour = 0; colour < COLOURS; ++colour) {
      Cell site = own_site(colour);
      own_heights[colour] = height(site);
#pragma unroll
      for (int direction = 0; direction < D; ++direction) {
        open_arcs[colour] |= unsigned(capacity(site, direction) > 0) << direction;
      }
    }
    bool lowered;
    do {
      lowered = false;
#pragma unroll
      for (int colour = 0; colour < COLOURS; ++colour) {
        Cell site = own_site(colour);
        int lowest = UNREACHED;
#pragma unroll
        for (int direction = 0; direction < D; ++direction) {
          if (open_arcs[colour] >> direction & 1) {
            lowest = min(lowest, height(neighbour<D>(site, direction)));
          }
        }
        if (lowest + 1 < own_heights[colour]) {
          height(site) = own_heights[colour] = lowest + 1;
          lowered = true;
        }
        lowered = end_colour(colour, lowered);
      }
    } while (lowered);
  }

  __device__ void forget_heights() {
#pragma unroll
    for (int colour = 0; colour < COLOURS; ++colour) {
      Cell site = own_site(colour);
      height(site) = excess(site) < 0 ? 0 : UNREACHED;
    }
    __syncthreads();
  }

  // Lifts an active site to just above its lowest neighbours, and pushes to them. Flow that
  // leaves the tile shows only as lost capacity, and is delivered when the tile is stored.
  __device__ void relabel_and_push(Cell site) {
    int room[D], beyond[D], lowest = UNREACHED, left = excess(site);
#pragma unroll
    for (int direction = 0; direction < D; ++direction) {
      room[direction] = capacity(site, direction);
      beyond[direction] = height(neighbour<D>(site, direction));
      if (room[direction] > 0) lowest = min(lowest, beyond[direction]);
    }
    height(site) = min(lowest + 1, UNREACHED);
    if (lowest + 1 >= UNREACHED) return;
#pragma unroll
    for (int direction = 0; direction < D; ++direction) {
      int flow = min(left, room[direction]);
      if (flow == 0 || beyond[direction] != lowest) continue;
      left -= flow;
      capacity(site, direction) = room[direction] - flow;
      Cell other = neighbour<D>(site, direction);
      if (is_in_tile<D>(other)) {
        capacity(other, direction ^ 1) += flow;
        atomicAdd(&excess(other), flow);
      }
    }
    excess(site) = left;
  }

  // Returns whether any site was active.
  __device__ bool push_round() {
    bool worked = false;
#pragma unroll UNROLLED_COLOURS<D>
    for (int colour = 0; colour < COLOURS; ++colour) {
      Cell site = own_site(colour);
      if (is_active(site)) {
        relabel_and_push(site);
        worked = true;
      }
      worked = end_colour(colour, worked);
    }
    return worked;
  }

  __device__ void discharge() {
    for (int round = 0; round < PASSES * ROUNDS; ++round) {
      // Trapped excess would otherwise climb for ever, one step per round.
      if (round > 0 && round % ROUNDS == 0) {
        forget_heights();
        settle_heights();
      }
      if (!push_round()) return;
    }
  }
};
