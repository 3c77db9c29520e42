#include <vector>

#include "paddle/phi/backends/xpu/enforce_xpu.h"

namespace phi {

template <typename T, typename Context>
void DropoutGradKernel(const Context& dev_ctx,
                       const DenseTensor& mask,
                       const DenseTensor& out_grad,
                       const Scalar& p,
                       bool is_test,
                       const std::string& mode,
                       DenseTensor* x_grad) {
  using XT = typename XPUTypeTrait<T>::Type;
  auto* result = reinterpret_cast<XT*>(dev_ctx.template Alloc<T>(x_grad));
  const int64_t count = out_grad.numel();
  if (count == 0) return;

  xpu::Context* context = dev_ctx.x_context();
  xpu::ctx_guard scratch(context);
  const auto* passed = reinterpret_cast<const XT*>(out_grad.data<T>());
  const float rate = p.to<float>();
  const bool upscale = mode == "upscale_in_train";
  float factor = upscale ? 1 : 1 - rate;
  if (!is_test) {
    // Selected, not multiplied by the mask, which would turn inf into NaN.
    XT* zeros = scratch.alloc_l3_or_gm<XT>(count);
    PADDLE_ENFORCE_XDNN_NOT_NULL(zeros);
    PADDLE_ENFORCE_XDNN_SUCCESS(xpu::constant(context, zeros, count, XT(0)),
                                "constant");
    const auto* kept = reinterpret_cast<const bool*>(mask.data<uint8_t>());
    const std::vector<int64_t> shape{count};
    PADDLE_ENFORCE_XDNN_SUCCESS(
        xpu::select<XT>(context, kept, passed, zeros, result, shape, shape),
        "select");
    passed = result;
    factor = upscale && rate < 1 ? 1 / (1 - rate) : 1;
  }
  PADDLE_ENFORCE_XDNN_SUCCESS(
      xpu::scale(context, passed, result, count, false, factor, 0.f), "scale");
}

}  // namespace phi
