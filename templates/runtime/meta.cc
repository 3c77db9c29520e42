#include "opgen/runtime/meta.h"

#include <algorithm>
#include <cstdio>

namespace opgen {
namespace {

bool Names(const Ints& axes, int64_t axis, int64_t rank) {
  return std::any_of(axes.begin(), axes.end(), [&](int64_t named) {
    return WrapAxis(named, rank) == axis;
  });
}

// The extent that lines up with the n-th axis from the end.
int64_t FromEnd(const Ints& shape, int64_t n) {
  return n <= shape.size() ? shape[shape.size() - n] : 1;
}

bool MayEqual(int64_t a, int64_t b) { return a == b || !Known(a) || !Known(b); }

struct Range {
  int64_t low, high;
};

Range RangeOf(DType dtype) {
  const int64_t high =
      std::numeric_limits<int64_t>::max() >> (64 - 8 * SizeOf(dtype));
  return dtype == DType::kUint8 ? Range{0, 255} : Range{-high - 1, high};
}

bool IsInt(DType dtype) {
  return SizeOf(dtype) > 0 && !IsFloat(dtype) && dtype != DType::kBool;
}

}  // namespace

int64_t IntPower(int64_t base, int64_t exponent) {
  uint64_t result = 1;
  for (uint64_t factor = base; exponent > 0; exponent /= 2, factor *= factor) {
    if (exponent % 2) result *= factor;
  }
  return static_cast<int64_t>(result);
}

double MeanScale(int64_t count) {
  return count > 1 ? 0.5 / (uint64_t{1} << (63 - __builtin_clzll(count - 1)))
                   : 1;
}

Ints IntRange(int64_t start, int64_t stop, int64_t step) {
  Ints result;
  while ((step > 0 ? start < stop : start > stop && step) &&
         result.size() < kMaxList) {
    result.push_back(start);
    if (__builtin_add_overflow(start, step, &start)) break;
  }
  return result;
}

Ints Sorted(Ints items) {
  if (Known(items)) {
    std::sort(items.begin(), items.end());
  } else {
    std::fill(items.begin(), items.end(), kUnknown);
  }
  return items;
}

Floats Sorted(Floats items) {
  std::sort(items.begin(), items.end(), [](double a, double b) {
    return a < b || (std::isnan(b) && !std::isnan(a));
  });
  return items;
}

int64_t Total(const Ints& items) {
  uint64_t total = 0;
  for (int64_t item : items) total += item;
  return Known(items) ? static_cast<int64_t>(total) : kUnknown;
}

double Total(const Floats& items) {
  double total = 0;
  for (double item : items) total += item;
  return total;
}

int64_t Product(const Ints& items) {
  uint64_t product = 1;
  for (int64_t item : items) product *= item;
  const bool known = Known(items) || IndexOf(items, 0) >= 0;
  return known ? static_cast<int64_t>(product) : kUnknown;
}

double Product(const Floats& items) {
  double product = 1;
  for (double item : items) product *= item;
  return product;
}

bool ValidAxes(const Ints& axes, int64_t rank) {
  for (int64_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = WrapAxis(axes[i], rank);
    if (axis < 0 || axis >= Larger(rank, 1)) return false;
    for (int64_t j = 0; j < i; ++j) {
      if (WrapAxis(axes[j], rank) == axis) return false;
    }
  }
  return true;
}

bool ValidNewAxes(const Ints& axes, int64_t rank) {
  for (int64_t axis : axes) {
    ++rank;
    if (axis < -rank || axis >= rank) return false;
  }
  return true;
}

bool ValidShape(const Ints& shape) {
  int64_t count = 1;
  for (int64_t extent : shape) {
    if (!Known(extent) || extent == 0) continue;
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count))
      return false;
  }
  return shape.size() <= kMaxRank && count < (int64_t{1} << 60);
}

bool Broadcastable(const Ints& a, const Ints& b) {
  for (int64_t n = Smaller(a.size(), b.size()); n > 0; --n) {
    const int64_t p = FromEnd(a, n), q = FromEnd(b, n);
    if (p != 1 && q != 1 && !MayEqual(p, q)) return false;
  }
  return true;
}

bool Expandable(const Ints& shape, const Ints& target) {
  for (int64_t n = shape.size(); n > 0; --n) {
    const int64_t extent = FromEnd(shape, n);
    if (extent != 1 && !MayEqual(extent, FromEnd(target, n))) return false;
  }
  return shape.size() <= target.size();
}

Ints Broadcast(const Ints& a, const Ints& b) {
  Ints result;
  for (int64_t n = Larger(a.size(), b.size()); n > 0; --n) {
    const int64_t p = FromEnd(a, n), q = FromEnd(b, n);
    result.push_back(p == 1 || (Known(q) && q != 1) ? q : p);
  }
  return result;
}

Ints Expanded(const Ints& shape, Ints target) {
  for (int64_t n = Smaller(shape.size(), target.size()); n > 0; --n) {
    int64_t& extent = target[target.size() - n];
    if (extent == -1) extent = FromEnd(shape, n);
  }
  return target;
}

Ints Reshaped(const Ints& shape, Ints target) {
  const int64_t index = IndexOf(target, -1);
  if (index < 0) return target;
  target[index] = 1;
  const int64_t count = Product(shape), rest = Product(target);
  target[index] =
      Known(count) && Known(rest) ? count / Larger(rest, 1) : kUnknown;
  return target;
}

