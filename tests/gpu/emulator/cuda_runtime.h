// Stands in for CUDA's header, so that g++ builds the same .cu files and the
// CPU runs them. It has only what opgen's runtime uses.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct dim3 {
  dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y) {}  // NOLINT
  unsigned x, y, z = 1;
};

enum cudaError_t {
  cudaSuccess,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidConfiguration,
};
enum cudaDeviceAttr {
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
};
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
using cudaStream_t = struct Stream*;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

#pragma GCC visibility push(default)

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();

extern "C" cudaError_t cudaGetDevice(int* device);
extern "C" cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int device);
cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute, int);
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks,
                                                          const void* kernel,
                                                          int threads,
                                                          size_t shared);
cudaError_t cudaMallocAsync(void** data, size_t bytes, cudaStream_t);
cudaError_t cudaFreeAsync(void* data, cudaStream_t);
cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t);

namespace emulator {

extern char* shared_memory;

cudaError_t Launch(const cudaLaunchConfig_t& config,
                   const void* kernel,
                   const void* first_argument,
                   void (*run)(const void*),
                   const void* closure);
uint64_t Shuffle(unsigned mask, uint64_t bits, int distance);
void StartCopy(char* to, const char* from, int bytes);
void AwaitCopies();

}  // namespace emulator

#pragma GCC visibility pop

template <typename To, typename From>
To BitsAs(From from) {
  To to{};
  __builtin_memcpy(
      &to, &from, sizeof(to) < sizeof(from) ? sizeof(to) : sizeof(from));
  return to;
}

template <typename... Parameters, typename First, typename... More>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config,
                               void (*kernel)(Parameters...),
                               const First& first,
                               const More&... more) {
  const auto run = [&] { kernel(first, more...); };
  return emulator::Launch(
      *config,
      reinterpret_cast<const void*>(kernel),
      sizeof...(More) == 0 ? &first : nullptr,
      [](const void* closure) { (*static_cast<decltype(&run)>(closure))(); },
      &run);
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return BitsAs<T>(emulator::Shuffle(mask, BitsAs<uint64_t>(value), distance));
}

#define __uint_as_float(x) __builtin_bit_cast(float, uint32_t(x))
#define __float_as_uint(x) __builtin_bit_cast(uint32_t, float(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, uint64_t(x))
#define __double_as_longlong(x) __builtin_bit_cast(int64_t, double(x))
#define __umulhi(a, b) uint32_t(uint64_t(a) * (b) >> 32)
#define __umul64hi(a, b) uint64_t(__uint128_t(a) * (b) >> 64)
#define __fdividef(a, b) (float(a) / float(b))
inline float rsqrtf(float x) { return 1 / std::sqrt(double{x}); }
inline double rsqrt(double x) { return 1 / std::sqrt(x); }
