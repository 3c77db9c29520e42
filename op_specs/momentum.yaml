- op: momentum_
  doc: |
    One step of gradient descent with momentum, in place. The gradient is multiplied by rescale_grad, and
    "l2_decay" then adds regularization_coeff * param to it. With `multi_precision` the step is taken on
    master_param, and param is its rounded copy.
  args: (Tensor param, Tensor grad, Tensor velocity, Tensor learning_rate, Tensor master_param, float mu, bool use_nesterov = false, str regularization_method = "", float regularization_coeff = 0.0f, bool multi_precision = false, float rescale_grad = 1.0f)
  output: Tensor(param_out), Tensor(velocity_out), Tensor(master_param_out)
  optional: master_param, master_param_out
  inplace: (param -> param_out), (velocity -> velocity_out), (master_param -> master_param_out)
  infer_meta:
    require:
      - regularization_method in ["", "l2_decay"]
      - learning_rate.size == 1
      - learning_rate.dtype in [param.dtype, float32, float64]
      - grad.shape == param.shape
      - velocity.shape == param.shape
      - master_param.shape == param.shape
      - grad.dtype in [param.dtype, wide(param.dtype)]
      - velocity.dtype in [param.dtype, wide(param.dtype)]
      - master_param.dtype == wide(param.dtype)
  kernel:
    data_type: param
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    if multi_precision:
        assert master_param is not None, "multi_precision needs master_param"
        weight = master_param
    else:
        weight = cast(param, wide(param.dtype))
    rate = cast(reshape(learning_rate, []), wide(param.dtype))
    slope = cast(grad, wide(param.dtype)) * rescale_grad
    if regularization_method == "l2_decay":
        slope = slope + regularization_coeff * weight
    moving = mu * velocity + slope
    updated = weight - rate * (slope + mu * moving if use_nesterov else moving)
    velocity_out = cast(moving, velocity.dtype)
    param_out = cast(updated, param.dtype)
    master_param_out = updated if multi_precision else master_param
