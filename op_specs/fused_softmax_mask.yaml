- op: fused_softmax_mask
  doc: |
    softmax(x + mask) along the last axis of attention scores [batch, heads, queries, keys]. The heads share the
    mask, which gets no gradient.
  args: (Tensor x, Tensor mask)
  output: Tensor(out)
  infer_meta:
    require:
      - x.ndim == 4
      - mask.shape == [x.shape[0], 1, x.shape[2], x.shape[3]]
      - mask.dtype in [x.dtype, wide(x.dtype)]
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    if x.size == 0:
        out = x
    else:
        logits = x + mask
        weight = exp(logits - stop_gradient(max(logits, 3, keepdim=True)))
        out = cast(weight * (1 / sum(weight, 3, keepdim=True)), x.dtype)
  backward: fused_softmax_mask_grad

- backward_op: fused_softmax_mask_grad
  args: (Tensor out, Tensor out_grad)
  output: Tensor(x_grad)
  compute: |
    x_grad = out * (out_grad - sum(out_grad * out, 3, keepdim=True))
  backward: auto
