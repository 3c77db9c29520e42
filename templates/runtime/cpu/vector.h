// Vectors of N elements, on the compiler's vector extensions, and conversions
// between the types that memory holds and those that registers do.
#pragma once

#if defined(__SSE2__)
// GCC 12 warns about the undefined vectors in its own intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

#include <utility>

#include "opgen/runtime/nest.h"

#if defined(__AVX512BW__) && defined(__AVX512VL__) && defined(__AVX512DQ__)
#define OPGEN_AVX512 1
#endif

namespace opgen::cpu {

#if defined(OPGEN_AVX512)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <typename T, int N>
struct RawOf {
  typedef T Type __attribute__((vector_size(N * sizeof(T))));
};
template <typename T, int N>
using Raw = typename RawOf<T, N>::Type;

// A loop's widest type fills a register. Its bools are as wide, and are all
// ones or all zeros.
template <int N>
using MaskLane = std::conditional_t<kVectorBytes / N == 8, int64_t, int32_t>;

template <typename R, int N>
struct Vec {
  using Lane = std::conditional_t<std::is_same_v<R, bool>, MaskLane<N>, R>;
  Raw<Lane, N> v;
};

// The integer or float that stands for S in memory.
template <typename S>
struct BitsOf {
  using Type = std::conditional_t<
      std::is_class_v<S>,
      uint16_t,
      std::conditional_t<std::is_same_v<S, bool>, uint8_t, S>>;
  using Storage = S;
};
// The driver converts such elements outside the loop.
template <typename R>
struct BitsOf<Any<R>> : BitsOf<R> {};
template <typename S>
using Bits = typename BitsOf<S>::Type;

template <typename To, typename From>
OPGEN_INLINE To BitCast(const From& from) {
  To to{};
  __builtin_memcpy(
      &to, &from, sizeof(to) < sizeof(from) ? sizeof(to) : sizeof(from));
  return to;
}

template <int N, typename R>
OPGEN_INLINE Vec<R, N> Splat(R value) {
  using Lane = typename Vec<R, N>::Lane;
  if constexpr (std::is_same_v<R, bool>) {
    return {Raw<Lane, N>{} - Lane(value)};
  } else {
    return {value - Raw<Lane, N>{}};  // subtracting zero keeps a negative zero
  }
}

// Converts each lane as a static_cast would.
template <typename To, int N, typename V>
OPGEN_INLINE Raw<To, N> Resize(V v) {
  using From = std::remove_reference_t<decltype(v[0])>;
  using Out = Raw<To, N>;
  // GCC 12 makes several instructions of each of these.
#if defined(OPGEN_AVX512)
  if constexpr (N == 16 && std::is_same_v<From, uint16_t> && sizeof(To) == 4)
    return Out(_mm512_cvtepu16_epi32(__m256i(v)));
  else if constexpr (N == 16 && std::is_same_v<From, uint8_t> &&
                     sizeof(To) == 4)
    return Out(_mm512_cvtepu8_epi32(__m128i(v)));
  else if constexpr (N == 16 && sizeof(From) == 4 && sizeof(To) == 2)
    return Out(_mm512_cvtepi32_epi16(__m512i(v)));
  else if constexpr (N == 16 && sizeof(From) == 4 && sizeof(To) == 1)
    return Out(_mm512_cvtepi32_epi8(__m512i(v)));
  else if constexpr (N == 8 && std::is_same_v<From, float> &&
                     std::is_same_v<To, double>)
    return _mm512_cvtps_pd(v);
  else if constexpr (N == 8 && std::is_same_v<From, int32_t> &&
                     std::is_same_v<To, int64_t>)
    return Out(_mm512_cvtepi32_epi64(__m256i(v)));
  else if constexpr (N == 8 && std::is_same_v<From, int64_t> &&
                     std::is_same_v<To, int32_t>)
    return Out(_mm512_cvtepi64_epi32(__m512i(v)));
  else  // NOLINT
#endif
#if defined(__AVX2__)
      if constexpr (N == 8 && std::is_same_v<From, uint16_t> && sizeof(To) == 4)
    return Out(_mm256_cvtepu16_epi32(__m128i(v)));
  else if constexpr (N == 8 && std::is_same_v<From, uint8_t> && sizeof(To) == 4)
    return Out(_mm256_cvtepu8_epi32(BitCast<__m128i>(v)));
  else  // NOLINT
#endif
      if constexpr (sizeof(From) == 4 && sizeof(To) == 1)
    return Resize<To, N>(Resize<int16_t, N>(v));
  else if constexpr (sizeof(From) == 1 && sizeof(To) == 4)
    return Resize<To, N>(Resize<int16_t, N>(v));
  else
    return __builtin_convertvector(v, Out);
}

// The lanes of `a` and `b` by turns.
template <typename V, int... kLane>
OPGEN_INLINE void Interleave(
    V a, V b, V* low, V* high, std::integer_sequence<int, kLane...>) {
  constexpr int N = sizeof...(kLane);
#if defined(__clang__)
  *low = __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * N)...);
  *high = __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * N + N / 2)...);
