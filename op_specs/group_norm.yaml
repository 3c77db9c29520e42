- op: group_norm
  doc: |
    Gives each group of channels in each sample a mean of 0 and a variance of 1, then applies each channel's
    scale and bias. The statistics of 16-bit floats are float32.
  args: (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5, int groups = -1, str data_format = "NCHW")
  output: Tensor(y), Tensor(mean), Tensor(variance)
  optional: scale, bias
  intermediate: mean, variance
  infer_meta:
    require:
      - epsilon >= 0
      - groups >= 1
      - x.ndim >= 2
      - data_format in ["NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC"]
      - scale.shape == [x.shape[1 if data_format in ["NCL", "NCHW", "NCDHW"] else -1]]
      - bias.shape == [x.shape[1 if data_format in ["NCL", "NCHW", "NCDHW"] else -1]]
      - scale.dtype in [x.dtype, wide(x.dtype)]
      - bias.dtype in [x.dtype, wide(x.dtype)]
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    first = data_format in ["NCL", "NCHW", "NCDHW"]
    channels = [groups, x.shape[1 if first else -1] // groups, 1]
    shape = [x.shape[0], 1 if first else prod(x.shape[1:-1]), groups, channels[1], prod(x.shape[2:]) if first else 1]
    assert x.shape[1 if first else -1] % groups == 0, "groups must divide the number of channels"
    parts = cast(reshape(x, shape), wide(x.dtype))
    centre = parts.mean([1, 3, 4], keepdim=True)
    spread = ((parts - centre) * (parts - centre)).mean([1, 3, 4], keepdim=True)
    result = (parts - centre) * rsqrt(spread + epsilon)
    if scale is not None:
        result = result * reshape(scale, channels)
    if bias is not None:
        result = result + reshape(bias, channels)
    y = reshape(cast(result, x.dtype), x.shape)
    mean = reshape(centre, [x.shape[0], groups])
    variance = reshape(spread, [x.shape[0], groups])
  backward: group_norm_grad

- backward_op: group_norm_grad
  args: (Tensor x, Tensor scale, Tensor bias, Tensor y, Tensor mean, Tensor variance, Tensor y_grad, float epsilon, int groups, str data_format)
  output: Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  optional: scale, bias
  no_need_buffer: bias, y
  compute: |
    first = data_format in ["NCL", "NCHW", "NCDHW"]
    channels = [groups, x.shape[1 if first else -1] // groups, 1]
    shape = [x.shape[0], 1 if first else prod(x.shape[1:-1]), groups, channels[1], prod(x.shape[2:]) if first else 1]
    incoming = cast(reshape(y_grad, shape), wide(x.dtype))
    inverse = rsqrt(reshape(variance, [x.shape[0], 1, groups, 1, 1]) + epsilon)
    normed = (reshape(x, shape) - reshape(mean, inverse.shape)) * inverse
    total, moment = sum(incoming, [1, 4], keepdim=True), sum(incoming * normed, [1, 4], keepdim=True)
    weight = full([], 1, wide(x.dtype)) if scale is None else cast(reshape(scale, channels), wide(x.dtype))
    count = max(shape[1] * shape[3] * shape[4], 1)
    shift = sum(total * weight, 3, keepdim=True) / count
    slope = sum(moment * weight, 3, keepdim=True) / count
    x_grad = reshape(cast(inverse * (incoming * weight - shift - normed * slope), x.dtype), x.shape)
    scale_grad = None if scale is None else reshape(cast(sum(moment, 0), scale.dtype), scale.shape)
    bias_grad = None if bias is None else reshape(cast(sum(total, 0), bias.dtype), bias.shape)
  backward: auto
