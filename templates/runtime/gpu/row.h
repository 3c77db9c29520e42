// A thread's part of a row, and its moves between memory, registers and the
// other threads of its team.
#pragma once

#include "opgen/runtime/gpu/access.h"

namespace opgen::gpu {

// How a nest's slots lie in a thread's registers.
template <typename Nest,
          int kItsLanes,
          typename Slots = typename Nest::Slots,
          typename PerRow = typename Nest::PerRow>
struct RowForm;

template <typename Nest, int kItsLanes, typename... S, typename... PerRow>
struct RowForm<Nest, kItsLanes, Types<S...>, Types<PerRow...>> {
  template <typename One>
  static constexpr bool kIsPerRow =
      kIsAmong<One, PerRow...> || One::kRole == Role::kTable;
  template <typename One>
  static constexpr bool kIsTotal =
      One::kRole == Role::kReduce && kIsPerRow<One>;
  template <typename One>
  static constexpr bool kIsAcross = kSumsFloats<One> && !kIsPerRow<One>;
  // What a lane holds from one loop to another.
  template <typename One>
  static constexpr int kBytes =
      kIsPerRow<One> || One::kRole == Role::kIndex || One::kRole == Role::kStore
          ? 0
      : One::kRole == Role::kInput && !kIsAny<typename One::Storage>
          ? sizeof(typename One::Storage)
          : sizeof(typename One::Register);

  static constexpr bool kPerRow[] = {kIsPerRow<S>...};
  static constexpr bool kHasTotals = (kIsTotal<S> || ...);
  static constexpr bool kSumsAcross = kHasTotals && (kIsAcross<S> || ...);
  static constexpr int kHeld = (kBytes<S> + ...);
  static constexpr bool kIsLong = Nest::kCost >= kLongFormula;
  // The tile kernel keeps up with memory on 8-byte elements, and integers
  // seldom come in bulk. Sums of columns alone are its job too.
  static constexpr bool kIsWanted =
      ((S::kRole == Role::kInput && !kIsPerRow<S> &&
        std::is_same_v<typename S::Register, float>) ||
       ...) &&
      !(std::is_same_v<typename S::Register, double> || ...) &&
      kHasTotals == ((S::kRole == Role::kReduce) || ...) &&
      kHeld <= (kIsLong ? 24 : 36) && Describe<Nest>::kInfo.loop_count <= 32;

  // A total costs each thread some shuffles, so then it takes as many elements
  // as its registers hold.
  static constexpr int kLanes = kItsLanes;
  static constexpr bool kIsLight = kHeld <= 10 && Nest::kCost < 50;
  static constexpr int kVectors = !kIsWanted    ? 0
                                  : !kHasTotals ? 2
                                  : kIsLong     ? 8 / kLanes
                                  : kIsLight    ? 4
                                                : 16 / kLanes;
  // More threads take longer rows, but leave each only 128 registers.
  static constexpr bool kIsLean =
      kHeld <= 12 && kVectors * kLanes <= 16 && (kIsLong || Nest::kCost < 60);
  static constexpr int kThreads = kHasTotals && kIsLean ? 512 : 256;
};

// A thread's part of a row. A team lies along threadIdx.x.
template <int kLanes, int kVectors>
struct RowPart {
  OPGEN_INLINE RowPart(const Grid& grid, const RowGrid& rows, uint32_t cell) {
    // A team beyond the last cell has no elements, but still meets barriers.
    exists = cell < static_cast<uint32_t>(grid.cells);
    has_next = cell + gridDim.x * blockDim.y < grid.cells;
#pragma unroll
    for (int d = 0; d < kRowRank - 1; ++d)
      digits[d] = TakeDigit(&cell, rows.counts[d]);
    digits[kRowRank - 1] = cell;
    const uint32_t before = digits[0] * blockDim.x * (kLanes * kVectors);
    columns = exists ? static_cast<uint32_t>(grid.columns) - before : 0;
  }

