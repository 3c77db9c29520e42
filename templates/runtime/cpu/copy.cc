// Moving elements between layouts and dtypes.
#include "opgen/runtime/cpu/device.h"

namespace opgen::cpu {
namespace {

constexpr int kLanes = kVectorBytes / 8;
constexpr int kSmallestSquare = 4;
constexpr int64_t kChunk = 256;

template <typename T>
void MoveLine(const char* from,
              int64_t from_step,
              char* to,
              int64_t to_step,
              int64_t count) {
  // With constant steps the compiler can use whole vectors.
  const auto move = [&](auto step, auto other) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i)
      reinterpret_cast<T*>(to)[i * other] =
          reinterpret_cast<const T*>(from)[i * step];
  };
  using std::integral_constant;
  if (to_step == sizeof(T) && from_step == sizeof(T))
    return void(std::memcpy(to, from, count * sizeof(T)));
  if (to_step == sizeof(T) && from_step == 2 * sizeof(T))
    return move(integral_constant<int, 2>(), integral_constant<int, 1>());
  if (to_step == sizeof(T) && from_step == 3 * sizeof(T))
    return move(integral_constant<int, 3>(), integral_constant<int, 1>());
  if (to_step == sizeof(T) && from_step == 0)
    return move(integral_constant<int, 0>(), integral_constant<int, 1>());
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * to_step, from + i * from_step, sizeof(T));
}

