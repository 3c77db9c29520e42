"""Runs the rules on specs, and compares what they generate with what is on disk."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from opgen.check.coverage import check_cpu_coverage, check_grad_coverage, spec_covers
from opgen.check.finding import counted, finding
from opgen.check.links import check_links
from opgen.check.report import Report
from opgen.diagnostics import Diagnostic
from opgen.spec.load import load_specs
from opgen.spec.model import Op, SpecSet


def _formula_calls(op: Op) -> list[str]:
    return re.findall(r"\b(\w+)\(", op.compute.value) if op.compute else []


def _unfinished(specs: SpecSet) -> Iterator[Diagnostic]:
    for op in specs.ops:
        for note in (*op.unfinished, *(note for backend in op.backends for note in backend.unfinished)):
            message = f"`{op.name}` is unfinished: {note.value}"
            yield finding(
                "unfinished", note.span, message, "finish it by hand, then remove this note", op.name
            )


def _has_code(specs: SpecSet, folders: Sequence[Path]) -> bool:
    beside = (name for folder in folders for _, _, names in os.walk(folder) for name in names)
    return any(op.sources for op in specs.ops) or any(name.endswith(".py") for name in beside)


def check_specs(paths: Sequence[Path], out: Path | None, command: str) -> Report:
    """With `out` None, the specs alone. `command` regenerates `out`. Imports wait until they are needed."""
    specs = load_specs(paths)
    report = Report([*specs.diagnostics, *_unfinished(specs), *check_links(specs, whole=False)])
    report.notes.append(
        f"read {counted(len(specs.ops), 'entry', 'entries')} in {counted(len(specs.files), 'file')}"
    )
    if any(op.backends for op in specs.ops):
        report.findings += check_grad_coverage(specs, spec_covers)
        report.findings += check_cpu_coverage(specs, spec_covers, _formula_calls)
    folders = [path for path in paths if path.is_dir()]
    if _has_code(specs, folders):
        from opgen.check.sources import check_sources

        check_sources(specs, folders, report)
    if out or any(op.kind != "declared" or (op.infer_meta and op.infer_meta.require) for op in specs.ops):
        from opgen.emit import generate
        from opgen.emit.writer import compare

        files, errors = generate(specs)
        report.findings += errors
        if out and (specs.diagnostics or errors):
            report.notes.append(f"{out} was not compared, since the specs have errors")
        elif out:
            report.findings += compare(files, out, command)
    return report
