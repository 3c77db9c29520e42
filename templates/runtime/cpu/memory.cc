#include "opgen/runtime/cpu/memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <mutex>
#include <vector>

namespace opgen::cpu {
namespace {

constexpr size_t kHugePage = 1 << 21;

bool forked = false;

// Released large blocks, the oldest first.
struct Pool {
  struct Spare {
    void* data;
    size_t bytes;
  };

  Pool() {
    if (const char* megabytes = std::getenv("OPGEN_POOL_MB"))
      limit = std::strtoull(megabytes, nullptr, 10) << 20;
  }

  std::mutex mutex;
  std::vector<Spare> spares;
  size_t held = 0;
  size_t limit = size_t{512} << 20;
};

// Never destroyed: a tensor may be freed while the process exits.
Pool& pool = *new Pool;

const int kWatchesForks = pthread_atfork([] { pool.mutex.lock(); },
                                         [] { pool.mutex.unlock(); },
                                         [] {
                                           pool.mutex.unlock();
                                           forked = true;
                                         });

// Four sizes to each doubling, so that blocks of similar sizes serve each
// other.
size_t SizeClass(size_t bytes) {
  const size_t step = size_t{1} << (61 - __builtin_clzll(bytes));
  return (bytes + step - 1) / step * step;
}

void* Map(size_t bytes) {
  // Huge pages need an aligned range, so map more and trim it.
  const size_t slack = bytes >= kHugePage ? kHugePage : 0;
  void* mapped = mmap(nullptr,
                      bytes + slack,
                      PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS,
                      -1,
                      0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  if (slack == 0) return mapped;
  const size_t head = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  char* data = static_cast<char*>(mapped) + head;
  if (head > 0) munmap(mapped, head);
  munmap(data + bytes, slack - head);
  AdviseHugePages(data, bytes);
  return data;
}

}  // namespace

void* Acquire(size_t bytes) {
  if (bytes < kLargeBlock) return ::operator new(bytes, std::align_val_t(64));
  bytes = SizeClass(bytes);
  {
    const std::lock_guard<std::mutex> lock(pool.mutex);
    for (auto spare = pool.spares.end(); spare != pool.spares.begin();) {
      if ((--spare)->bytes != bytes) continue;
      void* data = spare->data;
      pool.spares.erase(spare);
      pool.held -= bytes;
      return data;
    }
  }
  return Map(bytes);
}

void Release(void* data, size_t bytes) {
  if (bytes < kLargeBlock) return ::operator delete(data, std::align_val_t(64));
  bytes = SizeClass(bytes);
  if (bytes > pool.limit) return void(munmap(data, bytes));
  const std::lock_guard<std::mutex> lock(pool.mutex);
  pool.spares.push_back({data, bytes});
  for (pool.held += bytes; pool.held > pool.limit;
       pool.spares.erase(pool.spares.begin())) {
    munmap(pool.spares.front().data, pool.spares.front().bytes);
    pool.held -= pool.spares.front().bytes;
  }
}

void AdviseHugePages(void* data, size_t bytes) {
#if defined(MADV_HUGEPAGE)
  const size_t head = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  if (bytes >= head + kHugePage)
    madvise(static_cast<char*>(data) + head,
            (bytes - head) / kHugePage * kHugePage,
            MADV_HUGEPAGE);
#endif
}

char* ThreadScratch(size_t bytes) {
  thread_local std::unique_ptr<char[]> memory;
  thread_local size_t size = 0;
  if (bytes > size) {
    memory.reset(new char[bytes + 64]);
    size = bytes;
  }
  return memory.get() + -reinterpret_cast<uintptr_t>(memory.get()) % 64;
}

bool MayUseThreads() { return !forked; }

void* Arena::Allocate(size_t bytes) {
  last_ = new (Acquire(bytes + 64)) Header{last_, bytes + 64};
  return reinterpret_cast<char*>(last_) + 64;
}

Arena::~Arena() {
  while (Header* block = last_) {
    last_ = block->next;
    Release(block, block->bytes);
  }
}

}  // namespace opgen::cpu
