- op: p_norm
  doc: |
    The p-norm along an axis, or of every element with `asvector`. The order 0 counts the nonzero elements.
    epsilon has no effect, and the gradient of a norm of 0 is 0.
  args: (Tensor x, float porder = 2, int axis = -1, float epsilon = 1.0e-12f, bool keepdim = false, bool asvector = false)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    axes = [] if asvector else [axis]
    size = abs(x)
    if porder == 1 or x.size == 0:
        norm = sum(size, axes, keepdim=True)
    elif porder == 0:
        norm = sum(cast(x != 0, wide(x.dtype)), axes, keepdim=True)
    elif porder == 2 and x.dtype != float64:
        # No square of a narrower float overflows in float64, which saves a pass.
        norm = sqrt(sum(cast(x, float64) * cast(x, float64), axes, keepdim=True))
    else:
        extreme = max(size, axes, keepdim=True) if porder > 0 else min(size, axes, keepdim=True)
        ratio = size / where((extreme == 0) | isinf(extreme), 1, extreme)
        if isinf(porder):
            norm = extreme
        else:
            total = sum(ratio * ratio if porder == 2 else pow(ratio, porder), axes, keepdim=True)
            norm = extreme * pow(total, 1 / porder)
    out = cast(norm if keepdim else squeeze(norm, axes), x.dtype)
  backward: p_norm_grad

- backward_op: p_norm_grad
  args: (Tensor x, Tensor out, Tensor out_grad, float porder, int axis, float epsilon, bool keepdim, bool asvector)
  output: Tensor(x_grad)
  compute: |
    axes = [] if asvector else [axis]
    shape = sum(x, axes, keepdim=True).shape
    norm, incoming = reshape(out, shape), reshape(out_grad, shape)
    if porder == 0:
        x_grad = full_like(x, 0)
    elif porder == 1:
        x_grad = incoming * sign(x)
    elif porder == 2:
        x_grad = incoming * (x / where(norm == 0, 1, norm))
    elif isinf(porder):
        wins = abs(x) == norm
        x_grad = where(wins, sign(x) * (incoming / sum(cast(wins, wide(x.dtype)), axes, keepdim=True)), 0)
        x_grad = cast(x_grad, x.dtype)
    else:
        x_grad = where((x == 0) | (norm == 0), 0, incoming * sign(x) * pow(abs(x) / norm, porder - 1))
  backward: auto
