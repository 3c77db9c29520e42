- op: sgd_
  doc: |
    One step of gradient descent, in place. With `multi_precision` the step is taken on master_param, and param
    is its rounded copy.
  args: (Tensor param, Tensor learning_rate, Tensor grad, Tensor master_param, bool multi_precision = false)
  output: Tensor(param_out), Tensor(master_param_out)
  optional: master_param, master_param_out
  inplace: (param -> param_out), (master_param -> master_param_out)
  infer_meta:
    require:
      - learning_rate.size == 1
      - learning_rate.dtype in [param.dtype, float32, float64]
      - grad.shape == param.shape
      - master_param.shape == param.shape
      - grad.dtype in [param.dtype, wide(param.dtype)]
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
    updated = weight - rate * grad
    param_out = cast(updated, param.dtype)
    master_param_out = updated if multi_precision else master_param
