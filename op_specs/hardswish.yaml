- op: hardswish
  doc: x * relu6(x + 3) / 6.
  args: (Tensor x)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = where(x <= -3, 0, where(x >= 3, x, x * (x + 3) * (1 / 6)))
  backward: hardswish_grad

- backward_op: hardswish_grad
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  compute: |
    x_grad = where(x <= -3, 0, where(x >= 3, out_grad, out_grad * (x * (1 / 3) + 0.5)))
  backward: auto
