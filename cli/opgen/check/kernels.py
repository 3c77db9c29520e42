"""Rules on a tree's or a plugin's kernel registrations."""

import re
from collections.abc import Callable, Iterator
from itertools import combinations

from opgen.check.coverage import STAND_IN_LAYOUTS, Cover
from opgen.check.finding import counted, finding
from opgen.check.parameters import compare_kernel
from opgen.check.registry import Registry
from opgen.cxx.builds import device_builds
from opgen.cxx.codebase import Codebase
from opgen.cxx.registrations import Registration
from opgen.cxx.signatures import Function, kernel_parameters
from opgen.diagnostics import Diagnostic, Span, nearest
from opgen.spec.dtypes import DTYPES
from opgen.spec.model import Op


def registered_covers(registry: Registry, name: str) -> dict[tuple[str, str], Cover]:
    return {
        pair: Cover(
            {dtype: each.span for each in reversed(found) for dtype in each.dtypes or DTYPES},
            found[0].span,
            frozenset(
                setting.position
                for each in found
                for setting in each.settings
                if (setting.side, setting.what) == ("Output", "DataType") and not setting.conditional
            ),
            any(each.dtypes is None for each in found),
        )
        for pair, found in registry.by_build(name).items()
        if pair[1] != "xpu_kp"  # a KP kernel runs only where a list of its own allows
    }


def _types(function: Function | None) -> list[str]:
    return [parameter.type for parameter in (function.parameters or ())[1:]] if function else []


def check_signatures(
    code: Codebase, registry: Registry, by_hand: Callable[[Op], bool]
) -> Iterator[Diagnostic]:
    """Each function that is registered, against each entry that names its kernel."""
    seen = set()
    for registration in code.registrations:
        function = code.function_of(registration)
        if function is None or (key := (registration.name, function.span)) in seen:
            continue
        seen.add(key)
        here = (registration.span, f"registered for {registration.backend} here")
        users = [(op, func) for op, func in registry.users.get(registration.name, ()) if not by_hand(op)]
        if code.parent:
            own = [each for each in registry.named[registration.name] if each.span.file in code.parent.files]
            models = list(filter(None, map(code.parent.function_of, own)))
            if models and not users:  # the tree's own function sets the signature
                stand_in = Op(registration.name, models[0].span, (), ())
                yield from compare_kernel(
                    stand_in, stand_in.name, (models[0].parameters or ())[1:], function, here
                )
            elif _types(function) in map(
                _types, models
            ):  # where the tree's entry is wrong, the plugin is not
                users = [
                    pair for pair in users if _types(function) == [p.type for p in kernel_parameters(*pair)]
                ]
        for op, func in users:
            yield from compare_kernel(op, func.name, kernel_parameters(op, func), function, here)


def check_indices(code: Codebase) -> Iterator[Diagnostic]:
    for registration in code.registrations:
        function = code.function_of(registration)
        if function is None or not registration.settings:
            continue
        tensors = [p for p in function.parameters or () if "Tensor" in p.type or "SelectedRows" in p.type]
        outputs = sum(parameter.is_output for parameter in tensors)
        for setting in registration.settings:
            count = outputs if setting.side == "Output" else len(tensors) - outputs
            if setting.position >= count:
                yield finding(
                    "registration-index",
                    setting.span,
                    f"`{registration.name}` sets `{setting.side}At({setting.position})`, "
                    f"but has {counted(count, setting.side.lower())}",
                    "count from 0, tensors only, inputs and outputs apart",
                    registration.name,
                    (function.span, f"`{function.name}` is declared here"),
                )


def _fixed_dtypes(registration: Registration) -> dict[int, tuple[str, Span]]:
    found = {}
    for setting in registration.settings:
        dtype = setting.value.rpartition("DataType::")[2].lower()
        if (
            (setting.side, setting.what) == ("Output", "DataType")
            and not setting.conditional
            and dtype in DTYPES
        ):
            found[setting.position] = dtype, setting.span
    return found


