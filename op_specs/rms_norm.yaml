- op: rms_norm
  doc: |
    Adds bias and residual to x, scales the axes from begin_norm_axis on to a root mean square of 1, then
    applies norm_weight and norm_bias. residual_out is the sum, when there is a residual. Quantised output (a
    positive quant_scale) is not supported.
  args: (Tensor x, Tensor bias, Tensor residual, Tensor norm_weight, Tensor norm_bias, float epsilon, int begin_norm_axis, float quant_scale, int quant_round_type, float quant_max_bound, float quant_min_bound)
  output: Tensor(out), Tensor(residual_out), Tensor(inv_var)
  optional: bias, residual, norm_bias, residual_out
  intermediate: inv_var
  infer_meta:
    require:
      - epsilon >= 0
      - -x.ndim <= begin_norm_axis < x.ndim
      - residual.shape == x.shape
      - bias.shape == [prod(x.shape[begin_norm_axis:])]
      - norm_weight.shape == [prod(x.shape[begin_norm_axis:])]
      - norm_bias.shape == [prod(x.shape[begin_norm_axis:])]
      - bias.dtype in [x.dtype, wide(x.dtype)]
      - norm_weight.dtype in [x.dtype, wide(x.dtype)]
      - norm_bias.dtype in [x.dtype, wide(x.dtype)]
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    if quant_scale > 0:
        raise NotImplementedError("quantised output is not supported; pass a quant_scale of 0")
    shape = [prod(x.shape[:begin_norm_axis]), prod(x.shape[begin_norm_axis:])]
    rows = cast(reshape(x, shape), wide(x.dtype))
    if residual is not None:
        rows = rows + reshape(residual, shape)
    if bias is not None:
        rows = rows + bias
    inverse = rsqrt(mean(rows * rows, 1, keepdim=True) + epsilon)
    result = rows * inverse * norm_weight
    if norm_bias is not None:
        result = result + norm_bias
    out = reshape(cast(result, x.dtype), x.shape)
    residual_out = None if residual is None else reshape(cast(rows, x.dtype), x.shape)
    inv_var = reshape(inverse, x.shape[:begin_norm_axis])
  backward: auto
