- op: sum
  doc: |
    The sum over some axes, or over all for []. x is first cast to `dtype`; without one, ints and bools give
    int64.
  args: (Tensor x, IntArray axis = {}, DataType dtype = DataType::UNDEFINED, bool keepdim = false)
  output: Tensor(out)
  kernel:
    data_type: x
    dtypes: [bool, int32, int64, float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = cast(sum(cast(x, dtype), axis, keepdim), dtype)
  backward: auto
