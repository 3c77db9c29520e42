"""Evaluates the small, declarative part of C++ in which operators describe themselves.

Nothing is compiled or run: values are numbers, text and lists, and the only effects are calls on a `Host`.
"""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tree_sitter import Node

from opgen.cxx.classes import Class, find_class
from opgen.cxx.conditions import integer_value
from opgen.cxx.declarations import Declaration, parameter_name
from opgen.cxx.edits import CASTS, Tokens, call_at, code, name_at, template_name, text_at, texts
from opgen.cxx.library import CONSTANTS, FUNCTIONS, call_method, convert, numeric_limit
from opgen.cxx.project import Scope
from opgen.cxx.syntax import TYPED_GETTERS, Tree
from opgen.cxx.tokens import CxxError, Token, spell, string_value

MAX_STEPS = 20_000
MAX_DEPTH = 100  # of expressions, statements and calls together
MAX_LENGTH = 1 << 20  # of a string or list


@dataclass(frozen=True, eq=False)
class Unknown:
    """A value that is known only when the op runs, or that could not be worked out."""

    at: Token


@dataclass(frozen=True)
class Invocation:
    """A call that the host handles."""

    name: str
    types: list[Tokens]
    arguments: list[Any]
    written: list[Tokens]  # the arguments as code
    at: Token
    conditional: bool  # under a condition that is not known


class Host:
    """An object of the framework. It returns NotImplemented for a method that it does not have."""

    def invoke(self, call: Invocation) -> Any:
        return NotImplemented


@dataclass
class _Frame:
    tree: Tree
    scope: Scope
    namespace: tuple[str, ...]
    this: Class | None = None
    variables: dict[str, Any] = field(default_factory=dict)


class _Return(Exception):
    def __init__(self, value: Any) -> None:
        self.value = value


def _divide(left: Any, right: Any) -> Any:
    return int(left / right) if isinstance(left, int) and isinstance(right, int) else left / right


def _multiply(left: Any, right: Any) -> Any:
    return (
        int(float(left) * right) if isinstance(left, int) and isinstance(right, int) else float(left) * right
    )


_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": _multiply,
    "/": _divide,
    "&": operator.and_,
    "|": operator.or_,
    "<<": lambda left, right: (left << (right & 63)) & (2**64 - 1),
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_UNARY: dict[str, Callable[..., Any]] = {"-": operator.neg, "+": operator.pos, "!": operator.not_}


