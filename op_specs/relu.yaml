- op: relu
  doc: max(x, 0).
  args: (Tensor x)
  output: Tensor(out)
  inplace: (x -> out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = where(x <= 0, 0, x)
  backward: relu_grad

- backward_op: relu_grad
  args: (Tensor out, Tensor out_grad)
  output: Tensor(x_grad)
  compute: |
    x_grad = where(out <= 0, 0, out_grad)
  backward: auto
