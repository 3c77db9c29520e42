- op: instance_norm
  doc: |
    Gives each channel of each sample a mean of 0 and a variance of 1, then applies the channel's scale and
    bias. As in Paddle, saved_variance is 1 / sqrt(variance + epsilon). The statistics of 16-bit floats are
    float32.
  args: (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5)
  output: Tensor(y), Tensor(saved_mean), Tensor(saved_variance)
  optional: scale, bias
  intermediate: saved_mean, saved_variance
  infer_meta:
    require:
      - epsilon >= 0
      - x.ndim >= 2
      - scale.shape == x.shape[1:2]
      - bias.shape == x.shape[1:2]
      - scale.dtype in [x.dtype, wide(x.dtype)]
      - bias.dtype in [x.dtype, wide(x.dtype)]
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    shape = [x.shape[0], x.shape[1], prod(x.shape[2:])]
    rows = cast(reshape(x, shape), wide(x.dtype))
    centre = mean(rows, 2, keepdim=True)
    inverse = rsqrt(mean((rows - centre) * (rows - centre), 2, keepdim=True) + epsilon)
    result = (rows - centre) * inverse
    if scale is not None:
        result = result * reshape(scale, [shape[1], 1])
    if bias is not None:
        result = result + reshape(bias, [shape[1], 1])
    y = reshape(cast(result, x.dtype), x.shape)
    saved_mean = reshape(centre, [shape[0] * shape[1]])
    saved_variance = reshape(inverse, [shape[0] * shape[1]])
  backward: instance_norm_grad

- backward_op: instance_norm_grad
  args: (Tensor x, Tensor scale, Tensor bias, Tensor saved_mean, Tensor saved_variance, Tensor y_grad, float epsilon = 1e-5)
  output: Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  optional: scale, bias
  no_need_buffer: bias
  compute: |
    shape = [x.shape[0], x.shape[1], prod(x.shape[2:])]
    incoming = cast(reshape(y_grad, shape), wide(x.dtype))
    inverse = reshape(saved_variance, [shape[0], shape[1], 1])
    normed = (reshape(x, shape) - reshape(saved_mean, inverse.shape)) * inverse
    total, moment = sum(incoming, 2, keepdim=True), sum(incoming * normed, 2, keepdim=True)
    factor = inverse if scale is None else inverse * reshape(scale, [shape[1], 1])
    count = max(shape[2], 1)
    x_grad = reshape(cast(factor * (incoming - total / count - normed * (moment / count)), x.dtype), x.shape)
    scale_grad = None if scale is None else cast(sum(moment, [0, 2]), scale.dtype)
    bias_grad = None if bias is None else cast(sum(total, [0, 2]), bias.dtype)
  backward: auto
