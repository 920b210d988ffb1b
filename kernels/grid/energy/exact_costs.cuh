// A model's costs as they were given, in float64. See grid/energy/cuda/exact_costs.py.
//
// Products are rounded before they are added. With fused multiply-adds, equal costs would not
// cancel, and the two ends of an edge could disagree about its cost.
#include "grid/energy/pixels.cuh"

enum TableKind { BY_LABELS, BY_DISTANCE, BY_PHOTOS };

constexpr int MAX_KINDS = 13;

struct CostLayout {
  Grid grid;
  int table_kind, channels, padding;
  Strides unary, weights[MAX_KINDS], tables[MAX_KINDS];
};

template <int KINDS> struct ByKind {
  const void* arrays[MAX_KINDS];

  // An array indexed by a variable would be moved to the stack.
  __device__ const void* operator[](int kind) const {
    const void* found = arrays[0];
#pragma unroll
    for (int other = 1; other < KINDS; ++other) {
      const void* candidate = arrays[other];
      found = kind == other ? candidate : found;
    }
    return found;
  }
};

template <int D> struct ExactCosts {
  const CostLayout& layout;
  const void* unaries;
  ByKind<D / 2> weights, tables;  // no weights means 1

  __device__ double unary(int item, Cell cell, int label) const {
    return Reals{unaries, layout.unary}(item, cell, label);
  }

  // The weighted cost of the edge of a kind from `tail`, labelled `a`, to `head`, labelled `b`.
  __device__ double pair(int kind, int item, Cell tail, Cell head, int a, int b) const {
    Reals table = {tables[kind], layout.tables[kind]};
    // Unless the grid wraps, no edge leads up from the first row, or left from the first column.
    Cell edge = layout.grid.periodic ? tail
                                     : Cell{tail.z, min(tail.y, head.y), min(tail.x, head.x)};
    bool by_distance = layout.table_kind == BY_DISTANCE;
    double cost = layout.table_kind == BY_PHOTOS
                      ? seam(table, tail, a, b) + seam(table, head, a, b)
                      : table(item, edge, by_distance ? abs(a - b) : a, by_distance ? 0 : b);
    if (!weights[kind]) return cost;
    return __dmul_rn(cost, Reals{weights[kind], layout.weights[kind]}(item, edge));
  }

  __device__ double seam(Reals photos, Cell cell, int a, int b) const {
    double squares = 0;
#pragma unroll 1
    for (int channel = 0; channel < layout.channels; ++channel) {
      double gap = photos(0, cell, a, channel) - photos(0, cell, b, channel);
      squares += __dmul_rn(gap, gap);
    }
    return sqrt(squares);
  }
};

// A kernel's first parameters, and the ExactCosts that they make.
#define EACH_KIND(name)                                                                     \
  name##0, name##1, name##2, name##3, name##4, name##5, name##6, name##7, name##8, name##9, \
      name##10, name##11, name##12
#define COST_PARAMETERS                                                          \
  const CostLayout layout, const void *unaries, EACH_KIND(const void* weights_), \
      EACH_KIND(const void* tables_)
#define EXACT_COSTS \
  ExactCosts<D> { layout, unaries, {EACH_KIND(weights_)}, {EACH_KIND(tables_)} }
