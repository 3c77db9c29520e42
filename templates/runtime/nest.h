// A nest is a few loops over strided tensors, which a device runs fused where
// the shapes of a call allow. This file describes nests; cpu/ and gpu/ run
// them.
//
// A generated nest is a struct with:
//   Slots   the tensors that it reads and writes, each after those it reads;
//   PerRow  those that are likely to have one element for each row;
//   Loops   for each loop, its register types and the slots that it writes;
//   kScalars and kCost;
//   Run(at, Pass<n>), the body of loop n for one vector of elements.
#pragma once

#include "opgen/runtime/tensor.h"

#if defined(__CUDACC__)
#define OPGEN_INLINE __device__ __forceinline__
#define OPGEN_HOST_DEVICE __host__ __device__ inline
#else
#define OPGEN_INLINE __attribute__((always_inline)) inline
#define OPGEN_HOST_DEVICE inline
#endif

namespace opgen {

struct float16 {
  uint16_t bits;
};
struct bfloat16 {
  uint16_t bits;
};
// Elements whose dtype is known only in the call, converted to or from R.
template <typename R>
struct Any {};

template <typename S>
struct Traits;

#define OPGEN_TRAITS(Storage, Wide, dtype)        \
  template <>                                     \
  struct Traits<Storage> {                        \
    using Register = Wide;                        \
    static constexpr DType kDType = DType::dtype; \
  }
OPGEN_TRAITS(bool, bool, kBool);
OPGEN_TRAITS(uint8_t, int32_t, kUint8);
OPGEN_TRAITS(int8_t, int32_t, kInt8);
OPGEN_TRAITS(int16_t, int32_t, kInt16);
OPGEN_TRAITS(int32_t, int32_t, kInt32);
OPGEN_TRAITS(int64_t, int64_t, kInt64);
OPGEN_TRAITS(float16, float, kFloat16);
OPGEN_TRAITS(bfloat16, float, kBfloat16);
OPGEN_TRAITS(float, float, kFloat32);
OPGEN_TRAITS(double, double, kFloat64);
#undef OPGEN_TRAITS

template <typename R>
struct Traits<Any<R>> {
  using Register = R;
  static constexpr DType kDType = DType::kUndefined;
};

template <typename S>
using RegisterOf = typename Traits<S>::Register;

// Calls `visit` with a value of the storage type of a dtype.
#if defined(__CUDACC__)
#pragma nv_exec_check_disable
#endif
template <typename Visitor>
OPGEN_HOST_DEVICE auto Dispatch(DType dtype, Visitor visit) {
  switch (dtype) {
    case DType::kBool: return visit(bool());
    case DType::kUint8: return visit(uint8_t());
    case DType::kInt8: return visit(int8_t());
    case DType::kInt16: return visit(int16_t());
    case DType::kInt32: return visit(int32_t());
    case DType::kInt64: return visit(int64_t());
    case DType::kFloat16: return visit(float16());
    case DType::kBfloat16: return visit(bfloat16());
    case DType::kFloat64: return visit(double());
    default: return visit(float());
  }
}

enum class Role : int8_t { kInput, kIndex, kTable, kStore, kReduce, kKeep };
enum class Combine : int8_t { kNone, kSum, kProd, kMax, kMin };

template <typename R>
OPGEN_HOST_DEVICE constexpr R Identity(Combine op) {
  if (op == Combine::kSum || op == Combine::kProd)
    return R(op == Combine::kProd);
  if constexpr (std::is_floating_point_v<R>) {
    return R(op == Combine::kMax ? -kInfinity : kInfinity);
  } else if constexpr (std::is_same_v<R, bool>) {
    return op == Combine::kMin;
  } else {
    constexpr R kMost = R(~uint64_t{0} >> (65 - 8 * sizeof(R)));
    return op == Combine::kMax ? -kMost - 1 : kMost;
  }
}

template <typename... Members>
struct Types {};

template <typename S, typename... Others>
constexpr bool kIsAmong = (std::is_same_v<S, Others> || ...);

struct SlotInfo {
  Role role;
  Combine op;
  DType storage;  // undefined for Any
  DType registers;
  const int* reads;  // ends with -1
};

template <int kNumber,
          typename S,
          Role kItsRole,
          Combine kItsOp,
          typename... Read>
struct Slot {
  using Storage = S;
  using Register = RegisterOf<S>;
  using Reads = Types<Read...>;
  static constexpr int kSlot = kNumber;
  static constexpr Role kRole = kItsRole;
  static constexpr Combine kOp = kItsOp;
  static constexpr int kReads[] = {Read::kSlot..., -1};
  static constexpr SlotInfo kInfo{
      kRole, kOp, Traits<S>::kDType, Traits<Register>::kDType, kReads};
};

// The kinds of slot. `Read` are the slots that a written one's value loads.
template <int kNumber, typename S>
using Input = Slot<kNumber, S, Role::kInput, Combine::kNone>;
// Each element's position in a shape.
template <int kNumber>
using Index = Slot<kNumber, int64_t, Role::kIndex, Combine::kNone>;
// An input that is indexed by values along one axis.
template <int kNumber, typename S>
using Table = Slot<kNumber, S, Role::kTable, Combine::kNone>;
template <int kNumber, typename S, typename... Read>
using Result = Slot<kNumber, S, Role::kStore, Combine::kNone, Read...>;
// A value that later loops load if it was kept, and else compute again.
template <int kNumber, typename S, typename... Read>
using Kept = Slot<kNumber, S, Role::kKeep, Combine::kNone, Read...>;
template <int kNumber, typename S, typename... Read>
using SumOf = Slot<kNumber, S, Role::kReduce, Combine::kSum, Read...>;
template <int kNumber, typename S, typename... Read>
using ProdOf = Slot<kNumber, S, Role::kReduce, Combine::kProd, Read...>;
template <int kNumber, typename S, typename... Read>
using MaxOf = Slot<kNumber, S, Role::kReduce, Combine::kMax, Read...>;
template <int kNumber, typename S, typename... Read>
using MinOf = Slot<kNumber, S, Role::kReduce, Combine::kMin, Read...>;

template <typename Registers, typename... Written>
struct Loop;

template <typename... R, typename... Written>
struct Loop<Types<R...>, Written...> {
  using Sinks = Types<Written...>;
  static constexpr int kWidest = ((sizeof(R) > 4) || ...) ? 8 : 4;
  static constexpr int kSinks[] = {Written::kSlot..., -1};
};

template <int kNumber>
struct Pass {};

// A nest's types as data, for the code that plans a run.
struct NestInfo {
  int slot_count;
  const SlotInfo* slots;
  int loop_count;
  const int* const* sinks;  // for each loop; each ends with -1
  int cost;                 // roughly, in additions an element
};

template <typename Nest,
          typename Slots = typename Nest::Slots,
          typename Loops = typename Nest::Loops>
struct Describe;

template <typename Nest, typename... S, typename... L>
struct Describe<Nest, Types<S...>, Types<L...>> {
  static constexpr SlotInfo kSlots[] = {S::kInfo...};
  static constexpr const int* kSinks[] = {L::kSinks...};
  static constexpr NestInfo kInfo{
      sizeof...(S), kSlots, sizeof...(L), kSinks, Nest::kCost};
};

// A number or a flag, ready in each register type.
struct Scalar {
  double f64;
  int64_t i64;
  float f32;
  bool truth;

