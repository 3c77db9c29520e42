- op: pow
  doc: x to the power of the number y.
  args: (Tensor x, Scalar y = 1.0f)
  output: Tensor(out)
  inplace: (x -> out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    if y == 2:
        out = x * x
    elif y == 3:
        out = x * x * x
    elif y == 0.5:
        out = sqrt(x)
    else:
        out = pow(x, y)
  backward: pow_grad

- backward_op: pow_grad
  args: (Tensor x, Tensor out_grad, Scalar y)
  output: Tensor(x_grad)
  backward: auto
