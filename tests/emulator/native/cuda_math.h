// CUDA's arithmetic built-ins. The fast approximations are as accurate here as the C library,
// unless EMULATOR_CARD_ARITHMETIC is defined.
#pragma once
#include "interface.h"

// Each declares the C library's pair, such as exp and expf, and C++'s overload for float.
#define EMULATOR_UNARY(name)                                            \
  extern "C" double name(double) noexcept;                              \
  extern "C" float name##f(float) noexcept;                             \
  inline float name(float x) { return name##f(x); }
#define EMULATOR_BINARY(name)                                           \
  extern "C" double name(double, double) noexcept;                      \
  extern "C" float name##f(float, float) noexcept;                      \
  inline float name(float x, float y) { return name##f(x, y); }
EMULATOR_UNARY(ceil)
EMULATOR_UNARY(cos)
EMULATOR_UNARY(exp)
EMULATOR_UNARY(exp2)
EMULATOR_UNARY(expm1)
EMULATOR_UNARY(fabs)
EMULATOR_UNARY(floor)
EMULATOR_UNARY(log)
EMULATOR_UNARY(log1p)
EMULATOR_UNARY(log2)
EMULATOR_UNARY(rint)
EMULATOR_UNARY(round)
EMULATOR_UNARY(sin)
EMULATOR_UNARY(sqrt)
EMULATOR_UNARY(tanh)
EMULATOR_UNARY(trunc)
EMULATOR_BINARY(copysign)
EMULATOR_BINARY(fmax)
EMULATOR_BINARY(fmin)
EMULATOR_BINARY(pow)
#undef EMULATOR_UNARY
#undef EMULATOR_BINARY
extern "C" double fma(double, double, double) noexcept;
extern "C" float fmaf(float, float, float) noexcept;

template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> bool signbit(T x) { return __builtin_signbit(x); }

inline int abs(int x) { return x < 0 ? -x : x; }
inline long abs(long x) { return x < 0 ? -x : x; }
inline long long abs(long long x) { return x < 0 ? -x : x; }
inline float abs(float x) { return fabsf(x); }
inline double abs(double x) { return fabs(x); }

// Like fmin and fmax, these prefer a number to a NaN.
template <class A, class B, class Common = decltype(A() + B())>
Common min(A a, B b) {
  return Common(b) < Common(a) || a != a ? b : a;
}
template <class A, class B, class Common = decltype(A() + B())>
Common max(A a, B b) {
  return Common(b) > Common(a) || a != a ? b : a;
}

#ifdef EMULATOR_CARD_ARITHMETIC
namespace emulator {

// A fixed number from -1 to 1 for each input, since a card's errors are repeatable.
inline double error_at(float x) {
  unsigned bits;
  __builtin_memcpy(&bits, &x, sizeof bits);
  return int((bits ^ bits >> 15) * 0x9E3779B1u) * 0x1p-31;
}

// A card scales by a float32 constant, and approximates 2^x and log2(x). The errors are as large
// as the CUDA programming guide allows: 2 ulp, and for logarithms near 0 an absolute 2^-22.
inline float card_exp(float x) {
  const float power = x * 1.44269504f;
  return power == 0 ? 1 : exp2(double(power)) * (1 + 0x1.8p-24 * error_at(power));
}
inline float card_log(float x) {
  const double exact = log2(double(x)), size = fmax(0x1p-22, 0x1.8p-24 * fabs(exact));
  return float(x == 1 || !isfinite(exact) ? exact : exact + size * error_at(x)) * 0.693147181f;
}

// The compiler cannot fuse a product that has been through this.
template <class T> T rounded(T x) {
  asm("" : "+g"(x));
  return x;
}

}  // namespace emulator
#define __expf(x) emulator::card_exp(x)
#define __logf(x) emulator::card_log(x)
#else
namespace emulator {
template <class T> T rounded(T x) { return x; }
}  // namespace emulator
#define __expf(x) expf(x)
#define __logf(x) logf(x)
#endif
#define cospif(x) float(cos(3.141592653589793 * (x)))
#define sinpif(x) float(sin(3.141592653589793 * (x)))
#define __log2f(x) log2f(x)
#define __powf(x, y) powf(x, y)
inline float rsqrtf(float x) { return 1.0f / sqrtf(x); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0.0f), 1.0f); }
inline float __fadd_rn(float x, float y) { return emulator::rounded(x) + emulator::rounded(y); }
inline float __fsub_rn(float x, float y) { return emulator::rounded(x) - emulator::rounded(y); }
inline float __fmul_rn(float x, float y) { return emulator::rounded(x * y); }
inline double __dmul_rn(double x, double y) { return emulator::rounded(x * y); }
inline float __fdiv_rn(float x, float y) { return x / y; }
inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline float __frcp_rn(float x) { return 1.0f / x; }

// A GPU multiplies by the reciprocal, which for a huge divisor is flushed to zero.
inline float __fdividef(float x, float y) {
  return fabsf(y) > 0x1p126f ? x * copysignf(0.0f, y) : x / y;
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return emulator::Word(x) * y >> 32; }

// Each of the selector's four low nibbles picks one of the eight bytes of `low` and `high`.
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const emulator::Word bytes = emulator::Word(high) << 32 | low;
  const auto pick = [&](int place) { return bytes >> 8 * (selector >> 4 * place & 7) & 0xff; };
  return pick(0) | pick(1) << 8 | pick(2) << 16 | pick(3) << 24;
}

namespace emulator {

template <class To, class From>
To same_bits(From value) {
  To result{};
  __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}

inline double saturate(double x, double lowest, double highest) {
  return isnan(x) ? 0.0 : fmin(fmax(x, lowest), highest);
}

}  // namespace emulator

inline float __int_as_float(int x) { return emulator::same_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return emulator::same_bits<float>(x); }
inline int __float_as_int(float x) { return emulator::same_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return emulator::same_bits<unsigned>(x); }
inline double __longlong_as_double(long long x) { return emulator::same_bits<double>(x); }
inline long long __double_as_longlong(double x) { return emulator::same_bits<long long>(x); }

inline float __int2float_rn(int x) { return x; }
inline float __uint2float_rn(unsigned x) { return x; }
inline int __float2int_rz(float x) { return emulator::saturate(x, -0x1p31, 0x1p31 - 1); }
inline int __float2int_rn(float x) { return __float2int_rz(rintf(x)); }
inline int __float2int_rd(float x) { return __float2int_rz(floorf(x)); }
inline unsigned __float2uint_rz(float x) { return emulator::saturate(x, 0, 0x1p32 - 1); }
inline unsigned __float2uint_rn(float x) { return __float2uint_rz(rintf(x)); }
