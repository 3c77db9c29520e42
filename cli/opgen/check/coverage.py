"""Rules on which dtypes and devices a kernel covers. They serve trees and specs alike."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from opgen.check.finding import finding, listed
from opgen.diagnostics import Diagnostic, Span
from opgen.spec.dtypes import DTYPES, FLOAT_DTYPES
from opgen.spec.model import KernelFunc, Op, SpecSet, Variant

STAND_IN_LAYOUTS = ("STRIDED", "ONEDNN")  # such a kernel only stands in for the plain one
_RETYPED = re.compile(r"OutputAt\((\d{1,6})\)\s*\.SetDataType")


class Cover(NamedTuple):
    """A kernel on one device in one build."""

    dtypes: dict[str, Span]  # each with the place that registers it
    span: Span
    retyped: frozenset[int] = frozenset()  # the outputs whose dtype is not the kernel's
    any_dtype: bool = False


Covers = Callable[[Op, KernelFunc], dict[tuple[str, str], Cover]]  # by (device, build)


def spec_covers(op: Op, func: KernelFunc) -> dict[tuple[str, str], Cover]:
    covers = {}
    for backend in op.backends:
        variants = [
            variant
            for variant in backend.variants or (Variant(backend.dtypes, backend.span),)
            if (variant.func or op.kernel_funcs[0].name) == func.name
            and variant.layout not in STAND_IN_LAYOUTS
        ]
        if variants:
            dtypes = {
                dtype: variant.span for variant in reversed(variants) for dtype in variant.dtypes or DTYPES
            }
            retyped = _RETYPED.findall("".join(variant.body for variant in variants))
            any_dtype = any(variant.dtypes is None for variant in variants)
            covers[backend.name, ""] = Cover(dtypes, backend.span, frozenset(map(int, retyped)), any_dtype)
    return covers


def _tags(op: Op, func: KernelFunc) -> dict[str, str]:
    assert op.kernel
    inputs = [arg.name for arg in op.inputs if op.kernel.param is None or arg.name in op.kernel.param]
    names = [*inputs, *(output.name for output in op.outputs)]
    tags = [*func.inputs, *func.outputs]
    return dict(zip(names, tags if len(tags) == len(names) else ["dense"] * len(names), strict=True))


def _grad_func(op: Op, func: KernelFunc, grad: Op) -> KernelFunc | None:
    """The grad kernel that takes the same kinds of tensor as the forward one."""
    tags = _tags(op, func)
    tags |= {f"{output.name}_grad": tags[output.name] for output in op.outputs}
    for candidate in grad.kernel_funcs:
        if all(tags.get(name, tag) == tag for name, tag in _tags(grad, candidate).items()):
            return candidate
    return None


def _keyed_alike(op: Op, grad: Op, cover: Cover) -> bool:
    """Whether the dtype that selects the forward kernel is the one that selects the grad kernel."""
    assert op.kernel and grad.kernel and grad.forward
    key = grad.kernel.data_type or (grad.inputs[-1].name if grad.inputs else "")
    if "::" in key or "(" in key:
        return False
    outputs = [(output.name, f"{output.name}_grad") for output in grad.forward.outputs]
    if any(key in names for index, names in enumerate(outputs) if index in cover.retyped):
        return False
    return not any(arg.type == "DataType" and arg.name == op.kernel.data_type for arg in op.attrs) or any(
        key in names for names in outputs
    )


def check_grad_coverage(specs: SpecSet, covers: Covers) -> Iterator[Diagnostic]:
    seen = set()
    for op in specs.ops:
        grad = specs.backward_of(op)
        for func in op.kernel_funcs if grad else ():
            assert grad
            grad_func = _grad_func(op, func, grad)
            if grad_func is None or not (grad_covers := covers(grad, grad_func)):
                continue
            for (device, build), cover in covers(op, func).items():
                if (key := (func.name, grad_func.name, device)) in seen or cover.any_dtype:
                    continue
                other = grad_covers.get((device, build))
                if all(device != theirs for theirs, _ in grad_covers):
                    seen.add(key)
                    message = f"`{func.name}` has a kernel on {device}, but `{grad_func.name}` has none"
                    remedy = f"add one, or accept that the gradient leaves {device}"
                    yield finding(
                        "grad-kernel-missing", cover.span, message, remedy, op.name, (grad.span, "the grad")
                    )
                if other is None or not _keyed_alike(op, grad, cover):
                    continue
                if missing := [d for d in FLOAT_DTYPES if d in cover.dtypes and d not in other.dtypes]:
                    seen.add(key)
                    where = device if build in ("", device, "cuda", "custom") else f"{device} ({build} build)"
                    yield finding(
                        "grad-dtype",
                        other.span,
                        f"`{grad_func.name}` lacks {listed(missing)} on {where}, which `{func.name}` has",
                        f"register `{grad_func.name}` for {listed(missing)} too",
                        grad.name,
                        (cover.dtypes[missing[0]], f"`{func.name}` is registered here"),
                    )


def _beyond(covers: dict[tuple[str, str], Cover], cpu: Cover) -> Iterator[tuple[str, Cover, list[str]]]:
    seen = {"cpu"}
    for (device, _), cover in covers.items():
        missing = [dtype for dtype in DTYPES if dtype in cover.dtypes and dtype not in cpu.dtypes]
        if missing and device not in seen and not cover.any_dtype:
            seen.add(device)
            yield device, cover, missing


def _on_cpu(covers: dict[tuple[str, str], Cover]) -> Cover | None:
    return next((cover for (device, _), cover in covers.items() if device == "cpu"), None)


def check_cpu_coverage(
    specs: SpecSet, covers: Covers, calls: Callable[[Op], Iterable[str]]
) -> Iterator[Diagnostic]:
    """`calls` gives the names that an op's formula or composite rule calls."""
    random = {op.name: op for op in reversed(specs.ops) if any(arg.name == "seed" for arg in op.attrs)}
    seen = set()
    for op in specs.ops:
        for func in op.kernel_funcs:
            if func.name in seen:
                continue
            seen.add(func.name)
            own = covers(op, func)
            for device, cover, missing in _beyond(own, cpu) if (cpu := _on_cpu(own)) else ():
                assert cpu
                message = f"`{func.name}` has {listed(missing)} on {device} but not on cpu"
                remedy = "add it on cpu too: fallbacks and reference tests run there"
                yield finding(
                    "dtype-not-on-cpu", cover.span, message, remedy, op.name, (cpu.span, "the cpu kernel")
                )
            for source in (
                random[name] for name in sorted(set(calls(op))) if name in random and name != op.name
            ):
                if source.kernel_funcs and (cpu := _on_cpu(covers(source, source.kernel_funcs[0]))):
                    yield from _check_draws(op, own, source, cpu)


def _check_draws(op: Op, own: dict[tuple[str, str], Cover], source: Op, cpu: Cover) -> Iterator[Diagnostic]:
    for device, cover, missing in _beyond(own, cpu):
        if floats := [dtype for dtype in missing if dtype in FLOAT_DTYPES]:
            message = (
                f"`{op.name}` has {listed(floats)} on {device} and draws from `{source.name}`, "
                "which lacks it on cpu"
            )
            remedy = f"add it to `{source.name}` on cpu, so that the decomposed op can be tested there"
            yield finding(
                "dtype-not-on-cpu", cover.span, message, remedy, op.name, (cpu.span, "the cpu kernel")
            )
