// Belief propagation for any form, as grid/belief_propagation/reference/messages.py defines it.
//
// A block is (sites, DIRECTIONS). Its threads first share out the labels, so that each incoming
// message is read once, and leave every direction's cavity in shared memory. Then each thread
// turns one cavity into one message. It needs two columns, or three for a lower ENVELOPE, and
// room for a shared table behind them.
#include "grid/packed/transfer.cuh"

__device__ inline Column column_of(int direction, int n_labels, int index = 0) {
  return shared_column(index, n_labels, direction * blockDim.x + threadIdx.x);
}

template <int DIRECTIONS> struct Incoming {
  Strided<const float> unary, messages[DIRECTIONS];
  bool exists[DIRECTIONS];

  __device__ Incoming(const Lattice<DIRECTIONS>& lattice, Site site, const float* packed)
      : unary(lattice.planes(lattice.costs, site, lattice.n_labels)) {
    int n_labels = lattice.n_labels;
#pragma unroll
    for (int direction = 0; direction < DIRECTIONS; ++direction) {
      Site other = lattice.neighbour(site, direction);
      exists[direction] = other.exists;
      messages[direction] =
          lattice.planes(packed, other, DIRECTIONS * n_labels, (direction ^ 1) * n_labels);
    }
  }

  __device__ float from(int direction, int label) const {
    return exists[direction] ? messages[direction][label] : 0.f;
  }

  // Sums all messages but one. Subtracting that one from the total would round small costs.
  __device__ void write_cavities(int n_labels) const {
#pragma unroll 2
    for (int label = threadIdx.y; label < n_labels; label += DIRECTIONS) {
      float incoming[DIRECTIONS], earlier[DIRECTIONS], total = unary[label], later = 0.f;
#pragma unroll
      for (int direction = 0; direction < DIRECTIONS; ++direction) {
        earlier[direction] = total;
        total += incoming[direction] = from(direction, label);
      }
#pragma unroll
      for (int direction = DIRECTIONS - 1; direction >= 0; --direction) {
        column_of(direction, n_labels)[label] = earlier[direction] + later;
        later += incoming[direction];
      }
    }
  }
};

template <int DIRECTIONS>
__device__ void add_incoming(const Lattice<DIRECTIONS>& lattice, Site site, const float* packed,
                             int direction, Column total) {
  int n_labels = lattice.n_labels;
  Site other = lattice.neighbour(site, direction);
  if (!other.exists) return;
  Strided<const float> message =
      lattice.planes(packed, other, DIRECTIONS * n_labels, (direction ^ 1) * n_labels);
  for (int label = 0; label < n_labels; ++label) total[label] += message[label];
}

// Leaves each direction's cavity in its column. Every thread of a block must call it.
template <int DIRECTIONS>
__device__ void share_cavities(const Lattice<DIRECTIONS>& lattice, Site site, const float* packed) {
  int n_labels = lattice.n_labels;
  if constexpr (DIRECTIONS <= FEW_DIRECTIONS) {
    if (site.exists) Incoming<DIRECTIONS>(lattice, site, packed).write_cavities(n_labels);
  } else {
    // The messages would not fit the registers, so each thread copies one to its second column.
    if (site.exists) {
      Column copy = column_of(threadIdx.y, n_labels, 1);
      for (int label = 0; label < n_labels; ++label) copy[label] = 0.f;
      add_incoming(lattice, site, packed, threadIdx.y, copy);
    }
    __syncthreads();
    for (int label = threadIdx.y; site.exists && label < n_labels; label += DIRECTIONS) {
      float total = lattice.planes(lattice.costs, site, n_labels)[label], later = 0.f;
      for (int direction = 0; direction < DIRECTIONS; ++direction) {
        column_of(direction, n_labels)[label] = total;
        total += column_of(direction, n_labels, 1)[label];
      }
      for (int direction = DIRECTIONS - 1; direction >= 0; --direction) {
        column_of(direction, n_labels)[label] += later;
        later += column_of(direction, n_labels, 1)[label];
      }
    }
  }
  __syncthreads();
}

