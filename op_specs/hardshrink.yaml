- op: hardshrink
  doc: 0 where |x| is at most the threshold, and x elsewhere.
  args: (Tensor x, float threshold = 0.5)
  output: Tensor(out)
  kernel:
    func: hard_shrink
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = where(abs(x) <= threshold, 0, x)
  backward: hardshrink_grad

- backward_op: hardshrink_grad
  args: (Tensor x, Tensor out_grad, float threshold)
  output: Tensor(x_grad)
  kernel:
    func: hard_shrink_grad
  backward: auto
