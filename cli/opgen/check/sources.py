"""Rules on the C++ and Python files that lie beside specs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from opgen.check.composite import PythonRules, check_python_rules
from opgen.check.infer_meta import compare_infer_meta, misplaced_grad
from opgen.check.layering import check_layering
from opgen.check.parameters import compare_kernel
from opgen.check.report import Report
from opgen.cxx.codebase import Codebase, files_under
from opgen.cxx.signatures import Function, kernel_parameters
from opgen.diagnostics import Diagnostic
from opgen.spec.model import Op, Source, SpecSet, camel_case


def _shown(op: Op, source: Source) -> Path:
    return Path(op.span.file).parent / source.name


def check_sources(specs: SpecSet, folders: Sequence[Path], report: Report) -> None:
    owners = {_shown(op, source): op for op in reversed(specs.ops) for source in op.sources}
    beside = [path for folder in folders for path in files_under(folder, (".h", ".hpp", ".cuh"))]
    code = Codebase(dict.fromkeys([*owners, *beside]))
    report.unchecked += code.unread
    for path, op in owners.items():
        for name in code.visible_from(str(path)) if str(path) in code.files else ():
            report.findings += check_layering(code.files[name], op.name)
    report.findings += _check_grad_places(specs, code)
    for op in specs.ops:
        report.findings += _check_functions(op, code)
    counts = {name: len(op.args) for op in specs.ops for name in (op.name, op.legacy_name) if name}
    for path in (path for folder in folders for path in files_under(folder, (".py",))):
        report.findings += check_python_rules(PythonRules(path), counts)


def _defined(code: Codebase, name: str, path: Path) -> list[Function]:
    visible = code.visible_from(str(path)) if str(path) in code.files else []
    functions = code.functions.get(name, ())
    return [f for f in functions if f.span.file in visible and f.is_definition and f.parameters is not None]


def _check_functions(op: Op, code: Codebase) -> Iterator[Diagnostic]:
    for source in {backend.source.path: backend.source for backend in op.backends if backend.source}.values():
        func = op.kernel_funcs[0]
        overloads = _defined(code, f"{camel_case(func.name)}Kernel", _shown(op, source))
        results = [list(compare_kernel(op, func.name, kernel_parameters(op, func), f)) for f in overloads]
        # A helper, such as a CUDA function, may share the name.
        yield from min(results, key=lambda found: sum(f.code != "parameter-name" for f in found), default=[])
    if op.infer_meta and op.infer_meta.source:
        name = op.infer_meta.func.rpartition("::")[2]
        if overloads := _defined(code, name, _shown(op, op.infer_meta.source)):
            yield from compare_infer_meta(op, overloads)


def _check_grad_places(specs: SpecSet, code: Codebase) -> Iterator[Diagnostic]:
    """Only a backward entry's `infer_meta.source` is filed under backward.h."""
    filed = {
        name
        for op in specs.ops
        if op.forward and op.infer_meta and op.infer_meta.source
        for name in code.visible_from(str(_shown(op, op.infer_meta.source)))
    }
    of_forward_ops = {op.infer_meta.func for op in specs.ops if op.infer_meta and not op.forward}
    for name, functions in code.functions.items():
        if name.endswith("GradInferMeta") and name not in of_forward_ops:
            for function in functions:
                if function.is_definition and function.span.file not in filed:
                    remedy = "move it to a file that the backward entry names in `infer_meta.source`"
                    yield misplaced_grad(function, None, remedy)
