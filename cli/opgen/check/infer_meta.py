"""Rules on a tree's InferMeta functions."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import PurePath

from opgen.check.finding import counted, finding
from opgen.check.parameters import compare_names
from opgen.cxx.codebase import Codebase
from opgen.cxx.signatures import Function, infer_meta_parameters
from opgen.diagnostics import Diagnostic, suggest
from opgen.spec.model import Op, SpecSet

# By custom, fused ops keep their grads beside them.
_GRAD_HEADERS = ("backward.h", "fusion.h")


def _declarations(code: Codebase, name: str) -> list[Function]:
    found = [f for f in code.functions.get(name.rpartition("::")[2], ()) if f.parameters is not None]
    exact = [f for f in found if f.qualified in (name, f"phi::{name}")]
    return sorted(exact or found, key=lambda f: f.is_definition)


def compare_infer_meta(op: Op, overloads: list[Function]) -> Iterator[Diagnostic]:
    assert op.infer_meta
    # Without `param`, Paddle's generators differ on whether the kernel's applies.
    choices = [op.infer_meta.param] + ([op.kernel.param] if op.kernel and op.infer_meta.param is None else [])
    for param in choices:
        expected = infer_meta_parameters(op, param)
        for function in overloads:
            actual = [p for p in function.parameters or () if p.type != "MetaConfig"]
            if sum(not p.has_default for p in actual) <= len(expected) <= len(actual):
                yield from compare_names("infermeta-order", op, expected, actual, function)
                return
    function, expected = overloads[0], infer_meta_parameters(op, choices[0])
    count = sum(p.type != "MetaConfig" for p in function.parameters or ())
    yield finding(
        "infermeta-arity",
        op.infer_meta.span,
        f"`{op.name}` passes {counted(len(expected), 'parameter')} to `{function.name}`, which takes {count}",
        "make `infer_meta.param` and `output` agree with the function",
        op.name,
        (function.span, "declared here"),
    )


def check_infer_meta(specs: SpecSet, code: Codebase, by_hand: Callable[[Op], bool]) -> Iterator[Diagnostic]:
    users: dict[str, list[Op]] = defaultdict(list)
    for op in specs.ops:
        if op.infer_meta:
            users[op.infer_meta.func].append(op)
    known = [name for name in code.functions if "InferMeta" in name]
    for name, ops in users.items():
        overloads = _declarations(code, name)
        for op in ops:
            assert op.infer_meta
            if overloads and not by_hand(op):
                yield from compare_infer_meta(op, overloads)
            elif name.rpartition("::")[2] not in code.functions:
                message = f"`{op.name}` names `{name}`, which is not declared"
                yield finding(
                    "infermeta-unknown",
                    op.infer_meta.span,
                    message,
                    suggest(name, known, "functions"),
                    op.name,
                )
        # It goes by use and by name: forward ops have `Grad` functions, and grads borrow general ones.
        if overloads and "Grad" in name and all(op.forward for op in ops):
            place = overloads[0].span
            if PurePath(place.file).name not in _GRAD_HEADERS:
                yield misplaced_grad(overloads[0], ops[0], "move it to infermeta/backward.h and backward.cc")


def misplaced_grad(function: Function, op: Op | None, remedy: str) -> Diagnostic:
    related = [(op.span, f"`{op.name}` uses it")] if op else []
    message = f"the grad InferMeta `{function.name}` is outside backward.h"
    return finding("grad-infermeta-place", function.span, message, remedy, op.name if op else None, *related)
