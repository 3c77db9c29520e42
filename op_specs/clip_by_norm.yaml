- op: clip_by_norm
  doc: Scales x down, where needed, until the 2-norm of all its elements is max_norm.
  args: (Tensor x, float max_norm)
  output: Tensor(out)
  infer_meta:
    require:
      - max_norm > 0
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    # No square of a narrower float overflows in float64, which saves a pass.
    rescale = x.dtype == float64 and x.size > 0
    scaled, unit = cast(x, float64), full([], 1, float64)
    if rescale:
        unit = stop_gradient(clip(max(abs(scaled), keepdim=True), 1e-300, 1e300))
        scaled = scaled / unit
    norm = unit * sqrt(sum(scaled * scaled, keepdim=True))
    out = cast(x * cast(where(norm <= max_norm, 1, max_norm / norm), wide(x.dtype)), x.dtype)
  backward: auto
