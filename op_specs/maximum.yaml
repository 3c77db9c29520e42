- op: maximum
  doc: The larger of x and y, with broadcasting. A tie shares the gradient equally.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  kernel:
    dtypes: [int32, int64, float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = maximum(x, y)
  backward: auto
