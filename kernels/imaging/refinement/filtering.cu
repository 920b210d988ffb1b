// Splat, blur and slice on a permutohedral lattice, as in imaging/refinement/reference.py.
// Labels are the last axis of every array, and adjacent threads take adjacent labels.
#include "imaging/refinement/permutohedral.cuh"

// One thread per corner, label and stretch of an item's pixels, so a vertex with many pixels holds
// nothing up. The thread sums consecutive pixels that share a vertex, and adds the total to `sums`
// in 64-bit fixed point, because integers give the same sum in any order.
__global__ void splat(const int* corners, const float* weights, int n_corners, Index n_items,
                      Index item_pixels, int stretch, const float* values, int n_labels,
                      float scale, unsigned long long* sums) {
  const Index n_stretches = (item_pixels + stretch - 1) / stretch;
  const Index n_tasks = n_items * n_stretches * n_corners * n_labels;
  for (Index task = first_task(); task < n_tasks; task += task_stride()) {
    // 32 bits suffice: there are no more lines than entries, and under 2^31 entries.
    const unsigned line = task / n_labels, place = line / n_corners;
    const int label = task - Index(line) * n_labels, corner = line - place * n_corners;
    const unsigned item = place / unsigned(n_stretches);
    const Index offset = (place - item * n_stretches) * stretch;
    const Index pixel = item * item_pixels + offset, entry = corner * n_items * item_pixels + pixel;
    const int length = min(Index(stretch), item_pixels - offset);

    int vertex = corners[entry];
    float total = 0;
    auto send = [&] {
      if (total != total) return;  // fixed point has no NaN, so the caller passes it on
      atomicAdd(sums + Index(vertex) * n_labels + label, (unsigned long long)Index(total * scale));
    };
    for (int step = 0; step < length; ++step) {
      if (corners[entry + step] != vertex) {
        send();
        vertex = corners[entry + step];
        total = 0;
      }
      total += weights[entry + step] * values[(pixel + step) * n_labels + label];
    }
    send();
  }
}

// One thread per value. The first axis reads the splat's sums, and `unit` undoes their scale.
template <typename Source>
__global__ void blur(const int* neighbours, Index n_vertices, int n_labels, int axis, float unit,
                     const Source* values, float* blurred) {
  for (Index cell = first_task(); cell < n_vertices * n_labels; cell += task_stride()) {
    const Index vertex = cell / n_labels;
    const Source* column = values + (cell - vertex * n_labels);
    auto at = [&](Index other) {
      return other == NO_VERTEX ? 0.0f : float(column[other * n_labels]);
    };
    const int2 sides = reinterpret_cast<const int2*>(neighbours)[axis * n_vertices + vertex];
    blurred[cell] = unit * (at(vertex) + 0.5f * (at(sides.x) + at(sides.y)));
  }
}

// One thread per value.
__global__ void slice(const int* corners, const float* weights, int n_corners, Index n_pixels,
                      const float* values, int n_labels, float* filtered) {
  const Simplices simplices{corners, weights, n_corners, n_pixels};
  for (Index cell = first_task(); cell < n_pixels * n_labels; cell += task_stride()) {
    filtered[cell] = simplices.slice(values, n_labels, cell / n_labels, cell % n_labels);
  }
}

// Adds to the gradient of each corner's weight, through both the slice and the splat. `sent` is the
// blurred splat of `values`, and `returned` that of `upstream`. `unit` undoes their scales.
// One team of `lanes` threads per entry of `slopes`, which is [corner][pixel].
__global__ void add_slopes(const int* corners, int n_corners, Index n_pixels, int n_labels,
                           int lanes, const float* values, const float* upstream, const float* sent,
                           const float* returned, const float* unit, float* slopes) {
  const Index n_entries = n_corners * n_pixels, n_tasks = n_entries * lanes;
  const int lane = threadIdx.x % lanes;
  // Whole blocks loop together, because the whole warp must take part in the shuffles.
  for (Index first = first_task() - threadIdx.x; first < n_tasks; first += task_stride()) {
    // A pixel's corners are adjacent tasks, so that its two rows are read from memory once.
    const Index task = (first + threadIdx.x) / lanes, pixel = task / n_corners;
    const Index entry = (task - pixel * n_corners) * n_pixels + pixel;
    float total = 0;
    if (task < n_entries) {
      const Index row = pixel * n_labels, vertex = Index(corners[entry]) * n_labels;
      for (int label = lane; label < n_labels; label += lanes) {
        total += upstream[row + label] * sent[vertex + label] +
                 values[row + label] * returned[vertex + label];
      }
    }
    total = over_team(total, lanes, Sum());
    if (task < n_entries && lane == 0) slopes[entry] += total * *unit;
  }
}
