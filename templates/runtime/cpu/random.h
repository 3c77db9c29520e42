// Philox on vectors: each 128 bits of a register hold one block.
#pragma once

#include "opgen/runtime/cpu/primitives.h"
#include "opgen/runtime/philox.h"

namespace opgen::cpu {

// N consecutive words, starting with the first of a block.
template <int N>
OPGEN_INLINE Raw<uint32_t, N> PhiloxWords(uint64_t seed,
                                          uint64_t offset,
                                          uint64_t block) {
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
  Pairs counter = (offset & ~odd) | ((block + number) & odd);
#pragma GCC unroll 10
  for (int round = 0; round < kPhiloxRounds; ++round, key += bump) {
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
    counter = Pairs(turned) ^ (counter >> 32) ^ Pairs(key);
  }
  return Words(counter);
}

template <int N>
__attribute__((noinline)) Raw<uint32_t, N> ScatteredWords(uint64_t seed,
                                                          uint64_t offset,
                                                          uint64_t first,
                                                          int64_t step) {
  Raw<uint32_t, N> words;
  if constexpr (N >= 4) {
    if (step == 1) {
      const Raw<uint32_t, N> two[] = {
          PhiloxWords<N>(seed, offset, first / 4),
          PhiloxWords<N>(seed, offset, (first + N) / 4)};
      std::memcpy(&words,
                  reinterpret_cast<const char*>(two) + first % 4 * 4,
                  sizeof(words));
      return words;
    }
  }
  for (int i = 0; i < N; ++i, first += step)
    words[i] = Philox(seed, offset, first / 4).words[first % 4];
  return words;
}

// The draws of the elements first, first + step and so on.
template <typename R, int N>
OPGEN_INLINE Vec<R, N> Draw(uint64_t seed,
                            uint64_t offset,
                            uint64_t first,
                            int64_t step) {
  const auto words = [&](uint64_t stream) __attribute__((always_inline)) {
    if constexpr (N >= 4) {
      if (OPGEN_LIKELY(step == 1 && first % 4 == 0))
        return PhiloxWords<N>(seed, stream, first / 4);
    }
    return ScatteredWords<N>(seed, stream, first, step);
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