  template <typename R>
  OPGEN_HOST_DEVICE R As() const {
    if constexpr (std::is_same_v<R, double>) return f64;
    if constexpr (std::is_same_v<R, float>) return f32;
    if constexpr (std::is_same_v<R, bool>) return truth;
    return static_cast<R>(i64);
  }
};

// Extents with the innermost axis first and 1 beyond the rank, so that shapes
// line up as they do in broadcasting.
struct Extents {
  int64_t of[kMaxRank];

  int64_t operator[](int d) const { return of[d]; }
  bool operator==(const Extents& other) const {
    return std::memcmp(of, other.of, sizeof(of)) == 0;
  }
  int64_t Count() const {
    int64_t count = 1;
    for (int64_t extent : of) count *= extent;
    return count;
  }
};

// A slot in one call.
struct Operand {
  bool bound = false;
  bool internal;  // it has no memory until a device gives it some
  DType dtype;
  int rank;
  char* data;
  Extents shape;
  int64_t strides[kMaxRank];  // in elements, and 0 where the extent is 1
  Extents domain;             // what a written slot's loop runs over
  int64_t table_stride, table_extent;

  // Set by PlanSteps.
  int step;       // the one that writes it, or -1
  int last_read;  // the last step that reads it, or -1
};

// One loop run over one domain. Sinks of a loop whose domains differ in this
// call take a step each.
struct Step {
  int loop;
  const Extents* domain;
};

// The tensors and scalars of one run of a nest. A slot that stays unbound is
// skipped if it is written, and reads as zeros otherwise.
class OPGEN_API Binder {
 public:
  void Read(int slot, const Tensor& x);
  void ReadIndex(int slot, const Ints& shape);
  void ReadTable(int slot, const Tensor& x, int64_t axis);
  void Write(int slot, const Tensor& x);
  void Write(int slot, const Tensor& x, const Ints& domain);
  // For a value that only this nest's loops read.
  void Hold(int slot, const Ints& shape);
  void Hold(int slot, const Ints& shape, const Ints& domain);
  void Set(int scalar, Number value);
  void Set(int scalar, DType value) { Set(scalar, static_cast<int>(value)); }

