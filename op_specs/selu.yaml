- op: selu
  doc: scale * elu(x, alpha).
  args: (Tensor x, float scale = 1.0507009873554804934193349852946, float alpha = 1.6732632423543772848170429916717)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = scale * where(x > 0, x, alpha * expm1(x))
  backward: auto
