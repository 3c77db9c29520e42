"""Custom ops, which PD_BUILD_OP registers.

Their functions are written with `paddle::Tensor`, which phi still has. So they are carried along as they are,
and the kernel and the InferMeta call them.
"""

import re
from dataclasses import replace
from typing import Any

from opgen.cxx.declarations import Declaration, split_declarations
from opgen.cxx.edits import Tokens, call_at, calls, code, name_at, texts
from opgen.cxx.interpreter import Host, Interpreter, Invocation
from opgen.cxx.tokens import CxxError, closing, spell
from opgen.migrate.legacy.closure import Body, convert_body
from opgen.migrate.legacy.dtypes import Selector, dtype_named, dtype_of
from opgen.migrate.legacy.gradients import GRAD
from opgen.migrate.legacy.makers import attribute_type, name_slots
from opgen.migrate.legacy.model import Entry, Role, Slot
from opgen.migrate.legacy.registry import Registered, Registration
from opgen.migrate.legacy.specs import Conversion, attempt
from opgen.migrate.names import Renames
from opgen.migrate.report import Problem

_SUFFIXES = {"Grad": GRAD, "Vec": "@VECTOR", "Optional": "@OPTIONAL"}
_METHODS = ("Inputs", "Outputs", "Attrs", "SetKernelFn", "SetInferShapeFn", "SetInferDtypeFn")
_DISPATCHED = {
    "FLOATING": ("float32", "float64"),
    "HALF": ("float16",),
    "INTEGRAL": ("int32", "int64", "int8", "uint8", "int16"),
    "COMPLEX": ("complex64", "complex128"),
}


class _Names(Host):
    def invoke(self, call: Invocation) -> Any:
        return call.arguments[0] + _SUFFIXES[call.name] if call.name in _SUFFIXES else NotImplemented


def _chain(registration: Registration) -> dict[str, Tokens]:
    """The argument of each method in `PD_BUILD_OP(name).Inputs(...).Outputs(...)`."""
    tokens, found = registration.call.tokens, {}
    index = closing(tokens, 1) + 2
    while index < len(tokens) and (call := call_at(tokens, index)):
        if call.name.text not in _METHODS or len(call.arguments) != 1:
            raise CxxError(call.name.span, f"`{call.name.text}` has no counterpart in a spec")
        found[call.name.text] = call.arguments[0]
        index = call.end + 1
    return found


def _listed(registration: Registration, method: str) -> list[str]:
    written = _chain(registration).get(method)
    if not written:
        return []
    names = Interpreter(registration.scope, _Names()).evaluate(written, registration.call.namespace)
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise CxxError(written[0].span, f"the names in `{method}` are not constants")
    return names


def _tensors(registration: Registration, role: Role) -> list[Slot]:
    return [
        Slot(
            role,
            re.sub("@VECTOR|@OPTIONAL", "", name),
            "Tensor[]" if "@VECTOR" in name else "Tensor",
            registration.at,
            optional="@OPTIONAL" in name,
        )
        for name in _listed(registration, f"{role.title()}s")
    ]


def _attributes(registration: Registration) -> list[Slot]:
    slots = []
    for text in _listed(registration, "Attrs"):
        name, _, cpp = text.partition(":")
        if not (kind := attribute_type(cpp)):
            raise CxxError(registration.at.span, f"`{text}` is not an attribute that a kernel can take")
        slots.append(Slot("attr", name.strip(), kind, registration.at))
    return slots


def _first(by_backend: dict[str, Registration]) -> Registration:
    return by_backend[min(by_backend)]


def read_custom_interface(
    name: str, legacy_name: str, registered: Registered, renames: Renames | None
) -> Entry | None:
    if "PD_BUILD_OP" not in registered.custom:
        return None
    registration = _first(registered.custom["PD_BUILD_OP"])
    entry = Entry(name, legacy_name, registration.at)
    with attempt(entry.problems, entry.at.span):
        entry.slots = (
            _tensors(registration, "input") + _tensors(registration, "output") + _attributes(registration)
        )
    entry.bound = {(slot.role, slot.legacy_name): slot for slot in entry.slots}
    name_slots(entry, renames)
    for slot in entry.having("output"):
        if slot.is_list:
            entry.problems.append(
                Problem(slot.at.span, f"state the length of `{slot.name}` as its `{{size}}`")
            )
    return entry