#else
  *low = __builtin_shuffle(a, b, V{(kLane / 2 + kLane % 2 * N)...});
  *high = __builtin_shuffle(a, b, V{(kLane / 2 + kLane % 2 * N + N / 2)...});
#endif
}

// The result of comparing raw vectors, as bools.
template <int N, typename V>
OPGEN_INLINE Vec<bool, N> Mask(V compared) {
  return {Resize<MaskLane<N>, N>(compared)};
}

template <typename R, int N>
OPGEN_INLINE Vec<R, N> Where(Vec<bool, N> condition, Vec<R, N> a, Vec<R, N> b) {
  using Lane = std::conditional_t<sizeof(a.v[0]) == 8, int64_t, int32_t>;
  return {Resize<Lane, N>(condition.v) ? a.v : b.v};
}

// A float becomes the nearest integer towards zero that there is, and NaN 0.
template <typename To, typename From, int N>
OPGEN_INLINE Vec<To, N> Cast(Vec<From, N> x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_same_v<To, bool>) {
    return Mask<N>(x.v != 0);
  } else if constexpr (std::is_same_v<From, bool>) {
    return Where(x, Splat<N>(To(1)), Splat<N>(To(0)));
  } else if constexpr (std::is_floating_point_v<From> &&
                       std::is_integral_v<To>) {
    constexpr From kLimit = -From(std::numeric_limits<To>::min());
    const auto inside = x.v > -kLimit && x.v < kLimit;
    const Vec<To, N> whole{Resize<To, N>(inside ? x.v : 0)};
    const auto low = Where(Mask<N>(x.v <= -kLimit),
                           Splat<N>(std::numeric_limits<To>::min()),
                           whole);
    return Where(
        Mask<N>(x.v >= kLimit), Splat<N>(std::numeric_limits<To>::max()), low);
  } else {
    return {Resize<To, N>(x.v)};
  }
}

template <int N>
OPGEN_INLINE Raw<float, N> FromHalf(Raw<uint16_t, N> half) {
#if defined(OPGEN_AVX512)
  if constexpr (N == 16) return _mm512_cvtph_ps(BitCast<__m256i>(half));
#endif
#if defined(__F16C__)
  if constexpr (N <= 8)
    return BitCast<Raw<float, N>>(_mm256_cvtph_ps(BitCast<__m128i>(half)));
#endif
  using Words = Raw<int32_t, N>;
  const Words bits = Resize<int32_t, N>(half), size = (bits & 0x7fff) << 13;
  // Scaling moves the exponent's bias, and normalises a subnormal.
  const auto finite = Words(Raw<float, N>(size) * 0x1p112f);
  const auto sign = Words(Raw<uint32_t, N>(bits & 0x8000) << 16);
  return Raw<float, N>((size >= (0x7c00 << 13) ? size | 0x7f800000 : finite) |
                       sign);
}

