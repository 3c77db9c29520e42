- id: opgen-check
  name: opgen check
  description: Check op specs, and that the generated files are current.
  entry: opgen check
  language: python
  pass_filenames: false
  files: \.(ya?ml|h|cuh|cc|cu|py|txt|toml)$

- id: opgen-check-tree
  name: opgen check --tree
  description: Check a Paddle checkout's op YAML against its kernels, without a build.
  entry: opgen check --tree .
  language: python
  pass_filenames: false
  files: ^(paddle/(phi|fluid)|python/paddle/(decomposition|incubate/autograd))/