def _backward_entry(forward: Entry, registration: Registration) -> Entry:
    entry = Entry(f"{forward.name}_grad", f"{forward.legacy_name}_grad", registration.at, is_backward=True)
    by_name = {slot.legacy_name: slot for slot in forward.having("output") + forward.having("input")}
    for slot in _tensors(registration, "input") + _tensors(registration, "output"):
        source = by_name.get(slot.legacy_name.removesuffix(GRAD))
        is_gradient = slot.legacy_name.endswith(GRAD)
        if source is None or (slot.role == "output") != (is_gradient and source.role == "input"):
            raise CxxError(slot.at.span, f"`{slot.legacy_name}` cannot be an {slot.role} of this gradient")
        slot.name = source.name + "_grad" * is_gradient
        slot.gradient_of = source if is_gradient else None
        slot.optional &= slot.role == "input"
        slot.size = f"{source.name}.size()" if slot.is_list and slot.role == "output" else None
        entry.bound[slot.role, slot.legacy_name] = slot
    entry.slots = list(entry.bound.values())
    for slot in entry.having("output"):  # a gradient takes its shape from its tensor
        if slot.gradient_of and ("input", slot.gradient_of.legacy_name) not in entry.bound:
            entry.slots.append(replace(slot.gradient_of))
    position = {slot.name: index for index, slot in enumerate(forward.signature)}
    entry.slots.sort(
        key=lambda slot: (slot.gradient_of is not None, position[(slot.gradient_of or slot).name])
    )
    for slot in _attributes(registration):
        if ("attr", slot.legacy_name) not in forward.bound:
            raise CxxError(slot.at.span, f"`{forward.legacy_name}` has no attribute `{slot.legacy_name}`")
        entry.bound["attr", slot.legacy_name] = forward.bound["attr", slot.legacy_name]
    entry.slots += forward.having("attr")
    return entry


def convert_custom_op(forward: Entry, registered: Registered) -> list[Conversion]:
    conversions = [Conversion(forward)]
    if gradient := registered.custom.get("PD_BUILD_GRAD_OP"):
        with attempt(forward.problems, forward.at.span):
            conversions.append(Conversion(_backward_entry(forward, _first(gradient))))
    if "PD_BUILD_DOUBLE_GRAD_OP" in registered.custom:
        conversions[0].notes.append("the second-order gradient is left out")
    for conversion, macro in zip(conversions, ("PD_BUILD_OP", "PD_BUILD_GRAD_OP"), strict=False):
        entry = conversion.entry
        if entry.problems:
            continue
        given = _bound(entry, "input")
        conversion.no_need_buffer = [slot for slot in entry.having("input") if slot not in given]
        candidates = sorted(given, key=lambda slot: slot.gradient_of is None) if entry.is_backward else given
        conversion.selector = Selector(tensor=next((slot for slot in candidates if not slot.optional), None))
        for backend, registration in sorted(registered.custom[macro].items()):
            problems: list[Problem] = []
            with attempt(problems, entry.at.span):
                body = _kernel(entry, registration, backend)
                if backend == "cpu" or any("<<<" in texts(piece.tokens) for piece in body.pieces):
                    conversion.dtypes[backend] = _dtypes(body)
                    conversion.add_kernel(body)
            if problems:
                conversion.backend_problems[backend] = problems
        with attempt(conversion.meta_problems, entry.at.span):
            conversion.add_meta(_infer_meta(entry, _first(registered.custom[macro])))
    return conversions


def _bound(entry: Entry, role: Role) -> list[Slot]:
    """In the order of the op's own functions."""
    return [slot for (kind, _), slot in entry.bound.items() if kind == role]


def _function(registration: Registration, method: str) -> tuple[str, Declaration] | None:
    """The function in `SetKernelFn(PD_KERNEL(function))`: as it is written, and its declaration."""
    written = _chain(registration).get(method)
    if not written:
        return None
    name = name_at(written[2:-1])
    found = registration.scope.lookup(name.name, name.qualifier, registration.call.namespace)
    if not found or found[0].kind != "function":
        raise CxxError(written[0].span, f"the function in `{method}` is not in the sources")
    return spell(written[2:-1]), found[0]


