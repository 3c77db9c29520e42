- op: full_like
  doc: A tensor of x's shape, filled with a value. Its dtype is x's unless another is given.
  args: (Tensor x, Scalar value, DataType dtype = DataType::UNDEFINED, Place place = {})
  output: Tensor(out)
  kernel:
    param: [x, value, dtype]
    data_type: dtype > x
    backend: place > x
    dtypes: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = full_like(x, value, dtype)
