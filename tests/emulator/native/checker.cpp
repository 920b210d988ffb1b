// Checks each load and store for bounds, races and reads of unwritten shared memory.
//
// A clock ticks at every launch, block, barrier and __syncwarp, and each byte that a kernel may
// write remembers who touched it and when. Two accesses race if one writes and nothing orders them,
// whichever ran first, so a race is found even when the result happens to be right. The clock never
// restarts, so old records expire without being cleared.
#include <link.h>
#include <stdio.h>

#include <algorithm>
#include <vector>

#include "runtime.h"

// Kernels must give their dynamic shared memory this name.
alignas(16) thread_local unsigned char smem[emulator::MAX_DYNAMIC_SHARED];

namespace emulator {

const void* fault_site;

namespace {

struct Access {
  Word time : 53;
  Word thread : 10;
  Word is_atomic : 1;
};

// The second read is one that the first does not precede, so that a reader who goes on to write
// still meets somebody else's read.
struct History {
  Access write, reads[2];
};

constexpr int SHARED = -1;

struct Region {
  Span memory;
  int argument;  // its position, or SHARED
  bool is_const;
  Size first_history;
};

std::vector<Region> regions;
std::vector<History> histories;
Span kernel_image, static_shared, dynamic_shared_capacity;
Size dynamic_shared_bytes;

Word now, launch_start, block_start, last_barrier;
// lane_synced[thread][lane]: what that lane of its warp did before this time precedes the thread.
Word lane_synced[MAX_THREADS][WARP_SIZE];

// Finds the library that holds `code`. Its thread-local segment is the static shared memory.
int locate_kernel(dl_phdr_info* library, size_t, void* code) {
  Span image{library->dlpi_addr, 0};
  Size thread_local_bytes = 0;
  bool holds_code = false;
  for (int index = 0; index < library->dlpi_phnum; ++index) {
    const auto& segment = library->dlpi_phdr[index];
    if (segment.p_type == PT_TLS) thread_local_bytes = segment.p_memsz;
    if (segment.p_type != PT_LOAD) continue;
    image.size = std::max<Size>(image.size, segment.p_vaddr + segment.p_memsz);
    holds_code |= Span{image.start + segment.p_vaddr, segment.p_memsz}.holds(uintptr_t(code), 1);
  }
  if (!holds_code) return 0;
  kernel_image = image;
  static_shared = {uintptr_t(library->dlpi_tls_data), thread_local_bytes};
  return 1;
}

// Overlapping arguments become one region, or a race through two names would go unseen.
void add_array(const ArrayArgument& array) {
  Region added{array.memory, int(array.position), bool(array.is_const), 0};
  for (auto other = regions.begin(); other != regions.end();) {
    if (other->memory.end() <= added.memory.start || added.memory.end() <= other->memory.start) {
      ++other;
      continue;
    }
    const uintptr_t start = std::min(added.memory.start, other->memory.start);
    const uintptr_t end = std::max(added.memory.end(), other->memory.end());
    added = {{start, end - start}, other->argument, added.is_const && other->is_const, 0};
    other = regions.erase(other);
  }
  regions.push_back(added);
}

bool precedes_running_thread(Access earlier) {
  if (earlier.time < block_start) return earlier.time < launch_start;
  if (earlier.thread == running_thread || earlier.time < last_barrier) return true;
  return earlier.thread / WARP_SIZE == running_thread / WARP_SIZE &&
         earlier.time < lane_synced[running_thread][earlier.thread % WARP_SIZE];
}

bool conflicts(Access earlier, Access current) {
  return !precedes_running_thread(earlier) && !(earlier.is_atomic && current.is_atomic);
}

[[noreturn]] void fail_race(const Region& region, Size offset, const char* action,
                            const char* earlier_action, Access earlier) {
  char place[32] = "shared memory", rival[32] = "another block";
  if (region.argument != SHARED) snprintf(place, sizeof place, "argument %d", region.argument);
  if (earlier.time >= block_start) snprintf(rival, sizeof rival, "thread %d", int(earlier.thread));
  fail("race on %s, byte %zu: %s after a %s by %s", place, offset, action, earlier_action, rival);
}

[[noreturn]] void fail_bounds(uintptr_t address, Size size, const char* action) {
  constexpr Size NEARBY = 1 << 16;
  if (dynamic_shared_capacity.holds(address, 1))
    fail("%s beyond the %zu bytes of dynamic shared memory", action, dynamic_shared_bytes);
  if (address + NEARBY < 2 * NEARBY) fail("%s through a null pointer", action);

  const Region* nearest = nullptr;
  Size least = NEARBY;
  for (const Region& region : regions) {
    const Span& memory = region.memory;
    const Size distance =
        address < memory.start ? memory.start - address : address + size - memory.end();
    if (region.argument != SHARED && distance < least) nearest = &region, least = distance;
  }
  if (!nearest) fail("out-of-bounds %s of %zu bytes", action, size);
  fail("out-of-bounds %s of %zu bytes, at byte %ld of the %zu in argument %d", action, size,
       long(address - nearest->memory.start), nearest->memory.size, nearest->argument);
}

void record(const Region& region, Size first_byte, Size size, bool writes, bool is_atomic) {
  const Access current{now, Word(running_thread), is_atomic};
  for (Size offset = first_byte; offset < first_byte + size; ++offset) {
    History& history = histories[region.first_history + offset];
    if (region.argument == SHARED && history.write.time < block_start) {
      // Each block has shared memory of its own, and an atomic update reads it too.
      if (!writes || is_atomic) fail("read of unwritten shared memory, byte %zu", offset);
      history = {};
    }
    if (conflicts(history.write, current))
      fail_race(region, offset, writes ? "write" : "read", "write", history.write);
    if (writes) {
      for (Access read : history.reads)
        if (conflicts(read, current)) fail_race(region, offset, "write", "read", read);
      history.write = current;
    } else {
      history.reads[precedes_running_thread(history.reads[0]) ? 0 : 1] = current;
    }
  }
}

}  // namespace

Size begin_launch(const Launch& launch, const ArrayArgument* arrays) {
  launch_start = ++now;
  fault_site = nullptr;
  launch.touch_shared();
  dl_iterate_phdr(locate_kernel, reinterpret_cast<void*>(launch.run_thread));
  dynamic_shared_capacity = {uintptr_t(smem), sizeof smem};
  dynamic_shared_bytes = launch.dynamic_shared_bytes;

  regions.clear();
  for (Size index = 0; index < launch.array_count; ++index) add_array(arrays[index]);
  regions.push_back({static_shared, SHARED, false, 0});
  regions.push_back({{uintptr_t(smem), dynamic_shared_bytes}, SHARED, false, 0});
  Size history_count = 0;
  for (Region& region : regions) {
    region.first_history = history_count;
    if (!region.is_const) history_count += region.memory.size;
  }
  if (history_count > histories.size()) histories = std::vector<History>(history_count);

  // The segment also holds entry.h's one-byte anchor, padded to at most a vector's alignment.
  return (static_shared.size - 1) / 16 * 16;
}

void begin_block() { block_start = ++now; }

void order_block() { last_barrier = ++now; }

void order_lanes(int first_thread, unsigned mask) {
  ++now;
  // The lanes also inherit whatever any of them had already synchronised with.
  Word merged[WARP_SIZE];
  for (int other = 0; other < WARP_SIZE; ++other) {
    merged[other] = mask >> other & 1 ? now : 0;
    for (int lane = 0; lane < WARP_SIZE && merged[other] != now; ++lane)
      if (mask >> lane & 1)
        merged[other] = std::max(merged[other], lane_synced[first_thread + lane][other]);
  }
  for (int lane = 0; lane < WARP_SIZE; ++lane)
    if (mask >> lane & 1) std::copy_n(merged, WARP_SIZE, lane_synced[first_thread + lane]);
}

void check_access(const void* pointer, Size size, AccessKind kind) {
  const uintptr_t address = uintptr_t(pointer);
  if (running_stack.holds(address, size)) return;
  const bool writes = kind != AccessKind::read, is_atomic = kind == AccessKind::atomic;
  for (const Region& region : regions) {
    if (!region.memory.holds(address, size)) continue;
    if (!region.is_const) record(region, address - region.memory.start, size, writes, is_atomic);
    else if (writes) fail("write to argument %d, which is const", region.argument);
    return;
  }
  // The image holds literals and __constant__ and __device__ variables.
  if (!kernel_image.holds(address, size)) fail_bounds(address, size, writes ? "write" : "read");
}

uintptr_t fault_offset() { return fault_site ? uintptr_t(fault_site) - kernel_image.start : 0; }

}  // namespace emulator
