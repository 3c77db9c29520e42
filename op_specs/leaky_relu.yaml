- op: leaky_relu
  doc: x where it is positive, and negative_slope * x elsewhere.
  args: (Tensor x, float negative_slope = 0.02f)
  output: Tensor(out)
  inplace: (x -> out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = where(x > 0, x, x * negative_slope)
  backward: auto
