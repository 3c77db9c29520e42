// The primitives that composite rules call. Paddle's wheel does not ship its
// own (paddle/fluid/primitive), so these run each one eagerly through the C++
// API. runtime/primitives.py is the same for Python.
#pragma once

#include <vector>

#include "opgen/runtime/paddle/convert.h"
#include "paddle/phi/api/include/api.h"
#include "paddle/phi/api/include/tensor.h"

namespace opgen {

inline int64_t SeedOf(const paddle::Tensor& x) {
  return paddle::experimental::Scalar(x).to<int64_t>();
}
inline int64_t SeedOf(const paddle::optional<paddle::Tensor>& x) {
  return x ? SeedOf(*x) : 0;
}

}  // namespace opgen

namespace paddle::primitive::details {

namespace api = paddle::experimental;
using Axes = std::vector<int64_t>;
using api::IntArray;
using api::Scalar;
using phi::DataType;

#define OPGEN_UNARY(name)        \
  template <typename T>          \
  Tensor name(const Tensor& x) { \
    return api::name(x);         \
  }
OPGEN_UNARY(abs)
OPGEN_UNARY(bitwise_not)
OPGEN_UNARY(ceil)
OPGEN_UNARY(cos)
OPGEN_UNARY(erf)
OPGEN_UNARY(exp)
OPGEN_UNARY(expm1)
OPGEN_UNARY(floor)
OPGEN_UNARY(isinf)
OPGEN_UNARY(isnan)
OPGEN_UNARY(log)
OPGEN_UNARY(log1p)
OPGEN_UNARY(round)
OPGEN_UNARY(rsqrt)
OPGEN_UNARY(sigmoid)
OPGEN_UNARY(sign)
OPGEN_UNARY(sin)
OPGEN_UNARY(sqrt)
OPGEN_UNARY(tanh)
#undef OPGEN_UNARY

#define OPGEN_BINARY(name)                        \
  template <typename T>                           \
  Tensor name(const Tensor& x, const Tensor& y) { \
    return api::name(x, y);                       \
  }
OPGEN_BINARY(bitwise_and)
OPGEN_BINARY(bitwise_or)
OPGEN_BINARY(bitwise_xor)
OPGEN_BINARY(elementwise_pow)
OPGEN_BINARY(equal)
OPGEN_BINARY(floor_divide)
OPGEN_BINARY(greater_equal)
OPGEN_BINARY(greater_than)
OPGEN_BINARY(less_equal)
OPGEN_BINARY(less_than)
OPGEN_BINARY(maximum)
OPGEN_BINARY(minimum)
OPGEN_BINARY(not_equal)
OPGEN_BINARY(remainder)
#undef OPGEN_BINARY

template <typename T>
Tensor where(const Tensor& condition, const Tensor& x, const Tensor& y) {
  return api::where(condition, x, y);
}

template <typename T>
Tensor stop_gradient(const Tensor& x) {
  return api::assign(x);
}

template <typename T>
Tensor cast(const Tensor& x, DataType dtype) {
  return x.dtype() == dtype ? x : api::cast(x, dtype);
}

template <typename T>
Tensor full(const Axes& shape, const Scalar& value, DataType dtype) {
  return api::full(shape, value, dtype);
}

template <typename T>
Tensor arange(int64_t start, int64_t stop, int64_t step) {
  const auto number = [](int64_t value) {
    return full<T>({1}, value, DataType::INT64);
  };
  return api::arange(
      number(start), number(stop), number(step), DataType::INT64, CPUPlace());
}

template <typename T>
Tensor uniform(
    const Axes& shape, DataType dtype, double min, double max, int64_t seed) {
  return api::uniform(
      shape, dtype, min, max, static_cast<int>(seed), CPUPlace());
}

template <typename T>
Tensor sum(const Tensor& x, const Axes& axes, bool keepdim) {
  return api::sum(x, axes, x.dtype(), keepdim);
}

template <typename T>
Tensor prod(const Tensor& x, const Axes& axes, bool keepdim) {
  return api::prod(x, axes, keepdim, /*reduce_all=*/false);
}

template <typename T>
Tensor max(const Tensor& x, const Axes& axes, bool keepdim) {
  return api::max(x, axes, keepdim);
}

template <typename T>
Tensor min(const Tensor& x, const Axes& axes, bool keepdim) {
  return api::min(x, axes, keepdim);
}

// To Paddle, a 0 in a new shape means the old extent.
template <typename T>
Tensor reshape(const Tensor& x, const Axes& shape) {
  return x.numel() == 0 ? full<T>(shape, 0, x.dtype()) : api::reshape(x, shape);
}

template <typename T>
Tensor expand(const Tensor& x, const Axes& shape) {
  const bool empty = std::count(shape.begin(), shape.end(), 0) > 0;
  return x.shape() == shape ? x
         : empty            ? full<T>(shape, 0, x.dtype())
                            : api::expand(x, shape);
}

template <typename T>
Tensor transpose(const Tensor& x, const Axes& order) {
  return api::transpose(x, {order.begin(), order.end()});
}

template <typename T>
Tensor slice(const Tensor& x,
             const Axes& axes,
             const Axes& starts,
             const Axes& ends) {
  return api::slice(x, axes, starts, ends, {1}, {});
}

template <typename T>
Tensor gather(const Tensor& x, const Tensor& index, int64_t axis) {
  return api::gather(x, index, axis);
}

template <typename T>
Tensor take_along_axis(const Tensor& x, const Tensor& index, int64_t axis) {
  return api::take_along_axis(x, index, static_cast<int>(axis));
}

template <typename T>
Tensor concat(const std::vector<Tensor>& items, int64_t axis) {
  return api::concat(items, axis);
}

template <typename T>
Tensor add_n(const std::vector<Tensor>& items) {
  return api::add_n(items);
}

}  // namespace paddle::primitive::details
