// Included after the .cu text. Exports the kernel that EMULATOR_KERNEL names, and its signature.
#pragma once
#include "interface.h"

namespace emulator {

// A parameter's type, or for a pointer its target's, as NumPy's kind and item size.
struct Parameter {
  char kind;
  bool is_pointer;
  bool is_const;
  unsigned size;
};

template <class T>
constexpr char kind_of() {
  if constexpr (__is_class(T) || __is_union(T)) return 'V';
  else if constexpr (__is_enum(T)) return kind_of<__underlying_type(T)>();
  else if constexpr (__is_same(T, bool)) return 'b';
  else if constexpr (__is_same(T, float) || __is_same(T, double)) return 'f';
  else return T(-1) < T(0) ? 'i' : 'u';
}

template <class T> constexpr Parameter describe{kind_of<T>(), false, false, sizeof(T)};
template <class T> constexpr Parameter describe<T*>{kind_of<T>(), true, false, sizeof(T)};
template <class T> constexpr Parameter describe<const T*>{kind_of<T>(), true, true, sizeof(T)};
template <> constexpr Parameter describe<void*>{'V', true, false, 0};
template <> constexpr Parameter describe<const void*>{'V', true, true, 0};

template <class... Types>
const Parameter* signature(void (*)(Types...)) {
  static constexpr Parameter parameters[] = {describe<Types>..., Parameter{}};
  return parameters;
}

// The packed arguments are no device memory, so reading them is kept from the checker.
template <class T>
__attribute__((no_sanitize_thread)) T unpack(const char*& cursor) {
  T value;
  __builtin_memcpy(&value, cursor, sizeof value);
  cursor += sizeof value;
  return value;
}

template <class... Types>
__attribute__((no_sanitize_thread)) void call(void (*kernel)(Types...), const char* cursor) {
  // Braces evaluate left to right, which a function call need not.
  struct InOrder {
    __attribute__((no_sanitize_thread)) InOrder(void (*kernel)(Types...), Types... arguments) {
      kernel(arguments...);
    }
  };
  InOrder{kernel, unpack<Types>(cursor)...};
}

}  // namespace emulator

extern "C" {

// The list ends with a kind of zero.
const emulator::Parameter* emulator_signature() { return emulator::signature(EMULATOR_KERNEL); }

__attribute__((no_sanitize_thread)) void emulator_run_thread(const char* arguments) {
  emulator::call(EMULATOR_KERNEL, arguments);
}

// Thread-local storage is allocated on first use, so the runtime calls this before looking for it.
void* emulator_touch_shared() {
  static thread_local char anchor;
  return &anchor;
}
}
