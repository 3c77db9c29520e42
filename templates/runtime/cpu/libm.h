// The C library's transcendental functions, on vectors.
#pragma once

#include "opgen/runtime/cpu/primitives.h"

#if defined(__x86_64__) && defined(__GLIBC__) && \
    (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 35)
#define OPGEN_LIBMVEC 1
#endif

namespace opgen::cpu {

// glibc's vector functions, under the names that the vector ABI gives them.
// Without them, each lane takes a call to the scalar function.
#if defined(OPGEN_LIBMVEC)
#define OPGEN_UNARY(R, N, prefix, name, suffix)                            \
  extern "C" __attribute__((const)) Raw<R, N> prefix##N##v_##name##suffix( \
      Raw<R, N>);                                                          \
  OPGEN_INLINE Vec<R, N> Library_##name(Vec<R, N> x) {                     \
    return {prefix##N##v_##name##suffix(x.v)};                             \
  }
#define OPGEN_BINARY(R, N, prefix, name, suffix)                            \
  extern "C" __attribute__((const)) Raw<R, N> prefix##N##vv_##name##suffix( \
      Raw<R, N>, Raw<R, N>);                                                \
  OPGEN_INLINE Vec<R, N> Library_##name(Vec<R, N> x, Vec<R, N> y) {         \
    return {prefix##N##vv_##name##suffix(x.v, y.v)};                        \
  }
#if defined(OPGEN_AVX512)
#define OPGEN_WIDTHS(KIND, name)   \
  KIND(float, 16, _ZGVeN, name, f) \
  KIND(float, 8, _ZGVdN, name, f) KIND(double, 8, _ZGVeN, name, )
#elif defined(__AVX2__)
#define OPGEN_WIDTHS(KIND, name)  \
  KIND(float, 8, _ZGVdN, name, f) \
  KIND(float, 4, _ZGVbN, name, f) KIND(double, 4, _ZGVdN, name, )
#else
#define OPGEN_WIDTHS(KIND, name) \
  KIND(float, 4, _ZGVbN, name, f) KIND(double, 2, _ZGVbN, name, )
#endif
#else
#define OPGEN_WIDTHS(KIND, name)
#endif

#define OPGEN_LIBRARY(KIND, name)                                              \
  template <typename R, int N, typename... More>                               \
  __attribute__((noinline)) Vec<R, N> Library_##name(Vec<R, N> x, More... y) { \
    return EachLane([](auto... a) { return std::name(a...); }, x, y...);       \
  }                                                                            \
  OPGEN_WIDTHS(KIND, name)
OPGEN_LIBRARY(OPGEN_UNARY, exp)
OPGEN_LIBRARY(OPGEN_UNARY, expm1)
OPGEN_LIBRARY(OPGEN_UNARY, log)
OPGEN_LIBRARY(OPGEN_UNARY, log1p)
OPGEN_LIBRARY(OPGEN_UNARY, tanh)
OPGEN_LIBRARY(OPGEN_UNARY, erf)
OPGEN_LIBRARY(OPGEN_UNARY, sin)
OPGEN_LIBRARY(OPGEN_UNARY, cos)
OPGEN_LIBRARY(OPGEN_BINARY, pow)

#undef OPGEN_LIBRARY
#undef OPGEN_WIDTHS
#undef OPGEN_BINARY
#undef OPGEN_UNARY

}  // namespace opgen::cpu
