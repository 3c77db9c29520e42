- op: elu
  doc: x where it is positive, and alpha * (exp(x) - 1) elsewhere.
  args: (Tensor x, float alpha = 1.0f)
  output: Tensor(out)
  inplace: (x -> out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = where(x > 0, x, alpha * expm1(x))
  backward: elu_grad

- backward_op: elu_grad
  args: (Tensor x, Tensor out, Tensor out_grad, float alpha)
  output: Tensor(x_grad)
  no_need_buffer: out
  compute: |
    x_grad = where(x > 0, out_grad, out_grad * alpha * exp(x))
  backward: auto
