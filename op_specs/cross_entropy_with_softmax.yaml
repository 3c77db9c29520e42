- op: cross_entropy_with_softmax
  doc: |
    The softmax of logits along an axis, and its cross entropy with class indices or, with `soft_label`, with
    weights. Without `use_softmax` the input already holds probabilities. An index of ignore_index gives a loss
    of 0. It is always computed stably. Only the loss is differentiable, and only once.
  args: (Tensor input, Tensor label, bool soft_label = false, bool use_softmax = true, bool numeric_stable_mode = true, int ignore_index = -100, int axis = -1)
  output: Tensor(softmax), Tensor(loss)
  inplace: (input -> softmax)
  infer_meta:
    require:
      - -input.ndim <= axis < input.ndim
      - label.shape == (input.shape if soft_label else sum(input, axis, keepdim=True).shape)
      - label.dtype == input.dtype if soft_label else label.dtype in [uint8, int8, int16, int32, int64]
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    if use_softmax:
        top = stop_gradient(max(input, axis, keepdim=True))
        weight = exp(input - top)
        total = sum(weight, axis, keepdim=True)
        softmax = weight * (1 / total)
    else:
        softmax = input

    def surprise(t):
        return log(total) - (t - top) if use_softmax else -log(t)

    if soft_label:
        loss = sum(where(label == 0, 0, cast(label, input.dtype) * surprise(input)), axis, keepdim=True)
    else:
        index = cast(label, int64)
        ignored = index == ignore_index
        # A negative index would count from the end, so it is moved out of range.
        index = where(ignored, 0, where(index < 0, input.shape[axis], index))
        loss = where(ignored, 0, surprise(take_along_axis(input, index, axis)))
  backward: cross_entropy_with_softmax_grad

- backward_op: cross_entropy_with_softmax_grad
  args: (Tensor label, Tensor softmax, Tensor loss_grad, bool soft_label, bool use_softmax, bool numeric_stable_mode, int ignore_index, int axis)
  output: Tensor(input_grad)
  inplace: (softmax -> input_grad)
  compute: |
    if soft_label:
        target = cast(label, softmax.dtype)
        if use_softmax:
            input_grad = loss_grad * (softmax * sum(target, axis, keepdim=True) - target)
        else:
            input_grad = where(target == 0, 0, -loss_grad * target / softmax)
    else:
        index = cast(label, int64)
        along = [softmax.shape[d] if d == axis % softmax.ndim else 1 for d in range(softmax.ndim)]
        chosen = reshape(arange(softmax.shape[axis]), along) == index
        slope = where(chosen, softmax - 1, softmax) if use_softmax else where(chosen, -1 / softmax, 0)
        input_grad = where(index == ignore_index, 0, loss_grad * slope)
