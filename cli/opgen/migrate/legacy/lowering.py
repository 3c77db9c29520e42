"""The last step of a body: marks become parameters, and tokens become text."""

from opgen.cxx.edits import (
    Tokens,
    code,
    ends_a_value,
    find,
    follows,
    is_free,
    joined,
    replace,
    spaced,
    text_at,
    texts,
)
from opgen.cxx.tokens import render, string_literal
from opgen.migrate.legacy.closure import Body, Helper
from opgen.migrate.legacy.model import (
    ABSENT,
    ATTRIBUTE_TYPES,
    CONFIG,
    CONTEXT,
    CONTEXT_PARAMETER,
    DEVICE,
    FALSE,
    NAMESPACE,
    TRUE,
    Slot,
)
from opgen.migrate.legacy.piece import Piece
from opgen.migrate.names import unused_name

CONTEXT_CLASSES = {"cpu": "CPUContext", "gpu": "GPUContext", "xpu": "XPUContext"}
_CONSTANTS = {
    TRUE: "true",
    FALSE: "false",
    CONFIG: "config",
    ABSENT["input"]: "static_cast<const DenseTensor*>(nullptr)",
    ABSENT["output"]: "static_cast<DenseTensor*>(nullptr)",
}


def parameter_type(slot: Slot, is_meta: bool) -> str:
    if slot.role == "attr":
        cpp = ATTRIBUTE_TYPES.get(slot.type, slot.type)
        return f"const {cpp}&" if "std::" in cpp else cpp
    tensor = "MetaTensor" if is_meta else "DenseTensor"
    if slot.role == "output":
        return f"std::vector<{tensor}*>" if slot.is_list else f"{tensor}*"
    kind = f"std::vector<const {tensor}*>" if slot.is_list else tensor
    return f"const paddle::optional<{kind}>&" if _is_wrapped(slot, is_meta) else f"const {kind}&"


def _is_wrapped(slot: Slot, is_meta: bool) -> bool:
    return slot.role == "input" and slot.optional and (slot.is_list or not is_meta)


def root_text(body: Body, function: str, slots: list[Slot]) -> str:
    """The kernel or InferMeta itself, taking these arguments."""
    piece = body.root.pieces[0]
    tokens = piece.tokens
    brace = texts(tokens).index("{", texts(tokens).index(CONTEXT_PARAMETER))
    marks = [slot.mark("parameter") for slot in slots] + [CONFIG] * (CONFIG in piece.needs)
    head = "" if body.is_meta else "template <typename T, typename Context>\n"
    whole = code(f"{head}void {function}({CONTEXT_PARAMETER}) _0", tokens[0], tokens[brace:])
    return render(_Lowering(body, piece, spaced(whole, tokens[0].space), True).lower(marks))


def helper_text(body: Body, helper: Helper) -> str:
    tokens: Tokens = []
    for piece in helper.pieces:
        marks = body.parameters_of(piece.group)
        tokens += _Lowering(body, piece, list(piece.tokens), helper.was_method).lower(marks)
    declaration = helper.declaration
    specifiers = set(texts(declaration.tokens[: declaration.name_index]))
    is_definition = declaration.kind == "variable" or (declaration.kind == "function" and declaration.block)
    if (
        is_definition
        and not declaration.template
        and specifiers.isdisjoint(
            ("static", "inline", "constexpr", "extern", "__forceinline__", "__inline__")
        )
    ):
        # Several sources may hold a copy.
        word = "static" if "__global__" in specifiers else "inline"
        if declaration.kind == "function" or "const" not in specifiers:
            replace(
                tokens,
                declaration.head,
                declaration.head + 1,
                code(f"{word} _0", tokens[0], [tokens[declaration.head]]),
            )
    return render(tokens)


