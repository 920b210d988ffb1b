// The CUDA language and its built-in functions, included ahead of unchanged .cu text.
#pragma once
#include "interface.h"
#include "cuda_math.h"
#include "cuda_threads.h"

// `inline` lets the compiler skip the kernels in a file that were not asked for.
#define __global__ inline __attribute__((noipa))
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __restrict__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

// Unlike `static`, `thread_local` may follow `extern`. It also gathers a kernel's shared variables
// in one segment, which the runtime can find.
#define __shared__ thread_local

using size_t = emulator::Size;
using ptrdiff_t = long;
using dim3 = uint3;

// The runtime changes these as it switches threads, so each thread sees constants.
extern "C" const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = emulator::WARP_SIZE;

#define EMULATOR_VECTORS(name, T)                                 \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };              \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };        \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }      \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTORS(char, signed char)
EMULATOR_VECTORS(uchar, unsigned char)
EMULATOR_VECTORS(short, short)
EMULATOR_VECTORS(ushort, unsigned short)
EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(uint, unsigned)
EMULATOR_VECTORS(float, float)
#undef EMULATOR_VECTORS

template <class T>
T __ldg(const T* address) {
  return *address;
}
