// Kernels that test the emulator. A FAULT other than `none` plants one mistake in a correct kernel.

enum Fault {
  none,
  no_barrier,
  no_second_barrier,
  no_syncwarp,
  short_fill,
  early_return,
  overrun,
  plain_add,
};

// Sums each pixel's four neighbours, through a tile of 16 x 16 with a halo.
template <Fault FAULT>
__global__ void neighbour_sum(const float* image, float* sums, int height, int width) {
  __shared__ float tile[18][18];
  const int column = threadIdx.x, row = threadIdx.y;
  const int x = blockIdx.x * 16 + column, y = blockIdx.y * 16 + row;
  if (FAULT == early_return && y >= height) return;
  for (int cell = row * 16 + column; cell < 18 * 18 - (FAULT == short_fill ? 2 : 0); cell += 256) {
    const int from_y = blockIdx.y * 16 + cell / 18 - 1, from_x = blockIdx.x * 16 + cell % 18 - 1;
    const bool inside = from_y >= 0 && from_y < height && from_x >= 0 && from_x < width;
    tile[cell / 18][cell % 18] = inside ? image[from_y * width + from_x] : 0.0f;
  }
  if (FAULT != no_barrier) __syncthreads();
  if (y < height && x < width + (FAULT == overrun && y == height - 1))
    sums[y * width + x] = tile[row][column + 1] + tile[row + 2][column + 1] +
                          tile[row + 1][column] + tile[row + 1][column + 2];
}

// Adds up `rounds` values a thread, through an int of dynamic shared memory a thread.
template <Fault FAULT>
__global__ void total(const int* values, int* result, int rounds) {
  extern __shared__ __align__(16) unsigned char smem[];
  int* partial = reinterpret_cast<int*>(smem);
  const int thread = threadIdx.x;
  int sum = 0;
  for (int round = 0; round < rounds; ++round) {
    partial[thread] = values[(round * gridDim.x + blockIdx.x) * blockDim.x + thread];
    __syncthreads();
    for (int step = blockDim.x / 2; step >= 32; step /= 2) {
      if (thread < step) partial[thread] += partial[thread + step];
      __syncthreads();
    }
    for (int step = 16; step > 0 && thread < 32; step /= 2) {
      if (thread < step) partial[thread] += partial[thread + step];
      if (FAULT != no_syncwarp) __syncwarp();
    }
    __syncthreads();
    sum += partial[0];
    if (FAULT != no_second_barrier) __syncthreads();
  }
  if (thread != 0) return;
  if (FAULT == plain_add) *result += sum;
  else atomicAdd(result, sum);
}

// Updates the sites of one colour on a ring, a block a site. An odd size spoils the colouring.
__global__ void checkerboard(signed char* ring, int size, int colour) {
  const int site = 2 * blockIdx.x + colour;
  ring[site] = ring[(site + 1) % size] + ring[(site + size - 1) % size];
}

// A warp a row: the least cost, the lane that holds it, and the running sum along the row.
__global__ void warp_scan(const float* costs, float* least, int* lanes, float* sums) {
  const int row = threadIdx.y, lane = threadIdx.x;
  const float cost = costs[row * 32 + lane];
  float lowest = cost, sum = cost;
  for (int step = 1; step < 32; step *= 2) {
    lowest = min(lowest, __shfl_xor_sync(~0u, lowest, step));
    const float before = __shfl_up_sync(~0u, sum, step);
    if (lane >= step) sum += before;
  }
  const unsigned holders = __ballot_sync(~0u, cost == lowest);
  sums[row * 32 + lane] = sum;
  if (lane != 0) return;
  least[row] = lowest;
  lanes[row] = __ffs(holders) - 1;
}

__global__ void copy_vectors(const float* from, float* to, int skip) {
  const float4 values = reinterpret_cast<const float4*>(from + skip)[threadIdx.x];
  reinterpret_cast<float4*>(to)[threadIdx.x] = make_float4(values.x, values.y, values.z, values.w);
}

__global__ void negate_bytes(signed char* bytes) {
  char4& four = reinterpret_cast<char4*>(bytes)[threadIdx.x];
  four = make_char4(-four.x, -four.y, -four.z, -four.w);
}

__global__ void arithmetic(const float* in, float* out, unsigned* high_word) {
  const float x = in[0], y = in[1];
  const float results[] = {fminf(x, y), fmaxf(x, y), fabsf(x),        copysignf(y, x),
                           __expf(x),   __logf(y),   __fdividef(x, y), abs(x)};
  for (int index = 0; index < 8; ++index) out[index] = results[index];
  *high_word = __umulhi(*high_word, 0xD2511F53u);
}

__global__ void record_order(int* next, int* order) {
  order[atomicAdd(next, 1)] = blockIdx.x * blockDim.x + threadIdx.x;
}

struct Line {
  float slope;
  int count;
  long long start;
};

// `offsets` may be null.
extern "C" __global__ void affine(const float* in, const float* offsets, float* out, Line line,
                                  float scale) {
  const long long index = line.start + threadIdx.x;
  if (threadIdx.x >= line.count) return;
  out[index] = scale * (line.slope * in[index] + (offsets ? offsets[index] : 0.0f));
}
