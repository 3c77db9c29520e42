- op: uniform
  doc: Draws from [min, max), after rounding too. A seed of 0 means the framework's generator.
  args: (IntArray shape, DataType dtype, Scalar min, Scalar max, int seed, Place place = {})
  output: Tensor(out)
  kernel:
    param: [shape, dtype, min, max, seed]
    data_type: dtype
    backend: place
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = uniform(shape, dtype, min, max, seed=seed if seed != 0 else None)
