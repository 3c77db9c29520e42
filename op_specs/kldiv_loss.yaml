- op: kldiv_loss
  doc: |
    The Kullback-Leibler divergence label * (log(label) - x) of log-probabilities x. With `log_target` the label
    is a logarithm too. A probability of 0 or less adds nothing.
  args: (Tensor x, Tensor label, str reduction = "mean", bool log_target = false)
  output: Tensor(out)
  infer_meta:
    require:
      - label.shape == x.shape
      - reduction in ["none", "batchmean", "mean", "sum"]
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    weight = exp(label) if log_target else label
    loss = where(weight <= 0, 0, weight * ((label if log_target else log(label)) - x))
    if reduction == "none":
        out = loss
    elif reduction == "batchmean":
        out = sum(loss) / (x.shape[0] if x.ndim else 1)
    else:
        out = sum(loss) / (x.size if reduction == "mean" else 1)
  backward: auto
