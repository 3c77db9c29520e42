// What Paddle's XPU headers name from the vendor's runtime, for a syntax check.
#pragma once

using XPUStream = void*;
using XPUEvent = void*;
constexpr int XPU_SUCCESS = 0;
