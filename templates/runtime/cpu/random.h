// Philox on vectors: each 128 bits of a register hold one block.
#pragma once

#include "opgen/runtime/cpu/primitives.h"
#include "opgen/runtime/philox.h"

namespace opgen::cpu {

// Stores kCount vectors of consecutive words, starting with the first of a
// block. One vector's rounds wait on each other, so several go side by side.
template <int N, int kCount>
OPGEN_INLINE void PhiloxWords(uint64_t seed,
                              uint64_t offset,
                              uint64_t block,
                              uint32_t* words) {
  using Words = Raw<uint32_t, N>;
  using Pairs = Raw<uint64_t, N / 2>;
  Pairs odd, number;
  Words reversed;
  for (int i = 0; i < N / 2; ++i) odd[i] = -uint64_t(i % 2), number[i] = i / 2;
  for (int i = 0; i < N; ++i) reversed[i] = i ^ 3;
  const auto alternate = [&](uint64_t a, uint64_t b) {
    return (a & ~odd) | (b & odd);
  };
  const Pairs multipliers = alternate(kPhiloxMultiplier0, kPhiloxMultiplier1);
  const Words bump = Words(alternate(kPhiloxBump0, kPhiloxBump1));
  Words key = Words(alternate(uint32_t(seed), seed >> 32));
  Pairs counters[kCount];
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i)
    counters[i] = (offset & ~odd) | ((block + i * N / 4 + number) & odd);
  const auto step = [&](Pairs counter) __attribute__((always_inline)) {
    Pairs product;
#if defined(OPGEN_AVX512)
    if constexpr (N == 16)
      product = Pairs(_mm512_mul_epu32(__m512i(counter), __m512i(multipliers)));
#endif
#if defined(__AVX2__)
    if constexpr (N == 8)
      product = Pairs(_mm256_mul_epu32(__m256i(counter), __m256i(multipliers)));
#endif
#if defined(__SSE2__)
    if constexpr (N == 4)
      product = Pairs(_mm_mul_epu32(__m128i(counter), __m128i(multipliers)));
#else
    product = (counter & 0xffffffff) * multipliers;
#endif
#if defined(__clang__)
    Words turned;
    for (int i = 0; i < N; ++i) turned[i] = Words(product)[reversed[i]];
#else
    const Words turned = __builtin_shuffle(Words(product), reversed);
#endif
    return Pairs(turned) ^ (counter >> 32) ^ Pairs(key);
  };
  for (int round = 0; round < kPhiloxRounds; ++round, key += bump) {
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) counters[i] = step(counters[i]);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i)
    __builtin_memcpy(words + i * N, &counters[i], sizeof(Words));
}

// Consecutive words of one stream, drawn ahead of their use.
struct Drawn {
  static constexpr int kLanes = kVectorBytes / 4, kVectors = 8;
  static constexpr uint64_t kLength = kLanes * kVectors;

  __attribute__((noinline)) void Fill(uint64_t new_seed,
                                      uint64_t new_offset,
                                      uint64_t from) {
    seed = new_seed, offset = new_offset, first = from & -4;
    PhiloxWords<kLanes, kVectors>(seed, offset, first / 4, words);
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
