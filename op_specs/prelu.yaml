- op: prelu
  doc: |
    x where it is positive, and alpha * x elsewhere. alpha holds one slope for `all` elements, one for each
    `channel`, or one for each `element` of a sample.
  args: (Tensor x, Tensor alpha, str data_format = "NCHW", str mode = "all")
  output: Tensor(out)
  infer_meta:
    require:
      - mode in ["all", "channel", "element"]
      - data_format in ["NCHW", "NHWC"]
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    if mode == "all":
        shape = []
    elif mode == "element":
        assert x.ndim >= 1, "x needs a batch axis"
        shape = x.shape[1:]
    else:
        assert x.ndim >= 2, "x needs a batch axis and a channel axis"
        shape = x.shape[1:2] + [1] * (x.ndim - 2) if data_format == "NCHW" else x.shape[-1:]
    assert alpha.size == prod(shape), "alpha must have as many elements as the mode has slopes"
    out = where(x > 0, x, x * reshape(alpha, shape))
  backward: auto
