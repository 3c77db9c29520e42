// The instructions that CUDA C++ offers only through headers which are slow to
// compile, and the block's shared memory.
#pragma once

#include <cuda_runtime.h>

#include "opgen/runtime/nest.h"

namespace opgen::gpu {

OPGEN_INLINE char* SharedMemory() {
  extern __shared__ uint4 opgen_shared[];
  return reinterpret_cast<char*>(opgen_shared);
}

// Starts copying 4, 8 or 16 aligned bytes from global to shared memory. What
// is `kStreamed` passes the first-level cache by.
template <int kBytes, bool kStreamed = false>
OPGEN_INLINE void StartCopy(char* to, const char* from) {
#if __CUDA_ARCH__ >= 800
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  if constexpr (kStreamed) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :
                 : "r"(address), "l"(from)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
                 :
                 : "r"(address), "l"(from), "n"(kBytes)
                 : "memory");
  }
#else
  using Unit = std::conditional_t<kBytes == 16,
                                  uint4,
                                  std::conditional_t<kBytes == 8, uint2, int> >;
  *reinterpret_cast<Unit*>(to) = *reinterpret_cast<const Unit*>(from);
#endif
}

// Waits for this thread's copies.
OPGEN_INLINE void AwaitCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" : : : "memory");
#endif
}

// Loads 4, 8 or 16 aligned bytes, here and not where they are first used.
template <int kBytes>
OPGEN_INLINE void LoadGlobal(uint32_t* to, const char* from) {
  if constexpr (kBytes == 16) {
    asm volatile("ld.global.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "l"(from));
  } else if constexpr (kBytes == 8) {
    asm volatile("ld.global.v2.b32 {%0, %1}, [%2];"
                 : "=r"(to[0]), "=r"(to[1])
                 : "l"(from));
  } else {
    static_assert(kBytes == 4);
    asm volatile("ld.global.b32 %0, [%1];" : "=r"(to[0]) : "l"(from));
  }
}

// Starts bringing memory into the second-level cache.
OPGEN_INLINE void Prefetch(const char* from) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(from));
}

OPGEN_INLINE void StoreGlobal(char* to, uint4 x) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};"
               :
               : "l"(to), "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w));
}

// The larger or the smaller, and NaN where either is.
template <bool kLarger>
OPGEN_INLINE float Extreme(float a, float b) {
#if __CUDA_ARCH__ >= 800
  float result;
  if constexpr (kLarger) {
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  } else {
    asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  }
  return result;
#else
  return (a != a) | (kLarger ? a > b : a < b) ? a : b;
#endif
}

OPGEN_INLINE float FromHalf(uint16_t bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

// Both round to even, and put `low` in the low 16 bits.
OPGEN_INLINE uint32_t ToHalves(float low, float high) {
  uint32_t pair;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#else
  asm("{.reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2;"
      " mov.b32 %0, {a, b};}"
      : "=r"(pair)
      : "f"(low), "f"(high));
#endif
  return pair;
}

OPGEN_INLINE uint32_t ToBfloats(float low, float high) {
#if __CUDA_ARCH__ >= 800
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  const auto round = [](float x) {
    const uint32_t bits = __float_as_uint(x);
    return x == x ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fff;
  };
  return round(low) | round(high) << 16;
#endif
}

}  // namespace opgen::gpu
