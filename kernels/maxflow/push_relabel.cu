// Maximum preflow on a grid by push-relabel (Goldberg and Tarjan, 1988), with one block per tile.
// A tile is a square of an image, or a brick of a volume.
//
// A launch runs the tiles of one colour and skips the idle ones, so neighbouring tiles never run
// together. Two running tiles share only a third one's excess and flags, which they update
// atomically.
//
// A height is a lower bound on the distance to the sink, where an arc between tiles has length
// `crossing` and any other has length 1. Long crossings make flow use up the paths in its own tile
// first, as in the region discharge of Shekhovtsov and Hlavac (2013).
//
// Two phases alternate. Relabelling makes all heights exact, and discharging pushes flow down them.
// Relabelling converges inside each tile, so the number of launches grows with the tiles crossed
// and not with the pixels. An item ends only when a relabelling finds no active site. Exactly the
// sites that can reach the sink then have a height.
#include "maxflow/schedule.cuh"
#include "maxflow/tile.cuh"

using Offset = long long;

enum TileFlag {
  STALE = 1,    // a height on the rim has fallen enough to lower one inside
  ACTIVE = 2,   // it may hold excess that can reach the sink
  CUT_OFF = 4,  // no site has a height; once a relabelling ends so, none ever will
};

// Tiles around a tile are bits of a 3 x 3 x 3 cube, which has the tile itself in the middle.
constexpr int SELF = 13, N_AROUND = 27;

// Which way a site lies from the tile along each axis: -1, 0 or 1.
template <int D> __device__ Cell side_of(Cell site) {
  auto side = [](int coordinate, int length) { return (coordinate >= length) - (coordinate < 0); };
  return {side(site.z, DEPTH<D>), side(site.y, HEIGHT<D>), side(site.x, WIDTH<D>)};
}

template <int D> __device__ unsigned bit_of_tile(Cell site) {
  Cell side = side_of<D>(site);
  return 1u << (SELF + 9 * side.z + 3 * side.y + side.x);
}

__device__ inline bool is_in_box(Cell cell, Cell sides) {
  return unsigned(cell.z) < unsigned(sides.z) && unsigned(cell.y) < unsigned(sides.y) &&
         unsigned(cell.x) < unsigned(sides.x);
}

__device__ inline Offset place_in_box(Cell cell, Cell sides) {
  return (Offset(cell.z) * sides.y + cell.y) * sides.x + cell.x;
}

// One item's arrays in global memory, as seen from one tile. Sites count from the tile's corner.
template <int D> struct Window {
  int *excesses, *capacities, *heights;
  Cell sides, tile;

  __device__ Cell on_grid(Cell site) const {
    return {tile.z * DEPTH<D> + site.z, tile.y * HEIGHT<D> + site.y, tile.x * WIDTH<D> + site.x};
  }
  __device__ int colour_beside(Cell side) const {
    return colour_of<D>({tile.z + side.z, tile.y + side.y, tile.x + side.x});
  }
  __device__ bool holds(Cell site) const { return is_in_box(on_grid(site), sides); }
  __device__ Offset offset(Cell site) const { return place_in_box(on_grid(site), sides); }
  __device__ int& excess(Cell site) const { return excesses[offset(site)]; }
  __device__ int& height(Cell site) const { return heights[offset(site)]; }
  __device__ int& capacity(Cell site, int direction) const {
    return capacities[Offset(sides.z) * sides.y * sides.x * direction + offset(site)];
  }
};

// Successive threads run along a row, so that copies are coalesced.
template <int D> __device__ Cell copied_site(int part) {
  int row = threadIdx.x / WIDTH<D> + part * (THREADS<D> / WIDTH<D>), x = threadIdx.x % WIDTH<D>;
  return IS_VOLUME<D> ? Cell{row / HEIGHT<D>, row % HEIGHT<D>, x} : Cell{0, row, x};
}

