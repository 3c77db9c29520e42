// Shapes, axes and dtypes. Every function here is total: for a bad argument it
// returns something harmless, and a separate check reports the argument.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <limits>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#define OPGEN_API __attribute__((visibility("default")))
#define OPGEN_LIKELY(condition) __builtin_expect(!!(condition), 1)

namespace opgen {

constexpr int kMaxRank = 9;
constexpr int64_t kMaxList = 1 << 20;
// An extent that is not known until the program runs, which Paddle writes as
// -1. Here -1 is an ordinary number.
constexpr int64_t kUnknown = std::numeric_limits<int64_t>::min();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// The values are those of phi::DataType.
enum class DType : int32_t {
  kUndefined = 0,
  kBool = 1,
  kUint8 = 2,
  kInt8 = 3,
  kInt16 = 5,
  kInt32 = 7,
  kInt64 = 9,
  kFloat32 = 10,
  kFloat64 = 11,
  kFloat16 = 15,
  kBfloat16 = 16,
};

enum class ErrorKind {
  kInvalidArgument,
  kInvalidType,
  kUnimplemented,
  kOutOfRange,
  kFailed,
};

struct OPGEN_API Error : std::runtime_error {
  Error(ErrorKind kind, const std::string& message)
      : std::runtime_error(message), kind(kind) {}
  ErrorKind kind;
};

// A Scalar attribute. An integer keeps all of its 64 bits.
struct Number {
  Number() : Number(0) {}
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Number(T value)  // NOLINT
      : real(static_cast<double>(value)), is_int(std::is_integral_v<T>) {
    if constexpr (std::is_integral_v<T>) whole = value;
  }
  double real;
  int64_t whole = 0;
  bool is_int;
};

// A vector that needs no heap memory for as many items as a shape has.
template <typename T>
class List {
 public:
  using value_type = T;

  List() = default;
  List(std::initializer_list<T> items) : List(items.begin(), items.end()) {}
  template <typename Iterator>
  List(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(T(*first));
  }
  List(const List& other) { *this = other; }
  ~List() {
    if (data_ != local()) std::free(data_);
  }

  __attribute__((noinline)) List& operator=(const List& other) {
    if (this == &other) return *this;
    if (other.size_ > capacity_) Grow(other.size_);
    size_ = other.size_;
    if (size_ <= kLocal) {
      std::memcpy(static_cast<void*>(data_), other.data_, sizeof(local_));
    } else {
      std::memcpy(static_cast<void*>(data_), other.data_, size_ * sizeof(T));
    }
    return *this;
  }

  int64_t size() const { return size_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](int64_t index) { return data_[index]; }
  const T& operator[](int64_t index) const { return data_[index]; }

  void push_back(T item) {
    if (size_ == capacity_) Grow(2 * size_);
    data_[size_++] = item;
  }

  bool operator==(const List& other) const {
    if (size_ != other.size_) return false;
    for (int64_t i = 0; i < size_; ++i) {
      if (data_[i] != other[i]) return false;
    }
    return true;
  }
  bool operator!=(const List& other) const { return !(*this == other); }

 private:
  static constexpr int kLocal = kMaxRank + 1;

  T* local() { return reinterpret_cast<T*>(local_); }

  __attribute__((noinline, cold)) void Grow(int64_t capacity) {
    void* larger = std::malloc(capacity * sizeof(T));
    if (larger == nullptr) throw std::bad_alloc();
    std::memcpy(larger, data_, size_ * sizeof(T));
    if (data_ != local()) std::free(data_);
    data_ = static_cast<T*>(larger);
    capacity_ = capacity;
  }

