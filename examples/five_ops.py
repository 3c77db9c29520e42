"""Runs five ops on NumPy arrays, with no framework."""

from pathlib import Path

import numpy as np

import opgen

NAMES = ["dropout", "full_like", "fused_elemwise_activation", "gumbel_softmax", "uniform"]
ops = opgen.load(Path(__file__).parents[1] / "op_specs", ops=NAMES)

np.random.seed(0)
np.set_printoptions(precision=2, suppress=True)
x = np.linspace(-2, 2, 6, dtype=np.float32)
print("x                        ", x)
print("dropout                  ", ops.dropout(x, None, 0.5, False, "upscale_in_train", 0, False))
print("gumbel_softmax           ", ops.gumbel_softmax(x, temperature=0.5))
print("full_like                ", ops.full_like(x, 7, "int32"))
print("uniform                  ", ops.uniform([6], "float32", -1, 1, 0))
print("fused_elemwise_activation", ops.fused_elemwise_activation(x, x, ["relu", "elementwise_add"]))
