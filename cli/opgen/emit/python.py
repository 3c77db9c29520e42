"""An op's Python module: its typed function, and the signature that the runtime reads."""

import math
import re
from typing import Any

from opgen.emit.shortcut import shortcut
from opgen.emit.text import python_string, template
from opgen.graph import logic
from opgen.graph.analyse import Entry
from opgen.graph.formula import python_name
from opgen.graph.meta import may_be_float
from opgen.graph.node import Node
from opgen.runtime.signature import Out, Param, Signature
from opgen.spec.defaults import default_value
from opgen.spec.model import Arg, Op, Output

_ANNOTATIONS = {"bool": "bool", "float": "float", "double": "float", "str": "str", "Scalar": "float | int"}
_TAKEN = ("operator", "type", "math", "Exception", "REQUIRED", "intermediate", "__debug__")


def _size(op: Op, output: Output) -> tuple[int, int] | None:
    """A list output's length: that of an argument, or an attribute's value, or (with -1) a number."""
    found = re.fullmatch(r"\s*(\w+)(?:\.size\(\))?\s*", output.size or "")
    names = [arg.name for arg in op.args]
    if found and found[1].isdigit():
        return -1, int(found[1])
    return (names.index(found[1]), 0) if found and found[1] in names else None


def _source(op: Op, arg: Arg) -> tuple[str, int] | None:
    assert op.forward is not None
    inputs, outputs = ([tensor.name for tensor in side] for side in (op.forward.args, op.forward.outputs))
    if arg.name in inputs:
        return "argument", inputs.index(arg.name)
    if arg.is_tensor and arg.name in outputs:
        return "output", outputs.index(arg.name)
    if arg.is_tensor and arg.name.removesuffix("_grad") in outputs:
        return "gradient", outputs.index(arg.name.removesuffix("_grad"))
    return None


def _copied(op: Op, gradient: Node) -> int | None:
    """The incoming gradient that this one only casts, reshapes or sums down."""
    node = gradient.args[0] if gradient.op == "cast" else gradient
    while node.op in ("reshape", "sum_to", "convert"):
        node = node.args[0]
    incoming = (
        number
        for number, arg in enumerate(op.args)
        if node.op == "input" and arg.name == node.value and not arg.is_list
        if (_source(op, arg) or ("", 0))[0] == "gradient"
    )
    return next(incoming, None)


def is_linked(op: Op) -> bool:
    """Whether the forward op has all that a backward entry takes, and all that it gives gradients for."""
    assert op.forward is not None
    inputs = {arg.name for arg in op.forward.args if arg.is_tensor}
    given = all(_source(op, arg) or (arg.default is not None and not arg.is_tensor) for arg in op.args)
    return given and all(output.name.removesuffix("_grad") in inputs for output in op.outputs)


def signature(chain: list[Entry]) -> Signature:
    entry, op = chain[0], chain[0].op
    program = entry.formula
    params = []
    for arg in op.args:
        source = _source(op, arg) if op.forward else None
        default = default_value(arg) if op.forward and source is None else None
        data = arg.name in program.reads() if program and arg.is_tensor else arg.name not in op.no_need_buffer
        type = (
            "int"
            if arg.type == "Scalar(int)"
            else "int64_t"
            if arg.type == "Scalar(int64_t)"
            else arg.base_type
        )
        params.append(Param(arg.name, type, arg.optional, data, source, default))
    owners = [arg.name for arg in (op.forward.args if op.forward else op.args)]
    overwritten = {output: name for name, output in op.inplace}
    outputs = []
    for number, output in enumerate(op.outputs):
        owner = output.name.removesuffix("_grad") if op.forward else overwritten.get(output.name)
        result = program.results[number] if program else None
        absent = (
            not logic.implies(program.facts, result.present)
            if program and result
            else output.optional or output.intermediate
        )
        size = _size(op, output) if output.is_list else None
        if program and result and output.is_list:
            count = result.node.args[0]
            names = [arg.name for arg in op.args]
            size = (
                (-1, count.value)
                if count.is_const
                else (names.index(count.value), 0)
                if count.op in ("count", "attr")
                else size
            )
        target = owners.index(owner) if owner in owners else None
        copies = _copied(op, result.node) if op.forward and result else None
        outputs.append(Out(output.name, output.is_list, output.intermediate, absent, size, target, copies))
    nodes = program.nodes() if program else []
    random = any(node.op == "generator_seed" for node in nodes)
    constant = program is not None and not any(node.op == "input" and may_be_float(node) for node in nodes)
    backward = signature(chain[1:]) if chain[1:] else None
    dense = any(backend.source for backend in op.backends)
    return Signature(op.name, tuple(params), tuple(outputs), random, constant, backward, dense)