// Transposes N lines of N elements, in registers.
template <typename T, int N>
OPGEN_INLINE void TransposeSquare(const char* from,
                                  int64_t from_step,
                                  char* to,
                                  int64_t to_step) {
  Raw<T, N> lines[2][N];
  int side = 0;
#pragma GCC unroll 16
  for (int i = 0; i < N; ++i)
    std::memcpy(&lines[0][i], from + i * from_step, N * sizeof(T));
#pragma GCC unroll 4
  for (int round = 1; round < N; round *= 2, side ^= 1) {
#pragma GCC unroll 8
    for (int i = 0; i < N / 2; ++i) {
      Interleave(lines[side][i],
                 lines[side][i + N / 2],
                 &lines[!side][2 * i],
                 &lines[!side][2 * i + 1],
                 std::make_integer_sequence<int, N>());
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < N; ++i)
    std::memcpy(to + i * to_step, &lines[side][i], N * sizeof(T));
}

Rows Turned(const Rows& x) {
  return {x.data, x.column_step, x.row_step, x.dtype};
}

Rows From(const Rows& x, int64_t row, int64_t column) {
  return {x.data + row * x.row_step + column * x.column_step,
          x.row_step,
          x.column_step,
          x.dtype};
}

// Takes the largest squares that fit. `from` is dense along its columns.
template <typename T, int N>
void MoveSquares(const Rows& from,
                 const Rows& to,
                 int64_t rows,
                 int64_t columns) {
  if constexpr (N > kSmallestSquare) {
    if (rows < N || columns < N)
      return MoveSquares<T, N / 2>(from, to, rows, columns);
  }
  // The last square of each side overlaps the one before it.
  for (int64_t c = 0; c < columns; c += N) {
    for (int64_t r = 0; r < rows; r += N) {
      const int64_t row = Smaller(r, rows - N),
                    column = Smaller(c, columns - N);
      TransposeSquare<T, N>(From(from, row, column).data,
                            from.column_step,
                            From(to, row, column).data,
                            to.row_step);
    }
  }
}

template <typename T>
void Move(const Rows& from, const Rows& to, int64_t rows, int64_t columns) {
  constexpr int N =
      Larger(sizeof(T) == 8 ? kLanes : 2 * kLanes, kSmallestSquare);
  const bool square = rows >= kSmallestSquare && columns >= kSmallestSquare;
  if (square && from.row_step == sizeof(T) && to.column_step == sizeof(T) &&
      from.column_step != 0) {
    MoveSquares<T, N>(from, to, rows, columns);
  } else if (square && from.column_step == sizeof(T) &&
             to.row_step == sizeof(T)) {
    MoveSquares<T, N>(Turned(from), Turned(to), columns, rows);
  } else if (from.column_step == 0 && columns <= N && rows > N &&
             to.column_step == sizeof(T) &&
             to.row_step == columns * to.column_step) {
    // Each row gets a whole vector, whose excess the next rows overwrite.
    for (int64_t r = 0; r < rows - N; ++r) {
      T value;
      std::memcpy(&value, From(from, r, 0).data, sizeof(T));
      const Raw<T, N> lanes = value - Raw<T, N>{};
      std::memcpy(From(to, r, 0).data, &lanes, sizeof(lanes));
    }
    Move<T>(From(from, rows - N, 0), From(to, rows - N, 0), N, columns);
  } else if (columns < 8 && rows > columns) {
    Move<T>(Turned(from), Turned(to), columns, rows);
  } else {
    for (int64_t r = 0; r < rows; ++r)
      MoveLine<T>(From(from, r, 0).data,
                  from.column_step,
                  From(to, r, 0).data,
                  to.column_step,
                  columns);
  }
}

template <typename R, typename Function>
void Fold(const Rows& from,
          const Rows& to,
          int64_t rows,
          int64_t columns,
          Function combine) {
  const R* values = reinterpret_cast<const R*>(from.data);
  R* totals = reinterpret_cast<R*>(to.data);
  const int64_t gap = from.row_step / int64_t{sizeof(R)},
                step = to.row_step / int64_t{sizeof(R)};
  if (to.column_step != 0) {
    for (int64_t r = 0; r < rows; ++r) {
#pragma omp simd
      for (int64_t c = 0; c < columns; ++c)
        totals[r * step + c] =
            combine(totals[r * step + c], values[r * gap + c]);
    }
    return;
  }
  const auto across = [&](auto width) {
#pragma omp simd
    for (int64_t r = 0; r < rows; ++r) {
      R total = values[r * width];
      for (int c = 1; c < width; ++c)
        total = combine(total, values[r * width + c]);
      totals[r] = combine(totals[r], total);
    }
  };
  if (step == 1 && gap == columns && sizeof(R) == 4) {
    if (columns == 2) return across(std::integral_constant<int, 2>());
    if (columns == 3) return across(std::integral_constant<int, 3>());
    if (columns == 4) return across(std::integral_constant<int, 4>());
  }
  for (int64_t c = 0; c < columns; ++c) {
    for (int64_t r = 0; r < rows; ++r)
      totals[r * step] = combine(totals[r * step], values[r * gap + c]);
  }
}

template <typename Visitor>
void DispatchRegister(DType dtype, Visitor visit) {
  Dispatch(dtype, [&](auto stored) { visit(RegisterOf<decltype(stored)>()); });
}

template <typename From, typename To>
void Convert(const char* from, char* to, int64_t count) {
  constexpr int N = sizeof(From) > 4 || sizeof(To) > 4 ? kLanes : 2 * kLanes;
  for (int64_t i = 0; i < count; i += N) {
    const Span<N> span(count - i);
    const auto x =
        Widen<From, N>(span.template Read<Bits<From>>(from + i * sizeof(From)));
    span.template Write<Bits<To>>(to + i * sizeof(To), Narrow<To>(x));
  }
}

using Converter = void (*)(const char*, char*, int64_t);

// One side of a conversion is always a register type.
Converter ConverterOf(DType from, DType to) {
  return Dispatch(from, [to](auto source) {
    return Dispatch(to, [](auto target) -> Converter {
      using From = decltype(source);
      using To = decltype(target);
      if constexpr (std::is_same_v<From, RegisterOf<From>> ||
                    std::is_same_v<To, RegisterOf<To>>) {
        return &Convert<From, To>;
      }
      return nullptr;
    });
  });
}

template <typename T>
void AddAt(const Tensor& to,
           const Tensor& values,
           const Tensor& indices,
           int64_t axis) {
  const int64_t rank = values.shape.size(), extent = to.shape[axis];
  Ints at = Repeat(Ints{0}, rank);
  for (int64_t left = Product(values.shape); left > 0; --left) {
    int64_t target = 0, value = 0, index = 0;
    for (int64_t d = 0; d < rank; ++d) {
      target += d == axis ? 0 : at[d] * to.strides[d];
      value += at[d] * values.strides[d];
      index += indices.shape[d] == 1 ? 0 : at[d] * indices.strides[d];
    }
    int64_t position = reinterpret_cast<const int64_t*>(indices.data)[index];
    position += position < 0 ? extent : 0;
    if (position < 0 || position >= extent)
      Fail(ErrorKind::kOutOfRange, "an index is out of range.");
    reinterpret_cast<T*>(to.data)[target + position * to.strides[axis]] +=
        reinterpret_cast<const T*>(values.data)[value];
    for (int64_t d = rank - 1; d >= 0 && ++at[d] == values.shape[d]; --d)
      at[d] = 0;
  }
}

}  // namespace

