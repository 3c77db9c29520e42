- op: logsumexp
  doc: log(sum(exp(x))) over some axes, or over all for [] or `reduce_all`.
  args: (Tensor x, int[] axis = {0}, bool keepdim = false, bool reduce_all = false)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    axes = [] if reduce_all else axis
    if x.size == 0:
        out = log(sum(x, axes, keepdim))
    else:
        top = stop_gradient(max(x, axes, keepdim=True))
        kept = top + log(sum(exp(x - top), axes, keepdim=True))
        out = kept if keepdim else squeeze(kept, axes)
  backward: logsumexp_grad

- backward_op: logsumexp_grad
  args: (Tensor x, Tensor out, Tensor out_grad, int[] axis, bool keepdim, bool reduce_all)
  output: Tensor(x_grad)
  no_need_buffer: out
  compute: |
    axes = [] if reduce_all else axis
    if x.size == 0:
        x_grad = x
    else:
        # exp(x - out) would take one pass, but turns the rounding of a large `out` into a relative error.
        weight = exp(x - stop_gradient(max(x, axes, keepdim=True)))
        total = sum(weight, axes, keepdim=True)
        x_grad = weight * (reshape(out_grad, total.shape) / total)
  backward: auto
