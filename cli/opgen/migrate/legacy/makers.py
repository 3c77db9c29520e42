"""An op's interface, from running its maker."""

import inspect
import re
from typing import Any

from opgen.cxx.classes import Class
from opgen.cxx.edits import name_at
from opgen.cxx.interpreter import Host, Interpreter, Invocation, Unknown
from opgen.cxx.library import convert
from opgen.cxx.tokens import spell
from opgen.migrate.legacy.model import ATTRIBUTE_TYPES, Entry, Slot
from opgen.migrate.legacy.spellings import LEGACY_DTYPES
from opgen.migrate.names import Renames, snake_case, unused_name
from opgen.migrate.report import Problem

MAKER_BASE = "OpProtoAndCheckerMaker"
CONSTANTS: dict[str, Any] = {f"VarType::{name}": number for name, (number, _) in LEGACY_DTYPES.items()} | {
    "FLAGS_use_mkldnn": False,
    "DDim::kMaxRank": 9,
    "framework::kAllKernelsMustComputeRuntimeShape": "@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@",
}

_SPEC_TYPES = {cpp: name for name, cpp in ATTRIBUTE_TYPES.items()}
_PYTHON_TYPES = {"bool": bool, "int": int, "int64_t": int, "float": float, "double": float, "str": str}
_FLAGS = {"AsDispensable": "optional", "AsIntermediate": "intermediate", "AsExtra": "extra"}
_CHECKS = ("InEnum", "GreaterThan", "EqualGreaterThan", "LargerThan", "AddCustomChecker")


def attribute_type(cpp: str) -> str | None:
    """The spec's spelling of a C++ attribute type."""
    plain = re.sub(r"\s|\bstd::", "", cpp).replace("int32_t", "int")
    return _SPEC_TYPES.get(re.sub(r"\b(string|vector)\b", r"std::\1", plain))


def is_value_of(value: Any, kind: str) -> bool:
    if kind.endswith("[]"):
        return isinstance(value, list) and all(is_value_of(item, kind[:-2]) for item in value)
    return isinstance(value, _PYTHON_TYPES[kind])


class _SlotBuilder(Host):
    def __init__(self, slot: Slot, entry: Entry, declared: Invocation) -> None:
        self._slot, self._entry, self._declared = slot, entry, declared

    def invoke(self, call: Invocation) -> Any:
        slot = self._slot
        if call.name in _FLAGS:
            setattr(slot, _FLAGS[call.name], True)
        elif call.name == "AsDuplicable":
            slot.type = "Tensor[]"
        elif call.name in _CHECKS:
            slot.checks.append(call)
        elif call.name == "SetDefault" and slot.type in ATTRIBUTE_TYPES:
            value = convert(name_at(self._declared.types[0]), call.arguments[0])
            if is_value_of(value, slot.type):
                slot.default = value
            elif not slot.extra:
                reason = f"the default of `{slot.legacy_name}`, `{spell(call.written[0])}`, is not a constant"
                self._entry.problems.append(Problem(call.at.span, reason))
        elif call.name not in ("SetDefault", "Reuse", "AsQuant", "SupportTensor"):
            return NotImplemented
        return self


class _Maker(Host):
    def __init__(self, entry: Entry) -> None:
        self._entry = entry

    def invoke(self, call: Invocation) -> Any:
        entry = self._entry
        if call.name == "GetDefaultConvWorkspaceSizeLimitMB":
            return 512  # the default of the flag that it reads
        if call.name not in ("AddComment", "AddInput", "AddOutput", "AddAttr"):
            return NotImplemented
        name, doc = ([text if isinstance(text, str) else "" for text in call.arguments] + ["", ""])[:2]
        if call.name == "AddComment":
            entry.doc = inspect.cleandoc(name)
            return None
        slot = Slot("input" if call.name == "AddInput" else "output", name, "Tensor", call.at, doc=doc)
        reason = ""
        if call.name == "AddAttr":
            cpp = spell(call.types[0]) if call.types else ""
            slot.role, slot.type = "attr", attribute_type(cpp) or ""
            reason = "" if slot.type else f"attribute `{name}` has type `{cpp}`, which a kernel cannot take"
        if not name or call.conditional:
            reason = f"the argument that this `{call.name}` adds is not known until it runs"
        if reason:
            entry.problems.append(Problem(call.at.span, reason))
        elif (slot.role, name) not in entry.bound:
            entry.slots.append(slot)
            entry.bound[slot.role, name] = slot
        return _SlotBuilder(slot, entry, call)


def run_maker(maker: Class, entry: Entry) -> None:
    """Fills in the entry's slots and its doc."""
    method = next((method for _, method in maker.lookup("Make")), None)
    if method is None:
        entry.problems.append(
            Problem(maker.declaration.at.span, f"`{maker.name}::Make` is not in the sources")
        )
        return
    interpreter = Interpreter(maker.scope, _Maker(entry), CONSTANTS)
    interpreter.run_method(maker, method)
    entry.problems += [
        Problem(at.span, f"cannot tell what `{at.text}` does here") for at in interpreter.skipped
    ]


def name_slots(entry: Entry, renames: Renames | None) -> None:
    """Gives each slot a name of its own. Where two collide, the attribute keeps the plain one."""
    given = renames.arguments if renames else {}
    taken: set[str] = set()
    order = {"attr": 0, "input": 1, "output": 2}
    for slot in sorted(entry.slots, key=lambda s: ((s.role, s.legacy_name) not in given, order[s.role])):
        wanted = given.get((slot.role, slot.legacy_name)) or snake_case(slot.legacy_name)
        slot.name = unused_name(
            wanted, taken, {"attr": "attr", "input": "tensor", "output": "out"}[slot.role]
        )
        taken.add(slot.name)


def is_known(value: Any) -> bool:
    return (
        all(map(is_known, value))
        if isinstance(value, list)
        else not isinstance(value, Unknown | Host | Class)
    )
