- op: sigmoid
  doc: 1 / (1 + exp(-x)).
  args: (Tensor x)
  output: Tensor(out)
  inplace: (x -> out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = sigmoid(x)
  backward: auto