class Interpreter:
    """`host` gets the calls that no source defines; `constants` gives names that no source defines."""

    def __init__(
        self, scope: Scope, host: Host | None = None, constants: dict[str, Any] | None = None
    ) -> None:
        self._scope = scope
        self._host = host or Host()
        self._constants = CONSTANTS | (constants or {})
        self._steps = self._depth = self._unknown_conditions = 0
        self.skipped: list[Token] = []  # statements and calls whose effect is unknown

    def run_method(self, cls: Class, method: Declaration, arguments: Sequence[Any] = ()) -> Any:
        frame = _Frame(Tree(method.block), self._scope_of(method), method.namespace, cls)
        frame.variables.update(zip(map(parameter_name, method.parameters), arguments, strict=False))
        return self._run(frame)

    def evaluate(self, tokens: Tokens, namespace: tuple[str, ...], this: Class | None = None) -> Any:
        return self._evaluate_in(self._scope, tokens, namespace, this)

    def _evaluate_in(
        self, scope: Scope, tokens: Tokens, namespace: tuple[str, ...], this: Class | None
    ) -> Any:
        return self._run(_Frame(Tree(code("{ return _0; }", tokens[0], tokens)), scope, namespace, this))

    def _scope_of(self, declaration: Declaration) -> Scope:
        project = self._scope.project
        unit = project.unit_of(declaration)
        return self._scope if unit in self._scope.units else project.scope(unit)

    def _run(self, frame: _Frame) -> Any:
        body = frame.tree.body
        if body is None:
            raise CxxError(frame.tree.tokens[0].span, "this is not valid C++")
        try:
            self._visit(body, frame)
        except _Return as returned:
            return returned.value
        return Unknown(frame.tree.tokens[0])

    def _visit(self, node: Node | None, frame: _Frame) -> Any:
        if node is None:
            return Unknown(frame.tree.tokens[0])
        at = frame.tree.first(node)
        self._steps += 1
        if self._steps > MAX_STEPS or self._depth > MAX_DEPTH:
            raise CxxError(at.span, f"evaluation takes more than {MAX_STEPS} steps or {MAX_DEPTH} levels")
        visit = getattr(self, f"_on_{node.type}", None)
        if visit is None:
            if node.type.endswith("_statement") or node.type == "ERROR":
                self.skipped.append(at)
            return Unknown(at)
        self._depth += 1
        try:
            value = visit(node, frame)
        except (TypeError, ValueError, LookupError, ArithmeticError):  # an operation that these values lack
            return Unknown(at)
        finally:
            self._depth -= 1
        if isinstance(value, str | list) and len(value) > MAX_LENGTH:
            raise CxxError(at.span, f"this value is longer than {MAX_LENGTH}")
        return value

    def _field(self, node: Node, name: str, frame: _Frame) -> Any:
        return self._visit(node.child_by_field_name(name), frame)

    def _words(self, node: Node, name: str, frame: _Frame) -> Tokens:
        child = node.child_by_field_name(name)
        return frame.tree.tokens_of(child) if child else []

    def _each(self, node: Node, frame: _Frame) -> Iterator[Any]:
        return (self._visit(child, frame) for child in node.named_children)

    # Statements

    def _on_compound_statement(self, node: Node, frame: _Frame) -> Any:
        values = list(self._each(node, frame))
        return values[-1] if values else None

    _on_expression_statement = _on_parenthesized_expression = _on_compound_statement
    _on_else_clause = _on_condition_clause = _on_compound_statement

    def _on_return_statement(self, node: Node, frame: _Frame) -> None:
        value = next(self._each(node, frame), None)
        if not self._unknown_conditions:
            raise _Return(value)
        self.skipped.append(frame.tree.first(node))

    def _on_if_statement(self, node: Node, frame: _Frame) -> Any:
        condition = self._field(node, "condition", frame)
        if not isinstance(condition, Unknown):
            return self._field(node, "consequence" if condition else "alternative", frame)
        self._unknown_conditions += 1
        self._field(node, "consequence", frame)
        self._field(node, "alternative", frame)
        self._unknown_conditions -= 1
        return condition

    _on_conditional_expression = _on_if_statement

    def _on_for_range_loop(self, node: Node, frame: _Frame) -> None:
        values = self._field(node, "right", frame)
        if not isinstance(values, list):
            self.skipped.append(frame.tree.first(node))
            return
        for value in list(values):
            frame.variables[self._words(node, "declarator", frame)[-1].text] = value
            self._field(node, "body", frame)

    def _on_declaration(self, node: Node, frame: _Frame) -> None:
        kind = self._words(node, "type", frame)
        for declarator in node.children_by_field_name("declarator"):
            given = declarator.child_by_field_name("value")
            if declarator.type == "function_declarator":  # `Type name(argument)`
                value: Any = Unknown(kind[0])
            elif given is None or given.type == "argument_list":
                value = self._construct(kind, list(self._each(given, frame)) if given else [], frame)
            else:
                value = convert(name_at(kind), self._visit(given, frame))
            frame.variables[frame.tree.declared_name(declarator)] = value

    def _on_assignment_expression(self, node: Node, frame: _Frame) -> Any:
        target, value = self._words(node, "left", frame), self._field(node, "right", frame)
        sign = spell(self._words(node, "operator", frame))
        old = frame.variables.get(target[0].text)
        frame.variables[target[0].text] = Unknown(target[0])
        if len(target) == 1 and not self._unknown_conditions:
            frame.variables[target[0].text] = value if sign == "=" else _OPERATORS[sign[:-1]](old, value)
        return value

    # Expressions

    def _on_number_literal(self, node: Node, frame: _Frame) -> Any:
        text = frame.tree.first(node).text
        whole = integer_value(text)
        return float(text.rstrip("fFlL")) if whole is None else whole

    def _on_string_literal(self, node: Node, frame: _Frame) -> str:
        return "".join(string_value(token) for token in frame.tree.tokens_of(node) if token.is_string)

    _on_concatenated_string = _on_string_literal

    def _on_true(self, node: Node, frame: _Frame) -> bool:
        return node.type == "true"

    _on_false = _on_true

    def _on_this(self, node: Node, frame: _Frame) -> Any:
        return frame.this

    def _on_initializer_list(self, node: Node, frame: _Frame) -> list[Any]:
        return list(self._each(node, frame))

    def _on_compound_literal_expression(self, node: Node, frame: _Frame) -> Any:
        return convert(name_at(self._words(node, "type", frame)), self._field(node, "value", frame))

    _on_cast_expression = _on_compound_literal_expression

    def _on_new_expression(self, node: Node, frame: _Frame) -> Any:
        return self._construct(self._words(node, "type", frame), [], frame)

    def _on_pointer_expression(self, node: Node, frame: _Frame) -> Any:
        return self._field(node, "argument", frame)

    def _on_unary_expression(self, node: Node, frame: _Frame) -> Any:
        value = self._field(node, "argument", frame)
        return value if isinstance(value, Unknown) else _UNARY[frame.tree.first(node).text](value)

    def _on_binary_expression(self, node: Node, frame: _Frame) -> Any:
        sign = spell(self._words(node, "operator", frame))
        values = self._field(node, "left", frame), self._field(node, "right", frame)
        known = [value for value in values if not isinstance(value, Unknown)]
        if sign in ("&&", "||") and any(bool(value) == (sign == "||") for value in known):
            return sign == "||"
        if len(known) < 2:
            return Unknown(frame.tree.first(node))
        return sign == "&&" if sign in ("&&", "||") else _OPERATORS[sign](*values)

    def _on_subscript_expression(self, node: Node, frame: _Frame) -> Any:
        return self._field(node, "argument", frame)[
            self._visit(node.named_children[-1].named_children[0], frame)
        ]

    def _on_field_expression(self, node: Node, frame: _Frame) -> Any:
        owner, name = self._field(node, "argument", frame), self._words(node, "field", frame)[0]
        return self._member_value(owner, name) if isinstance(owner, Class) else Unknown(name)

    def _member_value(self, cls: Class, name: Token) -> Any:
        for _, member in cls.lookup(name.text):
            if member.kind == "variable":
                return self._variable_value(member, cls)
        return Unknown(name)

    def _variable_value(self, variable: Declaration, this: Class | None) -> Any:
        value = self._evaluate_in(self._scope_of(variable), variable.value, variable.namespace, this)
        return convert(name_at([t for t in variable.tokens if t.text not in ("static", "constexpr")]), value)

    def _on_identifier(self, node: Node, frame: _Frame) -> Any:
        words = frame.tree.tokens_of(node)
        name = words[-1]
        if len(words) == 1 and name.text in frame.variables:
            return frame.variables[name.text]
        owner = find_class(words[:-2], frame.scope, frame.namespace) if len(words) > 2 else frame.this
        if owner and not isinstance(value := self._member_value(owner, name), Unknown):
            return value
        qualified = "::".join(token.text for token in words[-3:] if token.is_name)
        if qualified in self._constants:
            return self._constants[qualified]
        for declaration in frame.scope.with_definitions(frame.scope.named(name.text)):
            if declaration.kind == "variable" and declaration.value and not declaration.owner:
                return self._variable_value(declaration, None)
            value = -1
            for word, *given in declaration.enumerators:
                value = self.evaluate(given[1:], declaration.namespace) if given else value + 1
                if word.text == name.text:
                    return value
        return Unknown(name)

    _on_qualified_identifier = _on_identifier

    def _construct(self, kind: Tokens, arguments: list[Any], frame: _Frame) -> Any:
        name = name_at(kind)
        made = self._host.invoke(Invocation(f"new {name.name}", name.types, arguments, [], kind[0], False))
        if made is not NotImplemented:
            return made
        if name.name == "vector" and len(arguments) == 2:
            return [arguments[1]] * min(arguments[0], MAX_LENGTH + 1)
        if arguments:
            return convert(name, arguments[0])
        empty = convert(name, [])
        return find_class(kind, frame.scope, frame.namespace) or (
            empty if name.name in ("vector", "string") else Unknown(kind[0])
        )

    def _on_call_expression(self, node: Node, frame: _Frame) -> Any:
        function, given = node.child_by_field_name("function"), node.child_by_field_name("arguments")
        if function is None or given is None:
            return Unknown(frame.tree.first(node))
        words = frame.tree.tokens_of(function)
        position = template_name(words, len(words) - 1)
        name = words[position]
        receiver = (
            self._field(function, "argument", frame) if function.type == "field_expression" else frame.this
        )
        arguments = list(self._each(given, frame))
        parsed = call_at(code("_0()", name, words[position:]), 0)
        written = [frame.tree.tokens_of(child) for child in given.named_children]
        types = parsed.types if parsed else []
        call = Invocation(name.text, types, arguments, written, name, self._unknown_conditions > 0)
        if function.type == "field_expression" and not isinstance(receiver, Class):
            result = receiver.invoke(call) if isinstance(receiver, Host) else NotImplemented
            if result is NotImplemented and not isinstance(receiver, Host):
                return (
                    receiver if isinstance(receiver, Unknown) else call_method(receiver, name.text, arguments)
                )
        else:
            qualifier = words[: position - 1] if text_at(words, position - 1) == "::" else []
            result = self._call_function(call, words, qualifier, receiver, frame)
        if result is NotImplemented:
            if any(isinstance(value, Host | Class) for value in arguments) or isinstance(receiver, Host):
                self.skipped.append(name)
            return Unknown(name)
        return result

    def _call_function(
        self, call: Invocation, words: Tokens, qualifier: Tokens, this: Class | None, frame: _Frame
    ) -> Any:
        if call.name in CASTS:
            return convert(name_at(call.types[0]), call.arguments[0])
        if call.name in TYPED_GETTERS or (call.name in ("get", "move") and qualifier):
            return call.arguments[0]
        if "numeric_limits" in texts(qualifier):
            return numeric_limit(spell(name_at(qualifier).types[0]), call.name)
        owner = find_class(qualifier, frame.scope, frame.namespace) if qualifier else this
        for _, method in owner.lookup(call.name) if owner else ():
            if method.kind == "function" and owner:
                is_base = this and owner.name in [cls.name for cls in this.lineage]
                return self.run_method(this if this and is_base else owner, method, call.arguments)
        if (result := self._host.invoke(call)) is not NotImplemented:
            return result
        if call.name in FUNCTIONS:
            return FUNCTIONS[call.name](*call.arguments)
        if re.fullmatch(r"vector|string|\w+_ptr|u?int(\d+_t)?|float|double|bool|size_t", call.name):
            return self._construct(words, call.arguments, frame)
        for function in frame.scope.with_definitions(frame.scope.named(call.name)):
            if function.kind == "function" and function.block and not function.owner:
                callee = _Frame(Tree(function.block), self._scope_of(function), function.namespace)
                callee.variables.update(
                    zip(map(parameter_name, function.parameters), call.arguments, strict=False)
                )
                return self._run(callee)
        return NotImplemented
