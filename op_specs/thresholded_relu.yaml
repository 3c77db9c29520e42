- op: thresholded_relu
  doc: x where it is above the threshold, and `value` elsewhere.
  args: (Tensor x, float threshold = 1.0, float value = 0.0)
  output: Tensor(out)
  inplace: (x -> out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = where(x <= threshold, value, x)
  backward: thresholded_relu_grad

- backward_op: thresholded_relu_grad
  args: (Tensor x, Tensor out_grad, float threshold, float value)
  output: Tensor(x_grad)
  backward: auto
