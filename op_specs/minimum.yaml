- op: minimum
  doc: The smaller of x and y, with broadcasting. A tie shares the gradient equally.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  kernel:
    dtypes: [int32, int64, float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = minimum(x, y)
  backward: auto
