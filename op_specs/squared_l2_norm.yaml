- op: squared_l2_norm
  doc: The sum of the squares of every element, with shape [1].
  args: (Tensor x)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = reshape(sum(x * x), [1])
  backward: squared_l2_norm_grad

- backward_op: squared_l2_norm_grad
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  compute: |
    x_grad = x * (2 * reshape(out_grad, []))
  backward: auto
