// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
// Element i of a draw is word i % 4 of the block whose counter is
// (offset, i / 4), on every device and for any number of threads.
#pragma once

#include "opgen/runtime/nest.h"

namespace opgen {

constexpr uint32_t kPhiloxMultiplier0 = 0xD2511F53,
                   kPhiloxMultiplier1 = 0xCD9E8D57;
constexpr uint32_t kPhiloxBump0 = 0x9E3779B9, kPhiloxBump1 = 0xBB67AE85;
constexpr int kPhiloxRounds = 10;

struct PhiloxBlock {
  uint32_t words[4];
};

OPGEN_HOST_DEVICE PhiloxBlock Philox(uint64_t seed,
                                     uint64_t offset,
                                     uint64_t block) {
  uint32_t k0 = seed, k1 = seed >> 32;
  uint32_t c0 = offset, c1 = offset >> 32, c2 = block, c3 = block >> 32;
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t p0 = uint64_t{kPhiloxMultiplier0} * c0;
    const uint64_t p1 = uint64_t{kPhiloxMultiplier1} * c2;
    c0 = static_cast<uint32_t>(p1 >> 32) ^ c1 ^ k0;
    c1 = static_cast<uint32_t>(p1);
    c2 = static_cast<uint32_t>(p0 >> 32) ^ c3 ^ k1;
    c3 = static_cast<uint32_t>(p0);
    k0 += kPhiloxBump0;
    k1 += kPhiloxBump1;
  }
  return {{c0, c1, c2, c3}};
}

// The middle of one of 2^23 equal parts of (0, 1), so never 0 or 1.
OPGEN_HOST_DEVICE float UnitFloat(uint32_t word) {
  return (static_cast<float>(word >> 9) + 0.5f) * 0x1p-23f;
}

// Likewise with 2^52 parts. `low` comes from the next offset.
OPGEN_HOST_DEVICE double UnitDouble(uint32_t high, uint32_t low) {
  return (static_cast<double>(uint64_t{high} << 20 | low >> 12) + 0.5) *
         0x1p-52;
}

}  // namespace opgen
