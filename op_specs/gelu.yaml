- op: gelu
  doc: x times the normal distribution function of x, or of its tanh approximation.
  args: (Tensor x, bool approximate = false)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    if approximate:
        # (1 + tanh(u)) / 2 is sigmoid(2 * u), which does not cancel.
        gate = sigmoid(x * (sqrt(8 / pi) + sqrt(8 / pi) * 0.044715 * x * x))
    else:
        gate = 0.5 + 0.5 * erf(x * sqrt(0.5))
    # The gate is exactly 0 below -40, so the bound only keeps -inf * 0 out.
    out = maximum(x, -40) * gate
  backward: gelu_grad

- backward_op: gelu_grad
  args: (Tensor x, Tensor out_grad, bool approximate)
  output: Tensor(x_grad)
  compute: |
    t = clip(x, -40, 40)
    if approximate:
        cubic = sqrt(8 / pi) * 0.044715 * t * t
        gate = sigmoid(t * (sqrt(8 / pi) + cubic))
        slope = gate * (1 - gate) * (sqrt(8 / pi) + 3 * cubic)
    else:
        gate = 0.5 + 0.5 * erf(t * sqrt(0.5))
        slope = exp(-0.5 * t * t) * sqrt(0.5 / pi)
    x_grad = out_grad * (gate + t * slope)
  backward: auto
