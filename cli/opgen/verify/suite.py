"""Builds some ops, tests each, and words the failures."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opgen.build.builder import Build, Built, build
from opgen.build.jobs import Progress
from opgen.build.recipes import Options
from opgen.diagnostics import Diagnostic, SpecError
from opgen.graph.analyse import Entry, analyse
from opgen.verify.runners import ArrayRunner, GpuRunner
from opgen.verify.tester import Mismatch, Outcome, Tester

_SHOWN_ELEMENTS = 64


class Verdict(NamedTuple):
    name: str
    outcome: Outcome | None  # None for an op that was not tested
    problems: list[Diagnostic]
    note: str = ""


def prepare(
    paths: Sequence[Path], options: Options, names: Iterable[str] | None, progress: Progress | None = None
) -> Build:
    if options.device == "gpu":
        from opgen.build.cuda import require_device

        require_device(options.target)
    return build(paths, options, names, rules=True, progress=progress)


def tester_for(entry: Entry, result: Build, built: Built, options: Options) -> Tester:
    if options.target == "dlpack":
        return Tester(
            entry, (GpuRunner if options.device == "gpu" else ArrayRunner)(result, built, options.device)
        )
    from opgen.verify.paddle_runner import PaddleRunner

    runner = PaddleRunner(result, built, options.device)
    return Tester(entry, runner, runner)


def verdicts(result: Build, options: Options, seed: int = 0, dtypes: Sequence[str] = ()) -> Iterator[Verdict]:
    for name, reason in result.skipped.items():
        yield Verdict(name, None, [], reason)
    for failure in result.failures:
        yield Verdict(failure.op or "", None, [failure])
    for built in result.ops:
        library = analyse(result.specs, [built.name])
        if library.diagnostics:
            raise SpecError(library.diagnostics)
        (entry,) = library.entries
        own = [
            d
            for b in entry.op.backends
            if b.name == options.device
            for d in b.dtypes
            if not dtypes or d in dtypes
        ]
        if entry.formula is None or not own:
            yield Verdict(
                built.name,
                None,
                [],
                "it has no such kernel"
                if entry.formula
                else "it builds, but has no `compute` to compare with",
            )
            continue
        outcome = tester_for(entry, result, built, options).run(own, seed)
        yield Verdict(
            built.name, outcome, [describe(entry, failure, options) for failure in outcome.failures]
        )


def _literal(value: Any, target: str) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_literal(item, target) for item in value)}]"
    if not isinstance(value, np.ndarray):
        return repr(value)
    dtype = "ml_dtypes.bfloat16" if str(value.dtype) == "bfloat16" else repr(str(value.dtype))
    if value.size > _SHOWN_ELEMENTS or value.size == 0:
        text = f"np.random.rand(*{list(value.shape)}).astype({dtype})"
    else:
        exact = value if value.dtype.kind in "biu" else value.astype(np.float64)
        text = f"np.array({exact.tolist()}, {dtype})"
    if target != "paddle":
        return text
    text = text.replace("ml_dtypes.bfloat16", "'float32'")
    return f"paddle.to_tensor({text}).astype({str(value.dtype)!r})"


def describe(entry: Entry, failure: Mismatch, options: Options) -> Diagnostic:
    op = entry.op
    arrays = [
        x
        for value in failure.arguments.values()
        for x in (value if isinstance(value, list) else [value])
        if isinstance(x, np.ndarray)
    ]
    lines = [f"    {_literal(value, options.target)},  # {name}" for name, value in failure.arguments.items()]
    call = "\n".join([f"ops[{op.name!r}](", *lines, ")"])
    modules = ["opgen", *["ml_dtypes"] * ("ml_dtypes" in call), *["paddle"] * (options.target == "paddle")]
    setup = [f"import {', '.join(modules)}, numpy as np", "from numpy import inf, nan"]
    setup.append(f"ops = opgen.load({op.span.file!r}, {options.target!r}, {options.device!r})")
    notes = ["# The failing case had other values in its larger tensors."] * any(
        x.size > _SHOWN_ELEMENTS for x in arrays
    )
    notes += ["# Some of its tensors were strided views."] * any(not x.flags.c_contiguous for x in arrays)
    by_hand = any(
        backend.source
        for link in entry.chain()
        for backend in link.op.backends
        if backend.name == options.device
    )
    if failure.part == "cases":
        help = (
            "state the inputs' shapes as equalities under `infer_meta.require`, so that cases can follow them"
        )
    elif failure.part.endswith("formula"):
        help = "if a backward entry has its own `compute`, correct that; `opgen show` prints the gradient"
    else:
        help = (
            "the `source` and the `compute` disagree; correct one"
            if by_hand
            else "this is a fault of opgen's; please report it with the spec"
        )
    span = op.compute.span if op.compute else op.span
    detail = "\n".join([*setup, *notes, call]) if failure.arguments else ""
    return Diagnostic(
        "test-failed", span, f"{op.name}, {failure.part}: {failure.problem}", help, op.name, detail=detail
    )
