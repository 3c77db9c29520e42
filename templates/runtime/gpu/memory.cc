#include "opgen/runtime/gpu/memory.h"

#include <utility>

namespace opgen::gpu {
namespace {

constexpr int kCuda = 2, kCudaManaged = 13;  // as DLPack numbers them

thread_local int callers_device = -1;

}  // namespace

void Check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  // Else the framework's next check would report this error again.
  cudaGetLastError();
  if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  Fail(ErrorKind::kFailed,
       "CUDA failed to %s: %s.",
       String(doing),
       String(cudaGetErrorString(status)));
}

bool Reaches(int device_type) {
  return device_type == kCuda || device_type == kCudaManaged;
}

void UseDevice(int device) {
  int current = 0;
  Check(cudaGetDevice(&current), "find the current device");
  if (current == device) return;
  Check(cudaSetDevice(device), "select the tensors' device");
  if (callers_device < 0) callers_device = current;
}

void RestoreDevice() {
  if (callers_device >= 0) cudaSetDevice(std::exchange(callers_device, -1));
}

void* Acquire(size_t bytes, void* stream) {
  void* data = nullptr;
  if (bytes > 0) {
    Check(cudaMallocAsync(&data, bytes, static_cast<cudaStream_t>(stream)),
          "allocate memory");
  }
  return data;
}

// Called by destructors, on any thread, and perhaps after CUDA has shut down.
void Release(void* data, int device, void* stream) {
  int current = 0;
  if (data == nullptr || cudaGetDevice(&current) != cudaSuccess) return;
  if (current != device) cudaSetDevice(device);
  if (cudaFreeAsync(data, static_cast<cudaStream_t>(stream)) != cudaSuccess)
    cudaGetLastError();
  if (current != device) cudaSetDevice(current);
}

}  // namespace opgen::gpu
