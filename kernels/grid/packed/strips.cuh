// Kernels for many labels that keep them in registers, whatever their number.
//
// A block is (sites, strips). A strip is a few adjacent labels of one site, and each thread takes
// one. All of a thread's loads are in flight at once, and a warp's loads are adjacent. The strips
// of a site exchange only minima, totals and what crosses their ends, so one compiled kernel serves
// up to 256 strips. They do so through shared memory, so every thread of a block must make the same
// calls.
#include "grid/packed/lattice.cuh"

constexpr int MAX_STRIP_THREADS = 256;

// The directions whose strips a thread holds at once.
__device__ constexpr int held_directions(int directions) {
  return directions <= FEW_DIRECTIONS ? directions : 2;
}

#define EACH_LABEL \
  _Pragma("unroll") for (int label = 0; label < Strip<DIRECTIONS>::LENGTH; ++label)

// One value for each thread of a block.
struct Summaries {
  float values[MAX_STRIP_THREADS];
  __device__ float& operator[](int strip) { return values[strip * blockDim.x + threadIdx.x]; }
  __device__ float& of_thread() { return (*this)[threadIdx.y]; }

  __device__ float smallest() {
    float least = (*this)[0];
#pragma unroll 1
    for (int strip = 1; strip < blockDim.y; ++strip) least = fminf(least, (*this)[strip]);
    return least;
  }
};

// Waits for the summaries, shares `count` jobs among a site's threads, and waits for those.
template <class Job> __device__ void combine(int count, Job job) {
  __syncthreads();
#pragma unroll 1
  for (int index = threadIdx.y; index < count; index += blockDim.y) job(index);
  __syncthreads();
}

template <int DIRECTIONS> struct Strip {
  static constexpr int LENGTH = 32 / held_directions(DIRECTIONS);
  float values[LENGTH];
  __device__ float& operator[](int label) { return values[label]; }

  __device__ float smallest() const {
    float least = values[0];
    EACH_LABEL least = fminf(least, values[label]);
    return least;
  }
};

// A thread's place in the lattice, and its loads and stores.
template <int DIRECTIONS> struct Strips {
  Lattice<DIRECTIONS> lattice;
  Site site;
  int first, length;  // of the labels; there are none where there is no site

  __device__ Strips(const Lattice<DIRECTIONS>& model)
      : lattice(model), site(model.locate(thread_index())) {
    lattice.form = POTTS;  // only weights are read, so the code for tables can go
    first = threadIdx.y * Strip<DIRECTIONS>::LENGTH;
    length = site.exists ? lattice.n_labels - first : 0;
    if (!site.exists) site.item = site.z = site.y = site.x = 0;
  }

  __device__ float weight(int direction) const {
    return lattice.edge(site, lattice.neighbour(site, direction), direction).weight;
  }

  // Labels past the last cost so much that they never count.
  __device__ Strip<DIRECTIONS> costs() const {
    return load(lattice.costs, site, 1, 0, 10 * FORBIDDEN);
  }

  // A site's planes are `n_vectors` vectors over the labels.
  __device__ Strip<DIRECTIONS> at_sites(const float* packed, int n_vectors = 1,
                                        int vector = 0) const {
    return load(packed, site, n_vectors, vector, 0.f);
  }

  // The values at a neighbour, or at the site itself if there is none.
  __device__ Strip<DIRECTIONS> at_neighbours(const float* packed, int direction, int n_vectors = 1,
                                             int vector = 0) const {
    return load(packed, lattice.neighbour(site, direction), n_vectors, vector, 0.f);
  }

  __device__ void write(float* packed, Strip<DIRECTIONS> strip, int n_vectors = 1,
                        int vector = 0) const {
    float* values = start(packed, site, n_vectors, vector);
    EACH_LABEL {
      if (label < length) *values = strip[label];
      values += lattice.pitch;
    }
  }

  // Writes the largest `value` among the site's strips.
  __device__ void write_largest(float* packed, float value) const {
    __shared__ Summaries negated;
    negated.of_thread() = -value;
    __syncthreads();
    if (site.exists && threadIdx.y == 0) lattice.value_at(packed, site) = -negated.smallest();
  }

 private:
  template <class T> __device__ T* start(T* packed, Site source, int n_vectors, int vector) const {
    int n_labels = lattice.n_labels;
    return lattice.planes(packed, source, n_vectors * n_labels, vector * n_labels + first).first;
  }

  __device__ Strip<DIRECTIONS> load(const float* packed, Site source, int n_vectors, int vector,
                                    float missing) const {
    const float* values = start(packed, source, n_vectors, vector);
    Strip<DIRECTIONS> strip;
    EACH_LABEL {
      strip[label] = label < length ? *values : missing;
      values += lattice.pitch;
    }
    return strip;
  }
};

// Replaces each cost by exp(smallest - cost) and finds their total, over all of a site's strips,
// for N vectors at once.
template <int DIRECTIONS, int N>
__device__ void exponentiate(Strip<DIRECTIONS> (&strips)[N], float (&totals)[N]) {
  __shared__ Summaries floors[N], sums[N];
  float own_floors[N];
#pragma unroll
  for (int index = 0; index < N; ++index) {
    float floor = strips[index].smallest(), sum = 0.f;
    EACH_LABEL sum += strips[index][label] = __expf(floor - strips[index][label]);
    floors[index].of_thread() = own_floors[index] = floor;
    sums[index].of_thread() = sum;
  }
  combine(N, [&](int index) {
    float smallest = floors[index].smallest(), total = 0.f;
#pragma unroll 1
    for (int strip = 0; strip < blockDim.y; ++strip) {
      total += sums[index][strip] * __expf(smallest - floors[index][strip]);
    }
    floors[index][0] = smallest, sums[index][0] = total;
  });
#pragma unroll
  for (int index = 0; index < N; ++index) {
    float scale = __expf(floors[index][0] - own_floors[index]);
    EACH_LABEL strips[index][label] *= scale;
    totals[index] = sums[index][0];
  }
}
