// Mean-field's step and its reverse, as in grid/unrolled/reference.py.
// `table` is null for Potts, and `before` in the first sweep, which has no pair costs.
#include "grid/unrolled/sites.cuh"

// The weighted sum of the neighbours' distributions.
__device__ inline void find_support(const Colour& colour, const Index* links, const float* weights,
                                    const float* before, const float* after, Site site,
                                    Column<float> support) {
  const int n_labels = colour.n_labels;
  for (int direction = 0; direction < colour.n_directions; direction += 2) {
    const Site ahead = neighbour(colour, links, site, direction);
    const Site behind = neighbour(colour, links, site, direction + 1);
    const auto first = column(colour, latest(before, after, site, ahead), n_labels, ahead, 0);
    const auto second = column(colour, latest(before, after, site, behind), n_labels, behind, 0);
    const float first_weight = edge_column(colour, weights, site, ahead, direction)[0];
    const float second_weight = edge_column(colour, weights, site, behind, direction + 1)[0];
    for (int label = 0; label < n_labels; ++label) {
      support[label] = (direction ? support[label] : 0.0f) + first_weight * first[label] +
                       second_weight * second[label];
    }
  }
}

// Minus a label's expected pair cost, up to a constant.
__device__ inline float reward(const float* table, int n_labels, Column<float> support, int label) {
  if (!table) return support[label];
  float total = 0;
  for (int other = 0; other < n_labels; ++other) {
    total -= table[Index(label) * n_labels + other] * support[other];
  }
  return total;
}

__global__ void unrolled_distributions(const Colour colour, const Index* links, const float* scores,
                                       const float* weights, const float* table, float* scratch,
                                       const float* before, float* after, float* beliefs) {
  if (thread_number() >= colour.n_threads) return;
  const Site site = site_of_thread(colour);
  const int n_labels = colour.n_labels;
  const auto support = scratch_column(colour, scratch, 0);
  const auto totals = scratch_column(colour, scratch, 1);
  if (before) find_support(colour, links, weights, before, after, site, support);
  float top = minus_infinity(), mass = 0;
  for (int label = 0; label < n_labels; ++label) {
    float total = column(colour, scores, n_labels, site, 0)[label];
    if (before) total += reward(table, n_labels, support, label);
    totals[label] = total;
    top = fmaxf(top, total);
  }
  for (int label = 0; label < n_labels; ++label) mass += expf(totals[label] - top);
  const auto q = column(colour, after, n_labels, site, 0);
  for (int label = 0; label < n_labels; ++label) {
    const float total = totals[label] - top;
    q[label] = expf(total) / mass;
    if (beliefs) column(colour, beliefs, n_labels, site, 0)[label] = total - logf(mass);
  }
}

__global__ void reverse_distributions(const Colour colour, const Index* links, const float* scores,
                                      const float* weights, const float* table, float* scratch,
                                      const float* before, const float* after, float* adjoints,
                                      float* by_scores, float* by_weights, float* table_sums,
                                      int is_last) {
  if (thread_number() >= colour.n_threads) return;
  const Site site = site_of_thread(colour);
  const int n_labels = colour.n_labels;
  const auto slopes = scratch_column(colour, scratch, 0);
  const auto support = scratch_column(colour, scratch, 1);
  const auto q = column(colour, after, n_labels, site, 0);
  float mean = 0;
  for (int direction = 0; direction < colour.n_directions; ++direction) {
    const Site other = neighbour(colour, links, site, direction);
    const auto theirs = column(colour, adjoints, n_labels, other, 0);
    const float weight = edge_column(colour, weights, site, other, direction)[0];
    float by_weight = 0;
    for (int label = 0; label < n_labels; ++label) {
      const float adjoint = theirs[label];
      by_weight += adjoint * q[label];
      slopes[label] = (direction ? slopes[label] : 0.0f) + weight * adjoint;
    }
    edge_column(colour, by_weights, site, other, direction)[0] += by_weight;
    mean += weight * by_weight;
  }
  const auto by_own = column(colour, by_scores, n_labels, site, 0);
  for (int label = 0; is_last && label < n_labels; ++label) mean += by_own[label];
  for (int label = 0; label < n_labels; ++label) {
    const float slope = q[label] * (slopes[label] - mean), total = by_own[label] + slope;
    by_own[label] = total;
    slopes[label] = is_last ? total : slope;
  }
  const auto own = column(colour, adjoints, n_labels, site, 0);
  for (int label = 0; label < n_labels; ++label) {
    own[label] = before ? reward(table, n_labels, slopes, label) : 0.0f;
  }
  if (!before || !table) return;
  find_support(colour, links, weights, before, after, site, support);
  for (int a = 0; a < n_labels; ++a) {
    const float slope = slopes[a];
    for (int b = 0; b < n_labels; ++b) {
      add_to_table(table_sums, Index(n_labels) * n_labels, Index(a) * n_labels + b,
                   -slope * support[b]);
    }
  }
}
