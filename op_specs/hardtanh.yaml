- op: hardtanh
  doc: x, held between t_min and t_max. The gradient at a bound is 0.
  args: (Tensor x, float t_min = 0, float t_max = 24)
  output: Tensor(out)
  inplace: (x -> out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = where((x <= t_min) | (x >= t_max), stop_gradient(clip(x, t_min, t_max)), x)
  backward: auto
