// A kernel core is one source for every device. This picks the device.
#pragma once

#if defined(OPGEN_GPU)
#include "opgen/runtime/gpu/device.h"
#else
#include "opgen/runtime/cpu/device.h"
#endif