// The rim is a ring around each slice of the tile, and in a volume a lid on either side of them.
template <int D> struct Rim {
  static constexpr int ROW = WIDTH<D> + 2, RING = 2 * (ROW + HEIGHT<D>), RINGS = DEPTH<D> * RING;
  static constexpr int LID = ROW * (HEIGHT<D> + 2), SIZE = RINGS + (IS_VOLUME<D> ? 2 * LID : 0);

  __device__ static Cell site(int index) {
    if (IS_VOLUME<D> && index >= RINGS) {
      int place = index - RINGS;
      return {place < LID ? -1 : DEPTH<D>, place % LID / ROW - 1, place % ROW - 1};
    }
    int z = IS_VOLUME<D> ? index / RING : 0, place = index - z * RING;
    if (place < 2 * ROW) return {z, place < ROW ? -1 : HEIGHT<D>, place % ROW - 1};
    return {z, place / 2 - ROW, place & 1 ? WIDTH<D> : -1};
  }
};

template <int D>
__device__ void load_sites(Tile<D>& tile, const Window<D>& window, bool keeps_heights) {
#pragma unroll UNROLLED_COLOURS<D>
  for (int part = 0; part < N_COLOURS<D>; ++part) {
    Cell site = copied_site<D>(part);
    bool exists = window.holds(site);
    int excess = exists ? window.excess(site) : 0;
    int height = exists && keeps_heights ? window.height(site) : UNREACHED;
#pragma unroll
    for (int direction = 0; direction < D; ++direction) {
      tile.capacity(site, direction) = exists ? window.capacity(site, direction) : 0;
    }
    tile.excess(site) = excess;
    tile.height(site) = excess < 0 ? 0 : height;
  }
}

// Heights that are more than `max_age` launches old count as unreached.
template <int D>
__device__ void load_rim(Tile<D>& tile, const Window<D>& window, int crossing, Launch now,
                         Launch max_age) {
  for (int index = threadIdx.x; index < Rim<D>::SIZE; index += THREADS<D>) {
    Cell site = Rim<D>::site(index), side = side_of<D>(site);
    // Without diagonals only the faces are needed, and the tiles at the edges are running.
    if (!HAS_DIAGONALS<D> && abs(side.z) + abs(side.y) + abs(side.x) > 1) continue;
    int age = N_COLOURS<D> - launches_until<N_COLOURS<D>>(window.colour_beside(side), now);
    bool is_known = window.holds(site) && age <= max_age;
    tile.height(site) = (is_known ? window.height(site) : UNREACHED) + crossing - 1;
  }
}

// Returns the tiles in which this thread's heights shorten a path.
template <int D>
__device__ unsigned store_heights(Tile<D>& tile, const Window<D>& window, int crossing) {
  unsigned woken = 0;
#pragma unroll 1
  for (int part = 0; part < N_COLOURS<D>; ++part) {
    Cell site = copied_site<D>(part);
    if (!window.holds(site)) continue;
    int height = window.height(site) = tile.height(site);
#pragma unroll
    for (int direction = 0; direction < D; ++direction) {
      Cell other = neighbour<D>(site, direction);
      if (is_in_tile<D>(other) || !window.holds(other)) continue;
      bool is_shorter = height + crossing < tile.height(other) - (crossing - 1);
      if (is_shorter && window.capacity(other, direction ^ 1) > 0) woken |= bit_of_tile<D>(other);
    }
  }
  return woken;
}

// Returns the tiles to which this thread's sites have sent flow.
template <int D> __device__ unsigned store_flow(Tile<D>& tile, const Window<D>& window) {
  unsigned woken = 0;
#pragma unroll 1
  for (int part = 0; part < N_COLOURS<D>; ++part) {
    Cell site = copied_site<D>(part);
    if (!window.holds(site)) continue;
    window.excess(site) = tile.excess(site);
    window.height(site) = tile.height(site);
#pragma unroll
    for (int direction = 0; direction < D; ++direction) {
      Cell other = neighbour<D>(site, direction);
      int room = tile.capacity(site, direction);
      int flow = is_in_tile<D>(other) ? 0 : window.capacity(site, direction) - room;
      window.capacity(site, direction) = room;
      if (flow == 0) continue;
      // Only this site touches the reverse arc. The atomic merely saves waiting for a load.
      atomicAdd(&window.capacity(other, direction ^ 1), flow);
      atomicAdd(&window.excess(other), flow);
      woken |= bit_of_tile<D>(other);
    }
  }
  return woken;
}

