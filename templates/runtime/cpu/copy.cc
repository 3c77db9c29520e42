// Moving elements between layouts and dtypes.
#include "opgen/runtime/cpu/device.h"

namespace opgen::cpu {
namespace {

constexpr int kLanes = kVectorBytes / 8;
constexpr int64_t kChunk = 256;

template <typename T>
void Move(const Rows& from, const Rows& to, int64_t rows, int64_t columns) {
  const auto line = [](const char* source,
                       int64_t source_step,
                       char* target,
                       int64_t target_step,
                       int64_t count) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(
          target + i * target_step, source + i * source_step, sizeof(T));
  };
  const auto spread = [](const Rows& x) {
    return Larger(std::abs(x.column_step), std::abs(x.row_step));
  };
  const Rows& wider = spread(from) > spread(to) ? from : to;
  // Walk the way that stays within cache lines of the more scattered side.
  if (rows > 1 && (columns < 4 ||
                   (wider.row_step != 0 &&
                    std::abs(wider.row_step) < std::abs(wider.column_step)))) {
    for (int64_t c = 0; c < columns; ++c) {
      line(from.data + c * from.column_step,
           from.row_step,
           to.data + c * to.column_step,
           to.row_step,
           rows);
    }
    return;
  }
  for (int64_t r = 0; r < rows; ++r) {
    line(from.data + r * from.row_step,
         from.column_step,
         to.data + r * to.row_step,
         to.column_step,
         columns);
  }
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
