- op: stack
  doc: Joins tensors of one shape along a new axis.
  args: (Tensor[] x, int axis = 0)
  output: Tensor(out)
  kernel:
    dtypes: [bool, int32, int64, float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = stack(x, axis)
  backward: auto
