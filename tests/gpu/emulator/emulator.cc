// Runs a grid on the CPU, a block at a time, with a fiber for each thread.
//
// It is as unkind as CUDA allows. A warp runs until it meets a barrier before
// the next one starts, and the order of warps and of blocks changes with each
// launch, so a missing barrier gives wrong results. An asynchronous copy lands
// only when it is awaited. New memory holds NaNs.
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include "opgen/runtime/gpu/plan.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

// Saves the registers that a call preserves, and resumes another stack.
extern "C" void SwitchStacks(void** from, void* to);
asm(R"(
  .pushsection .text
  .hidden SwitchStacks
SwitchStacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace emulator {

char* shared_memory = nullptr;

namespace {

constexpr unsigned kWarp = 32, kMostThreads = 1024;
constexpr size_t kStackWords = 1 << 14;
constexpr int kMultiprocessors = 3, kUsualShared = 48 << 10,
              kMostShared = 227 << 10;

enum class State { kReady, kAtShuffle, kAtBarrier, kDone };

struct Copy {
  char* to;
  char bytes[16];
  int count;
};

struct Fiber {
  void* stack_pointer;
  State state;
  uint64_t offered, received;
  int distance;
  std::vector<Copy> copies;
};

Fiber fibers[kMostThreads];
alignas(16) void* stacks[kMostThreads][kStackWords];
void* scheduler;
unsigned running, threads;  // in the block
void (*body)(const void*);
const void* body_closure;
bool backwards = false;
int current_device = 0;
int wide_copies, narrow_copies;  // in this launch
std::map<const void*, size_t> shared_limits;
std::string launches;

[[noreturn]] void Fault(const char* message) {
  std::fprintf(stderr, "emulator: %s (block %u)\n", message, blockIdx.x);
  std::abort();
}

void Suspend(State state) {
  Fiber& fiber = fibers[running];
  fiber.state = state;
  SwitchStacks(&fiber.stack_pointer, scheduler);
}

void FiberMain() {
  body(body_closure);
  if (!fibers[running].copies.empty()) Fault("a copy was never awaited");
  Suspend(State::kDone);
}

// Runs a warp until it ends or meets a barrier, and says which.
State RunWarp(unsigned first) {
  Fiber* warp = fibers + first;
  for (;;) {
    for (unsigned n = 0; n < kWarp; ++n) {
      const unsigned lane = backwards ? kWarp - 1 - n : n;
      running = first + lane;
      threadIdx = {running % blockDim.x, running / blockDim.x};
      SwitchStacks(&scheduler, warp[lane].stack_pointer);
    }
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      if (warp[lane].state != warp[0].state)
        Fault("a warp's threads parted at a barrier or a shuffle");
      warp[lane].received = warp[(lane ^ warp[lane].distance) % kWarp].offered;
    }
    if (warp[0].state != State::kAtShuffle) return warp[0].state;
  }
}

void RunBlock(size_t shared_bytes) {
  shared_memory = static_cast<char*>(std::malloc(shared_bytes));
  std::memset(shared_memory, 0xff, shared_bytes);
  for (unsigned thread = 0; thread < threads; ++thread) {
    // As SwitchStacks leaves it: six registers, then where to go on.
    void** top = stacks[thread] + kStackWords - 8 - thread % 64 * 8;
    top[5] = top[7] = nullptr;
    top[6] = reinterpret_cast<void*>(FiberMain);
    fibers[thread].stack_pointer = top;
  }
  const unsigned warps = threads / kWarp;
  for (unsigned done = 0; done == 0;) {
    for (unsigned n = 0; n < warps; ++n)
      done += RunWarp((backwards ? warps - 1 - n : n) * kWarp) == State::kDone;
    if (done != 0 && done != warps) Fault("only some warps met a barrier");
  }
  std::free(shared_memory);
}

// Notes a launch's strategy, so that tests can tell which ones they reach.
void Record(const opgen::gpu::Plan<1, 0>& plan, size_t shared_bytes) {
  const opgen::gpu::Grid& grid = plan.grid;
  const bool rows = plan.rows.loops != 0;
  const int team = rows ? blockDim.x : 1 << grid.team_shift;
  char line[256];
  std::snprintf(line,
                sizeof(line),
                "rows=%d steps=%d team=%d peers=%d trips=%d depth=%d across=%d "
                "rank=%d threads=%u blocks=%u shared=%zu device=%d "
                "wide=%d narrow=%d\n",
                rows,
                grid.step_count,
                team,
                grid.peers,
                grid.trips,
                grid.depth,
                grid.sums_across,
                grid.rank,
                threads,
                gridDim.x,
                shared_bytes,
                current_device,
                wide_copies,
                narrow_copies);
  launches += line;
}

}  // namespace

cudaError_t Launch(const cudaLaunchConfig_t& config,
                   const void* kernel,
                   const void* plan,
                   void (*run)(const void*),
                   const void* closure) {
  gridDim = config.gridDim, blockDim = config.blockDim;
  threads = blockDim.x * blockDim.y;
  const auto limit = shared_limits.try_emplace(kernel, kUsualShared).first;
  if (gridDim.x == 0 || gridDim.x > INT32_MAX || threads == 0 ||
      threads > kMostThreads || threads % kWarp != 0 ||
      gridDim.y * gridDim.z * blockDim.z != 1 ||
      config.dynamicSmemBytes > limit->second) {
    return cudaErrorInvalidConfiguration;
  }
  wide_copies = narrow_copies = 0;
  body = run, body_closure = closure;
  backwards = !backwards;
  for (unsigned n = 0; n < gridDim.x; ++n) {
    blockIdx.x = backwards ? gridDim.x - 1 - n : n;
    RunBlock(config.dynamicSmemBytes);
  }
  if (plan)
    Record(*static_cast<const opgen::gpu::Plan<1, 0>*>(plan),
           config.dynamicSmemBytes);
  return cudaSuccess;
}

uint64_t Shuffle(unsigned mask, uint64_t bits, int distance) {
  if (mask != ~0u) Fault("only whole warps can shuffle here");
  Fiber& fiber = fibers[running];
  fiber.offered = bits, fiber.distance = distance;
  Suspend(State::kAtShuffle);
  return fiber.received;
}

void StartCopy(char* to, const char* from, int bytes) {
  if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) %
      bytes)
    Fault("an asynchronous copy is misaligned");
  ++(bytes == 16 ? wide_copies : narrow_copies);
  Copy copy{to, {}, bytes};
  std::memcpy(copy.bytes, from, bytes);
  std::memset(to, 0xff, bytes);
  fibers[running].copies.push_back(copy);
}

