- op: logit
  doc: log(x / (1 - x)). A positive eps first holds x between eps and 1 - eps.
  args: (Tensor x, float eps = 1e-6f)
  output: Tensor(out)
  inplace: (x -> out)
  infer_meta:
    require:
      - eps < 0.5
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    # Each side is bounded alone, because 1 - eps may round to 1.
    out = log(clip(x, eps, 1 - eps) / clip(1 - x, eps, 1 - eps) if eps > 0 else x / (1 - x))
  backward: logit_grad

- backward_op: logit_grad
  args: (Tensor x, Tensor out_grad, float eps)
  output: Tensor(x_grad)
  compute: |
    inside = out_grad / (x * (1 - x))
    x_grad = where((x < eps) | (1 - x < eps), 0, inside) if eps > 0 else where((x < 0) | (x > 1), nan, inside)
  backward: auto
