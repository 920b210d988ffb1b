// The network of a binary move and what its cut gains, as in grid/graph_cut/reference.py.
//
// A thread computes everything for its own pixel, so both ends of an edge work out its arcs, and no
// atomics are needed.
#include "grid/energy/exact_costs.cuh"

// An edge's part in a move: two arcs, not yet rounded, and a share of each end's terminal.
struct EdgeShares {
  double forward, backward, tail, head;
};

// The arguments are the edge's costs, named after which of its ends switch to the proposal.
__device__ inline EdgeShares share_out(double neither, double only_head, double only_tail,
                                       double both) {
  double forward = only_head - neither, backward = only_tail - both;
  double head_last = only_head - both, tail_first = only_tail - neither;
  double total = fabs(forward) <= fabs(head_last) ? forward + backward : head_last + tail_first;
  if (total < 0) return {0, 0, 0.5 * (tail_first - head_last), 0.5 * (forward - backward)};
  return {fmin(forward, total), fmin(backward, total),
          (backward < 0 ? only_tail : both) - (forward < 0 ? only_head : neither),
          fmin(forward, 0.0) - fmin(backward, 0.0)};
}

// `flows` is sent along the edges as far as it fits, and `full_arcs` gets the forward arcs as they
// were before that. Both may be null. The totals are the rounding errors.
template <int D>
__global__ void build_network(COST_PARAMETERS, const Strides current_strides,
                              const int* current_labels, const Strides proposal_strides,
                              const int* proposal_labels, const double* scales, double max_arc,
                              const int* flows, int* full_arcs, int* deficits, int* terminals,
                              int* capacities, double* totals) {
  auto costs = EXACT_COSTS;
  Labels current = {current_labels, current_strides},
         proposal = {proposal_labels, proposal_strides};
  Grid grid = layout.grid;
  sum_run(grid, totals, [&](int item, Cell cell) {
    int kept = current(item, cell), taken = proposal(item, cell);
    double terminal = costs.unary(item, cell, taken) - costs.unary(item, cell, kept);
    double scale = scales[item], rounding = 0;
    int room_out = 0, room_in = 0, sent = 0;
#pragma unroll 1
    for (int turn = 0; turn < D; ++turn) {
      int direction = turn ^ 1, kind = turn >> 1;  // the reference's order of additions
      bool leaves = !(direction & 1);
      Cell other = neighbour<D>(cell, direction);
      int arc_out = 0, flow = 0;
      if (grid.admit(other)) {
        Cell tail = leaves ? cell : other, head = leaves ? other : cell;
        int other_kept = current(item, other), other_taken = proposal(item, other);
        int a = leaves ? kept : other_kept, new_a = leaves ? taken : other_taken;
        int b = leaves ? other_kept : kept, new_b = leaves ? other_taken : taken;
        auto cost = [&](int first, int second) {
          return costs.pair(kind, item, tail, head, first, second);
        };
        EdgeShares edge = share_out(cost(a, b), cost(a, new_b), cost(new_a, b), cost(new_a, new_b));
        terminal += leaves ? edge.tail : edge.head;
        double out = fmin(fmax((leaves ? edge.forward : edge.backward) * scale, 0.0), max_arc);
        double in = fmin(fmax((leaves ? edge.backward : edge.forward) * scale, 0.0), max_arc);
        int arc_in = int(rint(in));
        arc_out = int(rint(out));
        rounding += fabs(out - arc_out);
        room_out += arc_out, room_in += arc_in;
        if (flows) flow = flows[grid.place(item, tail, D / 2, kind)];
        flow = max(min(leaves ? flow : -flow, arc_out), -arc_in);
      }
      if (flows && leaves) full_arcs[grid.place(item, cell, D / 2, kind)] = arc_out;
      capacities[grid.place(item, cell, D, direction)] = arc_out - flow;
      sent += flow;
    }
    double scaled = fmax(fmin(terminal * scale, room_out + 1.0), -room_in - 1.0);
    int rounded = int(rint(scaled));
    deficits[grid.place(item, cell)] = min(rounded, 0);
    terminals[grid.place(item, cell)] = rounded - sent;
    return rounding + fabs(scaled - rounded);
  });
}

// Sums as `sum_run` does if the cut has finished, or if `n_finished` is null. Otherwise the totals
// are NaN. So the host can launch what follows a cut without asking first whether it has ended.
template <class Visit>
__device__ void sum_once_finished(Grid grid, const unsigned long long* n_finished, double* totals,
                                  Visit visit) {
  bool is_early = n_finished && *n_finished < grid.batch;
  sum_run(grid, totals, [&](int item, Cell cell) {
    return is_early ? __longlong_as_double(0x7ff8000000000000ll) : visit(item, cell);
  });
}

// Reads the flows off a residual network. The totals are the flow that the deficits absorbed.
__global__ void read_flows(Grid grid, int n_kinds, const int* full_arcs, const int* deficits,
                           const int* terminals, const int* capacities, int* flows,
                           const unsigned long long* n_finished, double* totals) {
  sum_once_finished(grid, n_finished, totals, [&](int item, Cell cell) {
    for (int kind = 0; flows && kind < n_kinds; ++kind) {
      Offset edge = grid.place(item, cell, n_kinds, kind);
      flows[edge] = full_arcs[edge] - capacities[grid.place(item, cell, 2 * n_kinds, 2 * kind)];
    }
    Offset pixel = grid.place(item, cell);
    return double(min(terminals[pixel], 0)) - deficits[pixel];
  });
}

template <int D>
__global__ void move_gains(COST_PARAMETERS, const Strides current_strides,
                           const int* current_labels, const Strides proposal_strides,
                           const int* proposal_labels, const bool* switched,
                           const unsigned long long* n_finished, double* totals) {
  auto costs = EXACT_COSTS;
  Labels current = {current_labels, current_strides},
         proposal = {proposal_labels, proposal_strides};
  Grid grid = layout.grid;
  sum_once_finished(grid, n_finished, totals, [&](int item, Cell tail) {
    auto moved = [&](Cell cell, int label) {
      return switched[grid.place(item, cell)] ? proposal(item, cell) : label;
    };
    int a = current(item, tail), new_a = moved(tail, a);
    double gain = a == new_a ? 0 : costs.unary(item, tail, a) - costs.unary(item, tail, new_a);
#pragma unroll 1
    for (int kind = 0; kind < D / 2; ++kind) {
      Cell head = neighbour<D>(tail, 2 * kind);
      if (!grid.admit(head)) continue;
      int b = current(item, head), new_b = moved(head, b);
      if (a == new_a && b == new_b) continue;
      gain += costs.pair(kind, item, tail, head, a, b) -
              costs.pair(kind, item, tail, head, new_a, new_b);
    }
    return gain;
  });
}
