- op: mean
  doc: The mean over some axes, or over all for [].
  args: (Tensor x, IntArray axis = {}, bool keepdim = false)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = mean(x, axis, keepdim)
  backward: auto
