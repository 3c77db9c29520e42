// The host-memory device that Paddle's wheel ships for tests, as a plugin.
// clang-format off
#include <string>
#include <vector>

#include "paddle/phi/backends/custom/fake_cpu_device.h"

void InitPlugin(CustomRuntimeParams* params) { InitFakeCPUDevice(params); }
