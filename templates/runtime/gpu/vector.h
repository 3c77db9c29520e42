// A thread's N neighbouring elements, and conversions between the types that
// memory holds and those that registers do.
#pragma once

#include "opgen/runtime/gpu/ptx.h"

// For what is long or rare: one copy a kernel compiles much faster.
#define OPGEN_OUT_OF_LINE __device__ __noinline__

#define OPGEN_EACH_LANE(lane) \
  _Pragma("unroll") for (int lane = 0; lane < N; ++lane)

namespace opgen::gpu {

template <typename R>
constexpr bool kIsFloat = std::is_floating_point_v<R>;
template <typename S>
constexpr bool kIsAny = Traits<S>::kDType == DType::kUndefined;

template <typename R, int N>
struct Vec {
  R v[N];
};

template <int N, typename R>
OPGEN_INLINE Vec<R, N> Splat(R value) {
  Vec<R, N> x;
  OPGEN_EACH_LANE(i) x.v[i] = value;
  return x;
}

// A float becomes the nearest integer towards zero that there is, and NaN 0.
template <typename To, typename From>
OPGEN_INLINE To Convert(From x) {
  if constexpr (kIsFloat<From> && std::is_integral_v<To> && sizeof(To) > 1) {
    constexpr To kLeast = Identity<To>(Combine::kMax);
    constexpr To kMost = Identity<To>(Combine::kMin);
    return x != x               ? 0
           : x <= From(kLeast)  ? kLeast
           : x >= -From(kLeast) ? kMost
                                : static_cast<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

template <typename To, typename From, int N>
OPGEN_INLINE Vec<To, N> Cast(Vec<From, N> x) {
  Vec<To, N> y;
  OPGEN_EACH_LANE(i) y.v[i] = Convert<To>(x.v[i]);
  return y;
}

// The unsigned integer that stands for S in memory.
template <typename S>
using Bits =
    std::conditional_t<sizeof(S) <= 2,
                       std::conditional_t<sizeof(S) == 1, uint8_t, uint16_t>,
                       std::conditional_t<sizeof(S) == 4, uint32_t, uint64_t>>;

template <typename S>
OPGEN_INLINE RegisterOf<S> Decode(Bits<S> bits) {
  if constexpr (std::is_same_v<S, float16>) {
    return FromHalf(bits);
  } else if constexpr (std::is_same_v<S, bfloat16>) {
    return __uint_as_float(uint32_t{bits} << 16);
  } else if constexpr (std::is_same_v<S, float>) {
    return __uint_as_float(bits);
  } else if constexpr (std::is_same_v<S, double>) {
    return __longlong_as_double(bits);
  } else {
    return static_cast<S>(bits);
  }
}

template <typename S, typename R>
OPGEN_INLINE Bits<S> Encode(R value) {
  const auto x = Convert<RegisterOf<S>>(value);
  if constexpr (std::is_same_v<S, float16>) {
    return ToHalves(x, 0);
  } else if constexpr (std::is_same_v<S, bfloat16>) {
    return ToBfloats(x, 0);
  } else if constexpr (std::is_same_v<S, float>) {
    return __float_as_uint(x);
  } else if constexpr (std::is_same_v<S, double>) {
    return __double_as_longlong(x);
  } else {
    return x;
  }
}

template <typename S>
OPGEN_INLINE Bits<S> LaneOf(const uint32_t* words, int lane) {
  if constexpr (sizeof(S) == 8) {
    return words[2 * lane] | uint64_t{words[2 * lane + 1]} << 32;
  } else {
    return words[lane * sizeof(S) / 4] >> lane * sizeof(S) % 4 * 8;
  }
}

// N elements as memory holds them.
template <typename S, int N>
struct Pack {
  static constexpr int kBytes = N * sizeof(S), kWords = (kBytes + 3) / 4;

  OPGEN_INLINE Bits<S> operator[](int lane) const {
    return LaneOf<S>(words, lane);
  }

  uint32_t words[kWords];
};

template <typename S, int N>
OPGEN_INLINE Vec<RegisterOf<S>, N> Widen(const Pack<S, N>& pack) {
  Vec<RegisterOf<S>, N> x;
  OPGEN_EACH_LANE(i) x.v[i] = Decode<S>(pack[i]);
  return x;
}

template <typename S, typename R, int N>
OPGEN_INLINE Pack<S, N> Narrow(Vec<R, N> x) {
  Pack<S, N> pack{};
  OPGEN_EACH_LANE(i) {
    if constexpr (std::is_class_v<S>) {
      if (i % 2 == 0) continue;
      const float low = x.v[i & ~1], high = x.v[i];
      pack.words[i / 2] = std::is_same_v<S, float16> ? ToHalves(low, high)
                                                     : ToBfloats(low, high);
    } else if constexpr (sizeof(S) == 8) {
      const uint64_t bits = Encode<S>(x.v[i]);
      pack.words[2 * i] = bits, pack.words[2 * i + 1] = bits >> 32;
    } else {
      pack.words[i * sizeof(S) / 4] |= uint32_t{Encode<S>(x.v[i])}
                                       << i * sizeof(S) % 4 * 8;
    }
  }
  return pack;
}

template <typename R, typename From>
OPGEN_OUT_OF_LINE R RoundAs(DType dtype, From x) {
  return Dispatch(dtype, [x](auto stored) {
    using S = decltype(stored);
    return Convert<R>(Decode<S>(Encode<S>(x)));
  });
}

// The value that storing as S and loading again would give.
template <typename S, typename R, int N>
OPGEN_INLINE Vec<RegisterOf<S>, N> RoundTo(Vec<R, N> x, int64_t dtype = 0) {
  if (kIsAny<S> && static_cast<DType>(dtype) == Traits<RegisterOf<S>>::kDType)
    return Cast<RegisterOf<S>>(x);
  Vec<RegisterOf<S>, N> y;
  OPGEN_EACH_LANE(i) {
    if constexpr (kIsAny<S>) {
      y.v[i] = RoundAs<RegisterOf<S>>(static_cast<DType>(dtype), x.v[i]);
    } else {
      y.v[i] = Decode<S>(Encode<S>(x.v[i]));
    }
  }
  return y;
}

template <typename R>
OPGEN_OUT_OF_LINE R ReadAs(DType dtype, const char* from) {
  return Dispatch(dtype, [from](auto stored) {
    using S = decltype(stored);
    return Convert<R>(Decode<S>(*reinterpret_cast<const Bits<S>*>(from)));
  });
}

template <typename R>
OPGEN_OUT_OF_LINE void WriteAs(DType dtype, char* to, R x) {
  Dispatch(dtype, [to, x](auto stored) {
    using S = decltype(stored);
    *reinterpret_cast<Bits<S>*>(to) = Encode<S>(x);
  });
}

// One element. `dtype` counts only where S does not tell it.
template <typename S>
OPGEN_INLINE RegisterOf<S> ReadElement(const char* from,
                                       DType dtype = DType::kUndefined) {
  if constexpr (kIsAny<S>) {
    return ReadAs<RegisterOf<S>>(dtype, from);
  } else {
    return Decode<S>(*reinterpret_cast<const Bits<S>*>(from));
  }
}

template <typename R>
OPGEN_INLINE void WriteElement(char* to, R x) {
  *reinterpret_cast<Bits<R>*>(to) = Encode<R>(x);
}

}  // namespace opgen::gpu
