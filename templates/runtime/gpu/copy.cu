// The kernels that every op may need: copying, joining the parts of a
// reduction, and scattering.
#include "opgen/runtime/gpu/device.h"
#include "opgen/runtime/gpu/memory.h"

namespace opgen::gpu {
namespace {

// Copies or reduces a tensor of any dtype, as the sink that is bound says. The
// sinks are numbered by their Combine.
template <typename R>
struct MoveNest {
  using Source = Input<0, Any<R>>;
  using Copied = Result<1, Any<R>, Source>;
  using Sum = SumOf<2, Any<R>, Source>;
  using Prod = ProdOf<3, Any<R>, Source>;
  using Max = MaxOf<4, Any<R>, Source>;
  using Min = MinOf<5, Any<R>, Source>;
  using Slots = Types<Source, Copied, Sum, Prod, Max, Min>;
  using PerRow = Types<Sum, Prod, Max, Min>;
  using Loops = Types<Loop<Types<R>, Copied, Sum, Prod, Max, Min>>;
  static constexpr int kScalars = 2, kCost = 2;
  static constexpr int kFills = 0, kFilling = 1;

  template <typename At>
  static OPGEN_INLINE void Run(At& at, Pass<0>) {
    const auto x = Flag(at, kFills) ? Param<R>(at, kFilling) : Load<Source>(at);
    Put<Copied>(at, x);
    Put<Sum>(at, x);
    Put<Prod>(at, x);
    Put<Max>(at, x);
    Put<Min>(at, x);
  }
};

using MoveArguments = Arguments<6, 2>;

void Move(Call* call, DType dtype, MoveArguments* arguments) {
  if (dtype == DType::kFloat64) return Run<MoveNest<double>>(call, arguments);
  if (IsFloat(dtype)) return Run<MoveNest<float>>(call, arguments);
  Run<MoveNest<int64_t>>(call, arguments);
}

void BindResult(Operand* slot, const Operand& result, const Extents& domain) {
  *slot = result;
  slot->internal = false;
  slot->domain = domain;
}

// The lines of a scatter: all elements that differ only along its axis. Each
// array of strides is for the target, the values and the indices.
struct Lines {
  int64_t count, length, extent;
  int owner_shift;  // 2^owner_shift threads share a line's targets out
  int rank;
  int64_t extents[kMaxRank], strides[kMaxRank][3], steps[3];
};

// One thread adds all that goes to an element, in order, so results repeat.
template <typename T>
__global__ void __launch_bounds__(kTileThreads)
    AddLines(const __grid_constant__ Lines lines,
             T* to,
             const T* values,
             const int64_t* indices) {
  const int64_t owners = int64_t{1} << lines.owner_shift;
  const int64_t thread = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  int64_t line = thread >> lines.owner_shift;
  if (line >= lines.count) return;
#pragma unroll 1
  for (int d = 0; d < lines.rank; line /= lines.extents[d++]) {
    const int64_t at = line % lines.extents[d];
    to += at * lines.strides[d][0];
    values += at * lines.strides[d][1];
    indices += at * lines.strides[d][2];
  }
  for (int64_t i = 0; i < lines.length; ++i) {
    int64_t item = indices[i * lines.steps[2]];
    item += item < 0 ? lines.extent : 0;
    if (0 <= item && item < lines.extent &&
        ((item ^ thread) & (owners - 1)) == 0)
      to[item * lines.steps[0]] += values[i * lines.steps[1]];
  }
}

template <typename T>
void AddAt(Call* call,
           const Tensor& to,
           const Tensor& values,
           const Tensor& indices,
           int64_t axis) {
  constexpr int64_t kEnoughThreads = 1 << 15;
  Lines lines{1, values.shape[axis], to.shape[axis]};
  for (int64_t d = values.shape.size() - 1; d >= 0; --d) {
    int64_t* strides = d == axis ? lines.steps : lines.strides[lines.rank];
    strides[0] = to.strides[d], strides[1] = values.strides[d];
    strides[2] = indices.shape[d] == 1 ? 0 : indices.strides[d];
    if (d != axis) lines.count *= lines.extents[lines.rank++] = values.shape[d];
  }
  // A warp on one line reads it together; more help only where lines are few.
  const int64_t useful = Smaller(lines.length, lines.extent);
  const int64_t wanted =
      Larger(kEnoughThreads / lines.count, lines.steps[1] == 1 ? kWarp : 1);
  while (int64_t{2} << lines.owner_shift <= Smaller(useful, wanted))
    ++lines.owner_shift;
  cudaLaunchConfig_t config{};
  config.gridDim =
      dim3(((lines.count << lines.owner_shift) - 1) / kTileThreads + 1);
  config.blockDim = dim3(kTileThreads);
  config.stream = static_cast<cudaStream_t>(call->Stream());
  Check(cudaLaunchKernelEx(&config,
                           AddLines<T>,
                           lines,
                           reinterpret_cast<T*>(to.data),
                           reinterpret_cast<const T*>(values.data),
                           reinterpret_cast<const int64_t*>(indices.data)),
        "launch a kernel");
}

}  // namespace

void Copy(Call* call, const Tensor& from, const Tensor& to) {
  MoveArguments arguments;
  arguments.Read(0, from);
  arguments.Write(1, to);
  Move(call, from.dtype, &arguments);
}

void CombineParts(Call* call,
                  Combine op,
                  const Operand& parts,
                  const Operand& result) {
  MoveArguments arguments;
  BindResult(&arguments.operands[0], parts, parts.shape);
  BindResult(
      &arguments.operands[1 + static_cast<int>(op)], result, parts.shape);
  Move(call, parts.dtype, &arguments);
}

void FillIdentity(Call* call, Combine op, const Operand& result) {
  MoveArguments arguments;
  BindResult(&arguments.operands[1], result, result.shape);
  arguments.Set(MoveNest<float>::kFills, true);
  Dispatch(result.dtype, [&](auto stored) {
    arguments.Set(MoveNest<float>::kFilling,
                  Identity<RegisterOf<decltype(stored)>>(op));
  });
  Move(call, result.dtype, &arguments);
}

void ScatterAdd(Call* call,
                const Tensor& to,
                const Tensor& values,
                const Tensor& indices,
                int64_t axis) {
  if (!IsFloat(to.dtype) || Product(values.shape) == 0) return;
  const auto as = [call](const Tensor& x, DType dtype) {
    if (x.dtype == dtype) return x;
    const Tensor converted = Temporary(call, x.shape, dtype);
    Copy(call, x, converted);
    return converted;
  };
  const auto add = to.dtype == DType::kFloat64 ? AddAt<double> : AddAt<float>;
  add(call, to, as(values, to.dtype), as(indices, DType::kInt64), axis);
}

}  // namespace opgen::gpu
