// Host memory for outputs and temporaries.
#pragma once

#include <memory>

#include "opgen/runtime/meta.h"

namespace opgen::cpu {

// From this size on, the system maps fresh pages for each allocation, and
// faulting them in takes longer than most kernels do.
constexpr size_t kLargeBlock = 1 << 18;

// Aligned to 64 bytes. A few large blocks are kept for reuse once released.
OPGEN_API void* Acquire(size_t bytes);
OPGEN_API void Release(void* data, size_t bytes);
// Asks for huge pages for a large block that someone else allocated.
OPGEN_API void AdviseHugePages(void* data, size_t bytes);

// Memory of the calling thread's, good until it next calls this.
char* ThreadScratch(size_t bytes);
// False in a forked process, where the threads of OpenMP no longer exist.
bool MayUseThreads();

// One call's temporaries.
class OPGEN_API Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  ~Arena();
  void* Allocate(size_t bytes);

 private:
  struct Header {
    Header* next;
    size_t bytes;
  };
  Header* last_ = nullptr;
};

// An array that is on the stack unless it is long. Its items start undefined.
template <typename T, int kLocal>
class Buffer {
 public:
  explicit Buffer(int size)
      : heap_(size > kLocal ? new T[size] : nullptr),
        data_(heap_ ? heap_.get() : local_) {}
  T& operator[](int index) const { return data_[index]; }

 private:
  T local_[kLocal];
  std::unique_ptr<T[]> heap_;
  T* data_;
};

}  // namespace opgen::cpu
