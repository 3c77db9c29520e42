"""A formula as straight-line PyTorch code for one call's shapes and attributes: a peer for any op."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch

from opgen.graph import tensors
from opgen.graph.node import TENSORS, Node, tensor_args, walk
from opgen.graph.primitives import PRIMITIVES
from opgen.graph.program import Program
from opgen.graph.reference import Evaluation

_OPERATORS = {"floor_divide": "//", "remainder": "%", "pow": "**"}
_SPELLINGS = {
    "stop_gradient": "{0}.detach()",
    "expand": "{0}.expand({1})",
    "reshape": "{0}.reshape({1})",
    "transpose": "{0}.permute({1})",
    "cast": "{0}.to({1})",
    "convert": "{0}.to({1})",
    "slice": "{0}.index_select({1}, torch.arange({2}, {3}, {4}, device=device))",
    "take": "torch.take_along_dim({0}, {1} % {0}.shape[{2}], {2})",
    "concat": "torch.cat({0}, {1})",
    "add_n": "sum({0})",
    "sum_to": "{0}.sum_to_size({1})",
    "splat": "torch.full((), {0}, dtype={1}, device=device)",
    "iota": "torch.arange(math.prod({0}), device=device).reshape({0})",
    "draw": "torch.rand({0}, dtype={1}, device=device)",
    **{
        op: f"{{0}}.{name}({{1}}, True)"
        for op, name in (("sum", "sum"), ("mean", "mean"), ("max", "amax"), ("min", "amin"))
    },
    **{op: f"along(torch.{op}, {{0}}, {{1}})" for op in ("prod", "argmax", "argmin")},
}


def _along(reduce: Callable[..., Any], x: Any, axes: tuple[int, ...]) -> Any:
    """For the reductions that take one axis alone."""
    wrapped = sorted(axis % max(x.ndim, 1) for axis in axes)
    if len(wrapped) == 1:
        return reduce(x, wrapped[0], True)
    rows = x.movedim(wrapped, list(range(-len(wrapped), 0))).flatten(-len(wrapped))
    return reduce(rows, -1).reshape([1 if axis in wrapped else n for axis, n in enumerate(x.shape)])


def torch_formula(program: Program, args: Mapping[str, Any], device: str) -> Callable[..., Any]:
    """Takes the op's arguments, and gives the outputs that are not intermediate."""
    evaluation, graph = Evaluation(program, args), program.graph
    positions = {arg.name: number for number, arg in enumerate(program.op.args)}
    texts: dict[Node, str] = {}
    lines: list[str] = []

    def operands(node: Node) -> list[Node]:
        if node.op == "select":
            return [node.args[1 if evaluation(node.args[0]) else 2]]
        if node.op == "map":
            return [tensors.item(node, graph.const(i)) for i in range(evaluation(node.args[0]))]
        return [] if node.op == "draw" else tensor_args(node)

    def text(node: Node, as_number: bool = False) -> str:
        if node.is_meta:
            return f"torch.{evaluation(node)}" if node.type == "dtype" else repr(evaluation(node))
        if as_number and node.op == "splat":
            return text(node.args[0])
        if node not in texts:
            for part in walk(
                [node], lambda part: [] if part in texts or part.op == "map" else operands(part)
            ):
                if part not in texts and (part.op != "splat" or part is node):
                    value = expression(part)
                    texts[part] = f"t{len(lines)}"
                    lines.append(f"    {texts[part]} = {value}")
        return texts[node]

    def expression(node: Node) -> str:
        args = node.args
        if node.op == "input":
            return f"args[{positions[node.value]}]" + "".join(f"[{text(index)}]" for index in args[2:])
        if node.op == "select" or node.type == TENSORS:
            return ("{}" if node.op == "select" else "[{}]").format(", ".join(map(text, operands(node))))
        if node.op == "slice" and evaluation(args[4]) > 0:
            return f"{text(args[0])}[{':, ' * evaluation(args[1])}{':'.join(map(text, args[2:]))}]"
        if node.op in _SPELLINGS:
            return _SPELLINGS[node.op].format(*map(text, args[:2] if node.op == "draw" else args))
        sign = _OPERATORS.get(node.op, PRIMITIVES[node.op].cpp)
        if sign[0].isalpha():
            return f"torch.{node.op}({', '.join(map(text, args))})"
        # A number goes in as a number, as someone writing PyTorch would have it.
        numbers = not all(arg.op == "splat" for arg in args)
        parts = [f"({text(arg, numbers)})" for arg in args]
        return f" {sign} ".join(parts) if len(parts) > 1 else sign + parts[0]

    shown = [
        r for r, output in zip(program.results, program.op.outputs, strict=True) if not output.intermediate
    ]
    returned = [text(result.node) if evaluation(result.present) else "None" for result in shown]
    names: dict[str, Any] = {
        "torch": torch,
        "math": math,
        "inf": math.inf,
        "nan": math.nan,
        "along": _along,
        "device": device,
    }
    # The text holds numbers and fixed words alone, and nothing from the spec.
    exec("\n".join(["def formula(*args):", *lines, f"    return {', '.join(returned)}"]), names)
    formula: Callable[..., Any] = names["formula"]
    return formula
