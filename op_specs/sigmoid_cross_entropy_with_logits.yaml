- op: sigmoid_cross_entropy_with_logits
  doc: |
    (1 - label) * x - pos_weight * logsigmoid(x) for each element, which is the binary cross entropy of logits
    when there is no pos_weight. A label of ignore_index gives 0, and `normalize` divides by the number of the
    others. Only x gets a gradient.
  args: (Tensor x, Tensor label, Tensor pos_weight, bool normalize = false, int ignore_index = -100)
  output: Tensor(out)
  optional: pos_weight
  inplace: (x -> out)
  infer_meta:
    require:
      - label.shape == x.shape
      - pos_weight.shape == x.shape
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    ignored = label == ignore_index
    tail = log1p(exp(-abs(x)))
    slope = where(x > 0, 1 - label, -label if pos_weight is None else (1 - pos_weight) - label)
    loss = where(slope == 0, 0, slope * x) + (tail if pos_weight is None else tail * pos_weight)
    if normalize:
        loss = loss / maximum(cast(sum(~ignored), wide(x.dtype)), 1)
    out = cast(where(ignored, 0, loss), x.dtype)
  backward: sigmoid_cross_entropy_with_logits_grad

- backward_op: sigmoid_cross_entropy_with_logits_grad
  args: (Tensor x, Tensor label, Tensor pos_weight, Tensor out_grad, bool normalize, int ignore_index)
  output: Tensor(x_grad)
  inplace: (out_grad -> x_grad)
  optional: pos_weight
  compute: |
    ignored = label == ignore_index
    slope = sigmoid(x) - label if pos_weight is None else pos_weight * sigmoid(x) + ((1 - pos_weight) - label)
    if normalize:
        slope = slope / maximum(cast(sum(~ignored), wide(x.dtype)), 1)
    x_grad = cast(where(ignored, 0, out_grad * slope), x.dtype)
  backward: auto
