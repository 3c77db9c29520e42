// Transcendental functions on vectors. docs/speed.md has their error bounds.
//
// Doubles, and sin, cos and pow, go to the C library. The common float
// functions are inline here, because they measure faster than its calls. Their
// coefficients are minimax fits of the relative error.
#pragma once

#include "opgen/runtime/cpu/libm.h"

namespace opgen::cpu {

// Without fused multiply-add, glibc's functions are the faster ones.
#if defined(OPGEN_LIBMVEC) && !defined(__FMA__)
template <typename R>
constexpr bool kFromLibrary = true;
#else
template <typename R>
constexpr bool kFromLibrary = sizeof(R) == 8;
#endif

template <int N>
using Floats32 = Raw<float, N>;

// a * b + c, which nothing else may fuse.
template <int N>
OPGEN_INLINE Floats32<N> Fma(Floats32<N> a, Floats32<N> b, Floats32<N> c) {
#if defined(OPGEN_AVX512)
  if constexpr (N == 16) return _mm512_fmadd_ps(a, b, c);
#endif
#if defined(__FMA__)
  if constexpr (N == 8) return _mm256_fmadd_ps(a, b, c);
  if constexpr (N == 4) return _mm_fmadd_ps(a, b, c);
#endif
  return a * b + c;
}

template <int N>
OPGEN_INLINE Floats32<N> Fma(Floats32<N> a, float b, Floats32<N> c) {
  return Fma<N>(a, Splat<N>(b).v, c);
}

template <int N, typename... Higher>
OPGEN_INLINE Floats32<N> Polynomial(Floats32<N> x,
                                    float lowest,
                                    Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Splat<N>(lowest).v;
  } else {
    return Fma<N>(Polynomial<N>(x, higher...), x, Splat<N>(lowest).v);
  }
}

// Both leave a NaN in x as it is.
template <int N>
OPGEN_INLINE Floats32<N> AtLeast(Floats32<N> x, float low) {
#if defined(OPGEN_AVX512)
  if constexpr (N == 16) return _mm512_max_ps(Splat<N>(low).v, x);
#endif
  return x < low ? low : x;
}

template <int N>
OPGEN_INLINE Floats32<N> AtMost(Floats32<N> x, float high) {
#if defined(OPGEN_AVX512)
  if constexpr (N == 16) return _mm512_min_ps(Splat<N>(high).v, x);
#endif
  return x > high ? high : x;
}

// x = whole * log(2) + rest, with exp(rest) - 1 in `growth`.
template <int N>
struct Exponential {
  static constexpr float kShift =
      0x1.8p23f;  // adding it rounds to a whole number

  OPGEN_INLINE explicit Exponential(Floats32<N> x)
      : shifted(Fma<N>(x, 1.44269504f, Splat<N>(kShift).v)),
        whole(shifted - kShift) {
    const auto rest =
        Fma<N>(whole, 2.12194440e-4f, Fma<N>(whole, -0.693359375f, x));
    const auto square = rest * rest;
    const auto low = Polynomial<N>(rest, 0.49999997f, 0.166665435f);
    const auto high =
        Polynomial<N>(rest, 0.0416672006f, 0.00836653821f, 0.00138825155f);
    growth = Fma<N>(square, Fma<N>(square, high, low), rest);
  }

  // y * 2^whole, for a `whole` within [-252, 254].
  OPGEN_INLINE Floats32<N> Scaled(Floats32<N> y) const {
#if defined(OPGEN_AVX512)
    if constexpr (N == 16) return _mm512_scalef_ps(y, whole);
#endif
    using Words = Raw<uint32_t, N>;
    const Words biased = Words(shifted) - (0x4b400000 - 254),
                half = biased >> 1;
    return y * Floats32<N>(half << 23) * Floats32<N>((biased - half) << 23);
  }

