- op: adamw_
  doc: |
    One step of Adam with decoupled weight decay, in place, at the rate learning_rate * lr_ratio. A true
    skip_update leaves everything as it is. lazy_mode and min_row_size_to_use_multithread concern sparse
    gradients, and have no effect. With `multi_precision` the step is taken on master_param, and param is its
    rounded copy.
  args: (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment1, Tensor moment2, Tensor beta1_pow, Tensor beta2_pow, Tensor master_param, Tensor skip_update, Scalar beta1 = 0.9f, Scalar beta2 = 0.999f, Scalar epsilon = 1.0e-8f, float lr_ratio = 1.0f, float coeff = 0.01f, bool with_decay = false, bool lazy_mode = false, int64_t min_row_size_to_use_multithread = 1000, bool multi_precision = false, bool use_global_beta_pow = false)
  output: Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(beta1_pow_out), Tensor(beta2_pow_out), Tensor(master_param_out)
  optional: master_param, skip_update, master_param_out
  inplace: (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out), (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (master_param -> master_param_out)
  infer_meta:
    require:
      - learning_rate.size == 1
      - learning_rate.dtype in [param.dtype, float32, float64]
      - grad.shape == param.shape
      - moment1.shape == param.shape
      - moment2.shape == param.shape
      - master_param.shape == param.shape
      - grad.dtype in [param.dtype, wide(param.dtype)]
      - moment1.dtype in [param.dtype, wide(param.dtype)]
      - moment2.dtype in [param.dtype, wide(param.dtype)]
      - master_param.dtype == wide(param.dtype)
      - beta1_pow.size == 1
      - beta2_pow.size == 1
      - beta1_pow.dtype in [param.dtype, wide(param.dtype)]
      - beta2_pow.dtype in [param.dtype, wide(param.dtype)]
      - skip_update.size == 1
      - skip_update.dtype == bool
  kernel:
    data_type: param
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    def unless_skipped(new, old):
        return new if skip_update is None else where(reshape(skip_update, []), old, new)

    def correction(power):
        return 1 - cast(reshape(power, []), wide(param.dtype))

    if multi_precision:
        assert master_param is not None, "multi_precision needs master_param"
        weight = master_param
    else:
        weight = cast(param, wide(param.dtype))
    rate = cast(reshape(learning_rate, []), wide(param.dtype)) * lr_ratio
    slope = cast(grad, wide(param.dtype))
    first = cast(moment1, slope.dtype) * beta1 + slope * (1 - beta1)
    second = cast(moment2, slope.dtype) * beta2 + slope * (1 - beta2) * slope
    step = first * (rate / correction(beta1_pow)) / (sqrt(second) * rsqrt(correction(beta2_pow)) + epsilon)
    updated = unless_skipped((weight * (1 - rate * coeff) if with_decay else weight) - step, weight)
    param_out = cast(unless_skipped(updated, param), param.dtype)
    master_param_out = updated if multi_precision else master_param
    moment1_out = cast(unless_skipped(first, moment1), moment1.dtype)
    moment2_out = cast(unless_skipped(second, moment2), moment2.dtype)
    beta1_pow_out = beta1_pow if use_global_beta_pow else unless_skipped(beta1_pow * beta1, beta1_pow)
    beta2_pow_out = beta2_pow if use_global_beta_pow else unless_skipped(beta2_pow * beta2, beta2_pow)