// Runs one tile if it has work, and wakes those that then have. `flags` points to its own.
template <int D>
__device__ void visit(const Window<D>& window, int* flags, Cell tiles, int crossing, Launch now,
                      Schedule schedule, Schedule* next) {
  constexpr int COLOURS = N_COLOURS<D>;
  __shared__ Tile<D> tile;
  __shared__ unsigned woken_tiles;

  bool relabels = schedule.phase == RELABELLING;
  bool is_first = relabels && now - schedule.start < COLOURS;
  bool has_work = is_first ? !(*flags & CUT_OFF) : *flags & (relabels ? STALE : ACTIVE);
  if (!has_work) return;

  load_sites(tile, window, !is_first);
  load_rim(tile, window, crossing, now, relabels ? now - schedule.start : COLOURS);
  if (threadIdx.x == 0) woken_tiles = 0;
  __syncthreads();

  unsigned woken;
  if (relabels) {
    tile.settle_heights();
    woken = store_heights(tile, window, crossing);
  } else {
    tile.discharge();
    woken = store_flow(tile, window);
  }
  if (woken) atomicOr(&woken_tiles, woken);

  bool is_active = false, is_reached = false;
#pragma unroll
  for (int colour = 0; colour < COLOURS; ++colour) {
    is_active |= tile.is_active(tile.own_site(colour));
    is_reached |= tile.height(tile.own_site(colour)) < UNREACHED;
  }
  is_active = __syncthreads_or(is_active);
  is_reached = __syncthreads_or(is_reached);

  int bit = threadIdx.x;
  if (bit == SELF) {
    *flags = is_active ? ACTIVE : is_reached ? 0 : CUT_OFF;
    if (is_active && relabels) atomicMax(&next->excess_seen, now + 1);
    if (is_active && !relabels) atomicMax(&next->quiet_from, now + COLOURS + 1);
  } else if (bit < N_AROUND && woken_tiles >> bit & 1) {
    Cell side = {bit / 9 - 1, bit / 3 % 3 - 1, bit % 3 - 1};
    int colour = window.colour_beside(side);
    atomicOr(flags + place_in_box(side, tiles), relabels ? STALE : ACTIVE);
    atomicMax(&next->quiet_from, now + launches_until<COLOURS>(colour, now) + 1);
  }
}

// Each item has `slots` blocks, enough for the tiles of any one colour. More blocks than fit in
// one launch come in parts, with the same `now`.
template <int D>
__global__ void push_relabel(int* terminals, int* capacities, int* heights, int* flags,
                             Launch* schedules, unsigned long long* n_finished, int slots,
                             int n_slices, int n_rows, int n_columns, int crossing, Launch now,
                             Offset first_item, int first_slot) {
  unsigned index = first_slot + blockIdx.x;
  Offset item = first_item + index / slots;
  int slot = index % slots;

  Schedule* copies = reinterpret_cast<Schedule*>(schedules) + 2 * item;
  Schedule last = copies[now & 1];
  Schedule schedule = advance<N_COLOURS<D>>(last, now);
  Schedule* next = copies + (~now & 1);
  if (slot == 0 && threadIdx.x == 0) {
    hand_on(schedule, next);
    if (schedule.phase == FINISHED && last.phase != FINISHED) atomicAdd(n_finished, 1ull);
  }

  Cell sides = {IS_VOLUME<D> ? n_slices : 1, n_rows, n_columns};
  Cell tiles = {(sides.z - 1) / DEPTH<D> + 1, (sides.y - 1) / HEIGHT<D> + 1,
                (sides.x - 1) / WIDTH<D> + 1};
  Cell tile = cell_of_colour<D>(now & (N_COLOURS<D> - 1), slot, tiles);
  if (schedule.phase == FINISHED || !is_in_box(tile, tiles)) return;

  Offset first = item * sides.z * sides.y * sides.x;
  Window<D> window = {terminals + first, capacities + first * D, heights + first, sides, tile};
  int* own_flags = flags + item * tiles.z * tiles.y * tiles.x + place_in_box(tile, tiles);
  visit(window, own_flags, tiles, crossing, now, schedule, next);
}
