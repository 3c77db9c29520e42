"""phi kernels: a header for each, and for each backend a definition and its registration."""

from typing import NamedTuple

from opgen.emit.signature import (
    core_args,
    core_function,
    kernel_args,
    kernel_function,
    output_name,
    parameters,
)
from opgen.emit.sources import paste
from opgen.emit.text import cpp_name, signature, template, wrap_all
from opgen.graph.analyse import Entry
from opgen.graph.program import Program
from opgen.spec.dtypes import DTYPES
from opgen.spec.model import Backend, KernelFunc, Op

BUILT_IN = ("cpu", "gpu", "xpu")
_HEADERS = {
    "IntArray": "common/int_array",
    "Scalar": "common/scalar",
    "SelectedRows": "core/selected_rows",
    "SparseCooTensor": "core/sparse_coo_tensor",
    "SparseCsrTensor": "core/sparse_csr_tensor",
}


class Declaration(NamedTuple):
    doc: str
    text: str


def header_path(op: Op, folder: str) -> str:
    assert op.kernel is not None
    return f"{folder}/kernels/{op.kernel.func}_kernel.h"


def source_path(op: Op, backend: str, folder: str) -> str:
    assert op.kernel is not None
    place = backend if backend in BUILT_IN else f"custom/{backend}"
    return f"{folder}/kernels/{place}/{op.kernel.func}_kernel.{'cu' if backend == 'gpu' else 'cc'}"


def _signature(op: Op, func: KernelFunc, tail: str) -> str:
    listed = ["const Context& dev_ctx", *parameters(op, kernel_args(op), tags=func)]
    return signature(f"void {kernel_function(func.name)}", listed, tail)


def declarations(op: Op) -> list[Declaration]:
    assert op.kernel is not None
    funcs = op.kernel.funcs or (KernelFunc(op.kernel.func, op.span),)
    return [Declaration(op.doc if func is funcs[0] else "", _signature(op, func, ";")) for func in funcs]


def header(members: list[Declaration]) -> str:
    text = "".join(member.text for member in members)
    includes = sorted(["core/dense_tensor", *(path for word, path in _HEADERS.items() if word in text)])
    return template("phi/kernel.h", includes=includes, declarations=members)


def output_dtypes(program: Program, backend: Backend) -> list[str]:
    """The statements that tell phi of outputs whose dtype is not the kernel's."""
    from opgen.graph.meta import possible

    lines = []
    for number, result in enumerate(program.results):
        keys: dict[str, list[str]] = {}
        for key in backend.dtypes:
            options = possible(result.node.dtype, key) - {None}
            keys.setdefault(
                DTYPES[min(options)].enum if len(options) == 1 else "DataType::UNDEFINED", []
            ).append(key)
        for enum, members in keys.items():
            statement = f"kernel->OutputAt({number}).SetDataType(phi::{enum});"
            others = [key for key in members if DTYPES[key].enum != enum]
            if others and len(keys) == 1:
                lines.append(statement)
            elif others:
                test = " || ".join(f"kernel_key.dtype() == phi::{DTYPES[key].enum}" for key in others)
                lines += [f"if ({test}) {{", f"  {statement}", "}"]
    return lines


def registration(entry: Entry, backend: Backend) -> str:
    op = entry.op
    assert op.kernel is not None
    inputs = [arg.name for arg in kernel_args(op) if arg.is_tensor]
    lines = [
        f"kernel->InputAt({inputs.index(name)}).SetBackend(phi::Backend::ALL_BACKEND);"
        for name in backend.any_backend
        if name in inputs
    ]
    lines += output_dtypes(entry.formula, backend) if entry.formula else []
    macro, device = (
        ("PD_REGISTER_KERNEL", backend.name.upper())
        if backend.name in BUILT_IN
        else ("PD_REGISTER_PLUGIN_KERNEL", backend.name)
    )
    listed = [op.kernel.func, device, "ALL_LAYOUT", f"phi::{kernel_function(op.kernel.func)}"]
    head = signature(
        macro, listed + [DTYPES[dtype].cpp for dtype in backend.dtypes], " {" if lines else " {}"
    )
    return "\n".join([head, *(wrap_all(f"  {line}") for line in lines), *["}"] * bool(lines)])


def definition(
    entry: Entry, backend: Backend, core_header: str, folder: str, line_marks: bool
) -> dict[str, str]:
    op = entry.op
    assert op.kernel is not None
    source = backend.source and paste(backend.source, op, folder)
    context = backend.name if backend.name in BUILT_IN else "custom"
    includes = {f"paddle/phi/backends/{context}/{context}_context.h", "paddle/phi/core/kernel_registry.h"}
    body = ""
    if entry.formula and not source:
        includes |= {core_header, "opgen/runtime/paddle/kernel.h"}
        on_host = backend.name not in ("cpu", "gpu")
        core = f"opgen::{'cpu' if on_host else backend.name}::{core_function(op)}"
        outputs = ", ".join(output_name(op, output) for output in op.outputs)
        passed = ", ".join([core, *(cpp_name(arg.name) for arg in core_args(op))])
        call = f"  opgen::{'HostFallback' if on_host else 'PhiCall'}<Context> call(dev_ctx, {{{outputs}}});"
        body = wrap_all(f"{call}\n  call.Run({passed});")
    lines = {f'#include "{path}"' for path in includes} | set(source.includes if source else ())
    text = template(
        "phi/kernel.cc",
        header=header_path(op, folder),
        system=sorted(line for line in lines if "<" in line),
        includes=sorted(line for line in lines if "<" not in line and header_path(op, folder) not in line),
        source=source,
        line_marks=line_marks,
        opening=_signature(op, KernelFunc(op.kernel.func, op.span), " {"),
        body=body,
        registration=registration(entry, backend),
    )
    return {source_path(op, backend.name, folder): text, **(source.headers if source else {})}


def xpu_op_list(ops: list[Op]) -> str:
    rows = [
        (op.legacy_name or op.kernel.func, [f"phi::{DTYPES[dtype].enum}" for dtype in backend.dtypes])
        for op in ops
        for backend in op.backends
        if backend.name == "xpu" and op.kernel
    ]
    return template("phi/xpu_op_list.inc", rows=sorted(rows))
