"""Replaces each use of the ExecutionContext or InferShapeContext by the argument that it reaches."""

from collections.abc import Callable
from functools import partial

from opgen.cxx.edits import (
    Call,
    Tokens,
    as_operand,
    call_at,
    calls,
    code,
    enclosing,
    find,
    follows,
    joined,
    opening,
    remove_statement,
    replace,
    split_at,
    starts_statement,
    statement_end,
    text_at,
    texts,
    unwrapped,
)
from opgen.cxx.interpreter import Interpreter
from opgen.cxx.project import Scope
from opgen.cxx.tokens import Token, spell, string_literal, string_value
from opgen.migrate.legacy.gradients import GRAD
from opgen.migrate.legacy.makers import attribute_type
from opgen.migrate.legacy.model import (
    ABSENT,
    CONFIG,
    CONTEXT,
    DENSE,
    DEVICE,
    FALSE,
    LIBRARY_SWITCHES,
    TRUE,
    Entry,
    Form,
    Role,
    Slot,
)
from opgen.migrate.legacy.piece import Piece, refusal
from opgen.migrate.spec_text import cpp_literal

MAX_NAME_DEPTH = 8  # of constants defined by other constants

# What `ctx.op()` calls the accessors that the context also has.
_OF_THE_OP = {
    "Input": "InputName",
    "Output": "OutputName",
    "Inputs": "Inputs",
    "Outputs": "Outputs",
    "Type": "Type",
}


class _Refused(Exception):
    pass


def quoted(text: str, at: Token) -> Tokens:
    return [at._replace(text=string_literal(text), space="")]


def fold_gradient_names(tokens: Tokens) -> None:
    for call in calls(tokens, ["GradVarName"]):
        name = call.arguments[0] if call.arguments else []
        if len(name) == 1 and name[0].is_string:
            replace(tokens, call.start, call.end, quoted(string_value(name[0]) + GRAD, call.name))
        elif name:
            replace(tokens, call.start, call.end, code(f'(std::string(_0) + "{GRAD}")', call.name, name))


