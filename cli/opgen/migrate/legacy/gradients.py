"""An op's backward entry, from running its grad maker."""

from dataclasses import dataclass, field, replace
from typing import Any

from opgen.cxx.classes import Class
from opgen.cxx.declarations import Declaration
from opgen.cxx.edits import (
    Tokens,
    call_at,
    calls,
    code,
    name_at,
    spaced,
    statement_end,
    substitute,
    texts,
    unwrapped,
)
from opgen.cxx.edits import replace as replace_tokens
from opgen.cxx.interpreter import Host, Interpreter, Invocation, Unknown
from opgen.cxx.library import convert
from opgen.cxx.syntax import TYPED_GETTERS, Tree
from opgen.cxx.tokens import Token, string_value, tokenize_text
from opgen.migrate.legacy.makers import CONSTANTS, is_known, is_value_of
from opgen.migrate.legacy.model import ATTRIBUTE_TYPES, LIBRARY_SWITCHES, Entry, Role, Slot
from opgen.migrate.legacy.registry import Registered
from opgen.migrate.names import snake_case, unused_name
from opgen.migrate.report import Problem
from opgen.migrate.spec_text import cpp_literal

GRAD = "@GRAD"
GRAD_MAKER_BASES = (
    "SingleGradOpMaker",
    "SingleGradOpDescMaker",
    "GradOpDescMakerBase",
    "GradOpBaseMakerBase",
)
_DEFAULT_MAKERS = ("DefaultGradOpMaker", "DefaultGradOpDescMaker")


@dataclass(frozen=True)
class _Variable(Host):
    """A forward tensor, or its gradient."""

    slot: Slot
    is_gradient: bool

    def invoke(self, call: Invocation) -> Any:
        return {"empty": False, "size": 1}.get(call.name, NotImplemented)


@dataclass
class _GradOp(Host):
    forward: Entry
    type: Any = None
    tensors: dict[tuple[Role, str], tuple[_Variable, bool]] = field(
        default_factory=dict
    )  # and if conditional
    attributes: dict[str, Invocation] = field(default_factory=dict)
    inherits_attributes: bool = False

    def invoke(self, call: Invocation) -> Any:
        name, value = [*call.arguments, None, None][:2]
        if call.name == "SetType":
            self.type = name
        elif call.name == "SetAttrMap":
            self.inherits_attributes = True
        elif call.name in ("SetInput", "SetOutput") and isinstance(name, str):
            if value in (None, []):  # left empty
                return None
            if not isinstance(value, _Variable):
                return NotImplemented
            key: tuple[Role, str] = ("input" if call.name == "SetInput" else "output", name)
            if call.conditional and self.tensors.get(key, (value,))[0] != value:
                return NotImplemented
            self.tensors[key] = (value, call.conditional and key not in self.tensors)
        elif call.name == "SetAttr" and isinstance(name, str) and not call.conditional:
            self.attributes[name] = call
        else:
            return _read_attribute(self.forward, call)
        return None


def _read_attribute(forward: Entry, call: Invocation) -> Any:
    if call.name not in ("GetAttr", "Attr", "HasAttr", "Attrs"):
        return NotImplemented
    slot = forward.bound.get(("attr", call.arguments[0])) if call.arguments else None
    if call.name == "HasAttr":
        return slot is not None
    return slot.default if slot and slot.legacy_name in LIBRARY_SWITCHES else Unknown(call.at)


class _GradMaker(Host):
    def __init__(self, forward: Entry) -> None:
        self._forward = forward
        self.ops: list[_GradOp] = []

    def new_op(self) -> _GradOp:
        self.ops.append(_GradOp(self._forward))
        return self.ops[-1]

    def invoke(self, call: Invocation) -> Any:
        forward = self._forward
        role: Role = "input" if "Input" in call.name else "output"
        if call.name in ("Input", "Output", "InputGrad", "OutputGrad", "HasInput", "HasOutput"):
            slot = forward.bound.get((role, call.arguments[0]))
            if call.name.startswith("Has"):
                return slot is not None
            return _Variable(slot, call.name.endswith("Grad")) if slot else []
        if call.name in ("InputNames", "OutputNames"):
            return [slot.legacy_name for slot in forward.having(role)]
        if call.name in ("new OpDesc", "new TracedGradOp"):
            return self.new_op()
        if call.name == "GradVarName":
            return call.arguments[0] + GRAD
        if call.name == "ForwardOpType":
            return forward.legacy_name
        if call.name.startswith("Empty"):
            return []
        return _read_attribute(forward, call)


