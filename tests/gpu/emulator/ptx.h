// Stands in for opgen/runtime/gpu/ptx.h.
#pragma once

#include <cuda_runtime.h>

#include "opgen/runtime/nest.h"

namespace opgen::gpu {

inline char* SharedMemory() { return emulator::shared_memory; }

template <int kBytes, bool kStreamed = false>
void StartCopy(char* to, const char* from) {
  static_assert(kBytes == 16 || (!kStreamed && (kBytes == 4 || kBytes == 8)));
  emulator::StartCopy(to, from, kBytes);
}

using emulator::AwaitCopies;

template <int kBytes>
void LoadGlobal(uint32_t* to, const char* from) {
  struct alignas(kBytes) Unit {
    char bytes[kBytes];
  };
  const Unit unit = *reinterpret_cast<const Unit*>(from);
  std::memcpy(to, &unit, kBytes);
}

template <bool kLarger>
float Extreme(float a, float b) {
  return a != a || (kLarger ? a > b : a < b) ? a : b;
}

inline void Prefetch(const char* from) {
  *static_cast<const volatile char*>(from);
}

inline void StoreGlobal(char* to, uint4 x) {
  *reinterpret_cast<uint4*>(to) = x;
}

inline float FromHalf(uint16_t bits) { return BitsAs<_Float16>(bits); }

inline uint32_t ToHalves(float low, float high) {
  return BitsAs<uint32_t>(_Float16(low)) | BitsAs<uint32_t>(_Float16(high))
                                               << 16;
}

inline uint32_t ToBfloat(float x) {
  const uint32_t bits = __float_as_uint(x), rest = bits & 0xffff;
  if (x != x) return 0x7fff;
  return (bits >> 16) + (rest > 0x8000 || (rest == 0x8000 && bits & 0x10000));
}

inline uint32_t ToBfloats(float low, float high) {
  return ToBfloat(low) | ToBfloat(high) << 16;
}

}  // namespace opgen::gpu
