- op: tanh_shrink
  doc: x - tanh(x).
  args: (Tensor x)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    # The difference cancels near 0, where its Taylor series takes over.
    square = x * x
    series = 929569 / 638512875
    for term in [21844 / 6081075, 1382 / 155925, 62 / 2835, 17 / 315, 2 / 15, 1 / 3]:
        series = term - square * series
    out = where(abs(x) < 0.125, x * square * series, x - tanh(x))
  backward: tanh_shrink_grad

- backward_op: tanh_shrink_grad
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  compute: |
    x_grad = out_grad * (tanh(x) * tanh(x))
  backward: auto
