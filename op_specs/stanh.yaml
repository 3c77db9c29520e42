- op: stanh
  doc: scale_b * tanh(scale_a * x).
  args: (Tensor x, float scale_a = 0.67f, float scale_b = 1.7159f)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = scale_b * tanh(scale_a * x)
  backward: auto
