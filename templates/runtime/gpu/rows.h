// The kernel for dense, aligned rows: see plan.h. A thread's vectors stay in
// registers from the first step to the last, and pass through a loop's body
// together. What the tile kernel looks up for each vector is settled here when
// the nest is compiled, and the planner checks that a call agrees.
#pragma once

#include <utility>

#include "opgen/runtime/gpu/row.h"

namespace opgen::gpu {

// A loop's view of a row. N is all of a thread's lanes, or 1 in a loop that
// has only values per row.
template <int N, typename TheRow, typename Form>
struct RowCursor {
  static constexpr int kLanes = Form::kLanes;

  OPGEN_INLINE const Scalar& scalar(int number) const {
    return row.plan.scalars[number];
  }

  template <typename R>
  OPGEN_INLINE Vec<R, N> Splat(R value) const {
    return gpu::Splat<N>(value);
  }

  template <typename One>
  OPGEN_INLINE Vec<typename One::Register, N> Load(One) {
    auto& held = row.template Of<One>();
    const View& view = row.template ViewOf<One>();
    Vec<typename One::Register, N> x;
    if constexpr (One::kRole == Role::kIndex) {
      x = Splat(row.part.Origin(int64_t{0}, view));
      if constexpr (!Form::template kIsPerRow<One>)
        OPGEN_EACH_LANE(i) x.v[i] += row.part.Column(i / kLanes) + i % kLanes;
    } else if constexpr (Form::template kIsPerRow<One>) {
      x = Splat(held.value);
    } else if constexpr (One::kRole == Role::kInput) {
      WithStorage<One>(view, [&](auto stored) {
        OPGEN_EACH_LANE(i) {
          const uint32_t* words = held.packs[i / kLanes].words;
          using T = decltype(stored);
          x.v[i] = Decode<T>(LaneOf<T>(words, i % kLanes));
        }
      });
    } else {
      x = held.lanes;
    }
    return x;
  }

  template <typename One>
  OPGEN_INLINE int64_t LoadWord(One) {
    return Load(One()).v[0];
  }

  template <typename One>
  OPGEN_INLINE auto Gather(One, Vec<int64_t, N> index) {
    const View& view = row.template ViewOf<One>();
    const char* from = row.template Start<One>();
    return GatherLanes<One>(view, from, row.part.exists ? N : 0, index);
  }

  template <typename One, typename R>
  OPGEN_INLINE Vec<R, N> Random(One, R, int64_t seed, int64_t offset) {
    const View& view = row.template ViewOf<One>();
    const int64_t origin = row.part.Origin(int64_t{0}, view);
    if constexpr (Form::template kIsPerRow<One>) {
      return Splat(Draw<R, 1>(seed, offset, origin, 0).v[0]);
    } else {
      Vec<R, N> x;
      Vec<R, kLanes> vector;
      OPGEN_EACH_LANE(i) {
        const int64_t first = origin + row.part.Column(i / kLanes);
        if (i % kLanes == 0)
          vector = Draw<R, kLanes, true>(seed, offset, first, 1);
        x.v[i] = vector.v[i % kLanes];
      }
      return x;
    }
  }

  template <typename One>
  OPGEN_INLINE bool IsKept(One) {
    return true;
  }

  template <typename One, typename V>
  OPGEN_INLINE void Store(One, V value) {
    using R = typename One::Register;
    auto& held = row.template Of<One>();
    const auto x = Cast<R>(value);
    if constexpr (Form::template kIsTotal<One>) {
      R total;
      OPGEN_EACH_LANE(i) {
        total = i % kLanes ? Combined<One::kOp>(total, x.v[i]) : x.v[i];
        if (i % kLanes == kLanes - 1 && row.part.Has(i / kLanes))
          held.value = Combined<One::kOp>(held.value, total);
      }
    } else if constexpr (One::kRole == Role::kReduce) {
      if (row.part.exists) held.lanes = held.lanes + x;
    } else if constexpr (Form::template kIsPerRow<One>) {
      held.value = x.v[0];
      if constexpr (One::kRole == Role::kStore) row.template WriteValue<One>();
    } else {
      held.lanes = x;
      if (One::kRole == Role::kStore && row.template ViewOf<One>().data)
        row.template Write<One>(row.template Start<One>(), x);
    }
  }

