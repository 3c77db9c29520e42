- op: mish
  doc: x * tanh(softplus(x)), where softplus(x) is taken to be x above `lambda`.
  args: (Tensor x, float lambda)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    # tanh(log(1 + e)) is n / (n + 2). It is exactly 1 above 30 and exactly 0 below -1000.
    e = exp(minimum(x, 30))
    n = e * (e + 2)
    gate = n / (n + 2)
    if lambda_ < 20:
        gate = where(x > lambda_, tanh(x), gate)
    out = maximum(x, -1000) * gate
  backward: mish_grad

- backward_op: mish_grad
  args: (Tensor x, Tensor out_grad, float lambda)
  output: Tensor(x_grad)
  compute: |
    t = clip(x, -1000, 30)
    e = exp(t)
    n = e * (e + 2)
    inverse = 1 / (n + 2)
    slope = n * inverse + 4 * t * (e * inverse) * ((e + 1) * inverse)
    if lambda_ < 20:
        gate = tanh(t)
        slope = where(x > lambda_, gate + t * (1 - gate) * (1 + gate), slope)
    x_grad = out_grad * slope
  backward: auto
