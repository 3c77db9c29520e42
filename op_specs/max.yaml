- op: max
  doc: The largest element over some axes, or over all for []. Ties share the gradient equally.
  args: (Tensor x, IntArray axis = {}, bool keepdim = false)
  output: Tensor(out)
  kernel:
    dtypes: [int32, int64, float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = max(x, axis, keepdim)
  backward: auto
