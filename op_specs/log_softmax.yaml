- op: log_softmax
  doc: The logarithm of softmax(x, axis).
  args: (Tensor x, int axis = -1)
  output: Tensor(out)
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
        shifted = x - stop_gradient(max(x, axis, keepdim=True))
        out = shifted - log(sum(exp(shifted), axis, keepdim=True))
  backward: log_softmax_grad

- backward_op: log_softmax_grad
  args: (Tensor out, Tensor out_grad, int axis)
  output: Tensor(x_grad)
  compute: |
    x_grad = out_grad - exp(out) * sum(out_grad, axis, keepdim=True)
  backward: auto