def _arguments(entry: Entry, function: Declaration, single: str, several: str) -> str:
    """The inputs, each through one of two patterns, and the attributes if the function takes them."""
    arguments = []
    for slot in _bound(entry, "input"):
        value = (several if slot.is_list else single).format(slot.mark())
        arguments.append(
            f"{slot.mark('given')} ? paddle::make_optional({value}) : paddle::none"
            if slot.optional
            else value
        )
    if len(function.parameters) > len(arguments):
        arguments += [slot.mark() for slot in _bound(entry, "attr")]
    if len(function.parameters) != len(arguments):
        raise CxxError(
            function.at.span, f"`{function.name}` does not take the op's {len(arguments)} arguments"
        )
    return ", ".join(arguments)


def _convert(statements: list[str], entry: Entry, registration: Registration, backend: str) -> Body:
    context = "InferShapeContext*" if backend == "meta" else "ExecutionContext&"
    text = "\n".join([f"void Function(framework::{context} ctx) {{", *statements, "}"])
    [root] = split_declarations(code(text, registration.at), registration.call.namespace)
    return convert_body(root, [], entry, registration.scope, backend)


def _kernel(entry: Entry, registration: Registration, backend: str) -> Body:
    found = _function(registration, "SetKernelFn")
    if found is None:
        raise CxxError(registration.at.span, "the op has no `SetKernelFn`")
    statements = [
        f"auto results = {found[0]}({_arguments(entry, found[1], 'AsTensor({})', 'AsTensors({})')});"
    ]
    offset = ""
    for index, slot in enumerate(_bound(entry, "output")):
        mark = slot.mark()
        if slot.is_list:
            call = f"SetOutput(results.at({f'{index}{offset} + '.removeprefix('0 + ')}i), {mark}[i]);"
            statements.append(f"for (size_t i = 0; i < {mark}.size(); ++i) {{\n{call}\n}}")
            offset += f" + {mark}.size() - 1"
        else:
            statements.append(f"SetOutput(results.at({index}{offset}), {slot.mark('pointer')});")
    return _convert(statements, entry, registration, backend)


def _dtypes(body: Body) -> list[str]:
    """Those that the code dispatches on, or else reads. Code that does neither may take any."""
    words = [word for piece in body.pieces for word in texts(piece.tokens) if word.startswith("PD_DISPATCH_")]
    found = [dtype for word in words for part in word.split("_") for dtype in _DISPATCHED.get(part, ())]
    reads = (call.types[0] for piece in body.pieces for call in calls(piece.tokens, ["data"]) if call.types)
    found = found or list(filter(None, map(dtype_named, reads)))
    return list(dict.fromkeys(found or (dtype for group in _DISPATCHED.values() for dtype in group)))


def _infer_meta(entry: Entry, registration: Registration) -> Body:
    statements = []
    inputs, outputs = entry.having("input"), _bound(entry, "output")
    for method, name, single, several, setter in (
        (
            "SetInferShapeFn",
            "shapes",
            "framework::vectorize({}.dims())",
            "Shapes({})",
            "set_dims(framework::make_ddim({}))",
        ),
        ("SetInferDtypeFn", "dtypes", "{}.dtype()", "DataTypes({})", "set_dtype({})"),
    ):
        found = None if entry.is_backward else _function(registration, method)
        if found:
            statements.append(f"auto {name} = {found[0]}({_arguments(entry, found[1], single, several)});")
            statements += [
                f"{slot.mark()}.{setter.format(f'{name}.at({i})')};" for i, slot in enumerate(outputs)
            ]
        elif entry.is_backward:
            continue
        elif len(inputs) == len(outputs) == 1 and not inputs[0].is_list:
            same = (
                f"set_dims({inputs[0].mark()}.dims())"
                if name == "shapes"
                else f"set_dtype({dtype_of(inputs[0])})"
            )
            statements.append(f"{outputs[0].mark()}.{same};")
        else:
            raise CxxError(registration.at.span, f"an op with several inputs or outputs needs `{method}`")
    for slot in outputs if entry.is_backward else ():
        source = next(
            other for other in inputs if slot.gradient_of and other.name == slot.gradient_of.name
        ).mark()
        mark = slot.mark()
        if slot.is_list:
            each = f"if ({mark}[i]) {mark}[i]->share_meta(*{source}[i]);"
            statements.append(f"for (size_t i = 0; i < {mark}.size(); ++i) {{\n{each}\n}}")
        else:
            statements.append(f"if ({slot.mark('given')}) {{\n{mark}.share_meta({source});\n}}")
    return _convert(statements, entry, registration, "meta")
