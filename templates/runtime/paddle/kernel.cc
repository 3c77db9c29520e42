#include "opgen/runtime/paddle/kernel.h"

#include <dlfcn.h>
#include <omp.h>

namespace opgen {
namespace {

// A block that goes back to the pool when its last tensor dies.
class PooledAllocation : public phi::Allocation {
 public:
  explicit PooledAllocation(size_t bytes)
      : phi::Allocation(cpu::Acquire(bytes), bytes, phi::CPUPlace()) {}
  ~PooledAllocation() override { cpu::Release(ptr(), size()); }
};

// Paddle's own threads, where it is built with Intel's OpenMP. They spin
// between its kernels, and would take the cores from another team. Linking with
// that library is not safe, as it lacks some of what GCC calls.
struct IntelOpenMp {
  template <typename Function>
  Function* Find(const char* name) const {
    return reinterpret_cast<Function*>(library ? dlsym(library, name)
                                               : nullptr);
  }
  using Parallel = void(void (*)(void*), void*, unsigned, unsigned);

  void* library = dlopen("libiomp5.so", RTLD_LAZY | RTLD_NOLOAD);
  Parallel* parallel = Find<Parallel>("GOMP_parallel");
  int (*max_threads)() = Find<int()>("omp_get_max_threads");
  int (*own_number)() = Find<int()>("omp_get_thread_num");
  int (*team_size)() = Find<int()>("omp_get_num_threads");
};

const IntelOpenMp& Intel() {
  static const IntelOpenMp intel;
  return intel;
}

}  // namespace

Tensor PhiCallBase::View(const phi::DenseTensor& x) {
  // A tensor whose elements are not needed may have none.
  void* data = x.has_allocation()
                   ? static_cast<char*>(x.Holder()->ptr()) + x.meta().offset
                   : nullptr;
  Tensor view = Contiguous(data, FromPhi(x.dims()), FromPhi(x.dtype()));
  if (x.strides().size() == x.dims().size() && !x.meta().is_contiguous()) {
    view.strides = Ints(x.strides().Get(), x.strides().Get() + x.dims().size());
  }
  return view;
}

Tensors PhiCallBase::ToCore(const std::vector<const phi::DenseTensor*>& items) {
  std::vector<Tensor>& views = lists_.emplace_back();
  for (const phi::DenseTensor* item : items)
    views.push_back(item ? View(*item) : Tensor());
  return {views.data(), Count(views), true};
}

Tensor PhiCallBase::Output(int index,
                           const Ints& shape,
                           DType dtype,
                           int64_t item) {
  const Target& target = outputs_[index];
  phi::DenseTensor* output = !target.items ? target.one
                             : item < Count(*target.items)
                                 ? (*target.items)[item]
                                 : nullptr;
  return output ? Allocate(output, shape, dtype) : Tensor();
}

Tensor PhiCallBase::Allocate(phi::DenseTensor* output,
                             const Ints& shape,
                             DType dtype) {
  const size_t bytes = BytesOf(shape, dtype);
  const bool on_host =
      context_.GetPlace().GetType() == phi::AllocationType::CPU;
  if (output->Holder()) held_.push_back(output->Holder());
  phi::DenseTensorMeta meta(ToPhi(dtype),
                            ToDDim(shape),
                            output->layout(),
                            output->lod(),
                            output->meta().offset);
  output->set_meta(meta);
  if (on_host && !output->Holder() && bytes >= cpu::kLargeBlock &&
      meta.offset == 0) {
    output->ResetHolder(std::make_shared<PooledAllocation>(bytes));
  }
  return Contiguous(context_.Alloc(output, ToPhi(dtype)), shape, dtype);
}

void PhiCallBase::SetOutputCount(int index, int64_t count) {
  const int64_t given = Count(*outputs_[index].items);
  if (given != count && given != 0) {
    Fail(ErrorKind::kInvalidArgument,
         "a list output has %s tensors, but its formula gives %s.",
         given,
         count);
  }
}

void* PhiCallBase::Scratch(size_t bytes) {
  if (context_.GetPlace().GetType() == phi::AllocationType::CPU)
    return arena_.Allocate(bytes);
  phi::DenseTensor block;
  void* data =
      context_.Alloc<uint8_t>(&block.Resize({static_cast<int64_t>(bytes)}));
  held_.push_back(block.Holder());
  return data;
}

int PhiCallBase::Threads() {
  return Intel().library ? Intel().max_threads() : omp_get_max_threads();
}

void PhiCallBase::RunOnThreads(int threads, Work work, void* data) {
  if (!Intel().library) return Call::RunOnThreads(threads, work, data);
  std::pair job(work, data);
  const auto each = [](void* passed) {
    const auto [work, data] = *static_cast<decltype(&job)>(passed);
    work(data, Intel().own_number(), Intel().team_size());
  };
  Intel().parallel(each, &job, threads, /*flags=*/0);
}

RandomKey PhiCallBase::NextKey(int64_t streams) {
  // Paddle's offset counts words, and a block has four.
  const auto [seed, offset] =
      context_.GetGenerator()->IncrementOffset(4 * streams);
  return {static_cast<int64_t>(seed), static_cast<int64_t>(offset / 4)};
}

void PhiCallBase::Raise(const Error& error) {
  switch (error.kind) {
    case ErrorKind::kInvalidType:
      PADDLE_THROW(common::errors::InvalidType("%s", error.what()));
    case ErrorKind::kUnimplemented:
      PADDLE_THROW(common::errors::Unimplemented("%s", error.what()));
    case ErrorKind::kOutOfRange:
      PADDLE_THROW(common::errors::OutOfRange("%s", error.what()));
    case ErrorKind::kFailed:
      PADDLE_THROW(common::errors::External("%s", error.what()));
    default: PADDLE_THROW(common::errors::InvalidArgument("%s", error.what()));
  }
}

}  // namespace opgen
