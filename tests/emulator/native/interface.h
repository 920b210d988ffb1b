// What a compiled kernel may ask of the runtime. No system header is included, here or in
// cuda.h: that keeps builds quick, and NVRTC has none either.
#pragma once

struct uint3 {
  unsigned x, y, z;
};

namespace emulator {

using Word = unsigned long long;
using Size = decltype(sizeof 0);

constexpr int WARP_SIZE = 32;

enum class WarpOperation { shuffle, ballot, sync };

// Waits for the whole block, and returns how many of its threads voted true.
int block_barrier(bool vote, int line);

// Waits for the lanes in `mask`, and returns the value of `source_lane` or the lanes' ballot.
Word warp_exchange(WarpOperation operation, unsigned mask, Word value, int source_lane, int line);

int current_lane();

void check_atomic(void* address, Size size);

}  // namespace emulator