def _literal(value: Any) -> str:
    if isinstance(value, Param | Out | Signature):
        defaults: dict[str, Any] = value._field_defaults
        fields = [
            _literal(item) if name not in defaults else f"{name}={_literal(item)}"
            for name, item in zip(value._fields, value, strict=True)
            if name not in defaults or item is not defaults[name]
        ]
        return f"{type(value).__name__}({', '.join(fields)})"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float) and not math.isfinite(value):
        return "-" * (value < 0) + ("math.nan" if math.isnan(value) else "math.inf")
    return python_string(value) if isinstance(value, str) else repr(value)


def _annotation(arg: Arg) -> str:
    if arg.is_tensor or arg.type in ("DataType", "Place"):
        return "Sequence[Any]" + " | None" * arg.optional if arg.is_list else "Any"
    if arg.type == "IntArray":
        return "Sequence[int] | int"
    element = _ANNOTATIONS.get(arg.base_type.removesuffix("[]"), "int")
    return f"Sequence[{element}]" if arg.is_list else element


def module_name(op: Op) -> str:
    return python_name(op.name)


def parameter_name(name: str) -> str:
    return f"{name}_" if name in _TAKEN else python_name(name)


def function_names(op: Op) -> dict[str, bool]:
    """An op's Python functions, and whether each works in place."""
    if op.name.endswith("_") and op.inplace:
        return {op.name: True}
    return {python_name(op.name): False, **({f"{op.name}_": True} if op.inplace else {})}


def _function(entry: Entry, found: Signature, name: str, in_place: bool) -> dict[str, Any]:
    op = entry.op
    names = [parameter_name(arg.name) for arg in op.args]
    listed, defaulted = [], False
    for arg, spelled in zip(op.args, names, strict=True):
        default = "None" if arg.optional else None if arg.default is None else _literal(default_value(arg))
        default = default or ("REQUIRED" if defaulted else None)
        defaulted |= default is not None
        listed.append(f"{spelled}: {_annotation(arg)}" + (f" = {default}" if default else ""))
    hidden = [output.name for output in op.outputs if output.intermediate]
    shown = [output.name for output in op.outputs if not output.intermediate]
    returns = f"Returns {', '.join(shown) or 'None'}" + (
        f"; with `intermediate=True`, also {', '.join(hidden)}." if hidden else "."
    )
    overwrites = f"Overwrites {', '.join(name for name, _ in op.inplace)}." * in_place
    passed = (
        f"({', '.join(names)}{',' * (len(names) == 1)})"
        + ", intermediate" * bool(hidden)
        + ", in_place=True" * in_place
    )
    listed += ["*", "intermediate: bool = False"] * bool(hidden)
    return {
        "opening": f"def {name}({', '.join(listed)}) -> Any:",
        "doc": "\n\n".join(filter(None, (op.doc.strip(), f"{overwrites} {returns}".strip()))),
        "name": name,
        "passed": passed,
        "shortcut": shortcut(entry, found, names, in_place),
    }


def module(chain: list[Entry]) -> str:
    op, found = chain[0].op, signature(chain)
    functions = [_function(chain[0], found, name, in_place) for name, in_place in function_names(op).items()]
    text = " ".join(function["opening"] for function in functions) + _literal(found)
    return template(
        "python/op.py",
        signature=_literal(found),
        functions=functions,
        imports=[
            name
            for name in ("REQUIRED", "Operator", "Out", "Param", "Signature")
            if name == "Operator" or re.search(rf"= {name}\b|\b{name}\(", text)
        ],
        uses_math=bool(re.search(r"\bmath\.(inf|nan)\b", text)),
        uses_sequence="Sequence[" in text,
    )
