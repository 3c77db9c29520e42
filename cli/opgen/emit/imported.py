"""Declarations and registrations of kernels that a spec spells out, as `opgen import` writes them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from textwrap import indent

from opgen.emit.kernels import BUILT_IN, header_path, source_path
from opgen.emit.signature import kernel_args, kernel_function, parameters
from opgen.emit.text import signature, template
from opgen.spec.dtypes import DTYPES
from opgen.spec.model import Backend, KernelFunc, Op, Variant

_HEADERS = {
    "DenseTensor": "core/dense_tensor",
    "ExtendedTensor": "core/extended_tensor",
    "IntArray": "common/int_array",
    "Scalar": "common/scalar",
    "SelectedRows": "core/selected_rows",
    "TensorArray": "core/tensor_array",
}


def _func(op: Op, variant: Variant) -> KernelFunc:
    return next(func for func in op.kernel_funcs if variant.func in (None, func.name))


def _function(op: Op, variant: Variant) -> str:
    return variant.function or f"phi::{kernel_function(_func(op, variant).name)}"


def _declaration(op: Op, variant: Variant) -> tuple[str, str, str]:
    """The namespace, the template parameters and the signature."""
    namespace, _, name = _function(op, variant).partition("<")[0].lstrip(":").rpartition("::")
    if variant.parameters is None:
        listed = parameters(op, kernel_args(op), tags=_func(op, variant))
    else:
        listed = [" ".join(part.split()) for part in variant.parameters.split(",") if part.strip()]
    types = "typename Context" if variant.dtypes is None else "typename T, typename Context"
    return namespace, types, signature(f"void {name}", ["const Context& dev_ctx", *listed], ";")


def _registration(op: Op, backend: Backend, variant: Variant) -> str:
    built_in = backend.name in BUILT_IN
    device = variant.register_as or (backend.name.upper() if built_in else backend.name)
    function = _function(op, variant)
    words = [_func(op, variant).name, device, variant.layout or "ALL_LAYOUT", function]
    if variant.dtypes is not None:
        macro = "PD_REGISTER_KERNEL" if built_in or variant.register_as else "PD_REGISTER_PLUGIN_KERNEL"
        words += [DTYPES[dtype].cpp for dtype in variant.dtypes]
    elif device == "ALL_BACKEND":
        macro = "PD_REGISTER_KERNEL_FOR_ALL_BACKEND_DTYPE"
        del words[1]
    else:
        macro = "PD_REGISTER_KERNEL_FOR_ALL_DTYPE"
        words[3] += (
            "" if "<" in function else f"<phi::{backend.name.upper() if built_in else 'Custom'}Context>"
        )
    inputs = [arg.name for arg in kernel_args(op) if arg.is_tensor]
    places = [inputs.index(name) for name in backend.any_backend if name in inputs]
    lines = [f"kernel->InputAt({place}).SetBackend(phi::Backend::ALL_BACKEND);" for place in places]
    body = indent("\n".join([*lines, variant.body]).strip("\n"), "  ")
    return signature(macro, words, " {") + (f"\n{body}\n}}" if body else "}")


def render(ops: Iterable[Op], folder: str) -> dict[str, str]:
    """A header for each kernel name, and a file of registrations for each of its backends."""
    declarations: dict[str, dict[tuple[str, str, str], None]] = defaultdict(dict)
    registrations: dict[tuple[str, str], list[tuple[str | None, str]]] = defaultdict(list)
    for op in {op.span: op for op in ops if any(backend.variants for backend in op.backends)}.values():
        assert op.kernel
        for backend in op.backends:
            for variant in backend.variants or (Variant(backend.dtypes, backend.span),):
                named = replace(op, kernel=replace(op.kernel, func=_func(op, variant).name))
                header = header_path(named, folder)
                declarations[header][_declaration(op, variant)] = None
                members = registrations[source_path(named, backend.name, folder), header]
                members.append((variant.when, _registration(op, backend, variant)))
    files = {}
    for header, found in declarations.items():
        text = "".join(declaration for _, _, declaration in found)
        includes = sorted(path for word, path in _HEADERS.items() if word in text)
        files[header] = template("imported/kernel.h", includes=includes, declarations=found)
    for (path, header), members in registrations.items():
        files[path] = template("imported/kernel.cc", header=header, registrations=members)
    return files
