- op: clip
  doc: x, held between min and max.
  args: (Tensor x, Scalar(float) min, Scalar(float) max)
  output: Tensor(out)
  inplace: (x -> out)
  infer_meta:
    require:
      - min <= max
  kernel:
    dtypes: [int32, int64, float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = clip(x, min, max)
  backward: auto
