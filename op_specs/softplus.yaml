- op: softplus
  doc: log(1 + exp(beta * x)) / beta, or x where beta * x is above the threshold.
  args: (Tensor x, float beta = 1.0, float threshold = 20.0f)
  output: Tensor(out)
  infer_meta:
    require:
      - beta != 0
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    z = x * beta
    out = where(z > threshold, x, (maximum(z, 0) + log1p(exp(-abs(z)))) * (1 / beta))
  backward: softplus_grad

- backward_op: softplus_grad
  args: (Tensor x, Tensor out_grad, float beta, float threshold)
  output: Tensor(x_grad)
  compute: |
    z = x * beta
    x_grad = where(z > threshold, out_grad, out_grad * sigmoid(z))
  backward: auto
