"""Runs in a process of its own, since Paddle looks for plugins when it is imported."""

import json
import sys
from pathlib import Path

sys.modules["torch"] = None  # else Paddle imports it, by way of apache-tvm-ffi

import paddle  # noqa: E402

import opgen  # noqa: E402

paddle.set_device("FakeCPU")
ops = opgen.load(Path(__file__).parent, target="paddle", device="FakeCPU")
x = paddle.to_tensor([[1.0, -2.0, 3.0], [0.5, 0.0, 4.0]], stop_gradient=False)
square = ops.shifted_square(x, 2.0)
(slope,) = paddle.grad(square, x, paddle.to_tensor([[1.0] * 3, [2.0] * 3]))
masked, count = ops.masked_row_sum(x, paddle.to_tensor([True, False, True]))
tensors = {"square": square, "slope": slope, "masked": masked, "count": count}
tensors["whole"] = ops.masked_row_sum(x, None)[0]
report = {name: (tensor.numpy().tolist(), str(tensor.place)) for name, tensor in tensors.items()}
try:
    ops.shifted_square(x, -1.0)
except ValueError as error:
    report["refusal"] = str(error)
kernels = paddle.base.core._get_all_register_op_kernels("phi")
report["kernels"] = {name: keys for name, keys in kernels.items() if name.startswith("opgen_")}
print(json.dumps(report))
