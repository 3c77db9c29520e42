- op: layer_norm
  doc: |
    Gives the axes from begin_norm_axis on a mean of 0 and a variance of 1, then applies scale and bias, which
    are flat. The statistics of 16-bit floats are float32.
  args: (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5, int begin_norm_axis = 1)
  output: Tensor(out), Tensor(mean), Tensor(variance)
  optional: scale, bias
  intermediate: mean, variance
  infer_meta:
    require:
      - epsilon >= 0
      - -x.ndim <= begin_norm_axis < x.ndim
      - scale.shape == [prod(x.shape[begin_norm_axis:])]
      - bias.shape == [prod(x.shape[begin_norm_axis:])]
      - scale.dtype in [x.dtype, wide(x.dtype)]
      - bias.dtype in [x.dtype, wide(x.dtype)]
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    shape = [prod(x.shape[:begin_norm_axis]), prod(x.shape[begin_norm_axis:])]
    rows = cast(reshape(x, shape), wide(x.dtype))
    centre = rows.mean(1, keepdim=True)
    spread = ((rows - centre) * (rows - centre)).mean(1, keepdim=True)
    result = (rows - centre) * rsqrt(spread + epsilon)
    if scale is not None:
        result = result * scale
    if bias is not None:
        result = result + bias
    out = reshape(cast(result, x.dtype), x.shape)
    mean = reshape(centre, x.shape[:begin_norm_axis])
    variance = reshape(spread, x.shape[:begin_norm_axis])
  backward: layer_norm_grad

- backward_op: layer_norm_grad
  args: (Tensor x, Tensor scale, Tensor bias, Tensor mean, Tensor variance, Tensor out_grad, float epsilon = 1e-5, int begin_norm_axis = 1)
  output: Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  optional: scale, bias
  no_need_buffer: bias
  compute: |
    shape = [prod(x.shape[:begin_norm_axis]), prod(x.shape[begin_norm_axis:])]
    incoming = cast(reshape(out_grad, shape), wide(x.dtype))
    inverse = rsqrt(reshape(variance, [shape[0], 1]) + epsilon)
    normed = (reshape(x, shape) - reshape(mean, [shape[0], 1])) * inverse
    scaled = incoming if scale is None else incoming * scale
    result = inverse * (scaled - scaled.mean(1, keepdim=True) - normed * (scaled * normed).mean(1, keepdim=True))
    x_grad = reshape(cast(result, x.dtype), x.shape)
    scale_grad = None if scale is None else cast(sum(incoming * normed, 0), scale.dtype)
    bias_grad = None if bias is None else cast(sum(incoming, 0), bias.dtype)
  backward: auto
