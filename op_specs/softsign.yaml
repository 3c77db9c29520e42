- op: softsign
  doc: x / (1 + |x|).
  args: (Tensor x)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    # The result is exactly 1 above 1e18, so the bound only keeps inf / inf out.
    t = clip(x, -1e18, 1e18)
    out = t / (1 + abs(t))
  backward: softsign_grad

- backward_op: softsign_grad
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  compute: |
    inverse = 1 / (1 + abs(x))
    x_grad = out_grad * inverse * inverse
  backward: auto
