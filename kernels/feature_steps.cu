// Products of sparse features and sparse weights, as in backends/reference/feature_steps.py.
// Each result is gathered by one thread or one warp, so there are no atomics.

typedef long long Index;

constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffu;

// A thread a score. The matrix has a line a token.
template <typename Real>
__global__ void emission_scores(const Index* starts, const int* features, const Real* values,
                                const Index* weight_starts, const int* weight_labels, int n_labels,
                                Index n_tokens, const Real* weights, Real* scores) {
  Index cell = Index(blockIdx.x) * blockDim.x + threadIdx.x, token = cell / n_labels;
  if (token >= n_tokens) return;
  int label = cell - token * n_labels;
  Real total = 0;
  for (Index entry = starts[token]; entry < starts[token + 1]; ++entry) {
    Index first = weight_starts[features[entry]];
    int count = weight_starts[features[entry] + 1] - first;
    // Labels ascend, so a feature that lacks few of them leaves little to search.
    int low = max(0, label - (n_labels - count)), high = min(label, count - 1);
    while (low < high) {
      int middle = (low + high) / 2;
      if (weight_labels[first + middle] < label) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    if (low == high && weight_labels[first + low] == label) {
      total += values[entry] * weights[first + low];
    }
  }
  scores[cell] = total;
}

// A warp a feature, whose lanes share out its tokens. The matrix has a line a feature.
template <typename Real>
__global__ void weight_gradient(const Index* starts, const int* tokens, const Real* values,
                                const Index* weight_starts, const int* weight_labels, int n_labels,
                                Index n_features, const Real* by_emission, double* gradient) {
  Index feature = (Index(blockIdx.x) * blockDim.x + threadIdx.x) / WARP;
  if (feature >= n_features) return;
  int lane = threadIdx.x % WARP;
  for (Index weight = weight_starts[feature]; weight < weight_starts[feature + 1]; ++weight) {
    const Real* column = by_emission + weight_labels[weight];
    double total = 0;
    for (Index entry = starts[feature] + lane; entry < starts[feature + 1]; entry += WARP) {
      total += double(values[entry]) * column[Index(tokens[entry]) * n_labels];
    }
    for (int step = WARP / 2; step; step /= 2) total += __shfl_down_sync(WHOLE_WARP, total, step);
    if (lane == 0) gradient[weight] = total;
  }
}
