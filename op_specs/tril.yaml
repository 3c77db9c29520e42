- op: tril
  doc: Zeroes what lies above a diagonal of the last two axes. 0 is the main diagonal, and 1 the one above it.
  args: (Tensor x, int diagonal)
  output: Tensor(out)
  inplace: (x -> out)
  infer_meta:
    require:
      - x.ndim >= 2
  kernel:
    dtypes: [bool, int32, int64, float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = where(arange(x.shape[-1]) <= arange(x.shape[-2])[:, None] + diagonal, x, full([], 0, x.dtype))
  backward: auto
