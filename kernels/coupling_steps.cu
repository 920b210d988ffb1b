// Updates of coupled units, as in backends/reference/coupling_steps.py.
// They are sequential within an item, so each takes one block for all its steps.
#include "teams.cuh"

typedef long long Index;

// A thread keeps the same units throughout, so only the chosen move passes between threads.
__global__ void descend(const float* weights, const double* margins, double* all_spins,
                        double* all_fields, const bool* all_free, int n_units, int n_moves,
                        int* counts) {
  Index first = Index(blockIdx.x) * n_units;
  double *spins = all_spins + first, *fields = all_fields + first;
  int count = 0;
  for (; count < n_moves; ++count) {
    double best = -1;
    int own = n_units;
    for (int unit = threadIdx.x; unit < n_units; unit += blockDim.x) {
      double gain = fabs(fields[unit]) - __dmul_rn(spins[unit], fields[unit]);
      bool may_move = all_free[first + unit] && (gain > margins[unit] || fabs(spins[unit]) < 1);
      if (may_move && gain > best) best = gain, own = unit;
    }
    double largest = over_block(best, Largest());
    if (largest < 0) break;
    int chosen = over_block(best == largest ? own : n_units, Smallest());
    double change = 0;
    if (own == chosen) {
      double target = fields[own] > 0 ? 1 : -1;
      change = target - spins[own];
      spins[own] = target;
    }
    change = over_block(change, Sum());
    const float* row = weights + Index(chosen) * n_units;
    for (int unit = threadIdx.x; unit < n_units; unit += blockDim.x) {
      fields[unit] += __dmul_rn(change, row[unit]);
    }
  }
  if (threadIdx.x == 0) counts[blockIdx.x] = count;
}
