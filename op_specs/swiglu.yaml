- op: swiglu
  doc: silu(x) * y. Without y, the two are the halves of the last axis of x.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  optional: y
  infer_meta:
    require:
      - y.shape == x.shape
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    if y is None:
        a, b = split(x, 2, -1)
    else:
        a, b = x, y
    # The sigmoid is exactly 0 below -1000, so the bound only keeps -inf * 0 out.
    out = maximum(a, -1000) * sigmoid(a) * b
  backward: swiglu_grad

- backward_op: swiglu_grad
  args: (Tensor x, Tensor y, Tensor out_grad)
  output: Tensor(x_grad), Tensor(y_grad)
  optional: y
  compute: |
    if y is None:
        a, b = split(x, 2, -1)
    else:
        a, b = x, y
    gate = sigmoid(a)
    a_grad = out_grad * b * (gate * (1 + clip(a, -1000, 1000) * (1 - gate)))
    b_grad = out_grad * (maximum(a, -1000) * gate)
    x_grad = concat([a_grad, b_grad], -1) if y is None else a_grad
    y_grad = None if y is None else b_grad
  backward: auto
