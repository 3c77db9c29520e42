- op: add
  doc: x + y, with broadcasting.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  inplace: (x -> out)
  kernel:
    dtypes: [int32, int64, float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = x + y
  backward: add_grad

- backward_op: add_grad
  args: (Tensor x, Tensor y, Tensor out_grad, int axis = -1)
  output: Tensor(x_grad), Tensor(y_grad)
  no_need_buffer: x, y
  inplace: (out_grad -> x_grad)
  compute: |
    # Paddle's older ops line the input with fewer axes up from `axis` on, and share this kernel.
    def aligned(t):
        return unsqueeze(t, [-1] * (out_grad.ndim - t.ndim - axis if axis >= 0 else 0))

    x_grad = reshape(sum_to(out_grad, aligned(x).shape), x.shape)
    y_grad = reshape(sum_to(out_grad, aligned(y).shape), y.shape)
  backward: auto