void CopyRows(const Rows& from, const Rows& to, int64_t rows, int64_t columns) {
  const int from_size = SizeOf(from.dtype), to_size = SizeOf(to.dtype);
  if (from.dtype == to.dtype) {
    const auto move = to_size == 1   ? Move<int8_t>
                      : to_size == 2 ? Move<int16_t>
                      : to_size == 4 ? Move<int32_t>
                                     : Move<int64_t>;
    return move(from, to, rows, columns);
  }
  const Converter convert = ConverterOf(from.dtype, to.dtype);
  alignas(kVectorBytes) char packed[2][kChunk * 8];
  const Rows source{packed[0], 0, from_size, from.dtype},
      target{packed[1], 0, to_size, to.dtype};
  const bool gathers = columns > 1 && from.column_step != from_size;
  const bool scatters = columns > 1 && to.column_step != to_size;
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < columns; c += kChunk) {
      const int64_t count = Smaller(kChunk, columns - c);
      const Rows in{from.data + r * from.row_step + c * from.column_step,
                    0,
                    from.column_step,
                    from.dtype};
      const Rows out{to.data + r * to.row_step + c * to.column_step,
                     0,
                     to.column_step,
                     to.dtype};
      if (gathers) CopyRows(in, source, 1, count);
      convert(gathers ? source.data : in.data,
              scatters ? target.data : out.data,
              count);
      if (scatters) CopyRows(target, out, 1, count);
    }
  }
}

void FoldRows(const Rows& from,
              const Rows& to,
              int64_t rows,
              int64_t columns,
              Combine op) {
  DispatchRegister(to.dtype, [&](auto zero) {
    using R = decltype(zero);
    using Wraps = std::conditional_t<kIsFloat<R>, R, uint64_t>;
    const auto fold = [&](auto combine) {
      Fold<R>(from, to, rows, columns, combine);
    };
    if (op == Combine::kSum)
      fold([](R a, R b) -> R { return Wraps(a) + Wraps(b); });
    if (op == Combine::kProd)
      fold([](R a, R b) -> R { return Wraps(a) * Wraps(b) - 0; });
    if (op == Combine::kMax)
      fold([](R a, R b) { return (a != a) | (a > b) ? a : b; });
    if (op == Combine::kMin)
      fold([](R a, R b) { return (a != a) | (a < b) ? a : b; });
  });
}

void FillIdentity(char* data, int64_t bytes, DType dtype, Combine op) {
  DispatchRegister(dtype, [&](auto zero) {
    const auto identity = Identity<decltype(zero)>(op);
    MoveLine<decltype(zero)>(reinterpret_cast<const char*>(&identity),
                             0,
                             data,
                             sizeof(zero),
                             bytes / sizeof(zero));
  });
}

void Copy(Call* call, const Tensor& from, const Tensor& to) {
  Arguments<2, 0> arguments;
  arguments.Read(0, from);
  arguments.Write(1, to);
  Dispatch(from.dtype, [&](auto stored) {
    using S = decltype(stored);
    if (from.dtype == to.dtype) return Run<CopyNest<S, S>>(call, &arguments);
    using Converted = Any<RegisterOf<S>>;
    Run<CopyNest<Converted, Converted>>(call, &arguments);
  });
}

void ScatterAdd(Call* call,
                const Tensor& to,
                const Tensor& values,
                const Tensor& indices,
                int64_t axis) {
  if (!IsFloat(to.dtype)) return;
  const auto as = [call](const Tensor& x, DType dtype) {
    if (x.dtype == dtype) return x;
    const Tensor converted = Temporary(call, x.shape, dtype);
    Copy(call, x, converted);
    return converted;
  };
  const auto add = to.dtype == DType::kFloat64 ? AddAt<double> : AddAt<float>;
  add(to, as(values, to.dtype), as(indices, DType::kInt64), axis);
}

}  // namespace opgen::cpu