def has_gradient(registered: Registered) -> bool:
    return bool(registered.deriving(*GRAD_MAKER_BASES, *_DEFAULT_MAKERS)) or any(
        name in _DEFAULT_MAKERS for name in registered.written_names
    )


def _default_op(forward: Entry) -> _GradOp:
    """What DefaultGradOpMaker makes: all tensors and output gradients in, all input gradients out."""
    op = _GradOp(forward, f"{forward.legacy_name}_grad", inherits_attributes=True)
    for slot in forward.having("input") + forward.having("output"):
        op.tensors["input", slot.legacy_name] = (_Variable(slot, False), False)
        role: Role = "output" if slot.role == "input" else "input"
        op.tensors[role, slot.legacy_name + GRAD] = (_Variable(slot, True), False)
    return op


def _run(maker: Class, forward: Entry, problems: list[Problem]) -> tuple[_GradOp, Declaration] | None:
    method = next((m for name in ("Apply", "operator()") for _, m in maker.lookup(name)), None)
    if method is None:
        return None
    host = _GradMaker(forward)
    interpreter = Interpreter(maker.scope, host, CONSTANTS)
    interpreter.run_method(maker, method, [host.new_op() for _ in method.parameters])
    problems += [Problem(at.span, f"cannot tell what `{at.text}` does here") for at in interpreter.skipped]
    if len(host.ops) != 1 or not isinstance(host.ops[0].type, str):
        problems[:] = [Problem(method.at.span, "the gradient is not one op that is known beforehand")]
        return None
    return host.ops[0], method


def backward_entry(forward: Entry, registered: Registered, interfaces: dict[str, Entry]) -> Entry:
    """`interfaces` has the forward ops, since a gradient may be an ordinary op."""
    problems: list[Problem] = []
    maker = registered.deriving(*GRAD_MAKER_BASES, *_DEFAULT_MAKERS)
    op, method = (_run(maker, forward, problems) if maker else None) or (_default_op(forward), None)
    entry = Entry(f"{forward.name}_grad", op.type, method.at if method else forward.at, problems=problems)
    entry.is_backward = True
    _bind_tensors(entry, forward, op)
    if not entry.having("output") or not entry.having("input"):
        problems.append(Problem(entry.at.span, "the grad maker gives no input a gradient"))
        entry.slots, entry.bound = [], {}
        _bind_tensors(entry, forward, _default_op(forward))
    entry.slots += forward.having("attr")
    target = interfaces.get(op.type)
    for slot in target.having("attr") if target else ():
        if slot.default is not None:
            _bind_constant(entry, slot, slot.default)
    if op.inherits_attributes:
        entry.bound |= {("attr", slot.legacy_name): slot for slot in forward.having("attr")}
    for name, call in op.attributes.items():
        like = (target or forward).bound.get(("attr", name))
        if method and not _bind_attribute(entry, forward, like, call, method):
            problems.append(Problem(call.at.span, f"cannot tell what the gradient's `{name}` is"))
    return entry


def _bind_tensors(entry: Entry, forward: Entry, op: _GradOp) -> None:
    made: dict[_Variable, Slot] = {}
    for (role, name), (variable, conditional) in op.tensors.items():
        slot = variable.slot
        if role == "output" == slot.role and (slot.intermediate or slot.optional):
            continue  # no caller wants it, and kernels take its absence
        if (role == "output") != (variable.is_gradient and slot.role == "input"):
            entry.problems.append(Problem(entry.at.span, f"`{name}` cannot be an {role} of a phi gradient"))
            continue
        if variable not in made:
            made[variable] = replace(
                slot,
                role=role,
                legacy_name=name,
                name=slot.name + "_grad" * variable.is_gradient,
                optional=role == "input" and (slot.optional or conditional or slot.intermediate),
                intermediate=False,
                gradient_of=slot if variable.is_gradient else None,
                size=f"{slot.name}.size()" if role == "output" and slot.is_list else None,
            )
        entry.bound[role, name] = made[variable]
    for variable in list(made):  # the length of a list's gradient comes from the list
        if made[variable].size and (source := _Variable(variable.slot, False)) not in made:
            made[source] = replace(variable.slot)
    position = {slot: index for index, slot in enumerate(forward.signature)}
    entry.slots += [made[v] for v in sorted(made, key=lambda v: (v.is_gradient, position[v.slot]))]