  // The planner has seen to it that the strides fit in 32 bits.
  template <typename Base>
  OPGEN_INLINE Base Origin(Base base, const View& view) const {
#pragma unroll
    for (int d = 0; d < kRowRank; ++d)
      base += uint64_t{digits[d]} * static_cast<uint32_t>(view.cell_strides[d]);
    return base;
  }

  OPGEN_INLINE uint32_t Column(int vector) const {
    return (threadIdx.x + vector * blockDim.x) * kLanes;
  }
  OPGEN_INLINE bool Has(int vector) const { return Column(vector) < columns; }
  OPGEN_INLINE bool Leads() const { return exists && threadIdx.x == 0; }

  uint32_t columns, digits[kRowRank];
  bool exists, has_next;
};

template <int kBytes>
OPGEN_INLINE void ReadGlobal(uint32_t* words, const char* from) {
  constexpr int kUnit = kBytes < kPiece ? kBytes : kPiece;
#pragma unroll
  for (int byte = 0; byte < kBytes; byte += kUnit)
    LoadGlobal<kUnit>(words + byte / 4, from + byte);
}

// Calls `visit` with a value of the type that memory holds. Of dtypes that only
// the call tells, those that widen to the registers' are served.
template <typename S, typename Visitor>
OPGEN_INLINE void WithStorage(const View& view, Visitor visit) {
  using T = typename S::Storage;
  if constexpr (std::is_same_v<T, Any<float>>) {
    if (view.dtype == DType::kBfloat16) return visit(bfloat16());
    if (view.dtype == DType::kFloat16) return visit(float16());
  }
  visit(std::conditional_t<kIsAny<T>, typename S::Register, T>());
}

// Combines the totals of a warp's threads, in groups of `count`.
template <Combine kOp, typename R>
OPGEN_INLINE R AcrossWarp(R total, uint32_t count) {
  using Shuffled = std::conditional_t<std::is_same_v<R, bool>, int, R>;
  const auto step = [&](int bit) {
    total = Combined<kOp, R>(total, __shfl_xor_sync(~0u, Shuffled(total), bit));
  };
  if (count >= kWarp) {
#pragma unroll
    for (int bit = 1; bit < kWarp; bit *= 2) step(bit);
  } else {
#pragma unroll 1
    for (uint32_t bit = 1; bit < count; bit *= 2) step(bit);
  }
  return total;
}

// A slot in a thread's registers. What the nest does not use costs nothing.
template <typename S, typename Form>
struct Held {
  using R = typename S::Register;
  using Stored =
      std::conditional_t<kIsAny<typename S::Storage>, R, typename S::Storage>;

  Pack<Stored, Form::kLanes> packs[Form::kVectors];  // an input
  Vec<R, Form::kLanes * Form::kVectors> lanes;       // what a loop wrote
  R value;                                           // either, if it is per row
};

template <typename Nest, typename Form, typename Slots = typename Nest::Slots>
struct Row;

template <typename Nest, typename Form, typename... S>
struct Row<Nest, Form, Types<S...>> : Held<S, Form>... {
  static constexpr int kLanes = Form::kLanes, kVectors = Form::kVectors;

  OPGEN_INLINE Row(const PlanOf<Nest>& plan, uint32_t cell)
      : plan(plan), part(plan.grid, plan.rows, cell) {
    ((Form::template kIsAcross<S> ? void(Of<S>().lanes = {}) : void()), ...);
  }

  template <typename One>
  OPGEN_INLINE Held<One, Form>& Of() {
    return *this;
  }

  template <typename One>
  OPGEN_INLINE const View& ViewOf() const {
    return plan.views[One::kSlot];
  }

  template <typename One>
  OPGEN_INLINE char* Start() const {
    return part.Origin(ViewOf<One>().data, ViewOf<One>());
  }

