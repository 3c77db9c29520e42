#include "opgen/runtime/tensor.h"

#include <omp.h>

namespace opgen {
namespace {

struct Bytes {
  const char *begin, *end;
};

Bytes Reach(const Tensor& x) {
  if (!x.present || Product(x.shape) == 0) return {nullptr, nullptr};
  Bytes reach{x.data, x.data + SizeOf(x.dtype)};
  for (int64_t d = 0; d < x.shape.size(); ++d) {
    const int64_t span = (x.shape[d] - 1) * x.strides[d] * SizeOf(x.dtype);
    (span < 0 ? reach.begin : reach.end) += span;
  }
  return reach;
}

// The strides with which `x` has another shape, if there are any.
bool Restride(const Tensor& x, const Ints& shape, Ints* strides) {
  int64_t d = x.shape.size(), left = 1, stride = 1;
  for (int64_t n = shape.size() - 1; n >= 0; --n) {
    // Take in more axes of x until this extent divides what is left of them.
    while (left % shape[n] != 0) {
      if (x.shape[--d] == 1) continue;
      if (left > 1 && x.strides[d] != stride * left) return false;
      if (left == 1) stride = x.strides[d];
      left *= x.shape[d];
    }
    (*strides)[n] = stride;
    stride *= shape[n];
    left /= shape[n];
  }
  return true;
}

}  // namespace

void Call::RunOnThreads(int threads, Work work, void* data) {
#pragma omp parallel num_threads(threads)
  work(data, omp_get_thread_num(), omp_get_num_threads());
}

const Tensor& Tensors::operator[](int64_t index) const {
  static const Tensor absent{};
  return 0 <= index && index < size ? items[index] : absent;
}

Tensor Contiguous(void* data, const Ints& shape, DType dtype) {
  Tensor x{static_cast<char*>(data), dtype, true, shape, shape};
  int64_t stride = 1;
  for (int64_t d = shape.size() - 1; d >= 0; --d) {
    x.strides[d] = stride;
    stride *= shape[d];
  }
  return x;
}

size_t BytesOf(const Ints& shape, DType dtype) {
  if (!ValidShape(shape) || !Known(shape)) {
    Fail(ErrorKind::kInvalidArgument,
         "a tensor cannot have the shape %s.",
         shape);
  }
  if (SizeOf(dtype) == 0) {
    Fail(ErrorKind::kInvalidType, "a tensor cannot have the dtype %s.", dtype);
  }
  return Product(shape) * SizeOf(dtype);
}

Tensor Temporary(Call* call, const Ints& shape, DType dtype) {
  return Contiguous(call->Scratch(BytesOf(shape, dtype)), shape, dtype);
}

bool IsContiguous(const Tensor& x) {
  int64_t stride = 1;
  for (int64_t d = x.shape.size() - 1; d >= 0; --d) {
    if (x.shape[d] != 1 && x.strides[d] != stride) return Product(x.shape) == 0;
    stride *= x.shape[d];
  }
  return true;
}

Tensor Transpose(const Tensor& x, const Ints& order) {
  if (!x.present) return x;
  if (order.size() != x.shape.size() || !ValidAxes(order, x.shape.size())) {
    Fail(ErrorKind::kInvalidArgument,
         "%s is no order for the shape %s.",
         order,
         x.shape);
  }
  return {x.data,
          x.dtype,
          true,
          Permuted(x.shape, order),
          Permuted(x.strides, order)};
}

Tensor Slice(
    const Tensor& x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  Tensor part = x;
  if (!x.present) return part;
  const int64_t count = -Quotient(start - stop, step),
                extent = At(x.shape, axis);
  const int64_t last = start + (count - 1) * step;
  if (axis < 0 || axis >= x.shape.size() || count < 0 ||
      (count > 0 &&
       (Smaller(start, last) < 0 || Larger(start, last) >= extent))) {
    Fail(ErrorKind::kOutOfRange, "a slice lies outside the shape %s.", x.shape);
  }
  part.shape[axis] = count;
  if (Product(part.shape) > 0)
    part.data += start * x.strides[axis] * SizeOf(x.dtype);
  if (count > 1) part.strides[axis] *= step;
  return part;
}

Tensor Reshape(Call* call,
               const Tensor& x,
               const Ints& shape,
               CopyFunction copy) {
  if (!x.present) return x;
  if (!ValidShape(shape) || Product(shape) != Product(x.shape)) {
    Fail(ErrorKind::kInvalidArgument,
         "the shape %s cannot become %s.",
         x.shape,
         shape);
  }
  Tensor view = Contiguous(x.data, shape, x.dtype);
  if (IsContiguous(x) || Restride(x, shape, &view.strides)) return view;
  const Tensor packed = Temporary(call, x.shape, x.dtype);
  copy(call, x, packed);
  return Contiguous(packed.data, shape, x.dtype);
}

InPlace::InPlace(Call* call,
                 const Tensor& output,
                 std::initializer_list<const Tensor*> paired,
                 std::initializer_list<const Tensor*> others,
                 Directly directly)
    : output_(output) {
  if (!output.present) return;
  const Bytes written = Reach(output);
  const auto overlaps = [&](const Tensor* x) {
    const Bytes read = Reach(*x);
    return read.begin < written.end && written.begin < read.end;
  };
  bool unsafe =
      directly == kNone || (directly == kContiguous && !IsContiguous(output));
  for (const Tensor* x : others) unsafe |= overlaps(x);
  for (const Tensor* x : paired) {
    const bool same = x->data == output.data && x->dtype == output.dtype &&
                      x->shape == output.shape &&
                      (IsContiguous(output) ? IsContiguous(*x)
                                            : x->strides == output.strides);
    unsafe |= overlaps(x) && !same;
  }
  if (unsafe) staged_ = Temporary(call, output.shape, output.dtype);
}

void InPlace::Finish(Call* call, CopyFunction copy) const {
  if (staged_.present) copy(call, staged_, output_);
}

}  // namespace opgen
