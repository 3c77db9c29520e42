// Philox on vectors.
#pragma once

#include "opgen/runtime/cpu/primitives.h"
#include "opgen/runtime/philox.h"

namespace opgen::cpu {

using Pairs = Raw<uint64_t, kVectorBytes / 8>;

// The full products of each lane's low word.
OPGEN_INLINE Pairs LowTimes(Pairs x, uint64_t factor) {
  const Pairs factors = factor - Pairs{};
#if defined(OPGEN_AVX512)
  return Pairs(_mm512_mul_epu32(__m512i(x), __m512i(factors)));
#elif defined(__AVX2__)
  return Pairs(_mm256_mul_epu32(__m256i(x), __m256i(factors)));
#elif defined(__SSE2__)
  return Pairs(_mm_mul_epu32(__m128i(x), __m128i(factors)));
#else
  return (x & 0xffffffff) * factors;
#endif
}

// Stores 2 * kGroups vectors of consecutive words, starting with the first of a
// block. A block takes one lane of a group's four vectors, whose high words
// count for nothing. One group's rounds wait on each other, so several go side
// by side.
template <int kGroups>
OPGEN_INLINE void PhiloxWords(uint64_t seed,
                              uint64_t offset,
                              uint64_t block,
                              uint32_t* words) {
  constexpr int N = kVectorBytes / 8;
  Pairs lane, c[kGroups][4];
  for (int i = 0; i < N; ++i) lane[i] = i;
#pragma GCC unroll 4
  for (int g = 0; g < kGroups; ++g) {
    c[g][0] = offset - Pairs{}, c[g][1] = c[g][0] >> 32;
    c[g][2] = block + g * N + lane, c[g][3] = c[g][2] >> 32;
  }
  Pairs k0 = seed - Pairs{}, k1 = k0 >> 32;
#pragma GCC unroll 10
  for (int round = 0; round < kPhiloxRounds; ++round) {
#pragma GCC unroll 4
    for (auto& [c0, c1, c2, c3] : c) {
      const Pairs p0 = LowTimes(c0, kPhiloxMultiplier0);
      const Pairs p1 = LowTimes(c2, kPhiloxMultiplier1);
      c0 = p1 >> 32 ^ c1 ^ k0, c1 = p1;
      c2 = p0 >> 32 ^ c3 ^ k1, c3 = p0;
    }
    k0 += kPhiloxBump0, k1 += kPhiloxBump1;
  }
#pragma GCC unroll 4
  for (const auto& [c0, c1, c2, c3] : c) {
    Pairs blocks[2];
    Interleave((c0 & 0xffffffff) | c1 << 32,
               (c2 & 0xffffffff) | c3 << 32,
               blocks,
               blocks + 1,
               std::make_integer_sequence<int, N>());
    __builtin_memcpy(words, blocks, sizeof(blocks));
    words += 4 * N;
  }
}

// Consecutive words of one stream, drawn ahead of their use.
struct Drawn {
  static constexpr int kLanes = kVectorBytes / 4, kVectors = 8;
  static constexpr uint64_t kLength = kLanes * kVectors;

  __attribute__((noinline)) void Fill(uint64_t new_seed,
                                      uint64_t new_offset,
                                      uint64_t from) {
    seed = new_seed, offset = new_offset, first = from & -4;
    PhiloxWords<kVectors / 2>(seed, offset, first / 4, words);
  }

  alignas(kVectorBytes) uint32_t words[kLength];
  uint64_t seed = 0, offset = 0;
  uint64_t first = uint64_t{1} << 63;  // which no element has
};

// Enough for a loop that draws twice. Streams that share one only lose time.
constexpr int kRuns = 4;

template <int N>
__attribute__((noinline)) Raw<uint32_t, N> ScatteredWords(uint64_t seed,
                                                          uint64_t offset,
                                                          uint64_t first,
                                                          int64_t step) {
  Raw<uint32_t, N> words;
  for (int i = 0; i < N; ++i, first += step)
    words[i] = Philox(seed, offset, first / 4).words[first % 4];
  return words;
}

// The draws of the elements first, first + step and so on.
template <typename R, int N>
OPGEN_INLINE Vec<R, N> Draw(
    Drawn* runs, uint64_t seed, uint64_t offset, uint64_t first, int64_t step) {
  const auto words = [&](uint64_t stream) __attribute__((always_inline)) {
    if (!OPGEN_LIKELY(step == 1))
      return ScatteredWords<N>(seed, stream, first, step);
    Drawn& run = runs[stream % kRuns];
    if (first - run.first > Drawn::kLength - N || run.seed != seed ||
        run.offset != stream)
      run.Fill(seed, stream, first);
    Raw<uint32_t, N> found;
    __builtin_memcpy(&found, run.words + (first - run.first), sizeof(found));
    return found;
  };
  // As UnitFloat and UnitDouble, by way of a number in [1, 2).
  if constexpr (sizeof(R) == 4) {
    return {Raw<float, N>(words(offset) >> 9 | 0x3f800000) - (1 - 0x1p-24f)};
  } else {
    const auto high = Resize<uint64_t, N>(words(offset)),
               low = Resize<uint64_t, N>(words(offset + 1));
    return {Raw<double, N>(high << 20 | low >> 12 | 0x3ff0000000000000) -
            (1 - 0x1p-53)};
  }
}

}  // namespace opgen::cpu
