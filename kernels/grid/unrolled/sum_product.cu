// Sum-product's step and its reverse, as in grid/unrolled/reference.py.
// For Potts, `tables` is null and `weights` holds exp(-weight). Otherwise pair costs are clipped to
// `limit`.
#include "grid/unrolled/sites.cuh"

// The planes that hold what `site` sends in a direction, or the gradient by what it receives.
template <class T>
__device__ Column<T> message_column(const Colour& colour, T* array, Site site, int direction) {
  return column(colour, array, colour.n_directions * colour.n_labels, site,
                direction * colour.n_labels);
}

// Writes exp(scores) times the messages received, scaled so that the largest is 1.
__device__ inline void find_belief(const Colour& colour, const Index* links, const float* scores,
                                   const float* before, const float* after, Site site,
                                   Column<float> belief) {
  const auto own = column(colour, scores, colour.n_labels, site, 0);
  float top = 0;
  for (int direction = 0; direction < colour.n_directions; ++direction) {
    const Site other = neighbour(colour, links, site, direction);
    const auto received =
        message_column(colour, latest(before, after, site, other), other, direction ^ 1);
    top = minus_infinity();
    for (int label = 0; label < colour.n_labels; ++label) {
      const float total = (direction ? belief[label] : own[label]) + logf(received[label]);
      belief[label] = total;
      top = fmaxf(top, total);
    }
  }
  for (int label = 0; label < colour.n_labels; ++label) belief[label] = expf(belief[label] - top);
}

// Writes a cavity that is not normalised, and returns its sum.
__device__ inline float find_shares(int n_labels, Column<float> belief,
                                    Column<const float> received, Column<float> shares) {
  float mass = 0;
  for (int label = 0; label < n_labels; ++label) {
    const float share = belief[label] / received[label];
    shares[label] = share;
    mass += share;
  }
  return mass;
}

// Unlike fminf, the comparisons pass a NaN on.
__device__ inline float factor_of(float cost, float limit) {
  return expf(cost > limit ? -limit : cost < -limit ? limit : -cost);
}

// Where the tables hold a feature's cost for the labels of a sender and a receiver.
__device__ inline Index table_entry(const Colour& colour, int direction, int feature, int sender,
                                    int receiver) {
  const Index table = direction / 2 * colour.n_features + feature;
  const int a = direction & 1 ? receiver : sender, b = direction & 1 ? sender : receiver;
  return (table * colour.n_labels + a) * colour.n_labels + b;
}

__device__ inline float pair_cost(const Colour& colour, const float* tables,
                                  Column<const float> edge, int direction, int sender,
                                  int receiver) {
  float cost = 0;
#pragma unroll 1
  for (int feature = 0; feature < colour.n_features; ++feature) {
    cost += edge[feature] * tables[table_entry(colour, direction, feature, sender, receiver)];
  }
  return cost;
}

__device__ inline float table_message(const Colour& colour, const float* tables,
                                      Column<const float> edge, int direction, Column<float> shares,
                                      int receiver, float limit) {
  float message = 0;
  for (int a = 0; a < colour.n_labels; ++a) {
    const float cost = pair_cost(colour, tables, edge, direction, a, receiver);
    message += shares[a] * factor_of(cost, limit);
  }
  return message;
}

__global__ void unrolled_messages(const Colour colour, const Index* links, const float* scores,
                                  const float* weights, const float* tables, float* scratch,
                                  const float* before, float* after, float limit) {
  if (thread_number() >= colour.n_threads) return;
  const Site site = site_of_thread(colour);
  const auto belief = scratch_column(colour, scratch, 0);
  const auto shares = scratch_column(colour, scratch, 1);
  find_belief(colour, links, scores, before, after, site, belief);
  for (int direction = 0; direction < colour.n_directions; ++direction) {
    const Site other = neighbour(colour, links, site, direction);
    const auto received =
        message_column(colour, latest(before, after, site, other), other, direction ^ 1);
    const float mass = find_shares(colour.n_labels, belief, received, shares);
    const auto edge = edge_column(colour, weights, site, other, direction);
    const auto sent = message_column(colour, after, site, direction);
    for (int b = 0; b < colour.n_labels; ++b) {
      const float sum = tables ? table_message(colour, tables, edge, direction, shares, b, limit)
                               : shares[b] + edge[0] * (mass - shares[b]);
      sent[b] = sum / mass;
    }
  }
}

