// Runs a kernel core from a phi kernel.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "opgen/runtime/cpu/memory.h"
#include "opgen/runtime/paddle/convert.h"
#include "opgen/runtime/tensor.h"
#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/device_context.h"
#include "paddle/phi/core/generator.h"
#include "paddle/phi/core/tensor_utils.h"

#if defined(PADDLE_WITH_CUDA)
#include "opgen/runtime/gpu/memory.h"
#endif

namespace opgen {

class OPGEN_API PhiCallBase : public Call {
 public:
  // A kernel's output: one tensor, a list, or null where it is not wanted.
  struct Target {
    Target(phi::DenseTensor* one) : one(one) {}  // NOLINT
    Target(const std::vector<phi::DenseTensor*>& items)
        : items(&items) {}  // NOLINT
    phi::DenseTensor* one = nullptr;
    const std::vector<phi::DenseTensor*>* items = nullptr;
  };

  template <typename... Parameters, typename... Args>
  void Run(void (*core)(Call*, Parameters...), const Args&... args) {
    try {
      core(this, ToCore(args)...);
      Finish();
    } catch (const Error& error) {
      Raise(error);
    }
  }

  Tensor Output(int index,
                const Ints& shape,
                DType dtype,
                int64_t item) override;
  void SetOutputCount(int index, int64_t count) override;
  void* Scratch(size_t bytes) override;
  int Threads() override;
  void RunOnThreads(int threads, Work work, void* data) override;

 protected:
  PhiCallBase(const phi::DeviceContext& context,
              std::initializer_list<Target> outputs)
      : context_(context), outputs_(outputs.begin(), outputs.end()) {}
  ~PhiCallBase() = default;

  RandomKey NextKey(int64_t streams) override;
  virtual Tensor View(const phi::DenseTensor& x);
  virtual Tensor Allocate(phi::DenseTensor* output,
                          const Ints& shape,
                          DType dtype);
  virtual void Finish() {}

  const phi::DeviceContext& context_;
  cpu::Arena arena_;
  // Memory that must outlast the core: temporaries, and what an output held.
  std::vector<std::shared_ptr<phi::Allocation>> held_;

 private:
  template <typename T>
  auto ToCore(const T& attribute) {
    return FromPhi(attribute);
  }
  template <typename T>
  auto ToCore(const paddle::optional<T>& x) {
    return x ? ToCore(*x) : decltype(ToCore(*x))();
  }
  Tensor ToCore(const phi::DenseTensor& x) { return View(x); }
  Tensors ToCore(const std::vector<const phi::DenseTensor*>& items);
  [[noreturn]] static void Raise(const Error& error);

  List<Target> outputs_;
  std::vector<std::vector<Tensor>> lists_;
};

template <typename Context>
class PhiCall final : public PhiCallBase {
 public:
  PhiCall(const Context& context, std::initializer_list<Target> outputs)
      : PhiCallBase(context, outputs) {}

#if defined(PADDLE_WITH_CUDA)
  ~PhiCall() {
    if constexpr (std::is_same_v<Context, phi::GPUContext>)
      gpu::RestoreDevice();
  }
#endif

  void* Stream() override {
#if defined(PADDLE_WITH_CUDA)
    // A custom op runs where its tensors are, which may not be the current GPU.
    if constexpr (std::is_same_v<Context, phi::GPUContext>)
      gpu::UseDevice(context_.GetPlace().GetDeviceId());
#endif
    if constexpr (std::is_same_v<Context, phi::CPUContext>) {
      return nullptr;
    } else {
      return static_cast<const Context&>(context_).stream();
    }
  }
};

// For a device that has no core: runs the CPU's on copies of the tensors.
template <typename Context>
class HostFallback final : public PhiCallBase {
 public:
  HostFallback(const Context& context, std::initializer_list<Target> outputs)
      : PhiCallBase(context, outputs) {}

  void* Scratch(size_t bytes) override { return arena_.Allocate(bytes); }

 private:
  const Context& device() const {
    return static_cast<const Context&>(context_);
  }

  Tensor View(const phi::DenseTensor& x) override {
    if (!x.initialized() || x.numel() == 0) return PhiCallBase::View(x);
    phi::Copy(device(),
              x,
              phi::CPUPlace(),
              /*blocking=*/true,
              &copies_.emplace_back());
    return PhiCallBase::View(copies_.back());
  }

  Tensor Allocate(phi::DenseTensor* output,
                  const Ints& shape,
                  DType dtype) override {
    phi::DenseTensor* copy = &copies_.emplace_back();
    results_.emplace_back(copy, output);
    return Contiguous(
        context_.HostAlloc(&copy->Resize(ToDDim(shape)), ToPhi(dtype)),
        shape,
        dtype);
  }

  void Finish() override {
    for (const auto& [copy, output] : results_)
      phi::Copy(
          device(), *copy, context_.GetPlace(), /*blocking=*/true, output);
  }

  std::deque<phi::DenseTensor> copies_;
  std::vector<std::pair<phi::DenseTensor*, phi::DenseTensor*>> results_;
};

}  // namespace opgen
