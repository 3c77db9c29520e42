- op: multiply
  doc: x * y, with broadcasting.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  inplace: (x -> out)
  kernel:
    dtypes: [int32, int64, float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = x * y
  backward: multiply_grad

- backward_op: multiply_grad
  args: (Tensor x, Tensor y, Tensor out_grad, int axis = -1)
  output: Tensor(x_grad), Tensor(y_grad)
  compute: |
    # Paddle's older ops line the input with fewer axes up from `axis` on, and share this kernel.
    def aligned(t):
        return unsqueeze(t, [-1] * (out_grad.ndim - t.ndim - axis if axis >= 0 else 0))

    x_grad = reshape(sum_to(out_grad * expand(aligned(y), out_grad.shape), aligned(x).shape), x.shape)
    y_grad = reshape(sum_to(out_grad * expand(aligned(x), out_grad.shape), aligned(y).shape), y.shape)
  backward: auto
