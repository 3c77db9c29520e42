# The forward kernel is the device's own. Its gradient has no source, so the CPU's core runs on copies.
- op: shifted_square
  args: (Tensor x, float shift = 1.0)
  output: Tensor(out)
  infer_meta:
    require:
      - shift >= 0
  kernel:
    dtypes: [float32, float64]
    backends:
      cpu:
      FakeCPU: {dtypes: [float32], source: shifted_square.cc}
  compute: |
    out = (x + shift) * (x + shift)
  backward: auto

- op: masked_row_sum
  args: (Tensor x, Tensor mask)
  output: Tensor(out), Tensor(count)
  optional: mask
  kernel:
    dtypes: [float32]
    backends: [cpu, FakeCPU]
  compute: |
    kept = x if mask is None else where(mask, x, 0)
    out = sum(kept, axis=-1)
    count = sum(kept != 0)
