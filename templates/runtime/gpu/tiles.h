// The kernel for any layout: see plan.h. A thread first copies the inputs of
// several trips to shared memory, so that many loads are in flight, and then
// runs each step over them. What passes between steps stays there too.
#pragma once

#include <utility>

#include "opgen/runtime/gpu/cell.h"

namespace opgen::gpu {

// A step's state for one slot. What a loop does not use costs nothing.
template <typename S, int N>
struct Place {
  int64_t origin;
  Vec<typename S::Register, N> total;
};

template <int N, typename ThePlan, typename Slots>
struct Cursor;

template <int N, typename ThePlan, typename... S>
struct Cursor<N, ThePlan, Types<S...>> : Place<S, N>... {
  OPGEN_INLINE Cursor(const ThePlan& plan, const Cell<N>& cell, int step)
      : plan(plan), cell(cell), step(step), once(plan.steps[step].once) {}

  OPGEN_INLINE const Scalar& scalar(int number) const {
    return plan.scalars[number];
  }

  template <typename R>
  OPGEN_INLINE Vec<R, N> Splat(R value) const {
    return gpu::Splat<N>(value);
  }

  template <typename One>
  OPGEN_INLINE Vec<typename One::Register, N> Load(One) {
    using T = typename One::Storage;
    using R = typename One::Register;
    const View& view = ViewOf<One>();
    if constexpr (One::kRole == Role::kIndex) {
      Vec<int64_t, N> index;
      OPGEN_EACH_LANE(i) index.v[i] = Offset<One>() + i * view.lane_stride;
      return index;
    } else if (view.same) {
      return Splat(Element<One>());
    } else if constexpr (kIsAny<T>) {
      return ReadSharedAs<R, N>(view.dtype, Start<One>());
    } else {
      return ReadShared<T, N>(Start<One>());
    }
  }

  template <typename One>
  OPGEN_INLINE int64_t LoadWord(One) {
    return Element<One>();
  }

  template <typename One>
  OPGEN_INLINE auto Gather(One, Vec<int64_t, N> index) {
    const View& view = ViewOf<One>();
    return GatherLanes<One>(view, view.data + Offset<One>(), at.count, index);
  }

  template <typename One, typename R>
  OPGEN_INLINE Vec<R, N> Random(One, R, int64_t seed, int64_t offset) {
    return Draw<R, N>(seed, offset, Offset<One>(), ViewOf<One>().lane_stride);
  }

  template <typename One>
  OPGEN_INLINE bool IsKept(One) {
    return ViewOf<One>().shared >= 0;
  }

  template <typename One, typename V>
  OPGEN_INLINE void Store(One, V value) {
    using T = typename One::Storage;
    using R = typename One::Register;
    const View& view = ViewOf<One>();
    if (view.writer != step) return;
    const auto x = Cast<R>(value);
    if constexpr (One::kRole == Role::kReduce) {
      if (view.use == Use::kTotal) {
        auto& total = Of<One>().total;
        OPGEN_EACH_LANE(i) {
          const R next = Combined<One::kOp>(total.v[i], x.v[i]);
          total.v[i] = i < at.count ? next : total.v[i];
        }
        return;
      }
      if constexpr (kSumsFloats<One>) {
        if (view.use == Use::kAcross)
          return WriteShared(Start<One>(), ReadShared<R, N>(Start<One>()) + x);
      }
    }
    // Only a slot that holds its register type is ever read back.
    if constexpr (kIsAny<T> || std::is_same_v<T, R>) {
      if (view.shared >= 0) Hold<One>(x, Start<One>());
    }
    if constexpr (One::kRole != Role::kKeep) {
      if (view.data == nullptr || (once && !cell.Leads())) return;
      char* to = view.data + Offset<One>();
      const int count = view.same ? 1 : at.count;
      const bool wide = view.wide && count == N;
      if constexpr (kIsAny<T>) {
        WriteGlobalAs(view.dtype, to, view.lane_stride, count, wide, x);
      } else {
        WriteGlobal<T>(to, view.lane_stride, count, wide, x);
      }
    }
  }

  // Runs a loop for the trips from `first` to `end`, which have been fetched.
  template <typename Nest, int kLoop, typename... Sink>
  OPGEN_INLINE void Run(Types<Sink...>, int first, int end) {
    (Begin<S, kIsAmong<S, Sink...>>(), ...);
#pragma unroll 1
    for (fetched = 0; fetched < (once ? 1 : end - first); ++fetched) {
      at = cell.At(first + fetched, once);
      if (at.count > 0) Nest::Run(*this, Pass<kLoop>());
    }
    (End<Sink>(first == 0, end == plan.grid.trips), ...);
  }

 private:
  template <typename One>
  OPGEN_INLINE Place<One, N>& Of() {
    return *this;
  }

  template <typename One>
  OPGEN_INLINE const View& ViewOf() const {
    return plan.views[One::kSlot];
  }

