"""Refuses names that differ in a spec but not in generated code, and the few that generated code needs."""

from collections.abc import Iterable, Iterator

from opgen.diagnostics import Diagnostic
from opgen.emit.signature import core_function, kernel_function, output_name
from opgen.emit.text import cpp_name
from opgen.spec.model import Arg, Op, Output, SpecSet, camel_case

# What an op's Python module, the package around it and the bindings use themselves.
_RESERVED_OPS = frozenset(
    (
        *("Any", "Exception", "Operator", "Out", "Param", "REQUIRED", "Sequence", "Signature"),
        *("bool", "float", "int", "str", "type", "math", "operator", "composite", "opgen_next"),
    )
)


def clash(item: Op | Arg | Output, op: Op, message: str, other: Op | None = None) -> Diagnostic:
    related = ((other.span, f"`{other.name}` is defined here"),) if other else ()
    return Diagnostic("name-clash", item.span, message, "choose another name", op.name, related=related)


def _derived_names(op: Op) -> list[str]:
    if op.backward is None or op.backward.value != "auto":
        return []
    stem = op.name.removesuffix("_grad") if op.forward else op.name.rstrip("_")
    return [f"{stem}_double_grad", *([] if op.forward else [f"{stem}_grad"])]


def _definitions(op: Op, has_formula: bool) -> Iterator[str]:
    """The names that an op's code defines for itself alone."""
    from opgen.emit.python import function_names

    if has_formula and op.kernel:
        yield f"the C++ function {core_function(op)}"
        yield f"the C++ function {kernel_function(op.kernel.func)}"
    for name in _derived_names(op):
        yield f"the C++ function {camel_case(name)}Core"
        yield f"the C++ function {kernel_function(name)}"
    if not op.forward:
        yield from (f"the Python function {name}" for name in function_names(op))


def check_ops(specs: SpecSet) -> Iterator[Diagnostic]:
    """Needs no formula to be read, so that a build of one op can look at all of them."""
    by_kernel = {
        f"the C++ function {kernel_function(op.kernel.func)}": op
        for op in specs.ops
        if op.kernel and op.kind == "source" and not op.forward
    }
    owners: dict[str, Op] = {}
    formulas = {op.name for op in specs.ops if op.compute}
    for op in specs.ops:
        derived = op.forward is not None and op.kind == "declared" and op.forward.name in formulas
        if op.kind == "declared" and not derived:
            continue
        if op.name in _RESERVED_OPS or not op.name[0].isalpha():
            reason = "generated code uses it" if op.name[0].isalpha() else "it must start with a letter"
            yield clash(op, op, f"`{op.name}` cannot name an op: {reason}")
            continue
        for thing in _definitions(op, derived or op.compute is not None):
            other = owners.setdefault(thing, by_kernel.get(thing, op))
            if other is not op:
                yield clash(op, op, f"`{op.name}` and `{other.name}` would both define {thing}", other)
                break


def _repeats(op: Op, language: str, spelled: Iterable[tuple[Arg | Output, str]]) -> Iterator[Diagnostic]:
    seen: dict[str, Arg | Output] = {}
    for item, name in spelled:
        if (other := seen.setdefault(name, item)) is not item:
            yield clash(item, op, f"`{item.name}` and `{other.name}` would both be `{name}` in {language}")


def check_arguments(op: Op) -> Diagnostic | None:
    from opgen.emit import composite, python

    in_cpp: list[tuple[Arg | Output, str]] = [(arg, cpp_name(arg.name)) for arg in op.args]
    found = list(_repeats(op, "C++", [*in_cpp, *((o, output_name(op, o)) for o in op.outputs)]))
    for spell in (python.parameter_name, composite.python_argument):
        found += _repeats(op, "Python", ((arg, spell(arg.name)) for arg in op.args))
    return found[0] if found else None
