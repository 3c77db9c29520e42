"""An op's interface, and the marks that stand for its arguments while code is rewritten."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from opgen.cxx.edits import Tokens
from opgen.cxx.interpreter import Invocation
from opgen.cxx.tokens import Token
from opgen.migrate.report import Problem

Role = Literal["input", "output", "attr"]

# How code uses an argument: the thing itself, its address, whether it was given,
# the names of its variables, a dtype's legacy number, and the parameter passed on as it is.
Form = Literal["value", "pointer", "given", "names", "number", "parameter"]

CONTEXT = "__opgen_context"  # the ExecutionContext or InferShapeContext
CONTEXT_PARAMETER = "__opgen_parameter"  # its declaration
DEVICE = "__opgen_device"
CONFIG = "__opgen_config"
TRUE, FALSE = "__opgen_true", "__opgen_false"  # known to be so in phi, unlike the source's own constants
ABSENT = {"input": "__opgen_no_input", "output": "__opgen_no_output"}  # a tensor that this op does not have
DENSE, NOT_DENSE = "__opgen_dense", "__opgen_not_dense"  # kinds of variable
NAMESPACE = "__opgen_namespace"  # of the helpers
REFUSED = "__opgen_refused"  # followed by the reason, in brackets
_ARGUMENT = "__opgen_argument_"

# They choose between the libraries of the old executor, so each is read as its default.
LIBRARY_SWITCHES = frozenset({"use_mkldnn", "use_cudnn", "mkldnn_data_type"})

ATTRIBUTE_TYPES = {
    "bool": "bool",
    "int": "int",
    "int64_t": "int64_t",
    "float": "float",
    "double": "double",
    "str": "std::string",
}
ATTRIBUTE_TYPES |= {f"{name}[]": f"std::vector<{cpp}>" for name, cpp in ATTRIBUTE_TYPES.items()}


@dataclass(eq=False)
class Slot:
    """An input, output or attribute."""

    role: Role
    legacy_name: str
    type: str  # as a spec spells it
    at: Token
    name: str = ""
    doc: str = ""
    default: Any = None
    optional: bool = False
    intermediate: bool = False
    extra: bool = False  # a switch of one backend or pass, kept only if converted code reads it
    size: str | None = None  # the length of a list output
    gradient_of: "Slot | None" = None
    checks: list[Invocation] = field(default_factory=list)
    definition: Tokens = field(default_factory=list)  # statements, for a value that the grad maker computes

    @property
    def is_list(self) -> bool:
        return self.type.endswith("[]")

    @property
    def may_be_null(self) -> bool:
        return self.optional or (self.role == "output" and self.gradient_of is not None and not self.is_list)

    def mark(self, form: Form = "value") -> str:
        if form == "given" and not self.may_be_null:
            return TRUE
        return f"{_ARGUMENT}{form}_{self.name}"


def unmarked(text: str) -> str:
    """Code that is quoted in a message, with plain words for its marks."""
    return re.sub(rf"{_ARGUMENT}[a-z]+_|__opgen_", "", text)


def is_argument_mark(text: str) -> bool:
    return text.startswith(_ARGUMENT)


@dataclass
class Entry:
    """An op or its gradient. `bound` says what the legacy code's names mean here."""

    name: str
    legacy_name: str  # of the op whose InferShape and kernels serve it
    at: Token
    slots: list[Slot] = field(default_factory=list)
    bound: dict[tuple[Role, str], Slot] = field(default_factory=dict)
    doc: str = ""
    problems: list[Problem] = field(default_factory=list)
    is_backward: bool = False

    def having(self, role: Role) -> list[Slot]:
        return [slot for slot in self.slots if slot.role == role]

    @property
    def signature(self) -> list[Slot]:
        return self.having("input") + self.having("attr") + self.having("output")

    @property
    def computed(self) -> list[Slot]:
        return [slot for slot in self.bound.values() if slot.definition]

    def marked(self, text: str) -> tuple[Slot, str] | None:
        """The slot and the form that a mark stands for."""
        if not is_argument_mark(text):
            return None
        form, _, name = text.removeprefix(_ARGUMENT).partition("_")
        return next(((slot, form) for slot in self.slots + self.computed if slot.name == name), None)
