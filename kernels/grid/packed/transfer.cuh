// Carry per-label values across an edge, as grid/packed/reference/transfer.py does.
#include "grid/packed/lattice.cuh"

template <int ALGEBRA> struct Semiring {
  static constexpr float zero = ALGEBRA <= LOG ? 10 * FORBIDDEN : 0.f;
  __device__ static float factor(float cost) { return ALGEBRA == EXP ? __expf(-cost) : cost; }
  __device__ static float times(float a, float b) { return ALGEBRA <= LOG ? a + b : a * b; }
  __device__ static float plus(float a, float b) {
    return ALGEBRA == MIN ? fminf(a, b) : ALGEBRA == LOG ? softmin(a, b) : a + b;
  }
};

// Near labels one by one, and far ones by running totals, with no subtraction.
template <int ALGEBRA, class AnyLattice>
__device__ void banded(const AnyLattice& lattice, const Edge& edge, Column source, Column result) {
  using S = Semiring<ALGEBRA>;
  int n_labels = lattice.n_labels, window = lattice.window;
  float same = S::factor(edge.weigh(0.f)), far = S::factor(edge.weigh(lattice.cap));
  float running = S::zero;
  for (int label = n_labels - 1; label >= 0; --label) {
    if (label + window < n_labels) running = S::plus(running, source[label + window]);
    result[label] = running;
  }
  running = S::zero;
  for (int label = 0; label < n_labels; ++label) {
    if (label >= window) running = S::plus(running, source[label - window]);
    float distant = S::times(S::plus(running, result[label]), far);
    result[label] = S::plus(distant, S::times(source[label], same));
  }
  for (int distance = 1; distance < window; ++distance) {
    float near = S::factor(lattice.at_distance(edge, distance));
    for (int label = 0; label < n_labels; ++label) {
      float below = label >= distance ? source[label - distance] : S::zero;
      float above = label + distance < n_labels ? source[label + distance] : S::zero;
      result[label] = S::plus(result[label], S::times(S::plus(below, above), near));
    }
  }
}

// A larger table would leave too little shared memory for the columns.
constexpr int MAX_SHARED_LABELS = 64;

// Copies a table that all edges share to the shared memory behind each thread's `n_columns`, and
// returns it, or else null. Where the edges share a weight too, it holds the semiring's factors,
// so that no exponential is left for a pair of labels. Every thread of a block must call it.
template <int ALGEBRA, class AnyLattice>
__device__ const float* share_table(const AnyLattice& lattice, int n_columns) {
  int n_labels = lattice.n_labels, threads = blockDim.x * blockDim.y;
  if (lattice.form != TABLE || n_labels > MAX_SHARED_LABELS) return nullptr;
  float* copy = shared_column(n_columns, n_labels, 0).first;
  Edge edge = {lattice.weight, lattice.weight < 0.f ? lattice.cap : 0.f};
#pragma unroll 1
  for (int at = threadIdx.y * blockDim.x + threadIdx.x; at < n_labels * n_labels; at += threads) {
    float entry = lattice.table[at];
    copy[at] = lattice.weights ? entry : Semiring<ALGEBRA>::factor(edge.weigh(entry));
  }
  __syncthreads();
  return copy;
}

// Makes a few results at a time, which share each load of a source.
template <int ALGEBRA, class Factor>
__device__ void through_table(const float* table, int n_labels, int from_stride, int to_stride,
                              Column source, Column result, Factor factor) {
  using S = Semiring<ALGEBRA>;
  constexpr int BATCH = 4;
#pragma unroll 1
  for (int first = 0; first < n_labels; first += BATCH) {
    float totals[BATCH] = {S::zero, S::zero, S::zero, S::zero};
#pragma unroll 1
    for (int from = 0; from < n_labels; ++from) {
      float value = source[from];
#pragma unroll
      for (int index = 0; index < BATCH; ++index) {
        float entry = table[from * from_stride + min(first + index, n_labels - 1) * to_stride];
        totals[index] = S::plus(totals[index], S::times(value, factor(entry)));
      }
    }
#pragma unroll
    for (int index = 0; index < BATCH; ++index) {
      if (first + index < n_labels) result[first + index] = totals[index];
    }
  }
}

// Carries `source` to the neighbour if OUTWARD, else from it. `shared` is from `share_table`.
template <int ALGEBRA, bool OUTWARD, class AnyLattice>
__device__ void transfer(const AnyLattice& lattice, const Edge& edge, const float* shared,
                         Column source, Column result) {
  using S = Semiring<ALGEBRA>;
  if (lattice.form < TABLE) return banded<ALGEBRA>(lattice, edge, source, result);
  if (shared) {
    int from = OUTWARD ? edge.label_stride : edge.other_stride;
    int to = OUTWARD ? edge.other_stride : edge.label_stride;
    auto through = [&](auto factor) {
      through_table<ALGEBRA>(shared, lattice.n_labels, from, to, source, result, factor);
    };
    // The edge to a missing neighbour has weight 0, which cancels whatever the copy holds.
    if (!lattice.weights && edge.weight != 0.f) return through([](float entry) { return entry; });
    return through([&](float entry) { return S::factor(edge.weigh(entry)); });
  }
  for (int label = 0; label < lattice.n_labels; ++label) {
    float total = S::zero;
    for (int from = 0; from < lattice.n_labels; ++from) {
      float cost = edge.weigh(lattice.entry(edge, OUTWARD ? from : label, OUTWARD ? label : from));
      total = S::plus(total, S::times(source[from], S::factor(cost)));
    }
    result[label] = total;
  }
}

// 2 * slope times the place where the parabolas of two labels cross.
__device__ inline float crossing(Column values, float slope, int left, int right) {
  return (values[right] - values[left]) / (right - left) + slope * (left + right);
}

// Min-sum with a truncated quadratic form, by its parabolas (Felzenszwalb and Huttenlocher 2006).
// The smallest of `values` must be 0.
__device__ inline void lower_envelope(Column values, int n_labels, float slope, float cap,
                                      Column result, Column hull) {
  float ceiling = slope * cap;
  int size = 0;
  for (int label = 0; label < n_labels; ++label) {
    if (values[label] >= ceiling) continue;
    for (; size > 1; --size) {
      int before = hull[size - 2], last = hull[size - 1];
      if (crossing(values, slope, before, last) < crossing(values, slope, last, label)) break;
    }
    hull[size++] = label;
  }
  for (int label = 0, place = 0; label < n_labels; ++label) {
    float best = ceiling;
    for (; place < size; ++place) {
      int vertex = hull[place];
      float distance = label - vertex;
      best = fminf(best, values[vertex] + slope * (distance * distance));
      if (place + 1 == size) break;
      if (crossing(values, slope, vertex, hull[place + 1]) > 2.f * slope * label) break;
    }
    result[label] = best;
  }
}
