- op: dropout
  doc: |
    Zeroes each element with probability p while training. `upscale_in_train` divides the rest by 1 - p;
    `downgrade_in_infer` multiplies by 1 - p at inference instead.
  args: (Tensor x, Tensor seed_tensor, Scalar p, bool is_test, str mode, int seed, bool fix_seed)
  output: Tensor(out), Tensor(mask)
  optional: seed_tensor
  intermediate: mask
  inplace: (x -> out)
  infer_meta:
    require:
      - 0 <= p <= 1
      - mode in ["upscale_in_train", "downgrade_in_infer", "downscale_in_infer"]
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends:
      cpu:
      gpu:
      xpu: {dtypes: [float16, float32], source: dropout/xpu.cc, any_backend: [seed_tensor]}
  compute: |
    upscale = mode == "upscale_in_train"
    if is_test:
        out = x if upscale else x * (1 - p)
        mask = full_like(x, 1, uint8)
    else:
        draw = uniform(x.shape, float32, seed=seed_tensor if seed_tensor is not None else seed if fix_seed else None)
        keep = draw >= p
        scale = 1 / (1 - p) if upscale and p < 1 else 1
        out = where(keep, x * scale, 0)
        mask = cast(keep, uint8)
  backward: dropout_grad

- backward_op: dropout_grad
  args: (Tensor mask, Tensor out_grad, Scalar p, bool is_test, str mode)
  output: Tensor(x_grad)
  kernel:
    backends:
      xpu: {source: dropout/xpu_grad.cc}
  backward: auto
