// Between phi's types and the runtime's.
#pragma once

#include <vector>

#include "opgen/runtime/meta.h"
#include "paddle/phi/common/int_array.h"
#include "paddle/phi/common/scalar.h"
#include "paddle/phi/core/ddim.h"
#include "paddle/phi/core/enforce.h"
#include "paddle/phi/core/meta_tensor.h"

namespace opgen {

static_assert(static_cast<int>(DType::kBfloat16) ==
                  static_cast<int>(phi::DataType::BFLOAT16) &&
              static_cast<int>(DType::kInt64) ==
                  static_cast<int>(phi::DataType::INT64));

template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
T FromPhi(T value) {
  return value;
}

inline DType FromPhi(phi::DataType dtype) { return static_cast<DType>(dtype); }
inline String FromPhi(const std::string& text) { return text; }

template <typename T>
Number FromPhi(const paddle::experimental::ScalarBase<T>& value) {
  if (SizeOf(FromPhi(value.dtype())) > 0 && !IsFloat(FromPhi(value.dtype())))
    return value.template to<int64_t>();
  return value.template to<double>();
}

template <typename T>
auto FromPhi(const std::vector<T>& items) {
  using Item = std::conditional_t<
      std::is_floating_point_v<T>,
      double,
      std::conditional_t<
          std::is_same_v<T, bool>,
          bool,
          std::conditional_t<std::is_integral_v<T>, int64_t, String>>>;
  return List<Item>(items.begin(), items.end());
}

template <typename T>
Ints FromPhi(const paddle::experimental::IntArrayBase<T>& items) {
  Ints result = FromPhi(items.GetData());
  // Taken from a tensor, an extent is -1 until the program runs.
  for (int64_t& item : result)
    item = item == -1 && items.FromTensor() ? kUnknown : item;
  return result;
}

inline Ints FromPhi(const phi::DDim& dims) {
  Ints shape;
  for (int d = 0; d < dims.size(); ++d)
    shape.push_back(dims[d] < 0 ? kUnknown : dims[d]);
  return shape;
}

inline phi::DataType ToPhi(DType dtype) {
  return static_cast<phi::DataType>(dtype);
}
inline phi::Scalar ToPhi(Number value) {
  return value.is_int ? phi::Scalar(value.whole) : phi::Scalar(value.real);
}

inline std::vector<int64_t> ToPhi(const Ints& items) {
  std::vector<int64_t> result;
  for (int64_t item : items) result.push_back(Known(item) ? item : -1);
  return result;
}

inline phi::DDim ToDDim(const Ints& shape) {
  return common::make_ddim(ToPhi(shape));
}

// Facts about a tensor argument, which may be optional, a list, or both. An
// absent tensor has an empty shape and no dtype.

inline bool Has(const phi::MetaTensor& x) { return static_cast<bool>(x); }

template <typename T>
bool Has(const T&) {
  return true;
}

template <typename T>
bool Has(const paddle::optional<T>& x) {
  return static_cast<bool>(x);
}

template <typename T>
int64_t Count(const std::vector<T>& items) {
  return items.size();
}

template <typename T>
int64_t Count(const paddle::optional<T>& items) {
  return items ? Count(*items) : 0;
}

template <typename Read, typename T>
auto ReadFact(Read read, const T& x) {
  if constexpr (std::is_pointer_v<T>) {
    return ReadFact(read, *x);
  } else {
    return Has(x) ? read(x) : decltype(read(x))();
  }
}

template <typename Read, typename T>
auto ReadFact(Read read, const std::vector<T>& items, int64_t index) {
  return 0 <= index && index < Count(items)
             ? ReadFact(read, items[index])
             : decltype(ReadFact(read, items[0]))();
}

template <typename Read, typename T, typename... Index>
auto ReadFact(Read read, const paddle::optional<T>& x, Index... index) {
  return x ? ReadFact(read, *x, index...)
           : decltype(ReadFact(read, *x, index...))();
}

template <typename T, typename... Index>
Ints ShapeOf(const T& x, Index... index) {
  return ReadFact(
      [](const auto& one) { return FromPhi(one.dims()); }, x, index...);
}

template <typename T, typename... Index>
DType DTypeOf(const T& x, Index... index) {
  return ReadFact(
      [](const auto& one) { return FromPhi(one.dtype()); }, x, index...);
}

}  // namespace opgen
