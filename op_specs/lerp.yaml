- op: lerp
  doc: x + weight * (y - x), with broadcasting. A weight of 1 gives y exactly.
  args: (Tensor x, Tensor y, Tensor weight)
  output: Tensor(out)
  inplace: (x -> out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    near_x = weight < 0.5
    out = where(near_x, x, y) + where(near_x, weight, weight - 1) * (y - x)
  backward: auto
