// The elementwise primitives on vectors, apart from those of math.h.
#pragma once

#include "opgen/runtime/cpu/vector.h"

namespace opgen::cpu {

template <typename R>
constexpr bool kIsFloat = std::is_floating_point_v<R>;

// Integers wrap around.
template <typename R, int N>
OPGEN_INLINE auto Wrapping(Vec<R, N> x) {
  if constexpr (kIsFloat<R>) {
    return x.v;
  } else {
    return Raw<std::make_unsigned_t<typename Vec<R, N>::Lane>, N>(x.v);
  }
}

template <typename R, int N>
OPGEN_INLINE auto AsBits(Vec<R, N> x) {
  return Raw<std::conditional_t<sizeof(x.v[0]) == 8, int64_t, int32_t>, N>(x.v);
}

#define OPGEN_OPERATOR(sign, operand)                              \
  template <typename R, int N>                                     \
  OPGEN_INLINE Vec<R, N> operator sign(Vec<R, N> a, Vec<R, N> b) { \
    return {decltype(a.v)(operand(a) sign operand(b))};            \
  }
OPGEN_OPERATOR(+, Wrapping)
OPGEN_OPERATOR(-, Wrapping)
OPGEN_OPERATOR(*, Wrapping)
OPGEN_OPERATOR(/, Wrapping)
OPGEN_OPERATOR(&, AsBits)
OPGEN_OPERATOR(|, AsBits)
OPGEN_OPERATOR(^, AsBits)
#undef OPGEN_OPERATOR

// A true lane is -1, so bools compare the other way round.
#define OPGEN_COMPARISON(sign)                                             \
  template <typename R, int N>                                             \
  OPGEN_INLINE Vec<bool, N> operator sign(Vec<R, N> a, Vec<R, N> b) {      \
    return Mask<N>(std::is_same_v<R, bool> ? b.v sign a.v : a.v sign b.v); \
  }
OPGEN_COMPARISON(==)
OPGEN_COMPARISON(!=)
OPGEN_COMPARISON(<)
OPGEN_COMPARISON(<=)
OPGEN_COMPARISON(>)
OPGEN_COMPARISON(>=)
#undef OPGEN_COMPARISON

template <typename R, int N>
OPGEN_INLINE Vec<R, N> operator-(Vec<R, N> x) {
  return {decltype(x.v)(-Wrapping(x))};
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> operator~(Vec<R, N> x) {
  return {decltype(x.v)(~AsBits(x))};
}

template <typename R, int N>
OPGEN_INLINE Vec<bool, N> IsNan(Vec<R, N> x) {
  return x != x;
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Abs(Vec<R, N> x) {
  if constexpr (kIsFloat<R>) {
    return x & ~Splat<N>(R(-0.0));
  } else {
    return {x.v < 0 ? (-x).v : x.v};
  }
}

template <typename R, int N>
OPGEN_INLINE Vec<bool, N> IsInf(Vec<R, N> x) {
  if constexpr (kIsFloat<R>) return Abs(x) == Splat<N>(R(kInfinity));
  return Splat<N>(false);
}

// The larger or the smaller, and NaN where either operand is. The test is on
// `b`, which is most often a bound that a loop need test only once.
template <bool kLarger, typename R, int N>
OPGEN_INLINE Vec<R, N> Extreme(Vec<R, N> a, Vec<R, N> b) {
#if defined(OPGEN_AVX512)
  if constexpr (std::is_same_v<R, float> && N == 16) {
    const __mmask16 numbers = _mm512_cmp_ps_mask(b.v, b.v, _CMP_ORD_Q);
    return {kLarger ? _mm512_mask_max_ps(b.v, numbers, b.v, a.v)
                    : _mm512_mask_min_ps(b.v, numbers, b.v, a.v)};
  }
  if constexpr (std::is_same_v<R, double>) {
    const __mmask8 numbers = _mm512_cmp_pd_mask(b.v, b.v, _CMP_ORD_Q);
    return {kLarger ? _mm512_mask_max_pd(b.v, numbers, b.v, a.v)
                    : _mm512_mask_min_pd(b.v, numbers, b.v, a.v)};
  }
#endif
  if constexpr (std::is_same_v<R, bool>) return kLarger ? a | b : a & b;
  return {b.v != b.v ? b.v : (kLarger ? b.v > a.v : b.v < a.v) ? b.v : a.v};
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Maximum(Vec<R, N> a, Vec<R, N> b) {
  return Extreme<true>(a, b);
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Minimum(Vec<R, N> a, Vec<R, N> b) {
  return Extreme<false>(a, b);
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Clip(Vec<R, N> x, Vec<R, N> low, Vec<R, N> high) {
  return Minimum(Maximum(x, low), high);
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Sign(Vec<R, N> x) {
  return {x.v > 0 ? R(1) : x.v < 0 ? R(-1) : x.v};
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> GatedMultiply(Vec<R, N> gradient, Vec<R, N> factor) {
  return {gradient.v != 0 ? (gradient * factor).v : 0};
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> GatedDivide(Vec<R, N> gradient, Vec<R, N> divisor) {
  return {gradient.v != 0 ? (gradient / divisor).v : 0};
}

// Applies a scalar function to each lane.
template <typename R, int N, typename Function, typename... More>
OPGEN_INLINE Vec<R, N> EachLane(Function function, Vec<R, N> x, More... more) {
  for (int i = 0; i < N; ++i) x.v[i] = function(x.v[i], more.v[i]...);
  return x;
}

// Returns from the caller if the processor has an instruction for this vector.
#if defined(OPGEN_AVX512)
#define OPGEN_TRY_512(name, ...)                     \
  if constexpr (sizeof(x) == 64 && sizeof(R) == 4)   \
    return {_mm512_##name##_ps(x.v, ##__VA_ARGS__)}; \
  if constexpr (sizeof(x) == 64 && sizeof(R) == 8)   \
    return {_mm512_##name##_pd(x.v, ##__VA_ARGS__)};
#else
#define OPGEN_TRY_512(...)
#endif
#if defined(__AVX2__)
#define OPGEN_TRY_256(name, ...)                     \
  if constexpr (sizeof(x) == 32 && sizeof(R) == 4)   \
    return {_mm256_##name##_ps(x.v, ##__VA_ARGS__)}; \
  if constexpr (sizeof(x) == 32 && sizeof(R) == 8)   \
    return {_mm256_##name##_pd(x.v, ##__VA_ARGS__)};
#else
#define OPGEN_TRY_256(...)
#endif

#define OPGEN_ROUNDING(Name, function, mode)                    \
  template <typename R, int N>                                  \
  OPGEN_INLINE Vec<R, N> Name(Vec<R, N> x) {                    \
    if constexpr (kIsFloat<R>) {                                \
      OPGEN_TRY_512(roundscale, mode | _MM_FROUND_NO_EXC)       \
      OPGEN_TRY_256(round, mode | _MM_FROUND_NO_EXC)            \
      return EachLane([](R a) { return std::function(a); }, x); \
    }                                                           \
    return x;                                                   \
  }
OPGEN_ROUNDING(Floor, floor, _MM_FROUND_TO_NEG_INF)
OPGEN_ROUNDING(Ceil, ceil, _MM_FROUND_TO_POS_INF)
OPGEN_ROUNDING(Round, nearbyint, _MM_FROUND_TO_NEAREST_INT)
#undef OPGEN_ROUNDING

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Sqrt(Vec<R, N> x) {
  OPGEN_TRY_512(sqrt)
  OPGEN_TRY_256(sqrt)
  return EachLane([](R a) { return std::sqrt(a); }, x);
}
#undef OPGEN_TRY_512
#undef OPGEN_TRY_256

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Rsqrt(Vec<R, N> x) {
  return Splat<N>(R(1)) / Sqrt(x);
}

// As in Python, a remainder has the divisor's sign. Dividing an int by 0 gives
// 0.
template <typename R, int N>
__attribute__((noinline)) Vec<R, N> Remainder(Vec<R, N> x, Vec<R, N> y) {
  return EachLane(
      [](R a, R b) {
        return R(kIsFloat<R> && b == 0 ? a * b / b : Modulo(a, b));
      },
      x,
      y);
}

template <typename R, int N>
__attribute__((noinline)) Vec<R, N> FloorDivide(Vec<R, N> x, Vec<R, N> y) {
  return EachLane(
      [](R a, R b) -> R {
        if constexpr (kIsFloat<R>) {
          if (b == 0) return a / b;
          if (std::isinf(b) && std::isfinite(a))
            return a != 0 && (a < 0) != (b < 0) ? -1 : 0;
        }
        return Quotient(a, b);
      },
      x,
      y);
}

}  // namespace opgen::cpu