Ints Reduced(const Ints& shape, const Ints& axes) {
  Ints result;
  for (int64_t i = 0; i < shape.size(); ++i) {
    result.push_back(Names(axes, i, shape.size()) ? 1 : shape[i]);
  }
  return result;
}

Ints Dropped(const Ints& shape, const Ints& axes) {
  Ints result;
  for (int64_t i = 0; i < shape.size(); ++i) {
    if (!Names(axes, i, shape.size())) result.push_back(shape[i]);
  }
  return result;
}

Ints Along(const Ints& shape, const Ints& axes) {
  Ints result;
  for (int64_t i = 0; i < shape.size(); ++i) {
    result.push_back(Names(axes, i, shape.size()) ? shape[i] : 1);
  }
  return result;
}

Ints Squeezed(const Ints& shape, const Ints& axes) {
  Ints result;
  for (int64_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1 || !Names(axes, i, shape.size()))
      result.push_back(shape[i]);
  }
  return result;
}

Ints Unsqueezed(Ints shape, const Ints& axes) {
  for (int64_t axis : axes) {
    const int64_t place =
        std::clamp<int64_t>(WrapAxis(axis, shape.size() + 1), 0, shape.size());
    shape.push_back(1);
    std::rotate(shape.begin() + place, shape.end() - 1, shape.end());
  }
  return shape;
}

Ints Permuted(const Ints& shape, const Ints& order) {
  Ints result;
  for (int64_t axis : order) result.push_back(At(shape, axis));
  return result;
}

Ints InverseOrder(const Ints& order) {
  Ints wrapped, result;
  for (int64_t axis : order) wrapped.push_back(WrapAxis(axis, order.size()));
  for (int64_t i = 0; i < order.size(); ++i)
    result.push_back(IndexOf(wrapped, i));
  return result;
}

bool Compatible(const Ints& a, const Ints& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), MayEqual);
}

Ints Either(Ints a, const Ints& b) {
  for (int64_t i = 0; i < a.size(); ++i) {
    a[i] = a.size() == b.size() ? Either(a[i], b[i]) : kUnknown;
  }
  return a;
}

DType Wide(DType dtype) {
  if (dtype == DType::kBool || SizeOf(dtype) > 2) return dtype;
  return IsFloat(dtype) ? DType::kFloat32 : DType::kInt32;
}

DType Promote(DType a, DType b) {
  if (a == b || b == DType::kBool || (IsFloat(a) && !IsFloat(b))) return a;
  if (a == DType::kBool || (IsFloat(b) && !IsFloat(a))) return b;
  if (IsFloat(a)) {
    const bool widest = a == DType::kFloat64 || b == DType::kFloat64;
    return widest ? DType::kFloat64 : DType::kFloat32;
  }
  if (SizeOf(a) == SizeOf(b)) return DType::kInt16;  // uint8 and int8
  return SizeOf(a) > SizeOf(b) ? a : b;
}

bool Fits(Number value, DType dtype) {
  if (!IsInt(dtype)) return true;
  if (!value.is_int && !(value.real >= -0x1p63 && value.real < 0x1p63))
    return false;
  return RangeOf(dtype).low <= ToInt(value) &&
         ToInt(value) <= RangeOf(dtype).high;
}

bool IsExact(Number value, DType dtype) {
  return !IsInt(dtype) ||
         (Fits(value, dtype) && value.real == std::trunc(value.real));
}

double LeastFrom(double value, DType dtype) {
  if (!std::isfinite(value)) return value;
  const int bits = dtype == DType::kFloat64    ? 53
                   : dtype == DType::kFloat16  ? 11
                   : dtype == DType::kBfloat16 ? 8
                                               : 24;
  const int most = bits == 53 ? 1023 : bits == 11 ? 15 : 127;
  const double largest = std::ldexp(2 - std::ldexp(1, 1 - bits), most);
  const int exponent =
      value == 0 ? 1 - most : Larger(std::ilogb(value), 1 - most);
  const double step = std::ldexp(1, exponent - bits + 1);
  return value > largest ? kInfinity
                         : Larger(std::ceil(value / step) * step, -largest);
}

double GreatestBelow(double value, DType dtype) {
  return -LeastFrom(std::nextafter(-value, kInfinity), dtype);
}

std::string ToText(Number value) {
  if (value.is_int)
    return Known(value.whole) ? std::to_string(value.whole) : "-1";
  char text[32];
  std::snprintf(text, sizeof(text), "%.7g", value.real);
  return text;
}

std::string ToText(DType dtype) {
  static const char* const kNames[] = {"undefined",
                                       "bool",
                                       "uint8",
                                       "int8",
                                       "uint16",
                                       "int16",
                                       "uint32",
                                       "int32",
                                       "uint64",
                                       "int64",
                                       "float32",
                                       "float64",
                                       "complex64",
                                       "complex128",
                                       "pstring",
                                       "float16",
                                       "bfloat16"};
  const auto index = static_cast<size_t>(dtype);
  return index < std::size(kNames) ? kNames[index] : "an unsupported dtype";
}

std::string ToText(String text) { return "'" + std::string(text) + "'"; }

std::string Format(const char* message,
                   std::initializer_list<std::string> texts) {
  std::string result;
  const std::string* next = texts.begin();
  for (const char* c = message; *c; ++c) {
    if (*c == '%' && c[1] && *++c == 's' && next != texts.end()) {
      result += *next++;
    } else {
      result += *c;
    }
  }
  return result;
}

}  // namespace opgen
