// Kernels are compiled with GCC's sanitizers but linked with these functions in place of their
// libraries. That is how every load and store reaches the checker.
#include "runtime.h"

using namespace emulator;

// One byte back from the return address is still inside the calling line.
#define NOTE_CALLER() (fault_site = static_cast<char*>(__builtin_return_address(0)) - 1)

namespace {

void check_aligned(const void* address, Size size, AccessKind kind) {
  if (uintptr_t(address) % size) fail("misaligned access to %zu bytes", size);
  check_access(address, size, kind);
}

}  // namespace

void emulator::check_atomic(void* address, Size size) {
  NOTE_CALLER();
  check_aligned(address, size, AccessKind::atomic);
}

extern "C" {

void __tsan_init() {}

#define ACCESS_HOOK(name, size, kind)                \
  void __tsan_##name##size(void* address) {          \
    NOTE_CALLER();                                   \
    check_aligned(address, size, AccessKind::kind);  \
  }
#define ACCESS_HOOKS(size)                           \
  ACCESS_HOOK(read, size, read)                      \
  ACCESS_HOOK(write, size, write)
ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)

void __tsan_read_range(void* address, Size size) {
  NOTE_CALLER();
  check_access(address, size, AccessKind::read);
}

void __tsan_write_range(void* address, Size size) {
  NOTE_CALLER();
  check_access(address, size, AccessKind::write);
}

// Undefined behaviour that would crash the interpreter, or give other results than on a GPU.
#define FAULT_HOOK(name, message)           \
  void __ubsan_handle_##name##_abort() {    \
    NOTE_CALLER();                          \
    fail(message);                          \
  }
FAULT_HOOK(type_mismatch_v1, "misaligned access")
FAULT_HOOK(out_of_bounds, "out-of-bounds index into a fixed-size array")
FAULT_HOOK(divrem_overflow, "integer division by zero")
FAULT_HOOK(shift_out_of_bounds, "shift by a negative count, or by the type's width or more")
FAULT_HOOK(float_cast_overflow, "cast of a float to an integer type that cannot hold it")
}
