- op: log_loss
  doc: -label * log(input + epsilon) - (1 - label) * log(1 - input + epsilon), for each element.
  args: (Tensor input, Tensor label, float epsilon)
  output: Tensor(out)
  infer_meta:
    require:
      - label.shape == input.shape
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    def term(weight, p):
        # 0 * log(0) is 0, and only an epsilon of 0 lets it happen.
        return weight * log(p + epsilon if epsilon != 0 else where((weight == 0) & (p == 0), 1, p))

    out = -term(label, input) - term(1 - label, 1 - input)
  backward: auto