  TheRow& row;
};

template <typename One, typename... Read>
constexpr bool IsAmong(Types<Read...>) {
  return kIsAmong<One, Read...>;
}

template <typename One, typename... Sink>
constexpr bool IsReadBy(Types<Sink...>) {
  return (IsAmong<One>(typename Sink::Reads()) || ...);
}

template <typename Form, typename... Read>
constexpr bool AllPerRow(Types<Read...>) {
  return (Form::template kIsPerRow<Read> && ...);
}

template <typename One, typename... L>
constexpr int FirstReader(Types<L...>) {
  const bool reads[] = {IsReadBy<One>(typename L::Sinks())..., true};
  int loop = 0;
  while (!reads[loop]) ++loop;
  return loop;
}

// Both are variables so that device code may use them.
template <typename One, typename Nest>
constexpr int kFetchedFor =
    One::kRole == Role::kInput ? FirstReader<One>(typename Nest::Loops()) : -1;
template <typename Sink, typename Form>
constexpr bool kIsOfRowValues =
    Sink::kRole != Role::kReduce && Form::template kIsPerRow<Sink> &&
    AllPerRow<Form>(typename Sink::Reads());

template <int kLoop,
          typename Nest,
          typename Form,
          typename... S,
          typename... Sink>
OPGEN_INLINE void RunLoop(Row<Nest, Form, Types<S...>>& row, Types<Sink...>) {
  const auto fetch = [&](auto slot) {
    if constexpr (kFetchedFor<decltype(slot), Nest> == kLoop)
      row.template Fetch<decltype(slot)>();
  };
  (fetch(S()), ...);
  const auto clear = [&](auto sink) {
    using One = decltype(sink);
    if constexpr (Form::template kIsTotal<One>)
      row.template Of<One>().value = Identity<typename One::Register>(One::kOp);
  };
  (clear(Sink()), ...);
  if (!(row.plan.rows.loops >> kLoop & 1)) return;
  constexpr int N =
      (kIsOfRowValues<Sink, Form> && ...) ? 1 : Form::kLanes * Form::kVectors;
  RowCursor<N, Row<Nest, Form>, Form> at{row};
  Nest::Run(at, Pass<kLoop>());
  if constexpr ((Form::template kIsTotal<Sink> || ...))
    row.template ShareTotals<Sink...>();
}

template <typename Nest,
          typename Form,
          typename... S,
          typename... L,
          int... kLoop>
OPGEN_INLINE void RunRows(const PlanOf<Nest>& plan,
                          Types<S...>,
                          Types<L...>,
                          std::integer_sequence<int, kLoop...>) {
  const RowGrid& rows = plan.rows;
  const uint32_t team = blockIdx.x * blockDim.y + threadIdx.y;
  Row<Nest, Form> row(plan, team);
  // Only a launch that sums across rows has fewer teams than cells.
  for (uint32_t cell = team;; row.turn ^= 1) {
    (RunLoop<kLoop>(row, typename L::Sinks()), ...);
    cell += gridDim.x * blockDim.y;
    if (!Form::kSumsAcross || cell - threadIdx.y >= plan.grid.cells) break;
    row.part = {plan.grid, rows, cell};
  }
  if constexpr (Form::kSumsAcross) {
    row.part = {plan.grid, rows, 0};
    (row.template WriteSum<S>(team), ...);
  }
}

template <typename Nest, typename Form>
__global__ void __launch_bounds__(Form::kThreads, 1)
    RowsKernel(const __grid_constant__ PlanOf<Nest> plan) {
  constexpr int kCount = Describe<Nest>::kInfo.loop_count;
  RunRows<Nest, Form>(plan,
                      typename Nest::Slots(),
                      typename Nest::Loops(),
                      std::make_integer_sequence<int, kCount>());
}

}  // namespace opgen::gpu
