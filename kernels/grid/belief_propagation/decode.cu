// Turn min-sum messages into labels by the rule of grid/belief_propagation/reference/decoding.py.
//
// In the coordinates (y, x + skew * y) a site depends only on sites above it and to its left.
// A launch decodes one anti-diagonal of tiles, with one warp per tile and one lane per row. Each
// lane is one step behind the lane above. In a volume, each slice is `lag` anti-diagonals behind
// the slice in front of it.
#include "grid/packed/lattice.cuh"

constexpr int TILE = 32;

// What a neighbour adds to a site's costs.
struct Term {
  Edge edge;
  int other;
  const float* incoming;  // null for a decoded neighbour, or a missing one
};

template <int DIRECTIONS, class T>
__device__ void decode_site(const Lattice<DIRECTIONS>& lattice, Site site, const float* messages,
                            T* labels) {
  constexpr bool IS_BINARY = sizeof(T) == sizeof(Spin), HELD = DIRECTIONS <= FEW_DIRECTIONS;
  constexpr int SKEW = has_diagonals(DIRECTIONS);
  int n_planes = IS_BINARY ? 1 : lattice.n_labels;
  auto term_from = [&](int direction) -> Term {
    Site other = lattice.neighbour(site, direction);
    int dz = other.z - site.z, dy = other.y - site.y, dx = other.x - site.x;
    bool decoded = dz <= 0 && dy + SKEW * dz <= 0 && dx + SKEW * (dy + 2 * dz) <= 0;
    auto sent = lattice.planes(messages, other, DIRECTIONS * n_planes, (direction ^ 1) * n_planes);
    return {lattice.edge(site, other, direction), decoded ? lattice.value_at(labels, other) : 0,
            decoded ? nullptr : sent.first};
  };
  Term terms[HELD ? DIRECTIONS : 1];
  if constexpr (HELD) EACH_DIRECTION terms[direction] = term_from(direction);
  int best = 0;
  float smallest = 10 * FORBIDDEN;
  for (int plane = 0; plane < n_planes; ++plane) {
    float cost =
        lattice.costs ? lattice.planes(lattice.costs, site, n_planes)[plane] : lattice.field;
    EACH_DIRECTION_IN_TURN {
      Term term = HELD ? terms[direction] : term_from(direction);
      if (term.incoming) {
        cost += term.incoming[Offset(plane) * lattice.pitch];
      } else if (IS_BINARY) {
        cost -= term.edge.weight * term.other;
      } else {
        cost += lattice.pair_cost(term.edge, plane, term.other);
      }
    }
    if (cost < smallest) smallest = cost, best = plane;
  }
  lattice.value_at(labels, site) = IS_BINARY ? (smallest < 0.f ? 1 : -1) : best;
}

template <int DIRECTIONS, class T>
__global__ void decode(LATTICE_PARAMETERS, const float* messages, T* labels, int lag, int diagonal,
                       int first_slice, int n_slices, int first_tile_row, int n_tiles) {
  auto lattice = LATTICE;
  int slice = blockIdx.x / n_tiles, tile_row = first_tile_row + blockIdx.x % n_tiles;
  int item = slice / n_slices, z = is_volume(DIRECTIONS) ? first_slice + slice % n_slices : 0;
  int y = tile_row * TILE + threadIdx.x;
  int left = (diagonal - lag * z - tile_row) * TILE - has_diagonals(DIRECTIONS) * y;
  for (int step = 0; step < 2 * TILE - 1; ++step) {
    int column = step - int(threadIdx.x), x = left + column;
    if (column >= 0 && column < TILE && y < shape.height && x >= 0 && x < shape.width) {
      decode_site(lattice, {item, y, x, true, z}, messages, labels);
    }
    __syncwarp();
  }
}