  Floats32<N> shifted, whole, growth;
};

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Exp(Vec<R, N> x) {
  if constexpr (kFromLibrary<R>) {
    return Library_exp(x);
  } else {
    const Exponential<N> parts(AtMost<N>(AtLeast<N>(x.v, -110), 89));
    return {parts.Scaled(parts.growth + 1)};
  }
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Expm1(Vec<R, N> x) {
  if constexpr (kFromLibrary<R>) {
    return Library_expm1(x);
  } else {
    // In halves, since 2^128 is no float.
    const Exponential<N> parts(AtMost<N>(AtLeast<N>(x.v, -20), 89));
    const auto power = parts.Scaled(Splat<N>(0.5f).v);
    return {Abs(x).v < 0x1p-24f
                ? x.v
                : Fma<N>(power, parts.growth, power - 0.5f) * 2};
  }
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Sigmoid(Vec<R, N> x) {
  // exp(-|x|) cannot overflow, so a tiny result keeps its digits.
  auto small = x | Splat<N>(R(-0.0));
  if constexpr (kFromLibrary<R>) {
    small = Exp(small);
  } else {
    const Exponential<N> parts(AtLeast<N>(small.v, -110));
    small.v = parts.Scaled(parts.growth + 1);
  }
  return {(x.v < 0 ? small.v : 1) / (1 + small.v)};
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Tanh(Vec<R, N> x) {
  if constexpr (kFromLibrary<R>) {
    return Library_tanh(x);
  } else {
    const Exponential<N> parts(AtMost<N>(Abs(x).v * 2, 20));
    const auto power = parts.Scaled(Splat<N>(1.0f).v);
    const auto grown = Fma<N>(power, parts.growth, power - 1);
    return Vec<R, N>{grown / (grown + 2)} | (x & Splat<N>(-0.0f));
  }
}

// x = 2^exponent * (1 + rest), with 1 + rest in [0.75, 1.5). For 0, infinity
// and what has no logarithm, one of the two is the logarithm already.
template <int N>
OPGEN_INLINE void Decompose(Floats32<N> x,
                            Floats32<N>* exponent,
                            Floats32<N>* rest) {
#if defined(OPGEN_AVX512)
  if constexpr (N == 16) {
    const __m512 mantissa =
        _mm512_getmant_ps(x, _MM_MANT_NORM_p75_1p5, _MM_MANT_SIGN_nan);
    *exponent = _mm512_getexp_ps(x) - _mm512_getexp_ps(mantissa);
    *rest = mantissa - 1;
    return;
  }
#endif
  using Words = Raw<int32_t, N>;
  const auto subnormal = x < 0x1p-126f;
  const Words bits = Words(subnormal ? x * 0x1p23f : x) & 0x7fffffff,
              above = (bits - 0x3f400000) & ~0x7fffff;
  const auto whole = Resize<float, N>((above >> 23) - (subnormal & 23));
  *exponent = x > 0 && x < float(kInfinity) ? whole
              : x == 0                      ? float(-kInfinity)
              : x < 0                       ? float(kNaN)
                                            : x;
  *rest = Floats32<N>(bits - above) - 1;
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Log(Vec<R, N> x) {
  if constexpr (kFromLibrary<R>) {
    return Library_log(x);
  } else {
    Floats32<N> exponent, rest;
    Decompose<N>(x.v, &exponent, &rest);
    // Even and odd terms apart, to halve the chain of dependent steps.
    const auto square = rest * rest;
    const auto even = Polynomial<N>(
        square, -0.500000596f, -0.24993442f, -0.168228179f, -0.120673172f);
    const auto odd = Polynomial<N>(
        square, 0.333335489f, 0.199770778f, 0.149839163f, 0.0541318543f);
    return {Fma<N>(
        exponent, 0.693147181f, Fma<N>(square, Fma<N>(odd, rest, even), rest))};
  }
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Log1p(Vec<R, N> x) {
  if constexpr (kFromLibrary<R>) {
    return Library_log1p(x);
  } else {
    // Adds what rounding 1 + x has lost. That is NaN just where it is not
    // needed.
    const auto sum = x.v + 1, lost = (x.v - (sum - 1)) / sum;
    return {Log(Vec<R, N>{sum}).v + (lost == lost ? lost : 0)};
  }
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Erf(Vec<R, N> x) {
  if constexpr (kFromLibrary<R>) {
    return Library_erf(x);
  } else {
    const auto size = Abs(x).v, square = size * size;
    const auto above = Polynomial<N>(square,
                                     1.12837911f,
                                     0.190405682f,
                                     0.0527486466f,
                                     0.00376559119f,
                                     0.000284883427f,
                                     2.05010861e-06f);
    const auto below = Polynomial<N>(square,
                                     1.0f,
                                     0.502075374f,
                                     0.114108808f,
                                     0.0149691636f,
                                     0.00116253179f,
                                     3.80919773e-05f);
    return Vec<R, N>{size > 3.92f ? 1 : AtMost<N>(size * above / below, 1)} |
           (x & Splat<N>(-0.0f));
  }
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Sin(Vec<R, N> x) {
  return Library_sin(x);
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Cos(Vec<R, N> x) {
  return Library_cos(x);
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Pow(Vec<R, N> x, Vec<R, N> y) {
  if constexpr (kIsFloat<R>) {
    return Library_pow(x, y);
  } else {
    const auto power = [](R a, R b) {
      return R(b >= 0              ? IntPower(a, b)
               : a == 1 || a == -1 ? IntPower(a, b & 1)
                                   : 0);
    };
    return EachLane(power, x, y);
  }
}

}  // namespace opgen::cpu
