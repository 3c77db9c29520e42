- op: hardsigmoid
  doc: slope * x + offset, held between 0 and 1. The gradient at a bound is 0.
  args: (Tensor x, float slope = 0.2, float offset = 0.5)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    line = x * slope + offset
    out = where((line <= 0) | (line >= 1), stop_gradient(clip(line, 0, 1)), line)
  backward: auto
