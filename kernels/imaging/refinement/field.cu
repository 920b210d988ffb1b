// Mean-field in a fully connected CRF, as in imaging/refinement/reference.py.
// Arrays are [pixel][label]. Each pixel has a team of threads (lanes) from one warp, with about
// four labels per lane, or more past 128 labels. A block stays within one item of the batch.
#include "imaging/refinement/permutohedral.cuh"

struct Team {
  Index item, pixel;
  int lane, lanes;
  // 0 past the item's last pixel, where threads only take part in the shuffles.
  int n_labels;

  __device__ Team(Index item_pixels, int labels_of_pixel, int lanes)
      : lane(threadIdx.x % lanes), lanes(lanes) {
    const unsigned teams = blockDim.x / lanes;
    const unsigned item_blocks = (unsigned(item_pixels) + teams - 1) / teams;
    const Index offset = Index(blockIdx.x % item_blocks) * teams + threadIdx.x / lanes;
    item = blockIdx.x / item_blocks;
    pixel = item * item_pixels + min(offset, item_pixels - 1);
    n_labels = offset < item_pixels ? labels_of_pixel : 0;
  }

  __device__ float largest(const float* row) const {
    float top = __int_as_float(0xff800000);
    for (int label = lane; label < n_labels; label += lanes) top = fmaxf(top, row[label]);
    return over_team(top, lanes, Largest());
  }

  // Calls `store` with each label's softmax of `row`, which is overwritten, and writes the
  // likeliest label, the first in a tie. A lane touches only its own labels.
  template <class Store> __device__ void softmax(float* row, int* labels, Store store) const {
    const float top = largest(row);
    float total = 0;
    for (int label = lane; label < n_labels; label += lanes) {
      row[label] = expf(row[label] - top);
      total += row[label];
    }
    // The likeliest label's term is exactly 1, so this is also its probability.
    const float share = 1.0f / over_team(total, lanes, Sum());
    int best = n_labels - 1;
    for (int label = lane; label < n_labels; label += lanes) {
      // __fmul_rn is never fused with a subtraction in `store`, which would round differently.
      const float probability = __fmul_rn(row[label], share);
      if (probability == share) best = min(best, label);
      store(label, probability);
    }
    best = over_team(best, lanes, Smallest());
    if (lane == 0 && n_labels) labels[pixel] = best;
  }
};

// `values` are logits if `least_probability` is 0.
__global__ void start_field(Index item_pixels, int n_labels, int lanes, const float* values,
                            float least_probability, float* scores, float* distributions,
                            int* labels) {
  const Team team(item_pixels, n_labels, lanes);
  const Index first = team.pixel * n_labels;
  float* row = distributions + first;
  for (int label = team.lane; label < team.n_labels; label += lanes) {
    const float value = values[first + label];
    row[label] = least_probability > 0 ? logf(fmaxf(value, least_probability)) : value;
  }
  const float top = team.largest(row);
  for (int label = team.lane; label < team.n_labels; label += lanes) {
    scores[first + label] = row[label] - top;
  }
  team.softmax(row, labels, [&](int label, float probability) { row[label] = probability; });
}

// One launch slices two lattices, applies the compatibility and takes the softmax. An unused
// lattice has no corners, and a used one a weight for each item. `others` is the weighted sum of
// any further filters. Each pixel needs two scratch rows of labels, which are in shared memory
// unless `spare` is given. `compatibility`, `others` and `changes` may be null.
__global__ void update_field(Index item_pixels, int n_labels, int lanes, Index n_pixels,
                             const float* scores, const float* compatibility, float* spare,
                             float* distributions, int* labels, const int* corners_a,
                             const float* weights_a, int n_corners_a, const float* blurred_a,
                             const float* items_a, const int* corners_b, const float* weights_b,
                             int n_corners_b, const float* blurred_b, const float* items_b,
                             const float* others, unsigned* changes) {
  extern __shared__ float smem[];
  const Team team(item_pixels, n_labels, lanes);
  const Simplices a{corners_a, weights_a, n_corners_a, n_pixels};
  const Simplices b{corners_b, weights_b, n_corners_b, n_pixels};
  const Index first = team.pixel * n_labels;
  float* row = spare ? spare + 2 * first : smem + threadIdx.x / lanes * 2 * n_labels;
  float* support = row + n_labels;
  const float weight_a = items_a ? items_a[team.item] : 0;
  const float weight_b = items_b ? items_b[team.item] : 0;

  for (int label = team.lane; label < team.n_labels; label += lanes) {
    const float total = weight_a * a.slice(blurred_a, n_labels, team.pixel, label) +
                        weight_b * b.slice(blurred_b, n_labels, team.pixel, label) +
                        (others ? others[first + label] : 0);
    if (compatibility) {
      support[label] = total;
    } else {
      row[label] = scores[first + label] + total;
    }
  }
  if (compatibility) {
    __syncwarp();
    for (int label = team.lane; label < team.n_labels; label += lanes) {
      float cost = 0;
      for (int other = 0; other < n_labels; ++other) {
        cost += support[other] * compatibility[Index(other) * n_labels + label];
      }
      row[label] = scores[first + label] - cost;
    }
  }

  float change = 0;
  team.softmax(row, labels, [&](int label, float probability) {
    if (changes) change = fmaxf(change, fabsf(probability - distributions[first + label]));
    distributions[first + label] = probability;
  });
  if (changes) {
    change = over_block(change, Largest());
    // Non-negative floats have the same order as their bits read as integers.
    if (threadIdx.x == 0) atomicMax(changes + team.item, __float_as_uint(change));
  }
}
