- op: gumbel_softmax
  doc: |
    Draws from the Gumbel-softmax distribution of the logits x. With `hard`, the sample is one-hot, and its
    gradient is that of the soft sample.
  args: (Tensor x, float temperature = 1.0, bool hard = false, int axis = -1)
  output: Tensor(out)
  infer_meta:
    require:
      - temperature > 0
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    noisy = x - log(-log(uniform(x.shape, wide(x.dtype))))
    # Shifting before dividing keeps a low temperature from overflowing.
    weight = exp((noisy - stop_gradient(max(noisy, axis, keepdim=True))) / temperature)
    out = weight / sum(weight, axis, keepdim=True)
    if hard:
        position = arange(x.shape[axis] if x.ndim else 1)
        position = reshape(position, [-1 if d == axis % x.ndim else 1 for d in range(x.ndim)])
        out = (out - stop_gradient(out)) + (position == argmax(noisy, axis, keepdim=True))
  backward: auto
