"""The XPU op lists. A kernel runs on an XPU only if it is both registered and listed for the dtype."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from opgen.check.finding import finding, listed
from opgen.check.registry import Registry
from opgen.cxx.registrations import Registration
from opgen.cxx.tokens import SourceText, tokenize
from opgen.diagnostics import Diagnostic, Span
from opgen.spec.dtypes import DTYPES

_FLUID_DTYPES = {"FP16": "float16", "BF16": "bfloat16", "FP32": "float32", "FP64": "float64"}


class Listed(NamedTuple):
    name: str  # fluid's
    dtypes: list[str]
    span: Span
    table: int  # which map of its file


def read_list(source: SourceText) -> list[Listed]:
    tokens = [token for token in tokenize(source) if not token.is_directive]
    entries: list[Listed] = []
    table = 0
    for before, token, *after in zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False):
        if token.text == "XPUOpMap":
            table += 1
        elif (
            token.is_string and before.text == "{" and [word.text for word in after] == [",", "XPUKernelSet"]
        ):
            entries.append(Listed(token.text[1:-1], [], token.span, table))
        elif before.text == "::" and entries and re.fullmatch(r"[A-Z0-9_]+", token.text):
            dtype = _FLUID_DTYPES.get(token.text, token.text.lower())
            if dtype in DTYPES:
                entries[-1].dtypes.append(dtype)
    return entries


def _on_xpu(registry: Registry, name: str) -> list[Registration]:
    return registry.by_build(name).get(("xpu", "xpu"), [])


def check_xpu_lists(
    entries: list[Listed], registry: Registry, aliases: set[tuple[str, str]], fluid_kernels: set[str]
) -> Iterator[Diagnostic]:
    """`aliases` holds (phi name, fluid name)."""
    kernels: dict[str, set[str]] = defaultdict(set)  # by fluid name
    for new, old in aliases:
        new = new.removesuffix("_")
        kernels[old].add(new)
        kernels[f"{old}_grad"].add(f"{new}_grad")
    via_op: dict[str, set[str]] = defaultdict(set)  # an op's kernel need not share its name
    for name, users in registry.users.items():
        for op, func in users:
            if "sparse" not in "".join(func.inputs + func.outputs):
                via_op[op.name.removesuffix("_")].add(name)

    first: dict[tuple[str, int, str], Listed] = {}
    allowed: dict[str, list[Listed]] = defaultdict(list)  # by kernel name
    for entry in entries:
        where = PurePath(entry.span.file).name
        earlier = first.setdefault((entry.span.file, entry.table, entry.name), entry)
        if earlier is not entry:
            lost = [dtype for dtype in entry.dtypes if dtype not in earlier.dtypes]
            message = f"{where} lists `{entry.name}` twice" + (
                f", and {listed(lost)} is lost" if lost else ""
            )
            remedy = "join the two entries: only the first counts"
            yield finding(
                "xpu-list-duplicate", entry.span, message, remedy, entry.name, (earlier.span, "first here")
            )
            continue
        names = {entry.name, *kernels.get(entry.name, ())}
        names |= {kernel for name in names for kernel in via_op.get(name, ())}
        for name in names:
            allowed[name].append(entry)
        found = [each for name in sorted(names) for each in _on_xpu(registry, name)]
        if entry.name in fluid_kernels or any(
            registry.by_build(name).get(("xpu", "xpu_kp")) for name in names if not found
        ):
            continue
        if not found:
            message = f"{where} lists `{entry.name}`, which has no XPU kernel"
            yield finding(
                "xpu-list-unregistered",
                entry.span,
                message,
                "correct the name, or remove the entry",
                entry.name,
            )
        elif missing := [d for d in entry.dtypes if all(d not in (each.dtypes or DTYPES) for each in found)]:
            message = f"{where} lists {listed(missing)} for `{entry.name}`, but its XPU kernel lacks it"
            remedy = "register the dtype, or take it off the list"
            yield finding(
                "xpu-list-dtype", entry.span, message, remedy, entry.name, (found[0].span, "registered here")
            )
    for name in registry.named if entries else ():
        for each in _on_xpu(registry, name):
            # Nothing looks up a kernel that no entry names, such as most `_raw` ones, by that name.
            reached = name in registry.users or each.macro == "PD_REGISTER_STRUCT_KERNEL"
            if each.backend == "XPU" and (reached or name in allowed):
                yield from _check_listed(each, allowed.get(name, []))


def _check_listed(registration: Registration, entries: list[Listed]) -> Iterator[Diagnostic]:
    name, span = registration.name, registration.span
    if not entries:
        message = f"the XPU kernel `{name}` is in no op list"
        yield finding("xpu-unlisted", span, message, "list it in backends/xpu/, under its fluid name", name)
    elif missing := [d for d in registration.dtypes or () if all(d not in entry.dtypes for entry in entries)]:
        message = f"the XPU kernel `{name}` has {listed(missing)}, which no op list allows"
        remedy = "list the dtype for the chips that support it, or unregister it"
        yield finding("xpu-unlisted-dtype", span, message, remedy, name, (entries[-1].span, "listed here"))
