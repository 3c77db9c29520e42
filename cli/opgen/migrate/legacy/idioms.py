"""Framework calls whose phi form differs by more than a name."""

from opgen.cxx.edits import (
    Call,
    Tokens,
    address_of,
    as_operand,
    call_at,
    calls,
    code,
    find,
    follows,
    joined,
    name_at,
    operand_start,
    replace,
    starts_statement,
    text_at,
    texts,
    unwrapped,
)
from opgen.cxx.syntax import TYPED_GETTERS
from opgen.cxx.tokens import closing, spell, split_arguments
from opgen.migrate.legacy.context import quoted
from opgen.migrate.legacy.model import DEVICE, Entry, unmarked
from opgen.migrate.legacy.piece import Piece

# Each check, with the number of its operands and how they relate.
_CHECKS = {
    "PADDLE_THROW": (0, ""),
    "PADDLE_ENFORCE": (1, "{}"),
    "PADDLE_ENFORCE_NOT_NULL": (1, "{} != nullptr"),
    "PADDLE_ENFORCE_EQ": (2, "{} == {}"),
    "PADDLE_ENFORCE_NE": (2, "{} != {}"),
    "PADDLE_ENFORCE_GT": (2, "{} > {}"),
    "PADDLE_ENFORCE_GE": (2, "{} >= {}"),
    "PADDLE_ENFORCE_LT": (2, "{} < {}"),
    "PADDLE_ENFORCE_LE": (2, "{} <= {}"),
}
_PLACE_TESTS = {
    "CPUPlace": "is_cpu_place",
    "CUDAPlace": "is_gpu_place",
    "CUDAPinnedPlace": "is_cuda_pinned_place",
}
_SAME_DTYPE = ("ToDataType", "TransToProtoVarType", "TransToPhiDataType", "TransToPtenDataType")


def rewrite_idioms(piece: Piece, entry: Entry, backend: str) -> None:
    tokens = piece.tokens
    words = set(texts(tokens))
    device = code(DEVICE if piece.context_name else piece.device_name, tokens[0]) or None
    if "mutable_data" in words:
        for call in calls(tokens, ["mutable_data"]):
            _allocate(tokens, call, device)
    for call in calls(tokens, words & {"TensorCopy", "TensorCopySync"}):
        _copy(tokens, call, device)
    for call in calls(tokens, words & {"TensorToVector", "Alloc"}):
        _give_device(tokens, call, device)
    for call in calls(tokens, words & {"typeid"}):
        _place_test(tokens, call)
    if not words.isdisjoint(("VarType", "type", *_SAME_DTYPE)):
        _data_types(tokens, entry)
    for call in calls(tokens, words & {"get", *TYPED_GETTERS}):
        kind = call.types if call.name.text == "get" else call.arguments[:-1]
        if kind and call.arguments and kind[0][-1].text.endswith("Place"):  # a Place is no variant any more
            replace(tokens, call.start, call.end, call.arguments[-1])
    for call in calls(tokens, words & {"Ref"}):
        if call.arguments and texts(call.receiver)[-1:] == ["detail"]:
            name = quoted(unmarked(spell(call.arguments[0])), call.name)
            new = code('GET_DATA_SAFELY(_0, "Input", _1, "")', call.name, call.arguments[0], name)
            replace(tokens, call.start, call.end, new)
    for index in find(tokens, (words & {"SoftmaxFunctor"}).__contains__):
        name_and_types = name_at(tokens, index)  # phi's has no `is_test`
        replace(
            tokens,
            index + 1,
            name_and_types.end,
            code("<_0>", tokens[index], joined(name_and_types.types[:2])),
        )
    for call in calls(tokens, words & {"OP_INOUT_CHECK"}):
        if len(call.arguments) == 4:
            error = 'platform::errors::NotFound("No %s(%s) found for %s.", _1, _2, _3)'
            check = f"PADDLE_ENFORCE_EQ(_0, true, {error})"
            replace(tokens, call.start, call.end, code(check, call.name, *call.arguments))
    for index in find(tokens, _CHECKS.__contains__):
        # CUDA's PADDLE_ENFORCE is a printf, which takes only a bare message.
        _give_error_kind(tokens, index, bare=backend == "gpu" and tokens[index].text == "PADDLE_ENFORCE")


def _device_of(place: Tokens, device: Tokens | None) -> tuple[Tokens, str] | None:
    """The context and the method that allocate at a place."""
    place = unwrapped(place)
    if (
        texts(place[-3:]) == ["GetPlace", "(", ")"]
        and len(place) > 4
        and not operand_start(place, len(place) - 1)
    ):
        return place[:-3], "Alloc"
    if device and (texts(place[-3:]) == ["CPUPlace", "(", ")"]):
        return code("_0.", place[0], device), "HostAlloc"
    if device and texts(place[-3:]) == ["place", "(", ")"] and place[0].text.startswith("__opgen"):
        return code("_0.", place[0], device), "Alloc"
    return None


def _allocate(tokens: Tokens, call: Call, device: Tokens | None) -> None:
    """`t->mutable_data<T>(dims, place)` is `Resize` and `Alloc`. Without a context it stays."""
    found = [_device_of(argument, device) for argument in call.arguments[:2]]
    position = next((index for index, context in enumerate(found) if context), None)
    if position is None or call.link not in (".", "->") or not (context := found[position]):
        return
    tensor = call.receiver if call.link == "->" else address_of(call.receiver)
    rest = call.arguments[position + 1 :]
    if not call.types and not rest:
        rest = [code(f"_0{call.link}dtype()", call.name, call.receiver)]
    resize = code(f"_0{call.link}Resize(_1)", call.name, call.receiver, call.arguments[0]) if position else []
    start = call.start
    while text_at(tokens, start - 1).isidentifier() or text_at(tokens, start - 1) in ("=", "*", "::"):
        start -= 1
    hoists = (
        starts_statement(tokens, start) and text_at(tokens, call.end) == ";" and tokens[start].text != "else"
    )
    if resize and not hoists:
        tensor = code("&_0", call.name, resize)
    method = f"template {context[1]}<_2>" if call.types else context[1]
    arguments = joined([tensor, *rest])
    replace(
        tokens, call.start, call.end, code(f"_0 {method}(_1)", call.name, context[0], arguments, *call.types)
    )
    if resize and hoists:
        replace(tokens, start, start + 1, code("_0;\n_1", call.name, resize, [tokens[start]]))


