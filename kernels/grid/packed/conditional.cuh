// A site's costs given its neighbours' labels.
#include "grid/packed/lattice.cuh"

template <int DIRECTIONS> struct Conditional {
  const Lattice<DIRECTIONS>& lattice;
  Site site;
  const Label* labels;
  Strided<const float> unary;
  Edge edges[DIRECTIONS];
  int others[DIRECTIONS];

  __device__ Conditional(const Lattice<DIRECTIONS>& lattice, Site site, const Label* labels)
      : lattice(lattice),
        site(site),
        labels(labels),
        unary(lattice.planes(lattice.costs, site, lattice.n_labels)) {
    EACH_DIRECTION {
      Site other = lattice.neighbour(site, direction);
      edges[direction] = lattice.edge(site, other, direction);
      others[direction] = lattice.value_at(labels, other);
    }
  }

  __device__ float cost(int label, float pair_share = 1.f) const {
    return add_pair_costs(unary[label], label, pair_share);
  }

  __device__ float add_pair_costs(float total, int label, float pair_share = 1.f) const {
    if constexpr (DIRECTIONS <= FEW_DIRECTIONS) {
      EACH_DIRECTION {
        total += pair_share * lattice.pair_cost(edges[direction], label, others[direction]);
      }
    } else if (lattice.form < TABLE) {
      EACH_DIRECTION {
        total += pair_share * lattice.truncated_cost(edges[direction], label, others[direction]);
      }
    } else {  // finds each table again, since their addresses would not fit the registers
      EACH_DIRECTION_IN_TURN {
        Site other = lattice.neighbour(site, direction);
        Edge edge = lattice.edge(site, other, direction);
        total += pair_share * lattice.pair_cost(edge, label, lattice.value_at(labels, other));
      }
    }
    return total;
  }
};