template <int N>
OPGEN_INLINE Raw<uint16_t, N> ToHalf(Raw<float, N> x) {
#if defined(OPGEN_AVX512)
  if constexpr (N == 16)
    return BitCast<Raw<uint16_t, N>>(
        _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#endif
#if defined(__F16C__)
  if constexpr (N <= 8)
    return BitCast<Raw<uint16_t, N>>(
        _mm256_cvtps_ph(BitCast<__m256>(x), _MM_FROUND_TO_NEAREST_INT));
#endif
  using Words = Raw<int32_t, N>;
  const Words size = Words(x) & 0x7fffffff;
  // Adding a half lines a subnormal's bits up, and rounds them to even.
  const Words small = Words(Raw<float, N>(size) + 0.5f) - 0x3f000000;
  const Words normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  const Words large = size > 0x7f800000 ? 0x7e00 - Words{} : 0x7c00 - Words{};
  const Words result = size >= (143 << 23)  ? large
                       : size < (113 << 23) ? small
                                            : normal;
  return Resize<uint16_t, N>(result | (Words(x) >> 16 & 0x8000));
}

template <typename Stored, int N>
OPGEN_INLINE Vec<RegisterOf<Stored>, N> Widen(Raw<Bits<Stored>, N> bits) {
  using S = typename BitsOf<Stored>::Storage;
  if constexpr (std::is_same_v<S, bool>) {
    return Mask<N>(Resize<int32_t, N>(bits) != 0);
  } else if constexpr (std::is_same_v<S, float16>) {
    return {FromHalf<N>(bits)};
  } else if constexpr (std::is_same_v<S, bfloat16>) {
    return {Raw<float, N>(Resize<uint32_t, N>(bits) << 16)};
  } else {
    return {Resize<RegisterOf<S>, N>(bits)};
  }
}

template <typename Stored, typename R, int N>
OPGEN_INLINE Raw<Bits<Stored>, N> Narrow(Vec<R, N> value) {
  using S = typename BitsOf<Stored>::Storage;
  const auto x = Cast<RegisterOf<S>>(value);
  if constexpr (std::is_same_v<S, bool>) {
    return Resize<uint8_t, N>(Cast<int32_t>(x).v);
  } else if constexpr (std::is_same_v<S, float16>) {
    return ToHalf<N>(x.v);
  } else if constexpr (std::is_same_v<S, bfloat16>) {
#if defined(OPGEN_AVX512) && defined(__AVX512BF16__)
    // The instruction takes subnormals for zeros.
    if constexpr (N == 16) {
      if (OPGEN_LIKELY(_mm512_fpclass_ps_mask(x.v, 0x20) == 0))
        return BitCast<Raw<uint16_t, N>>(_mm512_cvtneps_pbh(x.v));
    }
#endif
    const auto bits = Raw<uint32_t, N>(x.v);
    const auto rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return Resize<uint16_t, N>(x.v == x.v ? rounded : 0x7fc0);
  } else {
    return Resize<S, N>(x.v);
  }
}

// The value that storing as S and loading again would give.
template <typename S, typename R, int N>
OPGEN_INLINE Vec<RegisterOf<S>, N> RoundTo(Vec<R, N> x, int64_t dtype = 0) {
  if constexpr (Traits<S>::kDType == DType::kUndefined) {
    if (OPGEN_LIKELY(static_cast<DType>(dtype) ==
                     Traits<RegisterOf<S>>::kDType))
      return Cast<RegisterOf<S>>(x);
    return Dispatch(static_cast<DType>(dtype), [x](auto stored) {
      return Cast<RegisterOf<S>>(RoundTo<decltype(stored)>(x));
    });
  } else if constexpr (std::is_same_v<S, RegisterOf<S>> ||
                       std::is_same_v<R, bool>) {
    return Cast<RegisterOf<S>>(x);
  } else {
    return Widen<S, N>(Narrow<S>(x));
  }
}

// The first `count` lanes of a vector: all of them, except at a row's end.
template <int N>
struct Span {
  OPGEN_INLINE explicit Span(int64_t left) : count(left < N ? left : N) {}

  // `x` with its other lanes set to `filler`.
  template <typename R>
  OPGEN_INLINE Vec<R, N> Padded(Vec<R, N> x, R filler) const {
    const Vec<R, N> rest = Splat<N>(filler);
#if defined(OPGEN_AVX512)
    if constexpr (std::is_same_v<R, float> && N == 16)
      return {_mm512_mask_mov_ps(rest.v, mask, x.v)};
    if constexpr (std::is_same_v<R, double>)
      return {_mm512_mask_mov_pd(rest.v, mask, x.v)};
#endif
    if (OPGEN_LIKELY(count == N)) return x;
    Raw<MaskLane<N>, N> lane;
    for (int i = 0; i < N; ++i) lane[i] = i;
    return Where(Vec<bool, N>{lane < MaskLane<N>(count)}, x, rest);
  }

  // Writes past the caches, if the vector is whole and aligned.
  template <typename V>
  OPGEN_INLINE bool Stream([[maybe_unused]] char* data,
                           [[maybe_unused]] V v) const {
#if defined(__SSE2__)
    if (sizeof(V) < 16 || count < N ||
        reinterpret_cast<uintptr_t>(data) % sizeof(V) != 0)
      return false;
    if constexpr (sizeof(V) == 16)
      _mm_stream_si128(reinterpret_cast<__m128i*>(data), __m128i(v));
#if defined(__AVX2__)
    if constexpr (sizeof(V) == 32)
      _mm256_stream_si256(reinterpret_cast<__m256i*>(data), __m256i(v));
#endif
#if defined(OPGEN_AVX512)
    if constexpr (sizeof(V) == 64)
      _mm512_stream_si512(reinterpret_cast<__m512i*>(data), __m512i(v));
#endif
    return true;
#else
    return false;
#endif
  }

#if defined(OPGEN_AVX512)
#define OPGEN_MASKED(bytes, prefix, type)                                \
  if constexpr (sizeof(V) == bytes || (bytes == 16 && sizeof(V) < 16)) { \
    if constexpr (sizeof(T) == 1) OPGEN_ACCESS(prefix, epi8, type);      \
    if constexpr (sizeof(T) == 2) OPGEN_ACCESS(prefix, epi16, type);     \
    if constexpr (sizeof(T) == 4) OPGEN_ACCESS(prefix, epi32, type);     \
    if constexpr (sizeof(T) == 8) OPGEN_ACCESS(prefix, epi64, type);     \
  }
#define OPGEN_ALL_MASKED            \
  OPGEN_MASKED(16, _mm, __m128i)    \
  OPGEN_MASKED(32, _mm256, __m256i) \
  OPGEN_MASKED(64, _mm512, __m512i)

  template <typename T, typename V = Raw<T, N>>
  OPGEN_INLINE V Read(const char* data) const {
#define OPGEN_ACCESS(prefix, lanes, type) \
  return BitCast<V>(prefix##_maskz_loadu_##lanes(mask, data))
    OPGEN_ALL_MASKED
#undef OPGEN_ACCESS
  }

  template <typename T, typename V>
  OPGEN_INLINE void Write(char* data, V v) const {
#define OPGEN_ACCESS(prefix, lanes, type) \
  prefix##_mask_storeu_##lanes(data, mask, BitCast<type>(v))
    OPGEN_ALL_MASKED
#undef OPGEN_ACCESS
  }
#undef OPGEN_ALL_MASKED
#undef OPGEN_MASKED

  int count;
  __mmask16 mask = (1u << count) - 1;
#else
  template <typename T, typename V = Raw<T, N>>
  OPGEN_INLINE V Read(const char* data) const {
    if (!OPGEN_LIKELY(count == N)) return ReadPart<V>(data, count * sizeof(T));
    V v;
    __builtin_memcpy(&v, data, sizeof(v));
    return v;
  }

  template <typename T, typename V>
  OPGEN_INLINE void Write(char* data, V v) const {
    if (!OPGEN_LIKELY(count == N)) return WritePart(data, v, count * sizeof(T));
    __builtin_memcpy(data, &v, sizeof(v));
  }

  template <typename V>
  __attribute__((noinline)) static V ReadPart(const char* data, size_t bytes) {
    V v{};
    std::memcpy(&v, data, bytes);
    return v;
  }

  template <typename V>
  __attribute__((noinline)) static void WritePart(char* data,
                                                  V v,
                                                  size_t bytes) {
    std::memcpy(data, &v, bytes);
  }

  int count;
#endif
};

}  // namespace opgen::cpu
