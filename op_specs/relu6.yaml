- op: relu6
  doc: x, held between 0 and 6.
  args: (Tensor x)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = clip(x, 0, 6)
  backward: relu6_grad

- backward_op: relu6_grad
  args: (Tensor out, Tensor out_grad)
  output: Tensor(x_grad)
  compute: |
    x_grad = where((out <= 0) | (out >= 6), 0, out_grad)
  backward: auto
