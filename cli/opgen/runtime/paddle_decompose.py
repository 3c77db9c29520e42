"""A pass that replaces ops in a PIR program with their composite rules."""

from collections.abc import Iterator, Mapping
from typing import Any

import paddle

from .attributes import DTYPES
from .paddle_declaration import decode
from .paddle_ops import HEADER_LENGTH, CustomOp, group
from .signature import flatten

_DIALECT = "custom_op."


def _operations(block: Any) -> Iterator[Any]:
    for operation in block.ops:
        yield operation
        for inner in operation.blocks():
            yield from _operations(inner)


def _replace(operation: Any, op: CustomOp, name: str) -> None:
    counts = next(counts for counts, known in op.names.items() if known == name)
    lists = [param.type == "Tensor[]" for param in op.inputs]
    tensors = group(counts[: len(lists)], lists, iter(operation.operands_source()))
    values = decode(operation.attrs()["call"])[HEADER_LENGTH:]
    attrs = [DTYPES[v] if p.type == "DataType" else v for p, v in zip(op.attrs, values, strict=False)]
    paddle.pir.set_insertion_point(operation)
    found = op.rule()(*tensors, *attrs)
    results = group(counts[len(lists) :], op.lists, iter(operation.results()))
    for old, new in zip(results, found if len(results) > 1 else [found], strict=True):
        for before, after in zip(flatten([old]), flatten([new]), strict=False):
            before.replace_all_uses_with(after)
    # What a caller holds and nothing uses must stay, since it may yet be fetched.
    if all(result.use_empty() for result in operation.results()):
        operation.get_parent_block().remove_op(operation)


def decompose(program: Any, ops: Mapping[str, CustomOp]) -> list[str]:
    """Gives the names of the ops that it replaced.

    It leaves an op without a rule, a random one whose gradient is in the program and would draw the kernel's
    numbers again, and one that has no user, whose results could no longer be fetched.
    """
    operations = list(_operations(program.global_block()))
    present = {operation.name() for operation in operations}
    replaced = []
    with paddle.base.framework._dygraph_guard(None), paddle.pir.core.program_guard(program):
        for operation in operations:
            name = operation.name().removeprefix(_DIALECT)
            if (op := ops.get(name)) is None or op.rule is None:
                continue
            redrawn = op.signature.random and f"{operation.name()}_grad" in present
            if not redrawn and not all(result.use_empty() for result in operation.results()):
                _replace(operation, op, name)
                replaced.append(op.signature.name)
    return replaced
