- op: fused_elemwise_activation
  doc: |
    binary(x, unary(y)) for the functors [binary, unary], and unary(binary(x, y)) for [unary, binary].
    The input with fewer axes lines up with the other from `axis` on, or at the end for -1.
    gelu is the tanh approximation. The intermediate output is the inner function's result.
  args: (Tensor x, Tensor y, str[] functor_list, int axis = -1, float scale = 0.0, bool save_intermediate_out = false)
  output: Tensor(out), Tensor(intermediate_out)
  intermediate: intermediate_out
  infer_meta:
    require:
      - -1 <= axis <= abs(x.ndim - y.ndim)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    assert len(functor_list) == 2, "functor_list must name two of elementwise_add, elementwise_mul, scale, relu, tanh, sigmoid and gelu"
    binary_first = functor_list[0] in ["elementwise_add", "elementwise_mul"]
    binary_name = functor_list[0 if binary_first else 1]
    unary_name = functor_list[1 if binary_first else 0]
    assert binary_name in ["elementwise_add", "elementwise_mul"] and unary_name in ["scale", "relu", "tanh", "sigmoid", "gelu"], (
        "functor_list must pair elementwise_add or elementwise_mul with scale, relu, tanh, sigmoid or gelu, in either order"
    )

    def unary(t):
        if unary_name == "scale":
            return t * scale
        if unary_name == "relu":
            return where(t <= 0, 0, t)
        if unary_name == "tanh":
            return tanh(t)
        if unary_name == "sigmoid":
            return sigmoid(t)
        return t * sigmoid(sqrt(8 / pi) * (t + 0.044715 * t * t * t))

    def binary(a, b):
        return a + b if binary_name == "elementwise_add" else a * b

    def aligned(t):
        trailing = max(x.ndim, y.ndim) - t.ndim - axis if axis >= 0 else 0
        return unsqueeze(t, [-1] * trailing)

    inner = aligned(y) if binary_first else binary(aligned(x), aligned(y))
    activated = unary(inner)
    out = binary(aligned(x), activated) if binary_first else activated
    intermediate_out = None
    if save_intermediate_out:
        intermediate_out = reshape(activated, y.shape) if binary_first else inner
  backward: auto
