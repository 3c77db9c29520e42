// Runs a nest's loops on the CPU, a vector at a time. A kernel core includes
// this header alone.
#pragma once

#include <utility>

#include "opgen/runtime/cpu/block.h"
#include "opgen/runtime/cpu/math.h"
#include "opgen/runtime/cpu/random.h"

#define OPGEN_DEVICE cpu

namespace opgen::cpu {

template <Combine kOp, typename V>
OPGEN_INLINE V Combined(V a, V b) {
  if constexpr (kOp == Combine::kSum) return a + b;
  if constexpr (kOp == Combine::kProd) return a * b;
  if constexpr (kOp == Combine::kMax) return Maximum(a, b);
  if constexpr (kOp == Combine::kMin) return Minimum(a, b);
}

template <int kDistance, typename V, int... kLane>
OPGEN_INLINE V Swapped(V x, std::integer_sequence<int, kLane...>) {
#if defined(__clang__)
  return {__builtin_shufflevector(x.v, x.v, (kLane ^ kDistance)...)};
#else
  return {__builtin_shuffle(x.v, decltype(AsBits(x)){(kLane ^ kDistance)...})};
#endif
}

// Combines all lanes into each of them.
template <int kDistance, auto kCombine, typename R, int N>
OPGEN_INLINE Vec<R, N> AcrossLanes(Vec<R, N> x) {
  if constexpr (kDistance == 0) {
    return x;
  } else {
    return AcrossLanes<kDistance / 2, kCombine>(kCombine(
        x, Swapped<kDistance>(x, std::make_integer_sequence<int, N>())));
  }
}

template <int N>
OPGEN_INLINE bool AnyLane(Vec<bool, N> x) {
#if defined(OPGEN_AVX512)
  return _mm512_movepi32_mask(__m512i(x.v)) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_epi8(__m256i(x.v)) != 0;
#else
  return AcrossLanes<N / 2, Combined<Combine::kMax, Vec<bool, N>>>(x).v[0] != 0;
#endif
}

// Where a loop stands in one slot.
template <typename S, int N>
struct Position {
  using R = typename S::Register;
  using T = Bits<typename S::Storage>;
  static constexpr bool kWatchesNan = kIsFloat<R> && S::kOp >= Combine::kMax;

  OPGEN_INLINE explicit Position(const Access& access)
      : row(access.data),
        row_step(access.row_step),
        column_step(access.column_step),
        mode(access.mode),
        table(access.table) {}

  // A row that is one element is spread over `spare`, so that no load branches.
  OPGEN_INLINE void StartRow(char* spare) {
    from = row;
    if (S::kRole != Role::kIndex && S::kRole != Role::kTable &&
        mode == Mode::kSame) {
      T value;
      __builtin_memcpy(&value, row, sizeof(T));
      const Raw<T, N> lanes = value - Raw<T, N>{};
      __builtin_memcpy(spare, &lanes, sizeof(lanes));
      from = spare;
    }
  }

  OPGEN_INLINE void StartPart() {
    part = other = Splat<N>(Identity<R>(S::kOp));
  }

  // Two chains of dependent steps, so that each has time to finish: two totals
  // that take turns, or else the extreme and the search for a NaN.
  OPGEN_INLINE void Accumulate(Vec<R, N> x) {
    if constexpr (kWatchesNan) {
      part = Further(x, part);
      other.v = x.v != x.v ? x.v : other.v;
    } else {
      const auto total = Combined<S::kOp>(part, x);
      part = other;
      other = total;
    }
  }

  static OPGEN_INLINE Vec<R, N> Further(Vec<R, N> a, Vec<R, N> b) {
#if defined(OPGEN_AVX512)
    if constexpr (N == 16)
      return {S::kOp == Combine::kMax ? _mm512_max_ps(a.v, b.v)
                                      : _mm512_min_ps(a.v, b.v)};
#endif
    return {S::kOp == Combine::kMax ? (a.v > b.v ? a.v : b.v)
                                    : (a.v < b.v ? a.v : b.v)};
  }

  OPGEN_INLINE Vec<R, N> FinishPart() const {
    if constexpr (kWatchesNan) {
      return AnyLane(other != other) ? Splat<N>(R(kNaN))
                                     : AcrossLanes<N / 2, Further>(part);
    } else {
      return AcrossLanes<N / 2, Combined<S::kOp, Vec<R, N>>>(
          Combined<S::kOp>(part, other));
    }
  }

