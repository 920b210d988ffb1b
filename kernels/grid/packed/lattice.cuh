// The packed layout of grid/packed/layout.py and the model of grid/packed/lattice.py.

typedef long long Offset;
typedef signed char Spin;
typedef unsigned short Label;

enum Form { BINARY, POTTS, LINEAR, QUADRATIC, TABLE, EDGE_TABLES, SEAM };
enum Algebra { MIN, LOG, EXP, MEAN };

constexpr float FORBIDDEN = 1e36f;
constexpr float ROUNDING = 1.f / (1 << 20);

// Passed by value. grid/packed/cuda/model.py lists the same fields in the same order.
struct Shape {
  int batch, depth, height, width, pitch, colour_rows, slice_colour_rows, colour;
  int n_labels, periodic, form, window, repulsive, edges_shared, channels;
  float field, weight, cap;
};

struct Site {
  int item, y, x;
  bool exists;
  int z;  // read only in a volume
};

__device__ constexpr bool is_volume(int directions) { return directions == 6 || directions == 26; }
__device__ constexpr bool has_diagonals(int directions) { return directions > 6; }

// Bit k of `ahead` or of `back` tells whether edge kind k leads that way along an axis.
__device__ constexpr int step_along(int ahead, int back, int direction) {
  return ((ahead >> direction / 2 & 1) - (back >> direction / 2 & 1)) * (direction & 1 ? -1 : 1);
}

// Direction 2k follows edge kind k of grid/neighbourhood.py, and d ^ 1 is its opposite.
template <int DIRECTIONS> __device__ constexpr int step_z(int direction) {
  return is_volume(DIRECTIONS) ? step_along(0b1111111100100, 0, direction) : 0;
}
template <int DIRECTIONS = 8> __device__ constexpr int step_y(int direction) {
  if (is_volume(DIRECTIONS)) return step_along(0b0000011111010, 0b1110000000000, direction);
  return direction < 2 ? 0 : direction & 1 ? -1 : 1;
}
template <int DIRECTIONS = 8> __device__ constexpr int step_x(int direction) {
  if (is_volume(DIRECTIONS)) return step_along(0b0010100101001, 0b1001010010000, direction);
  return direction >> 1 == 1 ? 0 : (direction >= 6) == (direction & 1) ? 1 : -1;
}

// With more directions than this, a thread has too few registers to hold much for each.
constexpr int FEW_DIRECTIONS = 8;

// An array in registers needs the first of these loops. The second unrolls only a few directions.
#define EACH_DIRECTION \
  _Pragma("unroll") for (int direction = 0; direction < DIRECTIONS; ++direction)
#define EACH_DIRECTION_IN_TURN                                      \
  _Pragma("unroll (DIRECTIONS <= FEW_DIRECTIONS ? DIRECTIONS : 1)") \
  for (int direction = 0; direction < DIRECTIONS; ++direction)

// One value per label, spaced so that neighbouring threads touch neighbouring words.
template <class T> struct Strided {
  T* first;
  Offset stride;
  __device__ T& operator[](int label) const { return first[label * stride]; }
};

// The same in shared memory, where 32 bits are enough.
struct Column {
  float* first;
  int stride;
  __device__ float& operator[](int label) const { return first[label * stride]; }
};

// The pair costs between a site and one neighbour.
struct Edge {
  float weight;  // 0 if there is no neighbour
  float anchor;  // the value of V that costs nothing
  // For a seam, `table` is the photos at this site, and the neighbour's lie `other_stride` on.
  const float* table;
  Offset label_stride, other_stride;

  __device__ float weigh(float value) const { return weight * (value - anchor); }
};