// Turns this thread's cavity into its message, and returns the constant subtracted to normalise it.
template <int ALGEBRA, bool ENVELOPE, class AnyLattice>
__device__ float make_message(const AnyLattice& lattice, Site site, const float* shared_table) {
  int direction = threadIdx.y, n_labels = lattice.n_labels;
  Edge edge = lattice.edge(site, lattice.neighbour(site, direction), direction);
  Column column = column_of(direction, n_labels);
  float smallest = smallest_of(column, n_labels);
  if (ALGEBRA == EXP) {
    exponentiate(column, n_labels, smallest);
  } else {
    for (int label = 0; label < n_labels; ++label) column[label] -= smallest;
  }
  Column result = column_of(direction, n_labels, 1);
  if (ENVELOPE) {
    Column hull = column_of(direction, n_labels, 2);
    lower_envelope(column, n_labels, edge.weight, lattice.cap, result, hull);
  } else {
    transfer<ALGEBRA, true>(lattice, edge, shared_table, column, result);
  }
  if (ALGEBRA == EXP) {
    for (int label = 0; label < n_labels; ++label) result[label] = -__logf(result[label]);
  }
  float floor = smallest_of(result, n_labels);
  for (int label = 0; label < n_labels; ++label) column[label] = result[label] - floor;
  return smallest + floor;
}

template <int DIRECTIONS, int ALGEBRA, bool ENVELOPE>
__global__ void send_messages(LATTICE_PARAMETERS, float* messages, float damping, float* changes) {
  auto lattice = LATTICE;
  Site site = lattice.locate(thread_index());
  int direction = threadIdx.y, n_labels = shape.n_labels;
  const float* shared_table = ENVELOPE ? nullptr : share_table<ALGEBRA>(lattice, 2);
  share_cavities(lattice, site, messages);
  if (site.exists) {
    make_message<ALGEBRA, ENVELOPE>(lattice, site, shared_table);
    Column column = column_of(direction, n_labels);
    Strided<float> sent =
        lattice.planes(messages, site, DIRECTIONS * n_labels, direction * n_labels);
    if (damping > 0.f || changes) {
      float largest = 0.f;
      for (int label = 0; label < n_labels; ++label) {
        float message = column[label], change = sent[label] - message;
        largest = fmaxf(largest, fabsf(change) - ROUNDING * (message + (ALGEBRA != MIN)));
        sent[label] = message + damping * change;
      }
      column[0] = largest;
    } else {
      for (int label = 0; label < n_labels; ++label) sent[label] = column[label];
    }
  }
  if (!changes) return;
  __syncthreads();
  if (site.exists && direction == 0) {
    float largest = 0.f;
    for (int d = 0; d < DIRECTIONS; ++d) largest = fmaxf(largest, column_of(d, n_labels)[0]);
    lattice.value_at(changes, site) = largest;
  }
}

template <int DIRECTIONS, int ALGEBRA>
__global__ void beliefs(LATTICE_PARAMETERS, const float* messages, float* probabilities,
                        float* energies) {
  auto lattice = LATTICE;
  Site site = lattice.locate(thread_index());
  int n_labels = shape.n_labels;
  const float* shared_table = share_table<ALGEBRA>(lattice, 2);
  share_cavities(lattice, site, messages);
  Column column = column_of(threadIdx.y, n_labels);
  if (site.exists) column[0] = make_message<ALGEBRA, false>(lattice, site, shared_table);
  __syncthreads();
  if (!site.exists || threadIdx.y > 0) return;

  float removed = 0.f;
  for (int d = 0; d < DIRECTIONS; ++d) removed += column_of(d, n_labels)[0];
  Strided<const float> unary = lattice.planes(lattice.costs, site, n_labels);
  for (int label = 0; label < n_labels; ++label) column[label] = unary[label];
  EACH_DIRECTION_IN_TURN add_incoming(lattice, site, messages, direction, column);
  float smallest = smallest_of(column, n_labels), total = exponentiate(column, n_labels, smallest);
  Strided<float> marginal = lattice.planes(probabilities, site, n_labels);
  for (int label = 0; label < n_labels; ++label) marginal[label] = column[label] / total;
  lattice.value_at(energies, site) =
      (smallest - __logf(total)) * (1 - DIRECTIONS / 2) + 0.5f * removed;
}
