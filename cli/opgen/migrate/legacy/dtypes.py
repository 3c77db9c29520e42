"""Element types: those that are registered, and the one that selects a kernel."""

from typing import NamedTuple

from opgen.cxx.classes import Class, resolve_alias
from opgen.cxx.edits import Tokens, calls, code, find, name_at, replace, text_at, texts
from opgen.cxx.tokens import CxxError, spell, string_value
from opgen.migrate.legacy.context import fold_gradient_names
from opgen.migrate.legacy.model import Entry, Slot
from opgen.migrate.legacy.registry import Registration
from opgen.migrate.legacy.spellings import LEGACY_DTYPES
from opgen.spec.dtypes import DTYPES

_NAMES = {dtype.cpp.rpartition("dtype::")[2]: name for name, dtype in DTYPES.items()} | {
    "int32_t": "int32",
    "complex64": "complex64",
    "complex128": "complex128",
    "size_t": "uint64",
}
_BY_NUMBER = dict(LEGACY_DTYPES.values())


def dtype_named(tokens: Tokens) -> str | None:
    """The spec's name for a C++ element type."""
    name = name_at(tokens)
    return (
        _NAMES.get(name.name + "".join(f"<{spell(t)}>" for t in name.types))
        if name.end == len(tokens)
        else None
    )


def _dtypes_in(tokens: Tokens) -> list[tuple[int, int, str]]:
    """Each element type among template arguments: its start, its end and its name."""
    found = []
    index = 0
    while index < len(tokens):
        end = name_at(tokens, index).end
        if text_at(tokens, index - 1) in ("<", ",") and (dtype := dtype_named(tokens[index:end])):
            found.append((index, end, dtype))
            index = end
        index += 1
    return found


class KernelClass(NamedTuple):
    """A kernel class written in terms of `T`, and the dtypes that it is registered for."""

    cls: Class
    method: str
    dtypes: list[str]


def kernel_classes(kernels: list[tuple[Registration, Tokens]]) -> list[KernelClass]:
    """Another argument that equals the dtype may follow it or not. The reading with fewer classes wins."""
    return min((_kernel_classes(kernels, everywhere) for everywhere in (False, True)), key=len)


def _kernel_classes(kernels: list[tuple[Registration, Tokens]], everywhere: bool) -> list[KernelClass]:
    groups: dict[str, KernelClass] = {}
    for registration, written in kernels:
        tokens = resolve_alias(written, registration.scope, registration.call.namespace)
        name = name_at(tokens)
        is_functor = name.name == "OpKernelFunctor"
        cls = registration.find_class(name.types[1] if is_functor else tokens)
        base = cls.outside_bases.get("OpKernel") if cls else None
        element = name.types[0] if is_functor else base.types[0] if base and base.types else tokens
        element = resolve_alias(element, registration.scope, registration.call.namespace)
        dtype = dtype_named(element) or next((dtype for _, _, dtype in _dtypes_in(element)), None)
        if cls is None or dtype is None:
            raise CxxError(written[0].span, f"the kernel class `{name.name}` is not in the sources")
        general = list(name.types[1] if is_functor else tokens)
        for start, end, found in reversed(_dtypes_in(general)):
            if found == dtype and (
                everywhere or start == _first(general, dtype) or general[start - 1].text == "<"
            ):
                replace(general, start, end, code("T", general[start]))
        method = "operator()" if is_functor else "Compute"
        group = groups.setdefault(
            spell(general), KernelClass(registration.find_class(general) or cls, method, [])
        )
        if all(dtype not in other.dtypes for other in groups.values()):
            group.dtypes.append(dtype)
    return list(groups.values())


def _first(tokens: Tokens, dtype: str) -> int:
    return next(start for start, _, found in _dtypes_in(tokens) if found == dtype)


class Selector(NamedTuple):
    """What picks the kernel's dtype: an attribute if it is set, or else an input, or else a constant."""

    attribute: Slot | None = None
    tensor: Slot | None = None
    constant: str | None = None

    @property
    def spec(self) -> str:
        names = [slot.name for slot in (self.attribute, self.tensor) if slot]
        return " > ".join(names) or f"DataType::{(self.constant or 'float32').upper()}"

    @property
    def cpp(self) -> str:
        """The dtype within an InferMeta."""
        fallback = dtype_of(self.tensor) if self.tensor else self.spec
        if self.attribute is None:
            return fallback
        mark = self.attribute.mark()
        return f"{mark} == DataType::UNDEFINED ? {fallback} : {mark}" if self.tensor else mark


def dtype_of(tensor: Slot) -> str:
    return f"{tensor.mark()}[0]->dtype()" if tensor.is_list else f"{tensor.mark()}.dtype()"


def find_selector(entry: Entry, operator: Class | None) -> Selector:
    """Reads GetExpectedKernelType. Without one, all inputs had to agree, so the first decides."""
    method = next((m for _, m in operator.lookup("GetExpectedKernelType")), None) if operator else None
    tokens = method.block if method else []
    fold_gradient_names(tokens)

    def named(role: str, words: Tokens) -> list[Slot]:
        names = (string_value(token) for token in words if token.is_string)
        return [
            slot for name in names for (kind, key), slot in entry.bound.items() if (kind, key) == (role, name)
        ]

    indicating = calls(tokens, ("IndicateVarDataType", "IndicateOrPromoteVarDataTypes", "GetDataTypeOfVar"))
    tensors = [
        slot for call in reversed(list(indicating)) for slot in named("input", tokens[call.start : call.end])
    ]
    attributes = [
        slot for slot in named("attr", tokens) if slot.type in ("int", "DataType") and not slot.definition
    ]
    is_cast = any(text_at(tokens, index - 2) == "VarType" for index in find(tokens, "Type".__eq__))
    attribute = attributes[0] if attributes and is_cast else None
    constants = [LEGACY_DTYPES[text][1] for text in texts(tokens) if text in LEGACY_DTYPES]
    if not tensors and ("type" in texts(tokens) or "dtype" in texts(tokens) or not (attribute or constants)):
        tensors = named("input", tokens)
    if not tensors and (not (attribute or constants) or "GetExpectedKernelType" in texts(tokens)):
        tensors = entry.having("input")
    tensor = next((slot for slot in tensors if not slot.optional), None)
    return Selector(attribute, tensor, constants[0] if constants else None)


def give_dtype_type(attribute: Slot) -> None:
    """An attribute that selects the kernel was a number, and must be a DataType."""
    if attribute.type == "int":
        attribute.type = "DataType"
        if attribute.default is not None:
            attribute.default = _BY_NUMBER.get(attribute.default, "undefined")
