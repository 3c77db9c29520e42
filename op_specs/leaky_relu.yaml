- op: leaky_relu
  doc: negative_slope * x where x is negative, and x elsewhere.
  args: (Tensor x, float negative_slope = 0.02f)
  output: Tensor(out)
  inplace: (x -> out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = where(x < 0, x * negative_slope, x)
  backward: auto