// What the reverse of one message reads and writes.
struct Edge {
  Column<const float> weights;
  Column<float> by_weights, by_message, shares, by_cavity;
  float mass, limit;
};

__device__ inline void reverse_potts(int n_labels, const Edge& edge) {
  const float factor = edge.weights[0];
  float by_factor = 0, mean = 0;
  for (int label = 0; label < n_labels; ++label) {
    const float share = edge.shares[label], rest = edge.mass - share;
    const float ratio = edge.by_message[label] / (share + factor * rest);
    by_factor += ratio * rest;
    edge.by_cavity[label] = ratio * share;
    mean += ratio * share;
  }
  edge.by_weights[0] -= factor * by_factor;
  mean /= edge.mass;
  for (int label = 0; label < n_labels; ++label) {
    edge.by_cavity[label] = (1 - factor) * (edge.by_cavity[label] - edge.shares[label] * mean);
  }
}

__device__ inline void reverse_table(const Colour& colour, const float* tables, int direction,
                                     const Edge& edge, float* table_sums) {
  const int n_labels = colour.n_labels;
  const Index n_entries = table_entry(colour, colour.n_directions, 0, 0, 0);
  float total = 0;
  for (int b = 0; b < n_labels; ++b) total += edge.by_message[b];
  for (int a = 0; a < n_labels; ++a) edge.by_cavity[a] = -edge.shares[a] * (total / edge.mass);
  for (int b = 0; b < n_labels; ++b) {
    const float ratio = edge.by_message[b] / table_message(colour, tables, edge.weights, direction,
                                                           edge.shares, b, edge.limit);
    for (int a = 0; a < n_labels; ++a) {
      const float cost = pair_cost(colour, tables, edge.weights, direction, a, b);
      const float flow = edge.shares[a] * factor_of(cost, edge.limit) * ratio;
      const float by_cost = fabsf(cost) < edge.limit ? -flow : 0.0f;
      edge.by_cavity[a] += flow;
#pragma unroll 1
      for (int feature = 0; feature < colour.n_features; ++feature) {
        const Index entry = table_entry(colour, direction, feature, a, b);
        edge.by_weights[feature] += by_cost * tables[entry];
        add_to_table(table_sums, n_entries, entry, by_cost * edge.weights[feature]);
      }
    }
  }
}

__global__ void reverse_messages(const Colour colour, const Index* links, const float* scores,
                                 const float* weights, const float* tables, float* scratch,
                                 const float* before, const float* after, float* adjoints,
                                 float* by_scores, float* by_weights, float* table_sums,
                                 int is_last, float limit) {
  if (thread_number() >= colour.n_threads) return;
  const Site site = site_of_thread(colour);
  const int n_labels = colour.n_labels;
  const auto belief = scratch_column(colour, scratch, 0);
  const auto shares = scratch_column(colour, scratch, 1);
  const auto by_cavity = scratch_column(colour, scratch, 2);
  const auto by_totals = scratch_column(colour, scratch, 3);
  find_belief(colour, links, scores, before, after, site, belief);
  for (int direction = 0; direction < colour.n_directions; ++direction) {
    const Site other = neighbour(colour, links, site, direction);
    const auto received =
        message_column(colour, latest(before, after, site, other), other, direction ^ 1);
    const Edge edge = {edge_column(colour, weights, site, other, direction),
                       edge_column(colour, by_weights, site, other, direction),
                       message_column(colour, adjoints, other, direction ^ 1),
                       shares,
                       by_cavity,
                       find_shares(n_labels, belief, received, shares),
                       limit};
    if (tables) {
      reverse_table(colour, tables, direction, edge, table_sums);
    } else {
      reverse_potts(n_labels, edge);
    }
    // A message is in every cavity but its own. The sum over all of them is added below.
    const auto own = message_column(colour, adjoints, site, direction);
    const bool keeps = is_last && other.subgrid < site.subgrid;
    for (int label = 0; label < n_labels; ++label) {
      own[label] = (keeps ? own[label] : 0.0f) - by_cavity[label];
      by_totals[label] = (direction ? by_totals[label] : 0.0f) + by_cavity[label];
    }
  }
  for (int label = 0; label < n_labels; ++label) {
    const float by_total = by_totals[label];
    column(colour, by_scores, n_labels, site, 0)[label] += by_total;
    for (int direction = 0; direction < colour.n_directions; ++direction) {
      message_column(colour, adjoints, site, direction)[label] += by_total;
    }
  }
}
