- op: celu
  doc: x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere.
  args: (Tensor x, float alpha = 1.0)
  output: Tensor(out)
  infer_meta:
    require:
      - alpha != 0
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = where(x > 0, x, alpha * expm1(x / alpha))
  backward: auto
