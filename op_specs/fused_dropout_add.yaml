- op: fused_dropout_add
  doc: dropout(x) + y. No mask is stored, since the gradient draws it again from seed_offset.
  args: (Tensor x, Tensor y, Tensor seed_tensor, Scalar p, bool is_test, str mode, int seed = 0, bool fix_seed = false)
  output: Tensor(out), Tensor(seed_offset)
  optional: seed_tensor
  infer_meta:
    require:
      - y.shape == x.shape
      - 0 <= p <= 1
      - mode in ["upscale_in_train", "downgrade_in_infer", "downscale_in_infer"]
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    upscale = mode == "upscale_in_train"
    if is_test:
        out = (x if upscale else x * (1 - p)) + y
    else:
        draw = uniform(x.shape, float32, seed=seed_tensor if seed_tensor is not None else seed if fix_seed else None)
        out = where(draw >= p, x * (1 / (1 - p) if upscale and p < 1 else 1), 0) + y
    seed_offset = random_state()
  backward: auto
