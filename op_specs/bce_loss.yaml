- op: bce_loss
  doc: |
    The binary cross entropy of probabilities, for each element. As in Paddle and PyTorch, each logarithm is at
    least -100, and the gradient's divisor at least 1e-12. The label gets no gradient.
  args: (Tensor input, Tensor label)
  output: Tensor(out)
  inplace: (input -> out)
  infer_meta:
    require:
      - label.shape == input.shape
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = (label - 1) * maximum(log1p(-input), -100) - label * maximum(log(input), -100)
  backward: bce_loss_grad

- backward_op: bce_loss_grad
  args: (Tensor input, Tensor label, Tensor out_grad)
  output: Tensor(input_grad)
  compute: |
    input_grad = out_grad * (input - label) / maximum(input * (1 - input), 1e-12)
  backward: auto