  template <typename One>
  OPGEN_INLINE int64_t Offset() {
    return Of<One>().origin + at.Offset(ViewOf<One>());
  }

  template <typename One>
  OPGEN_INLINE int Start() const {
    return ViewOf<One>().shared + fetched * ViewOf<One>().trip_bytes;
  }

  // The one element of a slot that is `same`. An unbound slot reads as zero.
  template <typename One>
  OPGEN_INLINE typename One::Register Element() const {
    const View& view = ViewOf<One>();
    using T = typename One::Storage;
    if (view.shared < 0) return {};
    const int size = kIsAny<T> ? view.size : sizeof(T);
    return ReadElement<T>(Spot{Start<One>(), size}.Byte(0), view.dtype);
  }

  template <typename One, typename R>
  OPGEN_INLINE void Hold(Vec<R, N> x, int start) {
    if (ViewOf<One>().same) {
      WriteElement(Spot{start, sizeof(R)}.Byte(0), x.v[0]);
    } else {
      WriteShared(start, x);
    }
  }

  template <typename One, bool kWritten>
  OPGEN_INLINE void Begin() {
    if constexpr (One::kRole == Role::kIndex || One::kRole == Role::kTable ||
                  (kWritten && One::kRole != Role::kKeep)) {
      Of<One>().origin = cell.Origin(ViewOf<One>());
    }
    if constexpr (kWritten && One::kRole == Role::kReduce)
      Of<One>().total = Splat(Identity<typename One::Register>(One::kOp));
  }

  // Adds these trips' total to that of the earlier ones, and after the last
  // to those of the thread's peers.
  template <typename One>
  OPGEN_INLINE void End(bool first, bool last) {
    if constexpr (One::kRole == Role::kReduce) {
      using R = typename One::Register;
      const View& view = ViewOf<One>();
      if (view.writer != step || view.use != Use::kTotal) return;
      const int lanes = view.same ? 1 : N;
      const Spot spot{view.shared, lanes * static_cast<int>(sizeof(R))};
      AddTotal<One::kOp>(spot, first, Of<One>().total);
      if (!last) return;
      at = cell.At(0, true);
      const bool stores = view.data != nullptr && cell.Leads();
      ShareTotal<One::kOp, R>(spot,
                              plan.grid.peers,
                              view.dtype,
                              view.data + Offset<One>(),
                              view.lane_stride,
                              stores ? at.count : 0);
    }
  }

  const ThePlan& plan;
  const Cell<N>& cell;
  const int step;
  const bool once;
  int fetched;  // which of the trips in shared memory this is
  Position at;
};

template <typename Nest, int N, typename ThePlan, typename... L, int... kLoop>
OPGEN_INLINE void RunStep(const ThePlan& plan,
                          const Cell<N>& cell,
                          int step,
                          int first,
                          int end,
                          Types<L...>,
                          std::integer_sequence<int, kLoop...>) {
  using At = Cursor<N, ThePlan, typename Nest::Slots>;
  const int loop = sizeof...(L) > 1 ? plan.steps[step].loop : 0;
  ((loop == kLoop &&
    (At(plan, cell, step)
         .template Run<Nest, kLoop>(typename L::Sinks(), first, end),
     true)) ||
   ...);
}

template <typename... S>
constexpr bool AnySumsFloats(Types<S...>) {
  return (kSumsFloats<S> || ...);
}

// Asked for one block, ptxas never spills to fit more. The loads in flight wait
// in shared memory, so they need few threads.
template <typename Nest, int N, int kLoops, bool kSums>
__global__ void __launch_bounds__(kTileThreads, 1)
    TileKernel(const __grid_constant__ PlanOf<Nest> plan) {
  const Grid& grid = plan.grid;
  const auto move_sums = [&](bool store) {
#pragma unroll 1
    for (const View& view : plan.views) {
      if (kSums && view.use == Use::kAcross) MoveSums<N>(grid, view, store);
    }
  };
  if (grid.sums_across) move_sums(false);
  const uint64_t teams = blockDim.x >> grid.team_shift;
  for (uint64_t number = blockIdx.x * teams; number < grid.cells;
       number += gridDim.x * teams) {
    const Cell<N> cell(grid, number + (threadIdx.x >> grid.team_shift));
    for (int first = 0; first < grid.trips; first += grid.depth) {
      const int end = Smaller(first + grid.depth, grid.trips);
#pragma unroll 1
      for (const View& view : plan.views) {
        if (view.use == Use::kFetch) Fetch(cell, view, first, end);
      }
      AwaitCopies();
      if (grid.fenced) __syncthreads();
#pragma unroll 1
      for (int step = 0; step < grid.step_count; ++step) {
        RunStep<Nest>(plan,
                      cell,
                      step,
                      first,
                      end,
                      typename Nest::Loops(),
                      std::make_integer_sequence<int, kLoops>());
      }
    }
  }
  if (grid.sums_across) move_sums(true);
}

}  // namespace opgen::gpu