class _Lowering:
    def __init__(self, body: Body, piece: Piece, tokens: Tokens, on_context: bool) -> None:
        """`on_context` says that the function is a template on the kernel's `Context`."""
        self._body, self._piece, self._tokens = body, piece, tokens
        self._on_context = on_context and not body.is_meta
        self._taken = {
            t.text
            for i, t in enumerate(tokens)
            if t.is_name and is_free(tokens, i) and text_at(tokens, i + 1) != "::"
        }
        self._taken |= piece.outer_names
        self._names: dict[str, str] = {}
        device = piece.context_name if "dev_ctx" in self._taken else "dev_ctx"
        self._device = piece.context_field or unused_name(device, self._taken, "device")

    def lower(self, gained: list[str]) -> Tokens:
        tokens, body = self._tokens, self._body
        for index in find(tokens, CONTEXT.__eq__):
            if (
                text_at(tokens, index - 2) == self._piece.context_field
            ):  # the constructor stores the others too
                stores = "".join(f", {mark}({mark})" for mark in gained)
                tokens[index + 2 : index + 2] = code(stores, tokens[index])
            passed = body.parameters_of(body.callee(self._piece, tokens, index) or "")
            self._put_list(index, [DEVICE] * (not body.is_meta) + passed)
        for index in find(tokens, CONTEXT_PARAMETER.__eq__):
            parameters = [self._device_parameter()] * (not body.is_meta) + list(map(self._parameter, gained))
            self._put_list(index, parameters if self._piece.is_function else [";\n".join(parameters)])
        own_context = CONTEXT_CLASSES[body.backend] if self._on_context else ""
        for index in find(tokens, lambda text: text.startswith("__opgen") or text == own_context):
            text = tokens[index].text
            if marked := body.entry.marked(text):
                self._lower_argument(index, *marked)
            elif (
                text == own_context
                and follows(tokens, index + 1, ">", "::")
                and text_at(tokens, index + 4).isidentifier()
            ):
                continue  # a type that would become dependent, and need `typename`
            elif text != NAMESPACE:
                new = {DEVICE: self._device, own_context: "Context", **_CONSTANTS}[text]
                replace(tokens, index, index + 1, code(new, tokens[index]))
        return tokens

    def _put_list(self, index: int, items: list[str]) -> None:
        tokens = self._tokens
        if items:
            replace(tokens, index, index + 1, joined(code(item, tokens[index]) for item in items))
        elif text_at(tokens, index - 1) == ",":
            replace(tokens, index - 1, index + 1, [])
        else:
            replace(tokens, index, index + 1 + (text_at(tokens, index + 1) == ","), [])

    def _device_parameter(self) -> str:
        generic = self._on_context or not {"DeviceContext", "Context"}.isdisjoint(self._piece.outer_names)
        return f"const {'Context' if generic else CONTEXT_CLASSES[self._body.backend]}& {DEVICE}"

    def _parameter(self, mark: str) -> str:
        marked = self._body.entry.marked(mark)
        return f"{parameter_type(marked[0], self._body.is_meta)} {mark}" if marked else "MetaConfig config"

    def _name(self, slot: Slot) -> str:
        """The spec's name, unless the code uses it for something else."""
        if self._piece.context_field:
            return unused_name(f"{slot.name}_", self._piece.outer_names, "arg")
        if slot.name not in self._names:
            others = {other.name for other in self._body.entry.slots if other is not slot}
            wanted = (slot.name, self._piece.aliases.get(slot.name, slot.name))
            free = (name for name in wanted if name not in self._taken and name not in others)
            suffix = "attr" if slot.role == "attr" else "tensor"
            self._names[slot.name] = next(free, None) or unused_name(slot.name, self._taken | others, suffix)
            self._taken.add(self._names[slot.name])
        return self._names[slot.name]

    def _lower_argument(self, index: int, slot: Slot, form: str) -> None:
        tokens, name = self._tokens, self._name(slot)
        before, after = text_at(tokens, index - 1), text_at(tokens, index + 1)
        wrapped = _is_wrapped(slot, self._body.is_meta)
        is_pointer = slot.role == "output" and not slot.is_list
        end, new = index + 1, name
        if form == "value" and slot.is_list and wrapped:
            element = "MetaTensor" if self._body.is_meta else "DenseTensor"
            new = f"({name} ? *{name} : std::vector<const {element}*>())"
            if before == "=" and after == ";":
                new = new[1:-1]
        elif form == "value" and (wrapped or is_pointer):
            end, new = (index + 2, f"{name}->") if after == "." else (end, f"*{name}")
        elif form == "pointer" and not is_pointer:
            new = f"{name}.get_ptr()" if wrapped else f"(&{name})" if after in ("->", "[") else f"&{name}"
        elif form == "given":
            new = self._given(index, slot, name, is_pointer)
        elif form == "number":
            new = f"({name} == DataType::UNDEFINED ? -1 : TransToProtoVarType({name}))"
        elif form == "names":
            count = f"{name} ? {name}->size() : 0" if wrapped else f"{name}.size()"
            count = count if slot.is_list else f"{name} ? 1 : 0" if slot.may_be_null else "1"
            new = f"std::vector<std::string>({count}, {string_literal(slot.name)})"
        replace(tokens, index, end, code(new, tokens[index]))

    def _given(self, index: int, slot: Slot, name: str, is_pointer: bool) -> str:
        tokens = self._tokens
        before, after = text_at(tokens, index - 1), text_at(tokens, index + 1)
        if slot.is_list and slot.role == "output":
            return f"(!{name}.empty())"
        is_test = follows(tokens, index - 2, "if", "(") and after == ")"
        if (
            is_test
            or before in ("!", "&&", "||")
            or (after in ("&&", "||", "?") and not ends_a_value(tokens, index - 2))
        ):
            return name
        return f"static_cast<bool>({name})" if not is_pointer or before not in "(,=" else f"{name} != nullptr"
