- op: softshrink
  doc: Moves x towards 0 by the threshold, and stops at 0.
  args: (Tensor x, float threshold = 0.5)
  output: Tensor(out)
  infer_meta:
    require:
      - threshold >= 0
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = where(abs(x) <= threshold, 0, x - clip(stop_gradient(x), -threshold, threshold))
  backward: auto
