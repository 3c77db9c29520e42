- op: huber_loss
  doc: Half the squared error up to an error of delta, and linear from there on, for each element.
  args: (Tensor input, Tensor label, float delta)
  output: Tensor(out), Tensor(residual)
  intermediate: residual
  infer_meta:
    require:
      - delta >= 0
      - label.shape == input.shape
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    residual = label - input
    slope = clip(residual, -delta, delta)
    out = slope * (residual - 0.5 * slope)
  backward: huber_loss_grad

- backward_op: huber_loss_grad
  args: (Tensor input, Tensor label, Tensor out_grad, float delta)
  output: Tensor(input_grad), Tensor(label_grad)
  compute: |
    label_grad = out_grad * clip(label - input, -delta, delta)
    input_grad = -label_grad
  backward: auto
