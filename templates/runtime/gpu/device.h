// Runs a nest's loops on a GPU; plan.h says how. A kernel core includes this
// header alone.
#pragma once

#include "opgen/runtime/gpu/rows.h"
#include "opgen/runtime/gpu/tiles.h"

#define OPGEN_DEVICE gpu

namespace opgen::gpu {

// A vector has 16 bytes of the narrowest numbers. Masks come along, and so do
// elements whose dtype only the call tells. With 8 lanes, a long formula would
// run out of registers.
template <typename... S>
constexpr int LanesOf(Types<S...>, int cost) {
  constexpr int kSizes[] = {S::kRole == Role::kIndex ? 0
                            : kIsAny<typename S::Storage>
                                ? 4
                                : int{sizeof(typename S::Storage)}...};
  int seen = 0;
  for (int size : kSizes) seen |= size;
  if ((seen & 2 || seen == 1) && cost < kLongFormula) return 8;
  return seen == 8 ? 2 : 4;
}

template <typename Nest>
void Run(Call* call, Binder* arguments) {
  using Slots = typename Nest::Slots;
  using Kernel = void (*)(PlanOf<Nest>);
  constexpr const NestInfo& kInfo = Describe<Nest>::kInfo;
  constexpr int kLanes = LanesOf(Slots(), Nest::kCost);
  const Kernel tiles =
      TileKernel<Nest, kLanes, kInfo.loop_count, AnySumsFloats(Slots())>;
  RowKernel rows;
  using Form = RowForm<Nest, kLanes>;
  if constexpr (Form::kVectors > 0) {
    const Kernel kernel = RowsKernel<Nest, Form>;
    rows = {reinterpret_cast<const void*>(kernel),
            Form::kVectors,
            Form::kThreads,
            Form::kPerRow};
  }
  const auto launch = [](const cudaLaunchConfig_t& config,
                         const void* kernel,
                         const void* plan) {
    return cudaLaunchKernelEx(
        &config,
        reinterpret_cast<Kernel>(const_cast<void*>(kernel)),
        *static_cast<const PlanOf<Nest>*>(plan));
  };
  PlanOf<Nest> plan;
  std::memcpy(plan.scalars, arguments->scalars, sizeof(plan.scalars));
  RunNest(call,
          {kInfo,
           kLanes,
           reinterpret_cast<const void*>(tiles),
           rows,
           launch,
           &plan,
           plan.grid,
           plan.rows,
           plan.views,
           plan.steps},
          arguments);
}

}  // namespace opgen::gpu