  // Checks the dtypes, drops what nothing needs, and lists the steps in order.
  // Kept slots get the step that could write them. Returns how many there are.
  int PlanSteps(const NestInfo& info);

  Operand* const operands;
  Scalar* const scalars;
  Step* const steps;

 protected:
  Binder(Operand* operands, Scalar* scalars, Step* steps)
      : operands(operands), scalars(scalars), steps(steps) {}
};

template <int kSlots, int kScalars>
class Arguments : public Binder {
 public:
  Arguments() : Binder(operands_, scalars_, steps_) {}

 private:
  Operand operands_[kSlots];
  Scalar scalars_[kScalars + 1] = {};
  Step steps_[kSlots];
};

// Whether a step may load an operand. One that it may not is read only on a
// branch that this call does not take.
inline bool Reaches(const Operand& operand, const Extents& domain) {
  for (int d = 0; d < operand.rank; ++d) {
    if (operand.shape[d] != 1 && operand.shape[d] != domain[d]) return false;
  }
  return true;
}

// The one loop of a copy.
template <typename From, typename To>
struct CopyNest {
  using Source = Input<0, From>;
  using Target = Result<1, To, Source>;
  using Slots = Types<Source, Target>;
  using PerRow = Types<>;
  using Loops = Types<Loop<Types<RegisterOf<From>, RegisterOf<To>>, Target>>;
  static constexpr int kScalars = 0, kCost = 2;

  template <typename At>
  static OPGEN_INLINE void Run(At& at, Pass<0>) {
    at.Store(Target(), at.Load(Source()));
  }
};

// Words for loop bodies. Each device's cursor gives them meaning.

template <typename S, typename At>
OPGEN_INLINE auto Load(At& at) {
  return at.Load(S());
}

// The value of a slot that has one element, as a plain integer.
template <typename S, typename At>
OPGEN_INLINE int64_t LoadWord(At& at) {
  return at.LoadWord(S());
}

template <typename S, typename At, typename V>
OPGEN_INLINE auto Gather(At& at, const V& index) {
  return at.Gather(S(), index);
}

// Uniform in (0, 1), and a function of the key, the stream and the index alone.
template <typename R, typename S, typename At>
OPGEN_INLINE auto Random(At& at, int64_t seed, int64_t offset, int stream) {
  return at.Random(S(), R(), seed, offset + stream);
}

template <typename S, typename At>
OPGEN_INLINE bool IsKept(At& at) {
  return at.IsKept(S());
}

// Stores or reduces, as the slot's kind says, rounding to its dtype.
template <typename S, typename At, typename V>
OPGEN_INLINE void Put(At& at, const V& value) {
  at.Store(S(), value);
}

template <typename R, typename At>
OPGEN_INLINE auto Param(At& at, int scalar) {
  return at.Splat(at.scalar(scalar).template As<R>());
}

template <typename At>
OPGEN_INLINE bool Flag(At& at, int scalar) {
  return at.scalar(scalar).truth;
}

template <typename At>
OPGEN_INLINE int64_t Word(At& at, int scalar) {
  return at.scalar(scalar).i64;
}

template <typename R, typename At, typename T>
OPGEN_INLINE auto Constant(At& at, T value) {
  if constexpr (std::is_floating_point_v<T> && std::is_integral_v<R> &&
                sizeof(R) > 1) {
    // The op's checks keep such a kernel from running; this keeps it defined.
    if (!(value > -0x1p63 && value < 0x1p63)) return at.Splat(R());
    return at.Splat(static_cast<R>(static_cast<int64_t>(value)));
  } else {
    return at.Splat(static_cast<R>(value));
  }
}

}  // namespace opgen