class ContextBinder:
    def __init__(self, piece: Piece, entry: Entry, scope: Scope, is_meta: bool) -> None:
        self._piece, self._entry, self._scope, self._is_meta = piece, entry, scope, is_meta
        self._handlers: dict[str, Callable[[Call], Tokens]] = {
            "Attrs": lambda call: code(CONTEXT, call.name),
            "Attr": self._attribute,
            "Get": self._attribute,
            "HasAttr": self._has_attribute,
            "Type": lambda call: code("std::string(_0)", call.name, quoted(entry.legacy_name, call.name)),
            "GetPlace": lambda call: code(f"{DEVICE}.GetPlace()", call.name),
            "device_context": lambda call: code(DEVICE, call.name),
            "cuda_device_context": lambda call: code(DEVICE, call.name),
            "AllocateTmpTensor": self._temporary,
            "IsRuntime": lambda call: code(f"{CONFIG}.is_runtime", call.name),
            "IsRunMKLDNNKernel": lambda call: code(FALSE, call.name),
            "GetInputDim": lambda call: code("_0.dims()", call.name, self._tensor("input", call, "value")),
            "GetInputsDim": lambda call: code("InputDims(_0)", call.name, self._list("input", call)),
            "SetOutputDim": lambda call: self._set(call, 0, "set_dims", call.arguments[1]),
            "SetOutputsDim": self._set_outputs,
            "ShareDim": partial(self._share, "share_dims"),
            "ShareLoD": partial(self._share, "share_lod"),
            "ShareAllLoD": lambda call: code("ShareEachLod(_0, _1)", call.name, *self._lists(call)),
        }
        role: Role
        for role in ("input", "output"):
            word = role.title()
            self._handlers |= {
                word: partial(self._tensor, role),
                f"{word}Var": partial(self._tensor, role),
                f"Multi{word}": partial(self._list, role),
                f"Multi{word}Var": partial(self._list, role),
                f"Has{word}": partial(self._has, role),
                f"Has{word}s": partial(self._has, role),
                f"{word}s": partial(self._names, role),
                f"{word}Names": partial(self._names, role),
                f"{word}Name": partial(self._name, role),
                f"{word}Size": partial(self._size, role),
                f"Get{word}NameByIdx": partial(self._name_by_index, role),
                f"Get{word}VarType": lambda call: code(DENSE, call.name),
                f"Get{word}sVarType": lambda call: code(DENSE, call.name),
            }

    def bind(self) -> None:
        tokens = self._piece.tokens
        for index in find(tokens, CONTEXT.__eq__):
            while text_at(tokens, index) == CONTEXT and text_at(tokens, index + 1) in (".", "->"):
                if not self._bind_at(tokens, index):
                    break

    def _bind_at(self, tokens: Tokens, index: int) -> bool:
        position = index + 2 + (text_at(tokens, index + 2) == "template")
        name = text_at(tokens, position)
        if name in ("op", "GetOp") and follows(tokens, position + 1, "(", ")", "."):
            position += 4
            name = _OF_THE_OP.get(text_at(tokens, position), name)
        call = call_at(tokens, position) if position < len(tokens) else None
        if call is None:
            return False
        if name in ("SetLoDLevel", "GetLoDLevel") and self._drop_lod_level(tokens, index, name):
            return False
        try:
            if name not in self._handlers:
                raise _Refused(f"`{self._piece.context_name}.{name}` has no counterpart in phi")
            new = self._handlers[name](call)
        except _Refused as refused:
            new = refusal(str(refused), call.name)
        except IndexError:
            new = refusal(f"`{name}` lacks an argument", call.name)
        if not new:
            self._drop_loop(tokens, index)
            return False
        if new[0].text == "if" and not starts_statement(tokens, index):
            replace(tokens, index, call.end + 1, code("{ _0; }", call.name, new))
        else:
            replace(tokens, index, call.end, new)
        return True

    def _drop_lod_level(self, tokens: Tokens, index: int, name: str) -> bool:
        """A LoD's depth was declared while a program was built. phi has only the LoD itself."""
        start = index if name == "SetLoDLevel" else enclosing(tokens, index) - 1
        if name == "GetLoDLevel" and not text_at(tokens, start).startswith("PADDLE_ENFORCE"):
            return False
        remove_statement(tokens, start, statement_end(tokens, start))
        return True

    def _drop_loop(self, tokens: Tokens, index: int) -> None:
        """Removes the loop that reads attributes by a computed name, where the op has none to read."""
        brace = enclosing(tokens, index)
        start = opening(tokens, brace - 1) - 1 if text_at(tokens, brace - 1) == ")" else -1
        if text_at(tokens, start) == "for":
            remove_statement(tokens, start, statement_end(tokens, start))
        else:
            replace(tokens, index, index + 1, refusal("the op has no attribute of this type", tokens[index]))

    # Which argument a name means

    def _constant_names(self, written: Tokens, depth: int = 0) -> list[str] | None:
        """The values that a name may have, or None where they are not known."""
        written = unwrapped(written)
        if not written or depth > MAX_NAME_DEPTH:
            return None
        if all(token.is_string for token in written):
            return ["".join(map(string_value, written))]
        if len(choice := split_at(written, "?", ":")) == 3:
            first, second = (self._constant_names(part, depth + 1) for part in choice[1:])
            return first + second if first and second else None
        if len(parts := split_at(written, "+")) > 1:
            values = [self._constant_names(part, depth + 1) or [] for part in parts]
            return ["".join(value[0] for value in values)] if all(len(v) == 1 for v in values) else None
        if follows(written, 0, "std", "::", "string", "("):
            return self._constant_names(written[3:], depth + 1)
        piece, name = self._piece, written[0].text
        if not piece.declared[name]:
            value = Interpreter(self._scope).evaluate(written, ("paddle", "operators"))
            return [value] if isinstance(value, str) else None
        if len(written) > 1 or name in piece.parameters or piece.is_modified(name):
            return None
        start = piece.uses(name)[0]
        value = piece.tokens[start + 1 : statement_end(piece.tokens, start) - 1]
        if piece.declared[name] > 1 or text_at(value, 0) not in ("=", "("):
            return None
        return self._constant_names(value[value[0].text == "=" :], depth + 1)

    def _slot(self, role: Role, call: Call, position: int = 0) -> Slot | None:
        names = self._constant_names(call.arguments[position])
        if names is None or len(names) > 1:
            raise _Refused(f"the name `{spell(call.arguments[position])}` is known only when the op runs")
        return self._entry.bound.get((role, names[0]))

    def _present(self, role: Role, call: Call, position: int = 0) -> Slot:
        slot = self._slot(role, call, position)
        if slot is None:
            raise _Refused(f"`{self._entry.legacy_name}` has no {role} {spell(call.arguments[position])}")
        return slot

    def _by_name(self, kind: str, choices: dict[str, str], name: Tokens) -> Tokens:
        pairs = joined(
            code(f"{{_0, {mark}}}", name[0], quoted(key, name[0])) for key, mark in choices.items()
        )
        return code(f"(std::map<std::string, {kind}>{{_0}})", name[0], pairs)

    # Accessors

    def _tensor(self, role: Role, call: Call, form: Form = "pointer", position: int = 0) -> Tokens:
        written = call.arguments[position]
        if call.types and call.types[0][-1].text not in ("Tensor", "LoDTensor", "DenseTensor"):
            raise _Refused(f"a phi kernel takes dense tensors, not `{spell(call.types[0])}`")
        names = self._constant_names(written)
        if names is None or len(names) > 1:
            return self._chosen_tensor(role, written, names, form)
        if form == "pointer" and not self._is_meta and self._slot(role, call, position) is None:
            return code(ABSENT[role], call.name)
        slot = self._present(role, call, position)
        if slot.is_list:
            return code(f"{slot.mark()}[0]" if form == "pointer" else f"(*{slot.mark()}[0])", call.name)
        return code(slot.mark(form), call.name)

    def _chosen_tensor(self, role: Role, written: Tokens, names: list[str] | None, form: Form) -> Tokens:
        slots = {n: s for (r, n), s in self._entry.bound.items() if r == role and not s.is_list}
        at, name = written[0], as_operand(written)
        if names and all(choice in slots for choice in names):
            tests = [code(f"_0 == _1 ? {slots[n].mark(form)} :", at, name, quoted(n, at)) for n in names[:-1]]
            return code(
                f"(_0 {slots[names[-1]].mark(form)})", at, [token for test in tests for token in test]
            )
        kind = "const " * (role == "input") + ("MetaTensor*" if self._is_meta else "framework::Tensor*")
        table = self._by_name(kind, {key: slot.mark("pointer") for key, slot in slots.items()}, written)
        return code(
            "_0[_1]" if form == "pointer" and not self._is_meta else "(*_0.at(_1))", at, table, written
        )

    def _list(self, role: Role, call: Call, position: int = 0) -> Tokens:
        slot = self._slot(role, call, position)
        if slot and slot.is_list:
            return code(slot.mark(), call.name)
        kind = "const " * (role == "input") + ("MetaTensor*" if self._is_meta else "framework::Tensor*")
        return code(f"std::vector<{kind}>{{{slot.mark('pointer') if slot else ''}}}", call.name)

    def _lists(self, call: Call) -> tuple[Tokens, Tokens]:
        return self._list("input", call), self._list("output", call, 1)

    def _has(self, role: Role, call: Call) -> Tokens:
        names = self._constant_names(call.arguments[0])
        if (names is None or len(names) > 1) and not self._is_meta:
            return code(
                "(_0 != nullptr)", call.name, self._chosen_tensor(role, call.arguments[0], names, "pointer")
            )
        slot = self._slot(role, call)
        return code(slot.mark("given") if slot else FALSE, call.name)

    def _names(self, role: Role, call: Call) -> Tokens:
        slot = self._slot(role, call)
        if slot and slot.is_list and role == "output" and "kEmptyVarName" in texts(self._piece.tokens):
            return code(f"OutputNames({slot.mark()})", call.name)
        return code(slot.mark("names") if slot else "std::vector<std::string>()", call.name)

    def _size(self, role: Role, call: Call) -> Tokens:
        return code("_0.size()", call.name, self._names(role, call))

    def _name(self, role: Role, call: Call) -> Tokens:
        return code("std::string(_0)", call.name, call.arguments[0])

    def _name_by_index(self, role: Role, call: Call) -> Tokens:
        index = spell(call.arguments[0])
        if not index.isdigit():
            raise _Refused(f"the index `{index}` is known only when the op runs")
        return quoted([name for kind, name in self._entry.bound if kind == role][int(index)], call.name)

    def _has_attribute(self, call: Call) -> Tokens:
        return code(TRUE if self._slot("attr", call) else FALSE, call.name)

    def _attribute(self, call: Call) -> Tokens:
        if self._constant_names(call.arguments[0]) is None:
            kind = attribute_type(spell(call.types[0]))
            marks = {n: s.mark() for (_, n), s in self._entry.bound.items() if s.type == kind and not s.extra}
            if len(marks) < 2:
                return code("".join(marks.values()), call.name)
            table = self._by_name(spell(call.types[0]), marks, call.arguments[0])
            return code("_0.at(_1)", call.name, table, call.arguments[0])
        slot = self._present("attr", call)
        if slot.legacy_name in LIBRARY_SWITCHES:
            literal = (
                f"std::string({cpp_literal(slot.default or '', 'str')})" if slot.type == "str" else FALSE
            )
            return code(literal, call.name)
        return code(slot.mark("number" if slot.type == "DataType" else "value"), call.name)

    def _temporary(self, call: Call) -> Tokens:
        return code(
            "TemporaryTensor<_0>(_1, _2)", call.name, call.types[0], call.arguments[1], call.arguments[0]
        )

    def _set(
        self, call: Call, position: int, method: str, value: Tokens, item: Tokens | None = None
    ) -> Tokens:
        """A call on an output, which is guarded where the output may be null and the source never asks."""
        names = self._constant_names(call.arguments[position]) or []
        slot = self._present("output", call, position) if len(names) == 1 else None
        if slot and slot.is_list and item:
            target = code(f"(*{slot.mark()}[_0])", call.name, item)
        else:
            target = self._tensor("output", call, "value", position)
        statement = code(f"_0.{method}(_1)", call.name, target, value)
        if slot and slot.may_be_null and not slot.is_list and not self._is_asked_for(slot):
            return code(f"if ({slot.mark('given')}) _0", call.name, statement)
        return statement

    def _is_asked_for(self, slot: Slot) -> bool:
        tokens = self._piece.tokens
        for call in calls(tokens, ("HasOutput", "HasOutputs")):
            names = self._constant_names(call.arguments[0]) if call.arguments else None
            if any(self._entry.bound.get(("output", name)) is slot for name in names or ()):
                return True
        return False

    def _set_outputs(self, call: Call) -> Tokens:
        return code("SetOutputDims(_0, _1)", call.name, self._list("output", call), call.arguments[1])

    def _share(self, method: str, call: Call) -> Tokens:
        names = self._constant_names(call.arguments[0]) or []
        slot = self._present("input", call) if len(names) == 1 else None
        if slot and slot.is_list and len(call.arguments) > 2:
            source = code(f"*{slot.mark()}[_0]", call.name, call.arguments[2])
        else:
            source = unwrapped(self._tensor("input", call, "value"))
        return self._set(call, 1, method, source, call.arguments[3] if len(call.arguments) > 3 else None)
