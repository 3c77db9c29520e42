"""Element types: those registered, the one that selects a kernel, and those of the outputs."""

from typing import NamedTuple

from opgen.cxx.classes import Class, resolve_alias
from opgen.cxx.edits import Tokens, calls, code, find, name_at, operand_start, replace, text_at, texts
from opgen.cxx.tokens import CxxError, Token, spell, string_value
from opgen.migrate.legacy.closure import Body
from opgen.migrate.legacy.context import fold_gradient_names
from opgen.migrate.legacy.model import Entry, Slot
from opgen.migrate.legacy.piece import Piece
from opgen.migrate.legacy.registry import Registration
from opgen.migrate.legacy.spellings import LEGACY_DTYPES
from opgen.spec.dtypes import DTYPES

MAX_CALL_DEPTH = 4  # through which an output is followed to its allocation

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


def output_dtype(output: Slot, selector: Selector, kernel: Body | None, entry: Entry) -> str:
    """The dtype that the kernel gives an output, as C++ for the InferMeta."""
    source = output.gradient_of
    like = next((s for s in entry.having("input") if source and s.name == source.name), None)
    if like and not like.is_list:
        return dtype_of(like)
    marks = {output.mark(), output.mark("pointer")}
    types = (
        {spell(t): t for piece in kernel.pieces for t in _allocations(kernel, piece, marks, 0)}
        if kernel
        else {}
    )
    fixed = {dtype_named(tokens) for tokens in types.values()}
    if len(fixed) == 1 and (dtype := fixed.pop()):
        return DTYPES[dtype].enum
    if types and all("Real" in text for text in types):
        return f"phi::dtype::ToReal({selector.cpp})"
    attribute = _dtype_attribute(kernel) if kernel and set(types) != {"T"} else None
    if attribute is None or attribute is selector.attribute:
        return selector.cpp
    mark = attribute.mark()
    if attribute.type == "DataType":
        return Selector(attribute, selector.tensor).cpp
    return f"{mark} < 0 ? ({selector.cpp}) : phi::TransToPhiDataType({mark})"


def _allocations(kernel: Body, piece: Piece, names: set[str], depth: int) -> list[Tokens]:
    """The element types with which a tensor is allocated, here or in the functions that it is passed to."""
    tokens, found = piece.tokens, []
    if names.isdisjoint(texts(tokens)):
        return []
    helpers = {p.name: p for helper in kernel.helpers for p in helper.pieces if p.parameters}
    for call in calls(tokens, ("Alloc", "HostAlloc", "mutable_data", *helpers)):
        is_ours = [not names.isdisjoint(texts(argument[:2])) for argument in call.arguments]
        if call.name.text not in helpers:
            subject = texts(call.receiver[:1]) if call.name.text == "mutable_data" else []
            found += call.types[:1] if any(is_ours[:1]) or names.intersection(subject) else []
        elif depth < MAX_CALL_DEPTH and (callee := helpers[call.name.text]) is not piece:
            passed = {name for name, ours in zip(callee.parameters, is_ours, strict=False) if ours}
            inner = _allocations(kernel, callee, passed, depth + 1)
            found += [t if dtype_named(t) or "Real" in spell(t) else code("T", t[0]) for t in inner]
    return found


def _dtype_attribute(kernel: Body) -> Slot | None:
    """The attribute that the kernel reads as a dtype. Of several, the last."""
    found: list[tuple[Token, Slot]] = []
    for piece in kernel.pieces:
        for index in find(piece.tokens, lambda text: kernel.entry.marked(text)):
            marked = kernel.entry.marked(piece.tokens[index].text)
            is_cast = text_at(piece.tokens, operand_start(piece.tokens, index) - 2) == "TransToPhiDataType"
            if marked and (is_cast or marked[0].type == "DataType"):
                found.append((piece.tokens[index], marked[0]))
    attributes = [
        slot for slot in kernel.entry.having("attr") + kernel.entry.computed if slot in [s for _, s in found]
    ]
    return attributes[-1] if attributes else None
