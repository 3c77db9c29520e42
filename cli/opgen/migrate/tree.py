"""`opgen import`: joins a Paddle tree's YAML entries with its kernel registrations, as specs."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent
from typing import Any

from opgen.check.tree import Tree
from opgen.cxx.registrations import ALL_BACKENDS, Registration
from opgen.cxx.signatures import Function, Parameter, attribute_type, kernel_parameters
from opgen.cxx.tokens import render
from opgen.diagnostics import OpgenError, Span
from opgen.emit.writer import write_atomic
from opgen.migrate.spec_text import Inline, entry_text
from opgen.spec.defaults import default_fits, default_value
from opgen.spec.link import file_family
from opgen.spec.model import Arg, Kernel, KernelFunc, Op, Output
from opgen.spec.signature import ARG_TYPES

_OTHER_FAMILIES = ("sparse", "strings")  # they reuse the dense ops' names, and have YAML files of their own
_UNREADABLE = "registrations that could not be read"
_NOT_DENSE = re.compile(r"Sparse(Coo|Csr)Tensor|StringTensor")
_DEVICES = {
    "CPU": "cpu",
    "GPU": "gpu",
    "XPU": "xpu",
    "GPUDNN": "gpu",
    "KPS": "gpu",
    "OneDNN": "cpu",
    ALL_BACKENDS: "cpu",
}
_SPEC_TYPES = {attribute_type(name): name for name in sorted(ARG_TYPES, key=lambda name: (-len(name), name))}
_SPEC_TYPES["int64_t"] = "int64_t"

Kernels = dict[str, list[tuple[Registration, Function]]]


@dataclass
class Imported:
    files: dict[str, str] = field(default_factory=dict)  # text by file name
    entries: int = 0
    kernels: int = 0
    without_entry: int = 0  # kernels whose entry was made from their C++ signature
    left_out: dict[str, list[tuple[Span, str]]] = field(default_factory=dict)  # by reason

    def leave_out(self, reason: str, span: Span, name: str) -> None:
        self.left_out.setdefault(reason, []).append((span, name))


def _precedence(op: Op) -> tuple[bool, ...]:
    """Of namesakes, the entry behind Paddle's public API comes first, and the old executor's last."""
    path = Path(op.span.file)
    static = path.name.startswith("static_") or "dialect" in path.parts[-4:]
    return path.name.startswith("update_"), path.parent.name == "legacy", static


def _types(parameters: tuple[Parameter, ...]) -> list[str]:
    return [parameter.type for parameter in parameters]


def _own_parameters(function: Function) -> tuple[Parameter, ...]:
    return (function.parameters or ())[1:]


def _readable_kernels(tree: Tree, result: Imported) -> Kernels:
    kernels: Kernels = defaultdict(list)
    for each in tree.code.registrations:
        function = tree.code.function_of(each)
        if each.macro == "PD_REGISTER_STRUCT_KERNEL":
            result.leave_out("registrations of a class", each.span, each.name)
        elif function is None:
            result.leave_out(_UNREADABLE, each.span, each.function)
        elif _NOT_DENSE.search(" ".join(_types(_own_parameters(function)))):
            result.leave_out("registrations of sparse and string kernels", each.span, each.name)
        else:
            kernels[each.name].append((each, function))
    for span, reason in tree.code.unread:
        result.leave_out(_UNREADABLE, span, reason)
    return kernels


def _op_from_function(name: str, kernel: str, function: Function) -> Op:
    """An entry for a kernel that has none. What the YAML has no type for stays in `parameters` alone."""
    inputs, attrs, outputs = [], [], []
    for index, parameter in enumerate(_own_parameters(function)):
        word, kind = parameter.name or f"arg{index}", parameter.required_type
        tensor = "Tensor[]" if kind.startswith("vector<") else "Tensor"
        if parameter.is_output:
            outputs.append(Output(word, tensor, function.span))
        elif "Tensor" in kind or "SelectedRows" in kind:
            inputs.append(Arg(word, tensor, function.span, optional=kind != parameter.type))
        elif kind in _SPEC_TYPES:
            attrs.append(Arg(word, _SPEC_TYPES[kind], function.span))
    keys = {
        "op": name,
        "args": "",
        "output": ", ".join(map(str, outputs)) or None,
        "kernel": {"func": kernel},
    }
    return Op(
        name,
        function.span,
        (*inputs, *attrs),
        tuple(outputs),
        Kernel(kernel, function.span),
        paddle_keys=keys,
    )


def _variant(op: Op, func: KernelFunc, registration: Registration, function: Function) -> dict[str, Any]:
    own = _own_parameters(function)
    instantiated = "".join(registration.function.partition("<")[1:])
    # Outside phi, the names of its types are qualified.
    differs = _types(own) != _types(kernel_parameters(op, func)) or not function.qualified.startswith("phi::")
    settings = {
        "func": func.name if func != op.kernel_funcs[0] else None,
        "function": function.qualified + instantiated,
        "parameters": ", ".join(f"{p.spelling} {p.name}".strip() for p in own) if differs else None,
        "register_as": None if registration.backend in ("CPU", "GPU", "XPU") else registration.backend,
        "layout": None if registration.layout == "ALL_LAYOUT" else registration.layout,
        "when": " && ".join(map(str, registration.conditions)) or None,
        "all_dtypes": registration.dtypes is None or None,
        "dtypes": registration.dtypes and list(dict.fromkeys(registration.dtypes)),
        "body": _tidy(render(registration.body)) or None,
    }
    return {key: value for key, value in settings.items() if value is not None}


def _tidy(body: str) -> str:
    lines = dedent(body.expandtabs().lstrip(" ")).strip("\n").split("\n")
    return "\n".join(line.rstrip() for line in lines)


def _backends(op: Op, owned: list[KernelFunc], kernels: Kernels) -> dict[str, Any]:
    variants: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for func in owned:
        for registration, function in kernels[func.name]:
            device = _DEVICES.get(registration.backend, registration.backend)
            variants[device].append(_variant(op, func, registration, function))
    for found in variants.values():  # the plain kernel first
        found.sort(key=lambda variant: [key in variant for key in ("func", "layout", "register_as")])
    order = sorted(variants, key=lambda device: (device not in _DEVICES.values(), device))
    return {device: found if len(found := variants[device]) > 1 else found[0] for device in order}


def _argument(arg: Arg) -> str:
    """A default of the wrong type becomes the value that C++ makes of it."""
    if default_fits(arg):
        return str(arg)
    value = json.dumps(default_value(arg)).replace("[", "{").replace("]", "}")
    return f"{arg.type} {arg.name} = {value}"


def _entry(op: Op, backends: dict[str, Any], inherited: list[str], known: dict[str, Op]) -> dict[str, Any]:
    entry = {key: value for key, value in op.paddle_keys.items() if value != {}}
    entry["args"] = f"({', '.join(map(_argument, op.args))})"
    optional = [arg.name for arg in op.args if arg.optional] + [
        out.name for out in op.outputs if out.optional
    ]
    if optional:
        entry["optional"] = ", ".join(dict.fromkeys(optional))
    if op.backward and op.backward.value not in known:
        entry.pop("backward", None)
    dropped: dict[str, Any] = {device: {"dtypes": []} for device in inherited if device not in backends}
    if op.kernel and (backends or dropped):
        entry["kernel"] = {**entry.get("kernel", {}), "backends": backends | dropped}
    return entry


def _inline(value: Any) -> Any:
    """Lists of words go on one line."""
    if isinstance(value, dict):
        return {key: _inline(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_inline, value)) if any(isinstance(item, dict) for item in value) else Inline(value)
    return value


def import_tree(tree: Tree) -> Imported:
    result = Imported()
    kernels = _readable_kernels(tree, result)
    chosen: dict[str, Op] = {}
    for op in sorted(tree.specs.ops, key=_precedence):
        if file_family(op.span.file) in _OTHER_FAMILIES:
            result.leave_out("sparse and string entries", op.span, op.name)
        elif chosen.setdefault(op.name, op) is not op:
            result.leave_out("entries with a namesake that takes precedence", op.span, op.name)

    # Several entries may name one kernel, but only one may register it.
    owned: dict[str, list[KernelFunc]] = defaultdict(list)
    for name, found in kernels.items():
        users = [(op, func) for op, func in tree.registry.users.get(name, ()) if chosen.get(op.name) is op]
        actual = _types(_own_parameters(found[0][1]))
        if users:
            op, func = min(users, key=lambda u: (u[0].name != name, _types(kernel_parameters(*u)) != actual))
        else:
            op = _op_from_function(name if name not in chosen else f"{name}_kernel", name, found[0][1])
            chosen[op.name], func = op, op.kernel_funcs[0]
            result.without_entry += 1
        owned[op.name].append(func)
    result.kernels, result.entries = len(kernels), len(chosen)

    notes = defaultdict(list)
    for error in tree.specs.diagnostics:
        if error.op is None or error.op in tree.specs.rejected:
            result.leave_out("YAML that could not be read", error.span, error.message)
        elif error.op in chosen and error.span.file == chosen[error.op].span.file:
            notes[error.op].append(f"# In the tree: {' '.join(error.message.split())}.\n")
    backends = {name: _backends(op, owned[name], kernels) for name, op in chosen.items()}
    forwards = _forwards(chosen)
    texts: dict[str, list[str]] = defaultdict(list)
    for name, op in sorted(chosen.items(), key=lambda item: len(_lineage(item[0], forwards))):
        inherited = [device for forward in forwards[name] for device in backends[forward]]
        entry = _entry(op, backends[name], inherited, chosen)
        # In lower case, since some file systems ignore it.
        texts[f"{_lineage(name, forwards)[-1].lower()}.yaml"].append(
            "".join(notes[name]) + entry_text(_inline(entry))
        )
    result.files = {name: "\n".join(parts) for name, parts in sorted(texts.items())}
    return result


def _forwards(chosen: dict[str, Op]) -> dict[str, list[str]]:
    """For each entry, the ops that it may inherit from."""
    forwards: dict[str, list[str]] = defaultdict(list)
    for op in chosen.values():
        if op.forward and op.forward.name in chosen:
            forwards[op.name].insert(0, op.forward.name)
        if op.backward:
            forwards[op.backward.value].append(op.name)
    return forwards


def _lineage(name: str, forwards: dict[str, list[str]]) -> list[str]:
    """The entry, its forward op, and so on up."""
    names = [name]
    while (above := forwards.get(names[-1])) and above[0] not in names:
        names.append(above[0])
    return names


def write_specs(imported: Imported, folder: Path, force: bool) -> None:
    """Unless forced, nothing is written if that would replace a file with other text."""
    wanted = {folder / name: text.encode() for name, text in imported.files.items()}
    changed = {
        path: data
        for path, data in wanted.items()
        if not path.is_file() or path.read_bytes().replace(b"\r\n", b"\n") != data
    }
    taken = [path for path in changed if path.exists() or path.is_symlink()]
    if taken and not force:
        more = f" and {len(taken) - 1} more" if len(taken) > 1 else ""
        raise OpgenError(f"{taken[0]}{more} would be overwritten; choose another folder, or add --force")
    for path, data in changed.items():
        write_atomic(path, data)
