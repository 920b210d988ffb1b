// Runs a launch: one block at a time, its threads as fibers, both in shuffled order.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <utility>
#include <vector>

#include "fiber.h"
#include "runtime.h"

extern "C" {
uint3 threadIdx, blockIdx, blockDim, gridDim;
}

namespace emulator {

int running_thread;
Span running_stack;

namespace {

constexpr Size STACK_BYTES = 256 << 10;

struct Thread {
  Fiber fiber;
  char* stack;
  uint3 index;
  // The warp operation that it waits in.
  WarpOperation operation;
  unsigned mask;
  int source_lane;
  Word offered;
  // What the barrier or warp operation returns when the thread resumes.
  Word received;
};

struct Block {
  int finished;
  int at_barrier, barrier_line, barrier_votes;
  int last_wait_line;
  unsigned waiting_lanes[MAX_THREADS / WARP_SIZE];
};

Fiber scheduler;
Thread threads[MAX_THREADS];
int thread_count;
std::vector<int> ready;
Block block;
void (*run_thread)(const char*);
const char* arguments;
Word random_state;
char error[512];

// Flushes subnormal numbers to zero while it lives, as CuPy's -ftz=true does.
class FlushToZero {
#ifdef __x86_64__
  static constexpr unsigned FLUSH_RESULTS = 0x8000, FLUSH_OPERANDS = 0x40;
  const unsigned saved = __builtin_ia32_stmxcsr();