  alignas(T) char local_[kLocal * sizeof(T)];
  T* data_ = local();
  int64_t size_ = 0;
  int64_t capacity_ = kLocal;
};

using String = std::string_view;
using Ints = List<int64_t>;
using Floats = List<double>;
using Bools = List<bool>;
using Strings = List<String>;

template <typename T>
using Item = typename List<T>::value_type;

// Numbers.

template <typename A, typename B>
constexpr std::common_type_t<A, B> Smaller(A a, B b) {
  return b < a ? b : a;
}

template <typename A, typename B>
constexpr std::common_type_t<A, B> Larger(A a, B b) {
  return a < b ? b : a;
}

template <typename A, typename B>
constexpr std::common_type_t<A, B, int64_t> Modulo(A a, B b) {
  std::common_type_t<A, B, int64_t> rest = 0;
  if constexpr (std::is_floating_point_v<decltype(rest)>) {
    if (b != 0) rest = std::fmod(a, b);
  } else if (b != 0 && b != -1) {
    rest = a % b;
  }
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <typename A, typename B>
constexpr std::common_type_t<A, B, int64_t> Quotient(A a, B b) {
  if (b == 0) return 0;
  if constexpr (std::is_floating_point_v<std::common_type_t<A, B>>) {
    return std::rint((a - Modulo(a, b)) / b);
  } else {
    if (b == -1) return static_cast<int64_t>(0 - static_cast<uint64_t>(a));
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
  }
}

inline double ToFloat(Number value) { return value.real; }

inline int64_t ToInt(Number value) {
  if (value.is_int) return value.whole;
  if (value.real >= 0x1p63) return std::numeric_limits<int64_t>::max();
  if (std::isnan(value.real)) return 0;
  return static_cast<int64_t>(Larger(value.real, -0x1p63));
}

OPGEN_API int64_t IntPower(int64_t base, int64_t exponent);
// A power of two near 1 / count.
OPGEN_API double MeanScale(int64_t count);

// Lists.

template <typename T>
int64_t Length(const List<T>& items) {
  return items.size();
}

template <typename T>
T At(const List<T>& items, int64_t index) {
  if (index < -items.size() || index >= items.size()) return T();
  return items[index < 0 ? index + items.size() : index];
}

template <typename T>
List<T> WithItem(List<T> items, int64_t index, Item<T> value) {
  if (index >= -items.size() && index < items.size()) {
    items[index < 0 ? index + items.size() : index] = value;
  }
  return items;
}

template <typename T>
List<T> Join(List<T> items, const List<T>& more) {
  for (const T& item : more) items.push_back(item);
  return items;
}

template <typename T>
List<T> Repeat(const List<T>& items, int64_t times) {
  List<T> result;
  times = items.size() ? Smaller(times, kMaxList / items.size()) : 0;
  for (int64_t i = 0; i < times * items.size() && times > 0; ++i) {
    result.push_back(items[i % items.size()]);
  }
  return result;
}

OPGEN_API Ints IntRange(int64_t start, int64_t stop, int64_t step);

// Python's items[start:stop:step].
template <typename T>
__attribute__((noinline)) List<T> Sublist(const List<T>& items,
                                          int64_t start,
                                          int64_t stop,
                                          int64_t step) {
  const int64_t size = items.size(), low = step < 0 ? -1 : 0;
  const auto bound = [&](int64_t index) {
    return index < 0 ? Larger(index + size, low) : Smaller(index, size + low);
  };
  List<T> result;
  for (int64_t index : IntRange(bound(start), bound(stop), step)) {
    result.push_back(items[index]);
  }
  return result;
}

template <typename T>
int64_t IndexOf(const List<T>& items, Item<T> value) {
  for (int64_t i = 0; i < items.size(); ++i) {
    if (items[i] == value) return i;
  }
  return -1;
}

OPGEN_API Ints Sorted(Ints items);
OPGEN_API Floats Sorted(Floats items);
OPGEN_API int64_t Total(const Ints& items);
OPGEN_API double Total(const Floats& items);
OPGEN_API int64_t Product(const Ints& items);
OPGEN_API double Product(const Floats& items);

// Axes and shapes. An unknown extent stays unknown, and passes every test.

inline int64_t WrapAxis(int64_t axis, int64_t rank) {
  return axis < 0 ? axis + Larger(rank, 1) : axis;
}

OPGEN_API bool ValidAxes(const Ints& axes, int64_t rank);
OPGEN_API bool ValidNewAxes(const Ints& axes, int64_t rank);
OPGEN_API bool ValidShape(const Ints& shape);
OPGEN_API bool Broadcastable(const Ints& a, const Ints& b);
OPGEN_API bool Expandable(const Ints& shape, const Ints& target);
OPGEN_API Ints Broadcast(const Ints& a, const Ints& b);
OPGEN_API Ints Expanded(const Ints& shape, Ints target);
OPGEN_API Ints Reshaped(const Ints& shape, Ints target);
OPGEN_API Ints Reduced(const Ints& shape, const Ints& axes);
OPGEN_API Ints Dropped(const Ints& shape, const Ints& axes);
OPGEN_API Ints Along(const Ints& shape, const Ints& axes);
OPGEN_API Ints Squeezed(const Ints& shape, const Ints& axes);
OPGEN_API Ints Unsqueezed(Ints shape, const Ints& axes);
OPGEN_API Ints Permuted(const Ints& shape, const Ints& order);
OPGEN_API Ints InverseOrder(const Ints& order);

template <typename... More>
Ints Broadcast(const Ints& a, const Ints& b, const Ints& c, const More&... d) {
  return Broadcast(Broadcast(a, b), c, d...);
}

inline bool Known(int64_t extent) { return extent != kUnknown; }
inline bool Known(const Ints& shape) { return IndexOf(shape, kUnknown) < 0; }
// Whether two shapes may turn out equal.
OPGEN_API bool Compatible(const Ints& a, const Ints& b);
// What is known of a value that may turn out to be either.
inline int64_t Either(int64_t a, int64_t b) { return a == b ? a : kUnknown; }
OPGEN_API Ints Either(Ints a, const Ints& b);

// Dtypes.

inline bool IsFloat(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 ||
         dtype == DType::kFloat16 || dtype == DType::kBfloat16;
}

inline DType Real(DType dtype) {
  return IsFloat(dtype) ? dtype : DType::kFloat32;
}

inline DType Numeric(DType dtype) {
  return dtype == DType::kBool ? DType::kInt64 : dtype;
}

inline DType Summed(DType dtype) {
  return IsFloat(dtype) ? dtype : DType::kInt64;
}

// 0 for a dtype that formulas do not support.
inline int SizeOf(DType dtype) {
  constexpr int8_t kSizes[] = {
      0, 1, 1, 1, 0, 2, 0, 4, 0, 8, 4, 8, 0, 0, 0, 2, 2};
  const auto index = static_cast<size_t>(dtype);
  return index < sizeof(kSizes) ? kSizes[index] : 0;
}

OPGEN_API DType Wide(DType dtype);
OPGEN_API DType Promote(DType a, DType b);
OPGEN_API bool Fits(Number value, DType dtype);
OPGEN_API bool IsExact(Number value, DType dtype);
OPGEN_API double LeastFrom(double value, DType dtype);
OPGEN_API double GreatestBelow(double value, DType dtype);

// Messages.

OPGEN_API std::string ToText(Number value);
OPGEN_API std::string ToText(DType dtype);
OPGEN_API std::string ToText(String text);
inline std::string ToText(bool value) { return value ? "True" : "False"; }

template <typename T>
std::string ToText(const List<T>& items) {
  std::string text = "[";
  for (const T& item : items) {
    text += text.size() > 1 ? ", " : "";
    if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
      text += ToText(Number(item));
    } else {
      text += ToText(item);
    }
  }
  return text + "]";
}

inline std::string ToText(int64_t value) { return ToText(Number(value)); }
inline std::string ToText(double value) { return ToText(Number(value)); }

// Replaces each %s in the message with the next text, and %% with %.
OPGEN_API std::string Format(const char* message,
                             std::initializer_list<std::string> texts);

template <typename... Values>
[[noreturn]] __attribute__((noinline, cold)) void Fail(
    ErrorKind kind, const char* message, const Values&... values) {
  throw Error(kind, Format(message, {ToText(values)...}));
}

}  // namespace opgen
