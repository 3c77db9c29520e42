#include "paddle/phi/backends/xpu/enforce_xpu.h"
#include "paddle/phi/core/generator.h"
#include "paddle/phi/core/tensor_utils.h"

namespace phi {

// `seed_tensor` is taken from any device, since only the host reads it.
template <typename Context>
unsigned DropoutSeed(const Context& dev_ctx,
                     const paddle::optional<DenseTensor>& seed_tensor,
                     int seed,
                     bool fix_seed) {
  if (!seed_tensor) return fix_seed ? seed : dev_ctx.GetGenerator()->Random64();
  DenseTensor host;
  Copy(dev_ctx, *seed_tensor, CPUPlace(), /*blocking=*/true, &host);
  return host.dtype() == DataType::INT64 ? *host.data<int64_t>()
                                         : *host.data<int>();
}

template <typename T, typename Context>
void DropoutKernel(const Context& dev_ctx,
                   const DenseTensor& x,
                   const paddle::optional<DenseTensor>& seed_tensor,
                   const Scalar& p,
                   bool is_test,
                   const std::string& mode,
                   int seed,
                   bool fix_seed,
                   DenseTensor* out,
                   DenseTensor* mask) {
  using XT = typename XPUTypeTrait<T>::Type;
  auto* result = reinterpret_cast<XT*>(dev_ctx.template Alloc<T>(out));
  uint8_t* kept = mask ? dev_ctx.template Alloc<uint8_t>(mask) : nullptr;
  const int64_t count = x.numel();
  if (count == 0) return;

  xpu::Context* context = dev_ctx.x_context();
  const auto* input = reinterpret_cast<const XT*>(x.data<T>());
  const float rate = p.to<float>();
  const bool upscale = mode == "upscale_in_train";
  if (is_test || rate == 1) {
    // Nothing is drawn: all is kept, or nothing is.
    const float factor = upscale ? 1 : 1 - rate;
    PADDLE_ENFORCE_XDNN_SUCCESS(
        is_test ? xpu::scale(context, input, result, count, false, factor, 0.f)
                : xpu::constant(context, result, count, XT(0)),
        "dropout");
    if (kept == nullptr) return;
    PADDLE_ENFORCE_XDNN_SUCCESS(
        xpu::constant(context, kept, count, uint8_t{is_test}), "constant");
    return;
  }

  // XDNN gives the mask in the input's dtype.
  xpu::ctx_guard scratch(context);
  XT* wide_mask = scratch.alloc_l3_or_gm<XT>(count);
  PADDLE_ENFORCE_XDNN_NOT_NULL(wide_mask);
  const unsigned key = DropoutSeed(dev_ctx, seed_tensor, seed, fix_seed);
  PADDLE_ENFORCE_XDNN_SUCCESS(
      xpu::dropout(
          context, input, result, wide_mask, key, count, upscale, rate),
      "dropout");
  if (kept == nullptr) return;
  PADDLE_ENFORCE_XDNN_SUCCESS(xpu::cast(context, wide_mask, kept, count),
                              "cast");
}

}  // namespace phi
