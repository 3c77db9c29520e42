- op: softmax
  doc: exp(x), scaled to sum to 1 along an axis.
  args: (Tensor x, int axis)
  output: Tensor(out)
  inplace: (x -> out)
  infer_meta:
    require:
      - -max(x.ndim, 1) <= axis < max(x.ndim, 1)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    if x.size == 0:
        out = x
    else:
        weight = exp(x - stop_gradient(max(x, axis, keepdim=True)))
        out = weight * (1 / sum(weight, axis, keepdim=True))
  backward: softmax_grad

- backward_op: softmax_grad
  args: (Tensor out, Tensor out_grad, int axis)
  output: Tensor(x_grad)
  compute: |
    x_grad = out * (out_grad - sum(out_grad * out, axis, keepdim=True))
  backward: auto
