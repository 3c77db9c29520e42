- op: scale
  doc: scale * x + bias, or scale * (x + bias). An integer tensor takes whole numbers alone.
  args: (Tensor x, Scalar scale = 1.0, Scalar bias = 0.0, bool bias_after_scale = true)
  output: Tensor(out)
  inplace: (x -> out)
  kernel:
    dtypes: [int32, int64, float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = x * scale + bias if bias_after_scale else (x + bias) * scale
  backward: auto
