// What both kernels use to find elements in global memory, and to move them.
#pragma once

#include "opgen/runtime/gpu/plan.h"
#include "opgen/runtime/gpu/primitives.h"

namespace opgen::gpu {

// The cost from which a formula is not bound by memory.
constexpr int kLongFormula = 90;

template <typename S>
constexpr bool kSumsFloats =
    S::kOp == Combine::kSum && kIsFloat<typename S::Register>;

template <typename Nest>
using PlanOf = Plan<Describe<Nest>::kInfo.slot_count, Nest::kScalars>;

OPGEN_INLINE uint32_t Divide(uint32_t n, const Divisor<uint32_t>& by) {
  return (__umulhi(n, by.magic) + n) >> by.shift;
}

OPGEN_INLINE uint64_t Divide(uint64_t n, const Divisor<uint64_t>& by) {
  return (__umul64hi(n, by.magic) + n) >> by.shift;
}

// Takes the lowest digit off a number.
template <typename U>
OPGEN_INLINE U TakeDigit(U* number, const Divisor<U>& base) {
  const U whole = *number;
  *number = Divide(whole, base);
  return whole - *number * base.value;
}

// Writes a pack that is shorter than a piece.
template <typename S, int N>
OPGEN_INLINE void WriteShort(char* to, const Pack<S, N>& pack) {
  if constexpr (Pack<S, N>::kBytes == 8) {
    *reinterpret_cast<uint2*>(to) = {pack.words[0], pack.words[1]};
  } else {
    static_assert(Pack<S, N>::kBytes == 4);
    *reinterpret_cast<uint32_t*>(to) = pack.words[0];
  }
}

OPGEN_INLINE uint4 PieceAt(const uint32_t* words) {
  return {words[0], words[1], words[2], words[3]};
}

template <typename S, int N>
OPGEN_OUT_OF_LINE void WriteLanes(char* to,
                                  int64_t stride,
                                  int count,
                                  Pack<S, N> pack) {
  OPGEN_EACH_LANE(i) {
    if (i < count) *reinterpret_cast<S*>(to + i * stride) = pack[i];
  }
}

// A `wide` vector is whole, dense and aligned.
template <typename S, typename R, int N>
OPGEN_INLINE void WriteGlobal(
    char* to, int64_t stride, int count, bool wide, Vec<R, N> x) {
  const Pack<S, N> pack = Narrow<S>(x);
  if (!wide) {
    Pack<Bits<S>, N> bits;
#pragma unroll
    for (int i = 0; i < pack.kWords; ++i) bits.words[i] = pack.words[i];
    WriteLanes(to, stride, count, bits);
  } else if constexpr (Pack<S, N>::kBytes >= kPiece) {
#pragma unroll
    for (int i = 0; i < pack.kWords; i += 4)
      StoreGlobal(to + 4 * i, PieceAt(pack.words + i));
  } else {
    WriteShort(to, pack);
  }
}

// No kernel can raise, so an index that is out of range gives NaN or 0.
template <typename S, int N>
OPGEN_INLINE auto GatherLanes(const View& view,
                              const char* from,
                              int count,
                              Vec<int64_t, N> index) {
  using R = typename S::Register;
  auto found = Splat<N>(R(kIsFloat<R> ? kNaN : 0));
  OPGEN_EACH_LANE(i) {
    const uint64_t item = index.v[i] + (index.v[i] < 0 ? view.table_extent : 0);
    if (i < count && item < static_cast<uint64_t>(view.table_extent)) {
      const int64_t offset = i * view.lane_stride + item * view.table_stride;
      found.v[i] = ReadElement<typename S::Storage>(from + offset, view.dtype);
    }
  }
  return found;
}

}  // namespace opgen::gpu
