// The elementwise primitives and random draws, on a thread's lanes.
#pragma once

#include "opgen/runtime/gpu/vector.h"
#include "opgen/runtime/philox.h"

namespace opgen::gpu {

// Integers wrap around.
template <typename R>
using Wrapping =
    std::conditional_t<kIsFloat<R> || std::is_same_v<R, bool>, R, Bits<R>>;

// The maximum and the minimum are NaN where either operand is.
template <Combine kOp, typename R>
OPGEN_INLINE R Combined(R a, R b) {
  if constexpr (kOp == Combine::kSum) {
    return Wrapping<R>(a) + Wrapping<R>(b);
  } else if constexpr (kOp == Combine::kProd) {
    return Wrapping<R>(a) * Wrapping<R>(b);
  } else if constexpr (std::is_same_v<R, float>) {
    return Extreme<kOp == Combine::kMax>(a, b);
  } else {
    return (a != a) | (kOp == Combine::kMax ? a > b : a < b) ? a : b;
  }
}

template <typename R>
OPGEN_INLINE R Negated(R a) {
  return -Wrapping<R>(a);
}

template <typename R>
OPGEN_INLINE R Magnitude(R a) {
  if constexpr (kIsFloat<R>) {
    return std::fabs(a);
  } else {
    return a < 0 ? Negated(a) : a;
  }
}

template <typename R>
OPGEN_INLINE R Inverted(R a) {
  if constexpr (std::is_same_v<R, bool>) {
    return !a;
  } else {
    return ~a;
  }
}

// exp(-|a|) cannot overflow, so a tiny result keeps its digits.
OPGEN_INLINE float Logistic(float a) {
  const float small = std::exp(-std::fabs(a));
  return __fdividef(a < 0 ? small : 1, 1 + small);
}

OPGEN_INLINE double Logistic(double a) {
  const double small = std::exp(-std::fabs(a));
  return (a < 0 ? small : 1) / (1 + small);
}

OPGEN_INLINE float InverseRoot(float a) { return rsqrtf(a); }
OPGEN_INLINE double InverseRoot(double a) { return rsqrt(a); }

template <typename R>
OPGEN_OUT_OF_LINE R PowerOf(R a, R b) {
  if constexpr (kIsFloat<R>) {
    return std::pow(a, b);
  } else {
    if (b < 0 && a != 1 && a != -1) return 0;
    Bits<R> power = 1, base = a;
    for (Bits<R> rest = b < 0 ? b & 1 : b; rest > 0; rest /= 2, base *= base) {
      if (rest & 1) power *= base;
    }
    return power;
  }
}

// As in Python, a remainder has the divisor's sign. An int divided by 0 is 0.
template <typename R>
OPGEN_OUT_OF_LINE R RemainderOf(R a, R b) {
  return kIsFloat<R> && b == 0 ? R(kIsFloat<R> ? kNaN : 0) : R(Modulo(a, b));
}

template <typename R>
OPGEN_OUT_OF_LINE R QuotientOf(R a, R b) {
  if constexpr (kIsFloat<R>) {
    if (b == 0) return a / b;
    if (Magnitude(b) == R(kInfinity) && Magnitude(a) < R(kInfinity))
      return a != 0 && (a < 0) != (b < 0) ? -1 : 0;
  }
  return Quotient(a, b);
}

#define OPGEN_UNARY(Result, name, expression)     \
  template <typename R, int N>                    \
  OPGEN_INLINE Vec<Result, N> name(Vec<R, N> x) { \
    Vec<Result, N> result;                        \
    OPGEN_EACH_LANE(i) {                          \
      const R a = x.v[i];                         \
      result.v[i] = expression;                   \
    }                                             \
    return result;                                \
  }
OPGEN_UNARY(R, operator-, Negated(a))
OPGEN_UNARY(R, operator~, Inverted(a))
OPGEN_UNARY(R, Abs, Magnitude(a))
OPGEN_UNARY(R, Sign, a > 0 ? R(1) : a < 0 ? R(-1) : a)
OPGEN_UNARY(bool, IsNan, a != a)
OPGEN_UNARY(bool, IsInf, kIsFloat<R>&& Magnitude(a) == kInfinity)
OPGEN_UNARY(R, Floor, kIsFloat<R> ? R(std::floor(a)) : a)
OPGEN_UNARY(R, Ceil, kIsFloat<R> ? R(std::ceil(a)) : a)
OPGEN_UNARY(R, Round, kIsFloat<R> ? R(std::rint(a)) : a)

// Functions are inlined for floats, where a call would cost as much as they do.
#define OPGEN_FUNCTION(name, function, inlined) \
  template <typename R>                         \
  OPGEN_OUT_OF_LINE R Call##name(R a) {         \
    return function(a);                         \
  }                                             \
  template <typename R>                         \
  OPGEN_INLINE R name##Of(R a) {                \
    if constexpr (inlined && sizeof(R) == 4) {  \
      return function(a);                       \
    } else {                                    \
      return Call##name(a);                     \
    }                                           \
  }                                             \
  OPGEN_UNARY(R, name, name##Of(a))
OPGEN_FUNCTION(Sqrt, std::sqrt, true)
OPGEN_FUNCTION(Rsqrt, InverseRoot, true)
OPGEN_FUNCTION(Exp, std::exp, true)
OPGEN_FUNCTION(Expm1, std::expm1, true)
OPGEN_FUNCTION(Log, std::log, true)
OPGEN_FUNCTION(Log1p, std::log1p, true)
OPGEN_FUNCTION(Tanh, std::tanh, true)
OPGEN_FUNCTION(Sigmoid, Logistic, true)
OPGEN_FUNCTION(Erf, std::erf, true)
OPGEN_FUNCTION(Sin, std::sin, false)
OPGEN_FUNCTION(Cos, std::cos, false)
#undef OPGEN_FUNCTION
#undef OPGEN_UNARY

#define OPGEN_BINARY(Result, name, expression)                 \
  template <typename R, int N>                                 \
  OPGEN_INLINE Vec<Result, N> name(Vec<R, N> x, Vec<R, N> y) { \
    Vec<Result, N> result;                                     \
    OPGEN_EACH_LANE(i) {                                       \
      const R a = x.v[i], b = y.v[i];                          \
      result.v[i] = expression;                                \
    }                                                          \
    return result;                                             \
  }
OPGEN_BINARY(R, operator+, Combined<Combine::kSum>(a, b))
OPGEN_BINARY(R, operator-, Wrapping<R>(a) - Wrapping<R>(b))
OPGEN_BINARY(R, operator*, Combined<Combine::kProd>(a, b))
OPGEN_BINARY(R, operator/, a / b)
OPGEN_BINARY(R, operator&, a& b)
OPGEN_BINARY(R, operator|, a | b)
OPGEN_BINARY(R, operator^, a ^ b)
OPGEN_BINARY(bool, operator==, a == b)
OPGEN_BINARY(bool, operator!=, a != b)
OPGEN_BINARY(bool, operator<, a < b)
OPGEN_BINARY(bool, operator<=, a <= b)
OPGEN_BINARY(bool, operator>, a > b)
OPGEN_BINARY(bool, operator>=, a >= b)
OPGEN_BINARY(R, Maximum, Combined<Combine::kMax>(a, b))
OPGEN_BINARY(R, Minimum, Combined<Combine::kMin>(a, b))
OPGEN_BINARY(R, Pow, PowerOf(a, b))
OPGEN_BINARY(R, Remainder, RemainderOf(a, b))
OPGEN_BINARY(R, FloorDivide, QuotientOf(a, b))
#undef OPGEN_BINARY

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Where(Vec<bool, N> condition, Vec<R, N> a, Vec<R, N> b) {
  OPGEN_EACH_LANE(i) a.v[i] = condition.v[i] ? a.v[i] : b.v[i];
  return a;
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Clip(Vec<R, N> x, Vec<R, N> low, Vec<R, N> high) {
  return Minimum(Maximum(x, low), high);
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> GatedMultiply(Vec<R, N> gradient, Vec<R, N> factor) {
  const auto zero = Splat<N>(R());
  return Where(gradient != zero, gradient * factor, zero);
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> GatedDivide(Vec<R, N> gradient, Vec<R, N> divisor) {
  const auto zero = Splat<N>(R());
  return Where(gradient != zero, gradient / divisor, zero);
}

// The random words of whole blocks.
template <int N>
OPGEN_INLINE Vec<uint32_t, N> BlockWords(uint64_t seed,
                                         uint64_t offset,
                                         uint64_t first) {
  Vec<uint32_t, N> words;
  PhiloxBlock block;
  OPGEN_EACH_LANE(i) {
    if (i % 4 == 0) block = Philox(seed, offset, first / 4 + i / 4);
    words.v[i] = block.words[i % 4];
  }
  return words;
}

// The random words of the elements first, first + step and so on.
template <int N>
OPGEN_OUT_OF_LINE Vec<uint32_t, N> RandomWords(uint64_t seed,
                                               uint64_t offset,
                                               uint64_t first,
                                               int64_t step) {
  if (N % 4 == 0 && step == 1 && first % 4 == 0)
    return BlockWords<N>(seed, offset, first);
  Vec<uint32_t, N> words{};
  PhiloxBlock block;
  // Words are shifted in, since indexing by a variable would need a stack.
#pragma unroll 1
  for (int lane = 0; lane < N; ++lane, first += step) {
    if (lane == 0 || first / 4 != (first - step) / 4)
      block = Philox(seed, offset, first / 4);
    const uint32_t even = first & 2 ? block.words[2] : block.words[0];
    const uint32_t odd = first & 2 ? block.words[3] : block.words[1];
    OPGEN_EACH_LANE(i) {
      words.v[i] = i + 1 < N ? words.v[(i + 1) % N] : first & 1 ? odd : even;
    }
  }
  return words;
}

// With `kWholeBlocks`, the step is 1 and `first` starts a block.
template <typename R, int N, bool kWholeBlocks = false>
OPGEN_INLINE Vec<R, N> Draw(uint64_t seed,
                            uint64_t offset,
                            uint64_t first,
                            int64_t step) {
  Vec<R, N> x;
  const auto high = kWholeBlocks ? BlockWords<N>(seed, offset, first)
                                 : RandomWords<N>(seed, offset, first, step);
  if constexpr (sizeof(R) == 4) {
    // As UnitFloat, by way of a number in [1, 2), which needs no conversion.
    OPGEN_EACH_LANE(i) {
      x.v[i] = __uint_as_float(high.v[i] >> 9 | 0x3f800000) - (1 - 0x1p-24f);
    }
  } else {
    const auto low = RandomWords<N>(seed, offset + 1, first, step);
    OPGEN_EACH_LANE(i) x.v[i] = UnitDouble(high.v[i], low.v[i]);
  }
  return x;
}

}  // namespace opgen::gpu