  char* row;
  const char* from = nullptr;
  int64_t row_step, column_step;
  Mode mode;
  const Operand* table;
  Vec<R, N> part{}, other{};
  Vec<R, N> spread{};  // the row's one element, in a usual block
  double earlier = 0;  // the sum of a long row's earlier parts
};

template <typename S, int N>
__attribute__((noinline)) Vec<typename S::Register, N> GatherLanes(
    const Operand* table,
    char* data,
    int64_t step,
    Vec<int64_t, N> index,
    int count,
    bool* out_of_range) {
  using R = typename S::Register;
  Raw<Bits<R>, N> found{};
  for (int i = 0; table != nullptr && i < count; ++i) {
    const int64_t position =
        index.v[i] < 0 ? index.v[i] + table->table_extent : index.v[i];
    if (position < 0 || position >= table->table_extent) {
      __atomic_store_n(out_of_range, true, __ATOMIC_RELAXED);
      continue;
    }
    char* element =
        data + i * step + position * table->table_stride * SizeOf(table->dtype);
    char* lane = reinterpret_cast<char*>(&found) + i * sizeof(found[0]);
    if (table->dtype == Traits<R>::kDType) {
      std::memcpy(lane, element, sizeof(found[0]));
    } else {
      CopyRows(
          {element, 0, 0, table->dtype}, {lane, 0, 0, Traits<R>::kDType}, 1, 1);
    }
  }
  return Widen<R, N>(found);
}

// The slots that a loop reads, each once.
template <typename Found, typename... Lists>
struct Distinct {
  using Type = Found;
};
template <typename Found, typename... Lists>
struct Distinct<Found, Types<>, Lists...> : Distinct<Found, Lists...> {};
template <typename... Found, typename Next, typename... Rest, typename... Lists>
struct Distinct<Types<Found...>, Types<Next, Rest...>, Lists...>
    : Distinct<std::conditional_t<((Found::kSlot == Next::kSlot) || ...),
                                  Types<Found...>,
                                  Types<Found..., Next>>,
               Types<Rest...>,
               Lists...> {};

template <typename Sinks>
struct ReadsOf;
template <typename... Sink>
struct ReadsOf<Types<Sink...>> : Distinct<Types<>, typename Sink::Reads...> {};

template <int N, typename Sinks, typename Reads = typename ReadsOf<Sinks>::Type>
struct Cursor;

template <int N, typename... Sink, typename... Source>
struct Cursor<N, Types<Sink...>, Types<Source...>> : Position<Sink, N>...,
                                                     Position<Source, N>... {
  template <typename One>
  static constexpr bool kSumsFloats =
      One::kOp == Combine::kSum && kIsFloat<typename One::Register>;
  static constexpr bool kHasParts = (kSumsFloats<Sink> || ...);

  OPGEN_INLINE Cursor(const Block& block, const Scalar* scalars)
      : Position<Sink, N>(block.slots[Sink::kSlot])...,
        Position<Source, N>(block.slots[Source::kSlot])...,
        scalars(scalars),
        out_of_range(block.out_of_range) {}

  template <typename One>
  OPGEN_INLINE Position<One, N>& Of() {
    return *this;
  }

  OPGEN_INLINE const Scalar& scalar(int number) const {
    return scalars[number];
  }

  template <typename R>
  OPGEN_INLINE Vec<R, N> Splat(R value) const {
    return cpu::Splat<N>(value);
  }

  template <typename One>
  OPGEN_INLINE auto Load(One) {
    auto& at = Of<One>();
    if constexpr (One::kRole == Role::kIndex) {
      Raw<int64_t, N> lane;
      for (int i = 0; i < N; ++i) lane[i] = i;
      return Vec<int64_t, N>{lane * at.column_step + FirstIndex(at)};
    } else {
      using T = Bits<typename One::Storage>;
      return Widen<typename One::Storage, N>(
          span.template Read<T>(at.from + column * at.column_step));
    }
  }

  template <typename One>
  OPGEN_INLINE int64_t LoadWord(One) {
    Bits<typename One::Storage> word;
    __builtin_memcpy(&word, Of<One>().row, sizeof(word));
    return word;
  }

  template <typename One>
  OPGEN_INLINE auto Gather(One, Vec<int64_t, N> index) {
    auto& at = Of<One>();
    return GatherLanes<One>(at.table,
                            at.row + column * at.column_step,
                            at.column_step,
                            index,
                            span.count,
                            out_of_range);
  }

  template <typename One, typename R>
  OPGEN_INLINE Vec<R, N> Random(One, R, int64_t seed, int64_t offset) {
    return Draw<R, N>(
        runs, seed, offset, FirstIndex(Of<One>()), Of<One>().column_step);
  }

  template <typename One>
  OPGEN_INLINE bool IsKept(One) {
    return OPGEN_LIKELY(Of<One>().mode != Mode::kOff);
  }

  // `kAcross` is whether a reduction goes across the row, if that is known.
  template <int kAcross = -1, typename One, typename V>
  OPGEN_INLINE void Store(One, V value) {
    using R = typename One::Register;
    auto& at = Of<One>();
    if constexpr (One::kRole == Role::kReduce) {
      if (kAcross < 0 ? at.mode >= Mode::kAcross : kAcross)
        return at.Accumulate(
            span.Padded(Cast<R>(value), Identity<R>(One::kOp)));
      if (at.mode == Mode::kAlong) {
        char* totals = at.row + column * sizeof(Bits<R>);
        const auto before = Widen<R, N>(span.template Read<Bits<R>>(totals));
        return span.template Write<Bits<R>>(
            totals, Narrow<R>(Combined<One::kOp>(before, Cast<R>(value))));
      }
    }
    if (sizeof...(Sink) > 1 && at.mode == Mode::kOff) return;
    using T = Bits<typename One::Storage>;
    char* to = at.row + column * sizeof(T);
    const auto bits = Narrow<typename One::Storage>(value);
    if (One::kRole == Role::kKeep || OPGEN_LIKELY(at.mode != Mode::kStream) ||
        !span.Stream(to, bits))
      span.template Write<T>(to, bits);
  }

  OPGEN_INLINE void StartRow([[maybe_unused]] char (*spare)[kVectorBytes]) {
    (Of<Source>().StartRow(*spare++), ...);
    (StartTotal<Sink>(), ...);
  }

  // Moves a float sum out of its lanes, before they have lost many digits.
  OPGEN_INLINE void EndPart() { (EndPartOf<Sink>(), ...); }

  OPGEN_INLINE void EndRow(bool in_parts) {
    (EndTotal<Sink>(in_parts), ...);
    ((Of<Sink>().row += Of<Sink>().row_step), ...);
    ((Of<Source>().row = Advance(Of<Source>().row, Of<Source>().row_step)),
     ...);
  }

  const Scalar* scalars;
  bool* out_of_range;
  Drawn* runs = nullptr;
  int64_t column = 0;
  Span<N> span{N};

 private:
  template <typename At>
  OPGEN_INLINE int64_t FirstIndex(const At& at) const {
    return reinterpret_cast<intptr_t>(at.row) + column * at.column_step;
  }

  template <typename One>
  OPGEN_INLINE void StartTotal() {
    if constexpr (One::kRole == Role::kReduce) {
      Of<One>().StartPart();
      Of<One>().earlier = 0;
    }
  }

  template <typename One>
  OPGEN_INLINE void EndPartOf() {
    if constexpr (kSumsFloats<One>) {
      Of<One>().earlier += Of<One>().FinishPart().v[0];
      Of<One>().StartPart();
    }
  }

  template <typename One>
  OPGEN_INLINE void EndTotal(bool in_parts) {
    if constexpr (One::kRole == Role::kReduce) {
      using R = typename One::Register;
      auto& at = Of<One>();
      if (at.mode < Mode::kAcross) return;
      auto total = at.FinishPart();
      if constexpr (kSumsFloats<One>) {
        if (in_parts) total = Splat(R(total.v[0] + at.earlier));
      }
      if (OPGEN_LIKELY(at.mode == Mode::kOnce)) {
        const auto last = Narrow<typename One::Storage>(total)[0];
        __builtin_memcpy(at.row, &last, sizeof(last));
      } else {
        Bits<R>* before = reinterpret_cast<Bits<R>*>(at.row);
        *before = Narrow<R>(Combined<One::kOp>(Splat(R(*before)), total))[0];
      }
    }
  }
};

// A cursor for the usual block, in which the slots that the nest expects to be
// per row are so, and all others are dense. It needs far fewer registers.
template <typename At, typename PerRow>
struct Usual;

template <int N, typename... Sink, typename... Source, typename... PerRow>
struct Usual<Cursor<N, Types<Sink...>, Types<Source...>>, Types<PerRow...>>
    : Cursor<N, Types<Sink...>, Types<Source...>> {
  using Base = Cursor<N, Types<Sink...>, Types<Source...>>;
  using Base::Base;

  // In a loop whose results are all per row, the lanes are rows.
  static constexpr bool kOfRows =
      ((Sink::kRole != Role::kReduce && kIsAmong<Sink, PerRow...>) && ...);
  template <typename One>
  static constexpr bool kIsPerRow = !kOfRows && kIsAmong<One, PerRow...>;
  template <typename One>
  static constexpr bool kIsAddressed =
      One::kRole == Role::kIndex || One::kRole == Role::kTable;

  static OPGEN_INLINE bool Suits(const Block& block) {
    const auto reads = [&](auto slot) {
      using One = decltype(slot);
      const Mode mode = block.slots[One::kSlot].mode;
      if (mode == Mode::kOff) return block.columns <= kZeroColumns;
      return kIsAddressed<One> || (mode == Mode::kSame) == kIsPerRow<One>;
    };
    const auto writes = [&](auto slot) {
      using One = decltype(slot);
      const Mode mode = block.slots[One::kSlot].mode;
      return One::kRole != Role::kReduce || mode == Mode::kOff ||
             (mode >= Mode::kAcross) == kIsPerRow<One>;
    };
    return (reads(Source()) && ...) && (writes(Sink()) && ...);
  }

  OPGEN_INLINE void Spread() { (SpreadOf<Source>(), ...); }

  template <typename One>
  OPGEN_INLINE auto Load(One slot) {
    auto& at = this->template Of<One>();
    if constexpr (kIsAddressed<One>) {
      return Base::Load(slot);
    } else if constexpr (kIsPerRow<One>) {
      return at.spread;
    } else {
      return Read<One>(at.row +
                       this->column * sizeof(Bits<typename One::Storage>));
    }
  }

  template <typename One, typename V>
  OPGEN_INLINE void Store(One slot, V value) {
    Base::template Store<kIsPerRow<One>>(slot, value);
  }

 private:
  template <typename One>
  OPGEN_INLINE auto Read(const char* from) {
    using S = typename One::Storage;
    return Widen<S, N>(Span<N>(N).template Read<Bits<S>>(from));
  }

  template <typename One>
  OPGEN_INLINE void SpreadOf() {
    auto& at = this->template Of<One>();
    if constexpr (kIsPerRow<One> && !kIsAddressed<One>)
      at.spread = Read<One>(at.from);
  }
};

template <typename Nest, int kLoop, typename TheLoop>
void RunLoop(const Block& block) {
  constexpr int N = kVectorBytes / TheLoop::kWidest;
  using At = Cursor<N, typename TheLoop::Sinks>;
  using UsualAt = Usual<At, typename Nest::PerRow>;
  constexpr int64_t kPart = At::kHasParts ? 128 * N : int64_t{1} << 62;
  alignas(
      kVectorBytes) char spare[Describe<Nest>::kInfo.slot_count][kVectorBytes];
  // A copy that no store can reach, so that its values stay in registers.
  Scalar scalars[Nest::kScalars + 1];
  __builtin_memcpy(scalars, block.scalars, sizeof(scalars));
  UsualAt at(block, scalars);
  Drawn runs[kRuns];
  at.runs = runs;
  // A second copy of the body takes a usual block's whole vectors. It costs
  // compile time, and gains little for one long body.
  constexpr bool kIsAlone = Describe<Nest>::kInfo.loop_count == 1;
  const bool usual = (Nest::kCost < 100 || !kIsAlone) && UsualAt::Suits(block);
  const int64_t columns = block.columns, whole = columns & -N;
  const Span<N> tail(columns - whole);
  char* upcoming = block.upcoming;
  const int64_t upcoming_step = block.upcoming_step * N;
  const auto prefetch = [&] {
    if constexpr (!kIsAlone) {
      __builtin_prefetch(upcoming, 0, 2);
      upcoming = Advance(upcoming, upcoming_step);
    }
  };
  for (int64_t rows = block.rows; rows > 0; --rows) {
    at.StartRow(spare);
    if (usual) at.Spread();
    at.column = 0;
    for (int64_t limit = kPart;; limit += kPart) {
      at.span = Span<N>(N);
      if (OPGEN_LIKELY(usual)) {
        for (const int64_t end = Smaller(whole, limit); at.column < end;
             at.column += N) {
          prefetch();
          Nest::Run(at, Pass<kLoop>());
        }
      }
      for (const int64_t end = Smaller(columns, limit); at.column < end;
           at.column += N) {
        if (!OPGEN_LIKELY(at.column != whole)) at.span = tail;
        prefetch();
        Nest::Run(static_cast<At&>(at), Pass<kLoop>());
      }
      if (!At::kHasParts || columns <= limit) break;
      at.EndPart();
    }
    at.EndRow(columns > kPart);
  }
}

template <typename Nest, typename... L, int... kLoop>
void RunLoops(Call* call,
              Binder* arguments,
              Types<L...>,
              std::integer_sequence<int, kLoop...>) {
  static constexpr LoopFunction kLoops[] = {&RunLoop<Nest, kLoop, L>...};
  RunNest(call, Describe<Nest>::kInfo, kLoops, arguments);
}

template <typename Nest>
void Run(Call* call, Binder* arguments) {
  constexpr int kCount = Describe<Nest>::kInfo.loop_count;
  RunLoops<Nest>(call,
                 arguments,
                 typename Nest::Loops(),
                 std::make_integer_sequence<int, kCount>());
}

}  // namespace opgen::cpu
