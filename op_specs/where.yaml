- op: where
  doc: x where the condition holds and y elsewhere, with broadcasting.
  args: (Tensor condition, Tensor x, Tensor y)
  output: Tensor(out)
  inplace: (x -> out)
  kernel:
    dtypes: [bool, int32, int64, float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = where(condition, x, y)
  backward: auto
