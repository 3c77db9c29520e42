"""The dtype of each output. InferShape never set one, so it is read off the kernel's allocations."""

from typing import NamedTuple

from opgen.cxx.classes import Class, bind_template
from opgen.cxx.edits import Call, Tokens, call_at, calls, enclosing, substitute, template_name, text_at, texts
from opgen.cxx.tokens import spell, string_value
from opgen.migrate.legacy.closure import Body
from opgen.migrate.legacy.dtypes import Selector, dtype_named, dtype_of
from opgen.migrate.legacy.model import Entry, Slot
from opgen.migrate.legacy.piece import Piece
from opgen.migrate.legacy.spellings import LEGACY_DTYPES
from opgen.spec.dtypes import DTYPES

MAX_CALL_DEPTH = 4  # through which an output is followed to its allocation

_ALLOCATORS = ("Alloc", "HostAlloc", "mutable_data")
_KERNEL, _REAL, _UNKNOWN = "T", "real", "unknown"  # beside the names of dtypes


class OutputDtype(NamedTuple):
    cpp: str
    is_assumed: bool = False  # nothing in the sources settles it, so it is the kernel's


def output_dtypes(
    entry: Entry, selector: Selector, kernel: Body | None, inference: Class | None
) -> dict[Slot, OutputDtype]:
    """`inference` is the op's VarTypeInference."""
    declared = _declared(inference) if inference else {}
    found = {}
    for (role, name), output in entry.bound.items():
        source = output.gradient_of
        like = next((slot for slot in entry.having("input") if source and slot.name == source.name), None)
        if role != "output":
            continue
        if like and not like.is_list:
            found[output] = OutputDtype(dtype_of(like))
        elif name in declared:
            found[output] = OutputDtype(DTYPES[declared[name]].enum)
        else:
            found[output] = (
                _allocated(output, selector, kernel) if kernel else OutputDtype(selector.cpp, True)
            )
    return found


def _declared(inference: Class) -> dict[str, str]:
    """The dtypes that a VarTypeInference sets whatever the op's arguments."""
    block = next((method.block for _, method in inference.lookup("operator()")), [])
    return {
        string_value(call.arguments[0][0]): LEGACY_DTYPES[call.arguments[1][-1].text][1]
        for call in calls(block, ["SetOutputDataType"])
        if len(call.arguments) == 2
        and call.arguments[0][0].is_string
        and call.arguments[1][-1].text in LEGACY_DTYPES
        and enclosing(block, call.start) == 0
    }


def _allocated(output: Slot, selector: Selector, kernel: Body) -> OutputDtype:
    marks = {output.mark(), output.mark("pointer")}
    kinds = {kind for piece in kernel.pieces for kind in _follow(kernel, piece, marks, {}, 0)}
    if len(kinds) == 1 and kinds != {_UNKNOWN}:
        [kind] = kinds
        named = {_KERNEL: selector.cpp, _REAL: f"phi::dtype::ToReal({selector.cpp})"}
        return OutputDtype(named.get(kind) or DTYPES[kind].enum)
    attribute = _dtype_attribute(kernel)
    if attribute and (len(kinds & DTYPES.keys()) > 1 or len(kernel.entry.having("output")) == 1):
        return OutputDtype(_chosen_by(attribute, selector, kernel))
    everywhere = {
        _kind(call.types[0]) for p in kernel.pieces for call in calls(p.tokens, _ALLOCATORS) if call.types
    }
    is_sure = not attribute and (_KERNEL in kinds or everywhere <= {_KERNEL}) and kinds <= {_KERNEL, _UNKNOWN}
    return OutputDtype(selector.cpp, not is_sure and output.gradient_of is None)


def _chosen_by(attribute: Slot, selector: Selector, kernel: Body) -> str:
    if attribute.type == "DataType":
        return selector.cpp if attribute is selector.attribute else Selector(attribute, selector.tensor).cpp
    chosen = f"phi::TransToPhiDataType({attribute.mark()})"
    if attribute.default is None or attribute.default >= 0:
        return chosen
    visits = (
        call
        for piece in kernel.pieces
        for call in calls(piece.tokens, ("VisitDataType", "VisitDataTypeTiny"))
    )
    constants = (spell(call.arguments[0]) for call in visits if call.arguments)
    unset = next((text for text in constants if text.startswith("DataType::")), selector.cpp)
    return f"{attribute.mark()} >= 0 ? {chosen} : {unset}"


def _kind(written: Tokens) -> str:
    return dtype_named(written) or (
        _REAL if "Real" in texts(written) else _KERNEL if spell(written) == "T" else _UNKNOWN
    )


def _follow(kernel: Body, piece: Piece, names: set[str], types: dict[str, Tokens], depth: int) -> set[str]:
    """The kinds of element with which a tensor is allocated, here or where it is passed to."""
    tokens, found = piece.tokens, set()
    for index in (index for index, token in enumerate(tokens) if token[0] in names):
        is_receiver = text_at(tokens, index + 1) in (".", "->") and text_at(tokens, index + 2) != "Resize"
        name = index + 2 + (text_at(tokens, index + 2) == "template")
        name = name if is_receiver else template_name(tokens, enclosing(tokens, index) - 1)
        call = call_at(tokens, name) if 0 <= name < len(tokens) else None
        if call is None or call.name.text == "if":
            continue
        given = [substitute(written, types) for written in call.types]
        if call.name.text in _ALLOCATORS:
            found |= set(map(_kind, given[:1]))
        elif not is_receiver and depth < MAX_CALL_DEPTH:
            for callee in _callees(kernel, piece, call):
                pairs = zip(callee.parameters, call.arguments, strict=False)
                passed = {parameter for parameter, argument in pairs if tokens[index] in argument}
                found |= _follow(kernel, callee, passed, bind_template(callee.template, given), depth + 1)
    return found


def _callees(kernel: Body, caller: Piece, call: Call) -> list[Piece]:
    name = "operator()" if caller.declared[call.name.text] or not call.name.is_name else call.name.text
    pieces = (piece for helper in kernel.helpers for piece in helper.pieces)
    return [
        p for p in pieces if p.name == name and p is not caller and len(p.parameters) >= len(call.arguments)
    ]


def _dtype_attribute(kernel: Body) -> Slot | None:
    """The attribute that the kernel reads as a dtype. Of several, the last."""
    read = set()
    for piece in kernel.pieces:
        for index, token in enumerate(piece.tokens):
            marked = kernel.entry.marked(token.text)
            if marked and (
                marked[0].type == "DataType" or text_at(piece.tokens, index - 2) == "TransToPhiDataType"
            ):
                read.add(marked[0])
    return next(
        (slot for slot in reversed(kernel.entry.having("attr") + kernel.entry.computed) if slot in read), None
    )
