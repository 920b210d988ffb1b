// One layer of a convolutional network, as in imaging/network/reference.py.

typedef long long Index;

constexpr int GROUP = 16, THREADS = 128, PIXELS = 4;

// A block takes one phase and one group of outputs, whose weights it keeps in shared memory, over
// THREADS * PIXELS windows. Each weight that a thread reads serves PIXELS windows.
// `table` is (phases, groups, 1 + terms, GROUP), biases first. There are `height` by `width`
// windows, and each gives `scale` by `scale` pixels of the result. `addend` may be null.
__global__ void convolve(const float* table, const float* features, const float* addend,
                         float* result, int size, int stride, int scale, int n_inputs,
                         int n_groups, int height, int width, float lowest) {
  extern __shared__ float4 smem[];
  constexpr int QUADS = GROUP / 4;
  int n_parts = scale * scale * n_groups, part = blockIdx.x % n_parts;
  int span = size * n_inputs, n_quads = (1 + size * span) * QUADS;
  const float4* own = reinterpret_cast<const float4*>(table) + part * n_quads;
  for (int quad = threadIdx.x; quad < n_quads; quad += THREADS) smem[quad] = own[quad];
  __syncthreads();

  unsigned n_windows = unsigned(height) * width;
  unsigned first = blockIdx.x / n_parts * (THREADS * PIXELS) + threadIdx.x;
  if (first >= n_windows) return;
  Index pitch = Index(width * stride + 2) * n_inputs;
  int corner = size < 3;
  const float* windows[PIXELS];
  float4 sums[PIXELS][QUADS];
#pragma unroll
  for (int pixel = 0; pixel < PIXELS; ++pixel) {
    unsigned window = first + pixel * THREADS < n_windows ? first + pixel * THREADS : first;
    windows[pixel] = features + (window / width * stride + corner) * pitch +
                     Index(window % width * stride + corner) * n_inputs;
#pragma unroll
    for (int quad = 0; quad < QUADS; ++quad) sums[pixel][quad] = smem[quad];
  }

  for (int line = 0; line < size; ++line) {
    // The channels of a window's row are adjacent, and their number is even.
    for (int place = 0; place < span; place += 2) {
      float2 values[PIXELS];
#pragma unroll
      for (int pixel = 0; pixel < PIXELS; ++pixel) {
        values[pixel] = *reinterpret_cast<const float2*>(windows[pixel] + line * pitch + place);
      }
      int row = (1 + line * span + place) * QUADS;
#pragma unroll
      for (int quad = 0; quad < 2 * QUADS; ++quad) {
        float4 weight = smem[row + quad];
#pragma unroll
        for (int pixel = 0; pixel < PIXELS; ++pixel) {
          float value = quad < QUADS ? values[pixel].x : values[pixel].y;
          float4& sum = sums[pixel][quad % QUADS];
          sum.x += weight.x * value, sum.y += weight.y * value;
          sum.z += weight.z * value, sum.w += weight.w * value;
        }
      }
    }
  }

  int phase = part / n_groups, group = part % n_groups;
#pragma unroll
  for (int pixel = 0; pixel < PIXELS; ++pixel) {
    unsigned window = first + pixel * THREADS;
    if (window >= n_windows) break;
    Index y = window / width * scale + phase / scale, x = window % width * scale + phase % scale;
    Index cell = (((y + 1) * (width * scale + 2) + x + 1) * n_groups + group) * QUADS;
#pragma unroll
    for (int quad = 0; quad < QUADS; ++quad) {
      float4 sum = sums[pixel][quad], more = {0.f, 0.f, 0.f, 0.f};
      if (addend) more = reinterpret_cast<const float4*>(addend)[cell + quad];
      reinterpret_cast<float4*>(result)[cell + quad] = {
          fmaxf(sum.x + more.x, lowest), fmaxf(sum.y + more.y, lowest),
          fmaxf(sum.z + more.z, lowest), fmaxf(sum.w + more.w, lowest)};
    }
  }
}