  // An input that is not bound stays zero.
  template <typename One>
  OPGEN_INLINE void Fetch() {
    using T = typename One::Storage;
    const View& view = ViewOf<One>();
    const bool bound = view.use == Use::kFetch;
    const char* from = Start<One>();
    if constexpr (Form::template kIsPerRow<One>) {
      Of<One>().value = bound && part.exists ? ReadElement<T>(from, view.dtype)
                                             : typename One::Register();
    } else {
      constexpr int kSize = sizeof(typename Held<One, Form>::Stored);
      const uint32_t columns = bound ? part.columns : 0;
      const bool narrow = std::is_same_v<T, Any<float>> && view.size == 2;
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        auto& pack = Of<One>().packs[v] = {};
        if (part.Column(v) >= columns) continue;
        const uint64_t column = part.Column(v);
        narrow ? ReadGlobal<2 * kLanes>(pack.words, from + 2 * column)
               : ReadGlobal<kSize * kLanes>(pack.words, from + kSize * column);
        // Such a launch has too few teams to keep memory busy otherwise.
        if (Form::kSumsAcross && part.has_next && view.trip_stride != 0)
          Prefetch(from + view.trip_stride + view.size * column);
      }
    }
  }

  template <typename One, typename V>
  OPGEN_INLINE void Write(char* to, const V& x) const {
    WithStorage<One>(ViewOf<One>(), [&](auto stored) {
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        Vec<typename One::Register, kLanes> vector;
#pragma unroll
        for (int i = 0; i < kLanes; ++i) vector.v[i] = x.v[v * kLanes + i];
        char* at = to + part.Column(v) * sizeof(stored);
        if (part.Has(v))
          WriteGlobal<decltype(stored)>(at, 0, kLanes, true, vector);
      }
    });
  }

  template <typename One>
  OPGEN_INLINE void WriteValue() {
    using R = typename One::Register;
    const View& view = ViewOf<One>();
    if (view.data == nullptr || !part.Leads()) return;
    if (std::is_same_v<typename One::Storage, R> ||
        view.dtype == Traits<R>::kDType) {
      WriteElement(Start<One>(), Of<One>().value);
    } else {
      WriteAs(view.dtype, Start<One>(), Of<One>().value);
    }
  }

  // Gives each thread of a team its totals. All of a block's threads call this.
  template <typename... Sink>
  OPGEN_INLINE void ShareTotals() {
    (ShareInWarp<Sink>(), ...);
    if (blockDim.x > kWarp) __syncthreads();  // every warp's total is written
    (ShareInTeam<Sink>(), ...);
  }

  template <typename One>
  OPGEN_INLINE auto* WarpTotals() const {
    using R = typename One::Register;
    char* start = SharedMemory() + ViewOf<One>().shared;
    return reinterpret_cast<R*>(start + turn * (kWarpTotals / 2)) +
           threadIdx.y * (blockDim.x / kWarp);
  }

  template <typename One>
  OPGEN_INLINE void ShareInWarp() {
    if constexpr (Form::template kIsTotal<One>) {
      auto& total = Of<One>().value;
      total = AcrossWarp<One::kOp>(total, blockDim.x);
      if (blockDim.x > kWarp && threadIdx.x % kWarp == 0)
        WarpTotals<One>()[threadIdx.x / kWarp] = total;
    }
  }

  template <typename One>
  OPGEN_INLINE void ShareInTeam() {
    if constexpr (Form::template kIsTotal<One>) {
      auto& total = Of<One>().value;
      if (blockDim.x > kWarp) {
        const uint32_t lane = threadIdx.x % kWarp;
        total = lane * kWarp < blockDim.x
                    ? WarpTotals<One>()[lane]
                    : Identity<typename One::Register>(One::kOp);
        total = AcrossWarp<One::kOp>(total, kWarp);
      }
      WriteValue<One>();
    }
  }

  // Stores a sum across rows as the team's part of it.
  template <typename One>
  OPGEN_INLINE void WriteSum(uint32_t team) {
    if constexpr (Form::template kIsAcross<One>) {
      const View& view = ViewOf<One>();
      using Part = SumOf<One::kSlot, typename One::Register>;
      if (view.use == Use::kAcross)
        Write<Part>(view.data + team * view.table_stride, Of<One>().lanes);
    }
  }

  const PlanOf<Nest>& plan;
  RowPart<kLanes, kVectors> part;
  // A fast warp may be a row ahead, so rows take turns at two sets of totals.
  int turn = 0;
};

}  // namespace opgen::gpu