def _computed(entry: Entry, like: Slot, name: str) -> Slot:
    entry.bound.pop(("attr", like.legacy_name), None)
    taken = {slot.name for slot in entry.slots + entry.computed}
    slot = Slot("attr", like.legacy_name, like.type, like.at, unused_name(snake_case(name), taken, "value"))
    entry.bound["attr", like.legacy_name] = slot
    return slot


def _bind_constant(entry: Entry, like: Slot, value: Any) -> None:
    slot = _computed(entry, like, like.legacy_name)
    slot.default = value
    slot.definition = _definition(slot, tokenize_text(cpp_literal(value, like.type)), like.at)


def _definition(slot: Slot, value: Tokens, at: Token) -> Tokens:
    cpp = ATTRIBUTE_TYPES.get(slot.type, slot.type)
    return code(f"\nconst {cpp} {slot.mark()} = _0;", at, value)


def _bind_attribute(
    entry: Entry, forward: Entry, like: Slot | None, call: Invocation, method: Declaration
) -> bool:
    """Binds `SetAttr(name, value)`. A value that the maker computes is computed in the kernel instead."""
    name, value = call.arguments
    written = _with_forward_attributes(call.written[1], forward)
    if written and len(written) == 1 and (marked := forward.marked(written[0].text)):
        entry.bound["attr", name] = marked[0]
        return True
    if like is None and is_known(value):
        kinds = [kind for kind in ATTRIBUTE_TYPES if is_value_of(value, kind)]
        like = Slot("attr", name, kinds[0], call.at) if kinds else None
    if like is None or written is None:
        return False
    if is_known(value):
        cpp = ATTRIBUTE_TYPES.get(like.type, "int")
        constant = convert(name_at(tokenize_text(cpp)), value)
        if like.type not in ATTRIBUTE_TYPES or not is_value_of(constant, like.type):
            return False
        _bind_constant(entry, like, constant)
        return True
    local = set(texts(written)) & set(Tree(method.block).declared_names())
    if not local:
        slot = _computed(entry, like, name)
        slot.definition = _definition(slot, written, call.at)
        return True
    statements = _with_forward_attributes(_statements_before(call.at, method.block, written[0].text), forward)
    if len(written) > 1 or not statements:
        return False
    slot = _computed(entry, like, written[0].text)
    slot.definition = spaced(substitute(statements, {written[0].text: code(slot.mark(), call.at)}), "\n")
    return set(texts(slot.definition)).isdisjoint(Tree(method.block).declared_names())


def _statements_before(stop: Token, block: Tokens, name: str) -> Tokens:
    """The statements that mention a name, up to the one that holds `stop`."""
    found: Tokens = []
    index = 1
    while index < len(block) - 1:
        statement = block[index : max(statement_end(block, index), index + 1)]
        if stop in statement:
            break
        found += statement if name in texts(statement) else []
        index += len(statement)
    return found


def _with_forward_attributes(written: Tokens, forward: Entry) -> Tokens | None:
    """The code with the forward attribute for each `GetAttr`. None if it still needs the maker."""
    tokens = list(written)
    for call in calls(tokens, ("GetAttr", "Attr", "get", *TYPED_GETTERS)):
        last = call.arguments[-1] if call.arguments else []
        slot = forward.bound.get(("attr", string_value(last[0]))) if last and last[0].is_string else None
        if slot:
            form = slot.mark("number" if slot.type == "DataType" else "value")
            replace_tokens(tokens, call.start, call.end, code(form, call.name))
        elif len(last) == 1 and forward.marked(last[0].text):
            replace_tokens(tokens, call.start, call.end, last)
    needs_maker = any(
        t.text == "this" or (t.text == "GetAttr" and call_at(tokens, i)) for i, t in enumerate(tokens)
    )
    return None if needs_maker else unwrapped(tokens)
