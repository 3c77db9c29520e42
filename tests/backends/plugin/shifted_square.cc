#include <cstdio>

namespace phi {

template <typename T, typename Context>
void ShiftedSquareKernel(const Context& dev_ctx,
                         const DenseTensor& x,
                         float shift,
                         DenseTensor* out) {
  std::printf("source on %s\n", dev_ctx.GetPlace().GetDeviceType().c_str());
  std::fflush(stdout);
  T* result = dev_ctx.template Alloc<T>(out);
  for (int64_t i = 0; i < x.numel(); ++i) {
    const T shifted = x.data<T>()[i] + shift;
    result[i] = shifted * shifted;
  }
}

}  // namespace phi
