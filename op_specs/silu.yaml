- op: silu
  doc: x * sigmoid(x).
  args: (Tensor x)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    # The sigmoid is exactly 0 below -1000, so the bound only keeps -inf * 0 out.
    out = maximum(x, -1000) * sigmoid(x)
  backward: silu_grad

- backward_op: silu_grad
  args: (Tensor x, Tensor out, Tensor out_grad)
  output: Tensor(x_grad)
  no_need_buffer: out
  compute: |
    gate = sigmoid(x)
    x_grad = out_grad * (gate * (1 + clip(x, -1000, 1000) * (1 - gate)))
  backward: auto
