"""Calls a built op in Paddle: its kernels, its autograd, its InferMeta and both of its composite rules."""

from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

import numpy as np
import paddle

from opgen.build.builder import Build, Built
from opgen.build.load import load_paddle
from opgen.graph.bounds import numpy_dtype
from opgen.runtime import paddle_ops, primitives
from opgen.runtime.signature import flatten
from opgen.verify.runners import backing, chain_of, each, outputs_of


def to_paddle(x: Any) -> Any:
    """Keeps the strides."""

    def dense(array: Any) -> Any:
        # Paddle reads uint16 as bfloat16.
        return paddle.to_tensor(array.view(np.uint16) if str(array.dtype) == "bfloat16" else array)

    if x.flags.c_contiguous or x.size == 0:
        return dense(x.copy())
    flat, strides, offset = backing(x)
    return paddle.as_strided(dense(flat.copy()), x.shape, strides, offset * x.itemsize)


def from_paddle(x: Any) -> Any:
    name = primitives.dtype_of(x) or ""
    return np.array(x.contiguous().numpy()).view(numpy_dtype(name)).reshape(x.shape)


class PaddleRunner:
    def __init__(self, result: Build, built: Built, device: str) -> None:
        paddle.set_device(device)
        _, _, self.op = load_paddle(result._replace(ops=[built]))[built.name]
        self.checks_indices = device == "cpu"
        self.has_rules = built.rule_library is not None and device == "cpu"
        self.signatures = chain_of(self.op.signature)
        # Each gradient is also declared as an op of its own, so that it can be given any inputs.
        prefix = f"opgen_test{id(self)}_"
        gradients = [signature._replace(backward=None, constant=True) for signature in self.signatures[1:]]
        self.entries = [
            self.op,
            *(paddle_ops.CustomOp(self.op.runtime, signature, prefix) for signature in gradients),
        ]

    def seed(self, seed: int) -> tuple[int, int]:
        paddle.seed(seed)
        return seed, 0

    def _call(self, order: int, mode: int, args: Sequence[Any], in_place: bool = False) -> list[Any]:
        return outputs_of(self.signatures[order], self.entries[order].call(mode, args, True, in_place))

    def run(self, order: int, args: Sequence[Any], in_place: bool = False) -> list[Any]:
        results = self._call(order, paddle_ops.PLAIN, each(list(args), to_paddle), in_place)
        return list(each(results, from_paddle, paddle.Tensor))

    def autograd(self, args: Sequence[Any], gradients: Sequence[Any]) -> list[Any]:
        """The backward entry's outputs, by way of `paddle.grad`. `gradients` has an item for each output."""
        tensors = each(list(args), to_paddle)
        targets = [tensors[output.target] for output in self.signatures[1].outputs]
        for x in flatten(targets):
            x.stop_gradient = False
        results = self._call(0, paddle_ops.PLAIN, tensors)
        pairs = [
            (y, g) for y, g in zip(results, each(list(gradients), to_paddle), strict=True) if g is not None
        ]
        found = iter(
            paddle.grad(flatten([y for y, _ in pairs]), flatten(targets), flatten([g for _, g in pairs]))
        )
        grouped = [
            x and [next(found) for _ in x] if isinstance(x, list) else None if x is None else next(found)
            for x in targets
        ]
        return list(each(grouped, from_paddle, paddle.Tensor))

    def infer(self, args: Sequence[Any], rng: np.random.Generator) -> list[Any]:
        """The outputs in a static program where some extents are -1."""
        numbers = iter(range(10**6))

        def placeholder(x: Any) -> Any:
            shape = [-1 if rng.random() < 0.5 else extent for extent in x.shape]
            return paddle.static.data(f"x{next(numbers)}", shape, str(x.dtype))

        program = paddle.static.Program()
        with paddle.base.framework._dygraph_guard(None), paddle.static.program_guard(program):
            results = self._call(0, paddle_ops.PLAIN, each(list(args), placeholder))
            return list(each(results, lambda x: (tuple(x.shape), primitives.dtype_of(x)), paddle.pir.Value))

    def cpp_rule(self, args: Sequence[Any]) -> list[Any]:
        return list(
            each(self._call(0, paddle_ops.COMPOSITE, each(list(args), to_paddle)), from_paddle, paddle.Tensor)
        )

    def python_rule(self, args: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """Its outputs, and the random numbers that it drew."""
        drawn, draw = [], primitives.uniform

        def recorded(*given: Any) -> Any:
            drawn.append(draw(*given))
            return drawn[-1]

        with patch.object(primitives, "uniform", recorded):
            results = self.op.rule()(*each(list(args), to_paddle))
        listed = list(results) if isinstance(results, tuple) else [results]
        return list(each(listed, from_paddle, paddle.Tensor)), list(map(from_paddle, drawn))
