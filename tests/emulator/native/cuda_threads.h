// CUDA's barriers, votes, shuffles and atomics. Each `line` defaults to that of the call.
#pragma once
#include "cuda_math.h"
#include "interface.h"

inline void __syncthreads(int line = __builtin_LINE()) { emulator::block_barrier(false, line); }
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) {
  return emulator::block_barrier(vote, line);
}
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return emulator::block_barrier(vote, line) != 0;
}
inline int __syncthreads_and(int vote, int line = __builtin_LINE()) {
  return emulator::block_barrier(!vote, line) == 0;
}

inline void __syncwarp(unsigned mask = ~0u, int line = __builtin_LINE()) {
  emulator::warp_exchange(emulator::WarpOperation::sync, mask, 0, 0, line);
}
inline unsigned __ballot_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
  return emulator::warp_exchange(emulator::WarpOperation::ballot, mask, vote != 0, 0, line);
}
inline int __any_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
  return __ballot_sync(mask, vote, line) != 0;
}
inline int __all_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
  return __ballot_sync(mask, !vote, line) == 0;
}

// `width` splits the warp into groups, and `first` is the first lane of the caller's group.
#define EMULATOR_SHUFFLE(name, source_lane)                                                  \
  template <class T>                                                                         \
  T name(unsigned mask, T value, int operand, int width = 32, int line = __builtin_LINE()) { \
    using namespace emulator;                                                                \
    const int lane = current_lane(), first = lane & ~(width - 1);                            \
    const Word bits = same_bits<Word>(value);                                                \
    return same_bits<T>(warp_exchange(WarpOperation::shuffle, mask, bits, source_lane, line)); \
  }
EMULATOR_SHUFFLE(__shfl_sync, first + (operand & (width - 1)))
EMULATOR_SHUFFLE(__shfl_up_sync, lane - operand < first ? lane : lane - operand)
EMULATOR_SHUFFLE(__shfl_down_sync, lane + operand >= first + width ? lane : lane + operand)
EMULATOR_SHUFFLE(__shfl_xor_sync, (lane ^ operand) >= first + width ? lane : lane ^ operand)
#undef EMULATOR_SHUFFLE

// Threads switch only where they wait, so a plain update is atomic, and is checked as such.
#define EMULATOR_ATOMIC(name, updated, ...)                                                  \
  template <class T>                                                                         \
  __attribute__((no_sanitize_thread, noinline)) T name(T* address, __VA_ARGS__) {            \
    emulator::check_atomic(address, sizeof(T));                                              \
    const T old = *address;                                                                  \
    *address = updated;                                                                      \
    return old;                                                                              \
  }
// decltype keeps the operands out of template deduction, so that atomicAdd(unsigned*, 1) compiles.
EMULATOR_ATOMIC(atomicAdd, old + value, decltype(T()) value)
EMULATOR_ATOMIC(atomicSub, old - value, decltype(T()) value)
EMULATOR_ATOMIC(atomicExch, value, decltype(T()) value)
EMULATOR_ATOMIC(atomicAnd, old & value, decltype(T()) value)
EMULATOR_ATOMIC(atomicOr, old | value, decltype(T()) value)
EMULATOR_ATOMIC(atomicXor, old ^ value, decltype(T()) value)
EMULATOR_ATOMIC(atomicMin, value < old ? value : old, decltype(T()) value)
EMULATOR_ATOMIC(atomicMax, value > old ? value : old, decltype(T()) value)
// A load past the L1 cache may run beside atomics, and sees some value that they have stored.
template <class T> T __ldcg(T* address) { return atomicOr(address, 0); }
EMULATOR_ATOMIC(atomicCAS, old == match ? value : old, decltype(T()) match, decltype(T()) value)
#undef EMULATOR_ATOMIC
