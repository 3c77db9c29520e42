- op: label_smooth
  doc: Mixes a share epsilon of a prior into the labels on the last axis. The prior is uniform by default.
  args: (Tensor label, Tensor prior_dist, float epsilon = 0.0f)
  output: Tensor(out)
  optional: prior_dist
  infer_meta:
    require:
      - label.ndim >= 1
      - prior_dist.size == label.shape[-1]
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    if prior_dist is None:
        out = label * (1 - epsilon) + epsilon / max(label.shape[-1], 1)
    else:
        out = label * (1 - epsilon) + epsilon * reshape(prior_dist, label.shape[-1:])
  backward: auto
