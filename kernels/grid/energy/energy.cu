// The energy of a labeling, from the costs as they were given.
#include "grid/energy/exact_costs.cuh"

template <int D>
__global__ void energy(COST_PARAMETERS, const Strides strides, const int* values, double* totals) {
  auto costs = EXACT_COSTS;
  Labels labels = {values, strides};
  sum_run(layout.grid, totals, [&](int item, Cell tail) {
    int label = labels(item, tail);
    double total = costs.unary(item, tail, label);
#pragma unroll(D > 8 ? 1 : D / 2)
    for (int kind = 0; kind < D / 2; ++kind) {
      Cell head = neighbour<D>(tail, 2 * kind);
      if (layout.grid.admit(head))
        total += costs.pair(kind, item, tail, head, label, labels(item, head));
    }
    return total;
  });
}
