- op: logsigmoid
  doc: log(sigmoid(x)).
  args: (Tensor x)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = minimum(x, 0) - log1p(exp(-abs(x)))
  backward: logsigmoid_grad

- backward_op: logsigmoid_grad
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  compute: |
    x_grad = out_grad * sigmoid(-x)
  backward: auto
