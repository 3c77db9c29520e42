- op: cast
  doc: x in another dtype. A float saturates on its way to an integer, and NaN gives 0.
  args: (Tensor x, DataType dtype)
  output: Tensor(out)
  inplace: (x -> out)
  kernel:
    data_type: x
    dtypes: [bool, uint8, int32, int64, float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = cast(x, dtype)
  backward: auto
