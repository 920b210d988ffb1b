// What the parts of the runtime share: scheduler.cpp, checker.cpp and hooks.cpp.
#pragma once
#include <stdint.h>

#include "interface.h"

namespace emulator {

constexpr int MAX_THREADS = 1024;
constexpr Size MAX_DYNAMIC_SHARED = 64 << 10;

struct Span {
  uintptr_t start;
  Size size;

  uintptr_t end() const { return start + size; }
  bool holds(uintptr_t address, Size bytes) const {
    return address - start < size && bytes <= end() - address;
  }
};

// ArrayArgument and Launch are packed by kernel.py.
struct ArrayArgument {
  Span memory;
  Size position;
  Size is_const;
};

struct Launch {
  void (*run_thread)(const char* arguments);
  void* (*touch_shared)();
  Size dynamic_shared_bytes;
  Size shared_limit;
  Size array_count;
  Word seed;
  uint3 grid, block;
};

// Scheduler

extern int running_thread;
extern Span running_stack;

// Ends the launch with a message. Only a running thread may call it.
[[noreturn]] void fail(const char* format, ...) __attribute__((format(printf, 1, 2)));

// Checker

enum class AccessKind { read, write, atomic };

// Where in the kernel's library the latest check was asked for, so that a fault can name its line.
extern const void* fault_site;

// Returns the bytes of static shared memory that the kernel declares.
Size begin_launch(const Launch& launch, const ArrayArgument* arrays);
void begin_block();
void order_block();
void order_lanes(int first_thread, unsigned mask);
void check_access(const void* address, Size size, AccessKind kind);
uintptr_t fault_offset();

}  // namespace emulator
