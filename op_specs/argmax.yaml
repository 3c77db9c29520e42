- op: argmax
  doc: The index of the first largest element along an axis, or in the flattened tensor. A NaN is the largest.
  args: (Tensor x, Scalar(int64_t) axis, bool keepdims = false, bool flatten = false, DataType dtype = DataType::INT64)
  output: Tensor(out)
  infer_meta:
    require:
      - dtype in [int32, int64]
  kernel:
    data_type: x
    dtypes: [int32, int64, float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = cast(argmax(x, [] if flatten else [axis], keepdims), dtype)
