// Fibers: stacks that take turns on one thread of the operating system.
#pragma once
#include <stddef.h>

#if defined(__x86_64__) && !defined(EMULATOR_PORTABLE_FIBERS)

struct Fiber {
  void** stack_pointer;
};

// Saves only what a callee must. swapcontext also saves the signal mask, at a system call a switch.
extern "C" void switch_fiber(Fiber* from, Fiber* to);
asm(R"(
  .pushsection .text
  .globl switch_fiber
  .hidden switch_fiber
switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov (%rsi), %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
  .popsection
)");

// `entry` must never return.
inline void prepare_fiber(Fiber& fiber, char* stack, size_t size, void (*entry)()) {
  constexpr int SAVED_REGISTERS = 6;
  void** top = reinterpret_cast<void**>(stack + size);
  *--top = nullptr;  // stands for a return address, which aligns the stack as a call would
  *--top = reinterpret_cast<void*>(entry);
  fiber.stack_pointer = top - SAVED_REGISTERS;
}

#else
#include <ucontext.h>

using Fiber = ucontext_t;

inline void switch_fiber(Fiber* from, Fiber* to) { swapcontext(from, to); }

inline void prepare_fiber(Fiber& fiber, char* stack, size_t size, void (*entry)()) {
  getcontext(&fiber);
  fiber.uc_stack.ss_sp = stack;
  fiber.uc_stack.ss_size = size;
  fiber.uc_link = nullptr;
  makecontext(&fiber, entry, 0);
}

#endif
