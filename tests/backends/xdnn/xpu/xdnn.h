// Declarations for a syntax check alone. They are not the vendor's: they follow
// how Paddle's own XPU kernels call these functions.
#pragma once

#include <cstdint>
#include <vector>

struct float16 {
  float16(float value = 0);  // NOLINT
  uint16_t bits;
};
struct bfloat16 {
  bfloat16(float value = 0);  // NOLINT
  uint16_t bits;
};

namespace baidu::xpu::api {

enum Error_t { SUCCESS, NO_ENOUGH_WORKSPACE };

struct Context;

struct ctx_guard {
  explicit ctx_guard(Context* context);
  template <typename T>
  T* alloc_l3_or_gm(int64_t count);
};

template <typename T>
int constant(Context*, T* out, int64_t count, T value);
template <typename From, typename To>
int cast(Context*, const From* x, To* out, int64_t count);
template <typename T>
int scale(Context*,
          const T* x,
          T* out,
          int64_t count,
          bool bias_after_scale,
          float scale,
          float bias);
template <typename T>
int select(Context*,
           const bool* condition,
           const T* x,
           const T* y,
           T* out,
           const std::vector<int64_t>& condition_shape,
           const std::vector<int64_t>& shape);
template <typename T>
int dropout(Context*,
            const T* x,
            T* out,
            T* mask,
            unsigned seed,
            int64_t count,
            bool upscale,
            float rate);

}  // namespace baidu::xpu::api