void AwaitCopies() {
  std::vector<Copy>& copies = fibers[running].copies;
  for (const Copy& copy : copies) std::memcpy(copy.to, copy.bytes, copy.count);
  copies.clear();
}

}  // namespace emulator

using namespace emulator;  // NOLINT

// The launches since the last call, one a line.
extern "C" OPGEN_API const char* emulator_launches() {
  static std::string taken;
  taken = std::move(launches);
  launches.clear();
  return taken.c_str();
}

void __syncthreads() { Suspend(State::kAtBarrier); }

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  *value = attribute == cudaDevAttrMultiProcessorCount ? kMultiprocessors
                                                       : kMostShared;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* kernel,
                                 cudaFuncAttribute,
                                 int bytes) {
  shared_limits[kernel] = bytes;
  return bytes <= kMostShared ? cudaSuccess : cudaErrorInvalidConfiguration;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks,
                                                          const void*,
                                                          int,
                                                          size_t) {
  *blocks = 1;
  return cudaSuccess;
}

cudaError_t cudaMallocAsync(void** data, size_t bytes, cudaStream_t) {
  if (posix_memalign(data, 256, bytes) != 0) return cudaErrorMemoryAllocation;
  std::memset(*data, 0xff, bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t) {
  std::free(data);
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t) { return "invalid configuration"; }