def _differs_on_purpose(function: Function | None, position: int) -> bool:
    """The function gives that output the kernel's own dtype, or is a stub that only throws."""
    if function is None:
        return False
    outputs = [parameter.name for parameter in function.parameters or () if parameter.is_output]
    allocated = re.findall(r"Alloc<T>\(\s*(\w+)", function.body)
    is_stub = function.body.lstrip("{ \n").startswith("PADDLE_THROW")
    return is_stub or (position < len(outputs) and outputs[position] in allocated)


def check_output_dtypes(code: Codebase, registry: Registry) -> Iterator[Diagnostic]:
    for registration in code.registrations:
        if registration.layout in STAND_IN_LAYOUTS or not device_builds(registration):
            continue
        stated = {s.position for s in registration.settings if (s.side, s.what) == ("Output", "DataType")}
        namesakes = registry.named[registration.name]
        # An output that some registration sets for certain dtypes only has no fixed dtype.
        stated |= {
            s.position for each in namesakes for s in each.settings if s.conditional and s.side == "Output"
        }
        for other in namesakes:
            missing = {
                position: (dtype, span)
                for position, (dtype, span) in _fixed_dtypes(other).items()
                if other.backend != registration.backend
                and position not in stated
                and registration.dtypes != (dtype,)
                and not _differs_on_purpose(code.function_of(registration), position)
            }
            if missing:
                fixed = ", ".join(f"output {position} to {dtype}" for position, (dtype, _) in missing.items())
                position, (dtype, span) = next(iter(missing.items()))
                yield finding(
                    "output-dtype",
                    registration.span,
                    f"`{other.name}` sets {fixed} on {other.backend}, but not on {registration.backend}",
                    f"add `kernel->OutputAt({position}).SetDataType(phi::{DTYPES[dtype].enum});`",
                    registration.name,
                    (span, "set here"),
                )
                break


def check_duplicates(code: Codebase) -> Iterator[Diagnostic]:
    groups: dict[tuple[str, str, str], list[Registration]] = {}
    for each in code.registrations:
        groups.setdefault((each.name, each.backend, each.layout), []).append(each)
    for group in groups.values():
        for first, second in combinations(group[:64], 2):
            exclusive = any((test, not holds) in second.conditions for test, holds in first.conditions)
            if (
                first.span == second.span
                or exclusive
                or not set(device_builds(first)) & set(device_builds(second))
            ):
                continue
            if set(first.dtypes or DTYPES) & set(second.dtypes or DTYPES):
                message = f"`{second.name}` is registered twice for {second.backend}"
                remedy = "remove one: which of them wins depends on the link order"
                yield finding(
                    "duplicate-registration",
                    second.span,
                    message,
                    remedy,
                    second.name,
                    (first.span, "also here"),
                )


def check_unregistered(registry: Registry, also_known: set[str]) -> Iterator[Diagnostic]:
    for name, users in registry.users.items():
        if name not in registry.named and name not in also_known:
            for op, func in users:
                yield _unregistered(op, name, func.span, registry)


def _unregistered(op: Op, name: str, span: Span, registry: Registry) -> Diagnostic:
    close = nearest(name, [other for other in registry.named if other not in registry.users])
    remedy = "register it, or remove it from `kernel.func`" + (f"; did you mean `{close}`?" if close else "")
    message = f"`{op.name}` names the kernel `{name}`, which is not registered"
    return finding("kernel-unregistered", span, message, remedy, op.name)


def check_unused(registry: Registry) -> Iterator[Diagnostic]:
    for name, found in registry.named.items():
        if name not in registry.users and found[0].macro != "PD_REGISTER_STRUCT_KERNEL":
            message = f"no entry names the kernel `{name}`"
            yield finding("kernel-unused", found[0].span, message, "name it in an entry, or remove it", name)
