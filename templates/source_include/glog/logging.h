// Paddle's library holds glog 0.4 but ships no header for it, so an installed one stands in.
#pragma once

#include_next <glog/logging.h>

// Later releases of glog call a function here that Paddle's copy lacks. This is glog's own portable form.
#undef VLOG_IS_ON
#define VLOG_IS_ON(level) (FLAGS_v >= (level))