template <int DIRECTIONS> struct Lattice : Shape {
  const float* __restrict__ costs;    // null if `field` serves every site
  const float* __restrict__ weights;  // null if `weight` serves every edge
  const float* __restrict__ table;

  // The first site of group number `index` in the launch, for groups of `group` sites of one
  // colour.
  __device__ Site locate(unsigned index, int group = 1) const {
    unsigned groups = pitch / group, row = index / groups, item = row / colour_rows;
    unsigned place = row - item * colour_rows;
    int z = is_volume(DIRECTIONS) ? place / slice_colour_rows : 0;
    int y = place - z * slice_colour_rows, parity = (z + y + colour) & 1;
    if (has_diagonals(DIRECTIONS)) {
      z = 2 * z + (colour >> 2), y = 2 * y + (colour >> 1 & 1), parity = colour & 1;
    }
    int x = 2 * group * (index - row * groups) + parity;
    return {int(item), y, x, item < batch && has_slice(z) && y < height && x < width, z};
  }

  __device__ bool has_slice(int z) const {
    return !is_volume(DIRECTIONS) || unsigned(z) < unsigned(depth);
  }

  // Brings a coordinate one step outside a torus back in. Branch-free, since a branch makes the
  // compiler emit two copies of the caller.
  __device__ int wrapped(int coordinate, int side) const {
    return coordinate + periodic * (coordinate < 0 ? side : coordinate == side ? -side : 0);
  }

  // A missing neighbour keeps the site's own coordinates, so that its address is still valid.
  __device__ Site neighbour(Site site, int direction) const {
    int z = site.z, y = site.y, x = site.x;
    if (int step = step_z<DIRECTIONS>(direction)) z = wrapped(z + step, depth);
    if (int step = step_y<DIRECTIONS>(direction)) y = wrapped(y + step, height);
    if (int step = step_x<DIRECTIONS>(direction)) x = wrapped(x + step, width);
    bool inside = has_slice(z) && unsigned(y) < unsigned(height) && unsigned(x) < unsigned(width);
    return {site.item, inside ? y : site.y, inside ? x : site.x, inside, inside ? z : site.z};
  }

  template <class T>
  __device__ Strided<T> planes(T* packed, Site site, Offset n_planes, Offset first = 0) const {
    // Unsigned factors spare the instructions that extend signs to 64 bits.
    unsigned item = site.item, x = site.x, length = pitch;
    Offset slice = is_volume(DIRECTIONS) ? Offset(item) * unsigned(depth) + site.z : item;
    Offset half_row = slice * (2u * height) + (2u * site.y + (x & 1));
    return {packed + (half_row * n_planes + first) * length + (x >> 1), length};
  }

  template <class T> __device__ T& value_at(T* packed, Site site) const {
    return planes(packed, site, 1)[0];
  }

  __device__ Edge edge(Site site, Site other, int direction) const {
    // An edge's values are stored at the pixel that it leaves, whose label is the table's row.
    bool leaves = !(direction & 1);
    Site holder = {edges_shared ? 0 : site.item, leaves ? site.y : other.y,
                   leaves ? site.x : other.x, true, leaves ? site.z : other.z};
    float w = weights ? planes(weights, holder, DIRECTIONS / 2)[direction >> 1] : weight;
    const float* entries = table;
    Offset column = 1, square = Offset(n_labels) * n_labels;
    if (form == EDGE_TABLES) {
      entries = planes(table, holder, DIRECTIONS / 2 * square, (direction >> 1) * square).first;
      column = pitch;
    }
    Offset row = column * n_labels;
    w = other.exists ? w : 0.f;
    if (!is_volume(DIRECTIONS) && form == SEAM) {
      entries = planes(table, {0, site.y, site.x}, n_labels * channels).first;
      Offset onward = planes(table, {0, other.y, other.x}, n_labels * channels).first - entries;
      return {w, w < 0.f ? cap : 0.f, entries, Offset(channels) * pitch, onward};
    }
    return {w, w < 0.f ? cap : 0.f, entries, leaves ? row : column, leaves ? column : row};
  }

  // V for the forms from TABLE on.
  __device__ float entry(const Edge& edge, int label, int other) const {
    if (is_volume(DIRECTIONS) || form != SEAM) {
      return edge.table[label * edge.label_stride + other * edge.other_stride];
    }
    const float *first = edge.table + label * edge.label_stride,
                *second = edge.table + other * edge.label_stride;
    float here = 0.f, there = 0.f;
#pragma unroll 1
    for (int channel = 0; channel < channels; ++channel, first += pitch, second += pitch) {
      float gap = *first - *second, onward = first[edge.other_stride] - second[edge.other_stride];
      here += gap * gap, there += onward * onward;
    }
    return sqrtf(here) + sqrtf(there);
  }

  __device__ float at_distance(const Edge& edge, float distance) const {
    return edge.weigh(fminf(form == QUADRATIC ? distance * distance : fabsf(distance), cap));
  }

  // The pair cost for the forms before TABLE, which read only an edge's weight and anchor.
  __device__ float truncated_cost(const Edge& edge, int label, int other) const {
    if (form != POTTS) return at_distance(edge, label - other);
    float differing = fmaxf(edge.weight, 0.f), same = differing - edge.weight;
    return label == other ? same : differing;
  }

  __device__ float pair_cost(const Edge& edge, int label, int other) const {
    if (form == POTTS) return truncated_cost(edge, label, other);
    return form >= TABLE ? edge.weigh(entry(edge, label, other)) : at_distance(edge, label - other);
  }
};

// Every kernel's first parameters, and the Lattice that they make.
#define LATTICE_PARAMETERS                                                         \
  Shape shape, const float *__restrict__ costs, const float *__restrict__ weights, \
      const float *__restrict__ table
#define LATTICE \
  Lattice<DIRECTIONS> { shape, costs, weights, table }

__device__ inline unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// The `index`-th of the columns that thread `thread` of this block has in shared memory.
__device__ inline Column shared_column(int index, int n_labels, int thread) {
  extern __shared__ __align__(16) unsigned char smem[];
  int threads = blockDim.x * blockDim.y;
  return {reinterpret_cast<float*>(smem) + index * n_labels * threads + thread, threads};
}

__device__ inline float smallest_of(Column column, int n_labels) {
  float smallest = column[0];
  for (int label = 1; label < n_labels; ++label) smallest = fminf(smallest, column[label]);
  return smallest;
}

// Replaces each cost by exp(smallest - cost), and returns their total.
__device__ inline float exponentiate(Column column, int n_labels, float smallest) {
  float total = 0.f;
  for (int label = 0; label < n_labels; ++label) {
    total += column[label] = __expf(smallest - column[label]);
  }
  return total;
}

__device__ inline float softmin(float first, float second) {
  return fminf(first, second) - __logf(1.f + __expf(-fabsf(first - second)));
}

__device__ inline float p_log_p(float probability) {
  return probability * logf(fmaxf(probability, 1e-30f));
}