 public:
  FlushToZero() { __builtin_ia32_ldmxcsr(saved | FLUSH_RESULTS | FLUSH_OPERANDS); }
  ~FlushToZero() { __builtin_ia32_ldmxcsr(saved); }
#endif
};

// A linear congruential generator, whose high bits are random enough for a schedule.
Size random_below(Size bound) {
  random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
  return (random_state >> 32) * bound >> 32;
}

template <class T>
T take_random(std::vector<T>& items) {
  std::swap(items[random_below(items.size())], items.back());
  const T item = items.back();
  items.pop_back();
  return item;
}

uint3 unflatten(Size index, uint3 shape) {
  return {unsigned(index % shape.x), unsigned(index / shape.x % shape.y),
          unsigned(index / shape.x / shape.y)};
}

// The page below the stack is unmapped, so an overflow cannot spoil another thread.
char* allocate_stack() {
  const Size guard = sysconf(_SC_PAGESIZE);
  void* memory = mmap(nullptr, guard + STACK_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  mprotect(memory, guard, PROT_NONE);
  return static_cast<char*>(memory) + guard;
}

Word suspend() {
  Thread& self = threads[running_thread];
  switch_fiber(&self.fiber, &scheduler);
  return self.received;
}

void resume_later(int thread, Word received) {
  threads[thread].received = received;
  ready.push_back(thread);
}

void thread_main() {
  run_thread(arguments);
  ++block.finished;
  suspend();
}

bool has_lane(unsigned mask, int lane) { return unsigned(lane) < WARP_SIZE && mask >> lane & 1; }

// Called by the last lane of `mask` to arrive.
void complete_warp_operation(int first_thread, WarpOperation operation, unsigned mask, int line) {
  const Thread* lanes = threads + first_thread;
  unsigned ballot = 0;
  for (int lane = 0; lane < WARP_SIZE; ++lane) {
    if (!has_lane(mask, lane)) continue;
    if (lanes[lane].operation != operation || lanes[lane].mask != mask)
      fail("lanes disagree on the warp operation or its mask at line %d", line);
    if (operation == WarpOperation::shuffle && !has_lane(mask, lanes[lane].source_lane))
      fail("shuffle from lane %d, outside the mask, at line %d", lanes[lane].source_lane, line);
    ballot |= unsigned(lanes[lane].offered & 1) << lane;
  }
  // Shuffles and votes do not order memory.
  if (operation == WarpOperation::sync) order_lanes(first_thread, mask);
  for (int lane = 0; lane < WARP_SIZE; ++lane) {
    if (!has_lane(mask, lane)) continue;
    const bool shuffles = operation == WarpOperation::shuffle;
    resume_later(first_thread + lane, shuffles ? lanes[lanes[lane].source_lane].offered : ballot);
  }
}

void run_block() {
  block = {};
  begin_block();
  ready.clear();
  for (int thread = 0; thread < thread_count; ++thread) {
    // Stacks of equal size would all start in the same set of the processor's cache.
    const Size size = STACK_BYTES - thread % 61 * 64;
    prepare_fiber(threads[thread].fiber, threads[thread].stack, size, thread_main);
    ready.push_back(thread);
  }
  while (!ready.empty() && !error[0]) {
    running_thread = take_random(ready);
    Thread& thread = threads[running_thread];
    threadIdx = thread.index;
    running_stack = {uintptr_t(thread.stack), STACK_BYTES};
    switch_fiber(&scheduler, &thread.fiber);
  }
  if (!error[0] && block.finished < thread_count) {
    fault_site = nullptr;
    snprintf(error, sizeof error,
             "block (%u, %u, %u): %d of %d threads wait for threads that never arrive, at line %d",
             blockIdx.x, blockIdx.y, blockIdx.z, thread_count - block.finished, thread_count,
             block.last_wait_line);
  }
}

}  // namespace

void fail(const char* format, ...) {
  const int used = snprintf(error, sizeof error, "block (%u, %u, %u), thread %d: ", blockIdx.x,
                            blockIdx.y, blockIdx.z, running_thread);
  va_list values;
  va_start(values, format);
  vsnprintf(error + used, sizeof error - used, format, values);
  va_end(values);
  suspend();
  abort();  // a failed thread is never resumed
}

int current_lane() { return running_thread % WARP_SIZE; }

int block_barrier(bool vote, int line) {
  fault_site = nullptr;
  block.last_wait_line = line;
  if (block.at_barrier++ == 0) {
    block.barrier_line = line;
    block.barrier_votes = 0;
  }
  if (line != block.barrier_line)
    fail("divergent barriers at lines %d and %d", block.barrier_line, line);
  block.barrier_votes += vote;
  if (block.at_barrier == thread_count) {
    block.at_barrier = 0;
    order_block();
    for (int thread = 0; thread < thread_count; ++thread) resume_later(thread, block.barrier_votes);
  }
  return suspend();
}

Word warp_exchange(WarpOperation operation, unsigned mask, Word value, int source_lane, int line) {
  fault_site = nullptr;
  block.last_wait_line = line;
  const int lane = current_lane(), first_thread = running_thread - lane;
  if (!has_lane(mask, lane)) fail("lane %d is not in its own mask at line %d", lane, line);
  // A block's last warp may be short, and nobody waits for lanes that do not exist.
  if (thread_count - first_thread < WARP_SIZE) mask &= (1u << (thread_count - first_thread)) - 1;

  Thread& self = threads[running_thread];
  self.operation = operation;
  self.mask = mask;
  self.source_lane = source_lane;
  self.offered = value;
  unsigned& waiting = block.waiting_lanes[running_thread / WARP_SIZE];
  waiting |= 1u << lane;
  if ((waiting & mask) == mask) {
    complete_warp_operation(first_thread, operation, mask, line);
    waiting &= ~mask;
  }
  return suspend();
}

// Returns null, or what went wrong. Not reentrant.
extern "C" const char* emulator_launch(const Launch* launch, const ArrayArgument* arrays,
                                       const char* packed_arguments) {
  run_thread = launch->run_thread;
  arguments = packed_arguments;
  random_state = launch->seed;
  gridDim = launch->grid;
  blockDim = launch->block;
  thread_count = blockDim.x * blockDim.y * blockDim.z;
  error[0] = 0;

  const Size shared_bytes = begin_launch(*launch, arrays) + launch->dynamic_shared_bytes;
  if (shared_bytes > launch->shared_limit) {
    snprintf(error, sizeof error, "%zu bytes of shared memory exceed the limit of %zu",
             shared_bytes, launch->shared_limit);
    return error;
  }
  for (int thread = 0; thread < thread_count; ++thread) {
    threads[thread].index = unflatten(thread, blockDim);
    if (!threads[thread].stack) threads[thread].stack = allocate_stack();
    if (!threads[thread].stack) return "no memory is left for the threads' stacks";
  }

  std::vector<Size> blocks(Size(gridDim.x) * gridDim.y * gridDim.z);
  for (Size index = 0; index < blocks.size(); ++index) blocks[index] = index;
  [[maybe_unused]] const FlushToZero flush_to_zero{};
  while (!blocks.empty() && !error[0]) {
    blockIdx = unflatten(take_random(blocks), gridDim);
    run_block();
  }
  return error[0] ? error : nullptr;
}

extern "C" uintptr_t emulator_fault_offset() { return fault_offset(); }

}  // namespace emulator
