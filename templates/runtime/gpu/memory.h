// Device memory, and the current device, for callers that bring no allocator.
#pragma once

#include <cuda_runtime.h>

#include "opgen/runtime/meta.h"

namespace opgen::gpu {

// Throws unless a call of CUDA's has succeeded.
OPGEN_API void Check(cudaError_t status, const char* doing);

// Whether kernels can use a tensor of this DLDeviceType.
OPGEN_API bool Reaches(int device_type);

// Makes a device this thread's current one, until RestoreDevice.
OPGEN_API void UseDevice(int device);
OPGEN_API void RestoreDevice();

// Both are ordered on the stream, so neither waits for the device.
OPGEN_API void* Acquire(size_t bytes, void* stream);
OPGEN_API void Release(void* data, int device, void* stream);

}  // namespace opgen::gpu
