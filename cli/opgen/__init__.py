"""One YAML spec for each PaddlePaddle operator: generate it, check it, load it."""