def _copy(tokens: Tokens, call: Call, device: Tokens | None) -> None:
    arguments = call.arguments
    context = arguments[2] if len(arguments) == 4 else device
    if len(arguments) not in (3, 4) or call.link in (".", "->"):
        return
    blocking = "true" if call.name.text == "TensorCopySync" else "false"
    if context:
        text = f"phi::Copy(_3, _0, _1, {blocking}, _2)"
        new = code(text, call.name, arguments[0], arguments[1], arguments[-1], context)
    else:
        new = code(f"CopyTensor(_0, _1, {blocking}, _2)", call.name, *arguments)
    replace(tokens, call.start, call.end, new)


def _give_device(tokens: Tokens, call: Call, device: Tokens | None) -> None:
    """phi's TensorToVector always takes a context, and its memory_utils::Alloc never does."""
    if len(call.arguments) != 2:
        return
    first, second = call.arguments
    if call.name.text == "TensorToVector":
        pooled = code(
            "*platform::DeviceContextPool::Instance().Get(_0.place())", call.name, as_operand(first)
        )
        new = code("framework::TensorToVector(_0, _1, _2)", call.name, first, device or pooled, second)
        replace(tokens, call.start, call.end, new)
    elif texts(call.receiver)[-1:] == ["memory"] and "place" not in spell(first).lower():
        new = code("memory::Alloc(_0.GetPlace(), _1)", call.name, as_operand(first), second)
        replace(tokens, call.start, call.end, new)


def _place_test(tokens: Tokens, call: Call) -> None:
    """`place.type() == typeid(CPUPlace)`, from when a Place was a variant."""
    test = _PLACE_TESTS.get(name_at(call.arguments[0]).name) if call.arguments else None
    if test and follows(tokens, call.start - 5, ".", "type", "(", ")"):
        start = operand_start(tokens, call.start - 6)
        text = "!" * (tokens[call.start - 1].text == "!=") + f"platform::{test}(_0)"
        replace(tokens, start, call.end, code(text, call.name, tokens[start : call.start - 5]))


def _data_types(tokens: Tokens, entry: Entry) -> None:
    """VarType::Type was a plain enum. DataType is not, and numbers its values differently."""
    for index in find(tokens, "type".__eq__):
        if text_at(tokens, index - 1) in (".", "->") and follows(tokens, index + 1, "(", ")"):
            tokens[index] = tokens[index]._replace(text="dtype")
    for call in calls(tokens, _SAME_DTYPE):
        if len(call.arguments) == 1 and texts(call.receiver)[-1:] != ["phi"]:
            replace(tokens, call.start, call.end, call.arguments[0])
    for index in find(tokens, ("static_cast", "Type").__contains__):
        if (cast := call_at(tokens, index)) is None or len(cast.arguments) != 1:
            continue
        call = cast
        value = unwrapped(call.arguments[0])
        kind = texts(call.types[0]) if call.types else [*texts(call.receiver), "::", "Type"]
        is_dtype = texts(value[-3:]) == ["dtype", "(", ")"] or text_at(value, len(value) - 3) == "VarType"
        marked = entry.marked(value[0].text) if len(value) == 1 else None
        if kind[-3:] == ["VarType", "::", "Type"]:
            if marked and marked[1] == "number":
                value, is_dtype = code(marked[0].mark(), call.name), True
            replace(
                tokens,
                call.start,
                call.end,
                value if is_dtype else code("TransToPhiDataType(_0)", call.name, value),
            )
        elif kind == ["int"] and is_dtype:
            replace(tokens, call.start, call.end, code("TransToProtoVarType(_0)", call.name, value))
    for index in find(tokens, "VarType".__eq__):
        start = operand_start(tokens, index)
        other = (
            entry.marked(text_at(tokens, start - 2)) if text_at(tokens, start - 1) in ("==", "!=") else None
        )
        if other and other[0].role == "attr":
            text = other[0].mark() if other[1] == "number" else f"TransToPhiDataType({other[0].mark()})"
            replace(tokens, start - 2, start - 1, code(text, tokens[index]))


def _give_error_kind(tokens: Tokens, index: int, bare: bool) -> None:
    """Early releases gave a check a bare message, or none."""
    if text_at(tokens, index + 1) != "(":
        return
    end = closing(tokens, index + 1)
    count, relation = _CHECKS[tokens[index].text]
    arguments = split_arguments(tokens[index + 2 : end], templates=False)
    message = arguments[count:]
    if len(arguments) < count or any("errors" in texts(part) for part in message):
        return
    at = tokens[index]
    if not message:
        plain = all("__opgen" not in spell(part) for part in arguments)
        expected = (
            f"Expected {relation.format(*map(spell, arguments))}." if plain and count else "Check failed."
        )
        message = [quoted(expected.replace("%", "%%"), at)]
    error = code("_0" if bare else "platform::errors::InvalidArgument(_0)", at, joined(message))
    tokens[index + 2 : end] = joined([*arguments[:count], error])
