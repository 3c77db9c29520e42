"""Reads a formula's syntax tree into a graph. Nothing in it is ever executed."""

import ast
import inspect
import keyword
import math
import tokenize
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from io import StringIO

from opgen.diagnostics import suggest
from opgen.graph import meta, operators, tensors
from opgen.graph.iteration import ITERATORS, comprehension_as_loop, run_loop
from opgen.graph.meta import apply
from opgen.graph.node import TENSOR, Node, TooLarge
from opgen.graph.operators import Slice
from opgen.graph.values import (
    LISTS,
    SOURCE_HINT,
    FormulaError,
    Maybe,
    Scope,
    Value,
    is_type,
    mismatch,
    unparse,
)
from opgen.graph.vocabulary import WORDS
from opgen.spec.dtypes import COMPUTE_DTYPES

MAX_FORMULA_BYTES = 1 << 20
MAX_STATEMENT_TOKENS = 5_000
MAX_DEPTH = 32

CONSTANTS = {"inf": math.inf, "nan": math.nan, "pi": math.pi, "true": True, "false": False}

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.USub: "negative",
    ast.Invert: "bitwise_not",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less_than",
    ast.LtE: "less_equal",
    ast.Gt: "greater_than",
    ast.GtE: "greater_equal",
}
_BLANK_TOKENS = (tokenize.NL, tokenize.COMMENT)
_RESULT = "<result>"
_signature = cache(inspect.signature)

# Calls another op: takes the caller, the name, and the positional and keyword arguments.
CallOp = Callable[["Reader", str, list[Value], dict[str, Value]], Value]


class Reported(Exception):
    """The statement depends on one whose error has been reported."""


def python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def _refuse_long_statements(text: str) -> None:
    """Python 3.10 crashes on the tree of a very long sum, and each later version stops at its own length."""
    count = 0
    with suppress(tokenize.TokenError, SyntaxError, ValueError):  # which the parser explains better
        for token in tokenize.generate_tokens(StringIO(text, newline=None).readline):
            count = 0 if token.type == tokenize.NEWLINE else count + (token.type not in _BLANK_TOKENS)
            if count > MAX_STATEMENT_TOKENS:
                raise TooLarge(f"one statement has more than {MAX_STATEMENT_TOKENS:,} words and signs")


def parse(text: str, mode: str = "exec") -> ast.AST:
    if len(text) > MAX_FORMULA_BYTES:
        raise TooLarge(f"its text is longer than {MAX_FORMULA_BYTES:,} characters")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if len(text) > MAX_STATEMENT_TOKENS:
                _refuse_long_statements(text)
            return ast.parse(text, mode=mode)
    except (SyntaxError, ValueError) as problem:
        error = FormulaError(
            "syntax", getattr(problem, "msg", str(problem)), "a formula is written in Python"
        )
        line, column = getattr(problem, "lineno", 0) or 1, max((getattr(problem, "offset", 0) or 1) - 1, 0)
        before = [*text.split("\n"), ""][min(line - 1, text.count("\n") + 1)][:column]
        error.position = line, len(before.encode(errors="replace"))
        raise error from None


def unsupported(what: str) -> FormulaError:
    return FormulaError("unsupported", f"the compute language has no {what}", SOURCE_HINT)


class Reader:
    """Runs statements over symbolic values. Both sides of an `if` are read, and their results merged."""

    def __init__(self, scope: Scope, names: dict[str, Value], call_op: CallOp, ops: Collection[str]) -> None:
        self.scope, self.call_op, self.ops = scope, call_op, ops
        self.names: dict[str, Value | Exception] = dict(names)
        self.functions: dict[str, ast.FunctionDef] = {}
        self.stack: tuple[str, ...] = ()
        self.errors: list[FormulaError] | None = None  # set where reading goes on after an error
        self.where: dict[str, ast.AST] = {}  # each name's last assignment
        self.in_function = False

    def nested(self, name: str, names: dict[str, Value]) -> "Reader":
        if name in self.stack:
            circle = " -> ".join((*self.stack[self.stack.index(name) :], name))
            raise FormulaError(
                "recursion", f"`{name}` calls itself: {circle}", "calls are inlined, so break the circle"
            )
        if len(self.stack) > MAX_DEPTH:
            raise TooLarge(f"its calls nest more than {MAX_DEPTH} deep")
        reader = Reader(self.scope, names, self.call_op, self.ops)
        reader.stack = (*self.stack, name)
        return reader

    @contextmanager
    def at(self, tree: ast.AST) -> Iterator[None]:
        scope = self.scope
        scope.graph.spend(16)
        outer, scope.tree = scope.tree, tree
        try:
            yield
        except FormulaError as error:
            error.position = error.position or (tree.lineno, tree.col_offset)  # type: ignore[attr-defined]
            raise
        finally:
            scope.tree = outer

    def run(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            pending = meta.negate(self._returned())
            try:
                if not self.scope.holds(meta.negate(pending)):
                    with self.at(statement), self.scope.under(pending):
                        self._statement(statement)
            except (FormulaError, Reported) as error:
                if self.errors is None:
                    raise
                if isinstance(error, FormulaError):
                    self.errors.append(error)
                for part in ast.walk(statement):
                    if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                        self.names[part.id] = Reported()

    def _returned(self) -> Node:
        result = self.names.get(_RESULT)
        return result.present if isinstance(result, Maybe) else self.scope.graph.const(False)

    def _statement(self, statement: ast.stmt) -> None:
        scope = self.scope
        match statement:
            case ast.Assign(targets, value):
                result = self.value(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AugAssign(target, op, value):
                self.assign(target, self._binary(op, self.value(target), self.value(value)))
            case ast.If(test, body, otherwise):
                self._branch(self.condition(test), body, otherwise)
            case ast.For(orelse=[]):
                run_loop(self, statement)
            case ast.Assert(test, message):
                text = self._message(message, f"`{unparse(test)}` must hold")
                scope.check(
                    self.condition(test),
                    text,
                    "InvalidType" if ".dtype" in ast.unparse(test) else "InvalidArgument",
                )
            case ast.Raise(
                ast.Call(ast.Name("ValueError" | "TypeError" | "NotImplementedError" as name), [message])
            ):
                text = self._message(message, "")
                if name == "NotImplementedError":
                    scope.check(scope.graph.const(False), text, "Unimplemented")
                else:
                    scope.check(
                        scope.graph.const(False),
                        text,
                        "InvalidType" if name == "TypeError" else "InvalidArgument",
                    )
            case ast.Raise():
                help = 'write `raise ValueError("...")`, `TypeError` or `NotImplementedError`'
                raise FormulaError("unsupported", "this kind of `raise` is not supported", help)
            case ast.Expr(
                ast.Call(ast.Attribute(ast.Name() as target, "append" | "extend" | "insert" as method), args)
            ):
                self.assign(
                    target, self._grown(self.value(target), method, [self.value(arg) for arg in args])
                )
            case ast.FunctionDef(name, parameters, decorator_list=[]) if not (
                parameters.vararg or parameters.kwarg or parameters.kwonlyargs or parameters.posonlyargs
            ):
                self.functions[name] = statement
            case ast.Return(value) if self.in_function:
                # The value sits in a list, so that returning None differs from not having returned.
                new: Value = [None if value is None else self.value(value)]
                old = self.names.get(_RESULT)
                merged = scope.merge(old.present, old.value, new) if isinstance(old, Maybe) else new
                self.names[_RESULT] = Maybe(scope.graph.const(True), merged)
            case ast.Return():
                raise FormulaError(
                    "unsupported", "a formula does not return", "assign each output by its name"
                )
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self.value(value)
                raise FormulaError("syntax", "this value is not used", "assign it to an output or to a name")
            case _:
                raise unsupported(
                    f"`{ast.unparse(statement).split()[0].rstrip(':')}` statement like this one"
                )

    def _message(self, message: ast.expr | None, default: str) -> str:
        if message is None:
            return default
        if isinstance(message, ast.Constant) and isinstance(message.value, str):
            return message.value
        raise FormulaError(
            "type", "a message must be a plain string", "the values involved are added to it for you"
        )

    def _grown(self, items: Value, method: str, args: list[Value]) -> Value:
        scope = self.scope
        if len(args) != 1 + (method == "insert"):
            raise FormulaError(
                "type", f"`{method}` has the wrong number of arguments", "call it as in Python"
            )
        if method != "insert":
            return operators.binary(scope, "add", items, args if method == "append" else args[0])
        head = operators.subscript(scope, items, [Slice(None, args[0], None)])
        tail = operators.subscript(scope, items, [Slice(args[0], None, None)])
        return operators.binary(scope, "add", operators.binary(scope, "add", head, args[1:]), tail)

    def _branch(self, condition: Node, body: list[ast.stmt], otherwise: list[ast.stmt]) -> None:
        scope, before = self.scope, self.names
        scope.graph.spend(len(before) // 2)
        sides = []
        for side, statements in ((condition, body), (meta.negate(condition), otherwise)):
            self.names = dict(before)
            if not scope.holds(meta.negate(side)):
                with scope.under(side):
                    self.run(statements)
            # A side that cannot be reached, or that raises, leaves nothing behind.
            if not scope.holds(meta.negate(side)):
                sides.append(self.names)
        self.names = sides[0] if sides else before
        if len(sides) == 2:
            unassigned = Maybe(scope.graph.const(False), None, unassigned=True)
            for name in {**sides[0], **sides[1]}:
                a, b = (names.get(name, unassigned) for names in sides)
                if isinstance(a, Exception) or isinstance(b, Exception):
                    self.names[name] = a if isinstance(a, Exception) else b
                elif a is not b:
                    try:
                        self._bind(name, scope.merge(condition, a, b))
                    except FormulaError as error:  # which matters only if the name is used again
                        if name == _RESULT:
                            raise
                        self.names[name] = error

    def _bind(self, name: str, value: Value) -> None:
        self.names[name] = value
        if isinstance(value, Node) and value.args and value.op != "input" and name.isidentifier():
            self.scope.graph.names.setdefault(value, name)

    def assign(self, target: ast.expr, value: Value) -> None:
        scope = self.scope
        match target:
            case ast.Name(name):
                self._bind(name, value)
                self.where[name] = target
            case ast.Tuple(parts) | ast.List(parts):
                scope.expect(apply("eq", scope.length(value), len(parts)), f"{len(parts)} values are needed")
                for place, part in enumerate(parts):
                    self.assign(
                        part, operators.list_item(scope, scope.definite(value), scope.graph.const(place))
                    )
            case ast.Subscript(ast.Name() as base, key) if not is_type(self.value(base), TENSOR):
                items, index = scope.definite(self.value(base)), scope.integer(self.value(key))
                operators.check_index(scope, index, scope.length(items))
                if isinstance(items, list) and index.is_const:
                    self.assign(
                        base, [value if i == index.value % len(items) else x for i, x in enumerate(items)]
                    )
                else:
                    node = scope.node(items, *LISTS)
                    self.assign(base, apply("with_item", node, index, operators.as_item(scope, node, value)))
            case _:
                help = "build the new tensor with `where` or `concat`"
                raise FormulaError("unsupported", "only names and items of lists can be assigned", help)

    def lookup(self, name: str) -> Value:
        scope = self.scope
        if name not in self.names:
            if name in CONSTANTS:
                return scope.graph.const(CONSTANTS[name])
            if name in COMPUTE_DTYPES:
                return scope.graph.dtype(name)
            known = [known for known in (*self.names, *CONSTANTS, *COMPUTE_DTYPES) if known.isidentifier()]
            raise FormulaError("name", f"`{name}` is not defined", suggest(name, known))
        value = self.names[name]
        if isinstance(value, Exception):
            raise value
        if isinstance(value, Maybe) and scope.holds(value.present):
            return value.value
        if isinstance(value, Maybe) and value.unassigned:
            help = "assign it on every branch, or rule the others out with `raise` or `infer_meta.require`"
            raise FormulaError("name", f"`{name}` is not assigned on every branch that leads here", help)
        return value

    def condition(self, tree: ast.expr) -> Node:
        with self.at(tree):
            if not isinstance(tree, ast.BoolOp):
                return self.scope.truth(self.value(tree))
            every = isinstance(tree.op, ast.And)
            result = self.scope.graph.const(every)
            for part in tree.values:
                undecided = result if every else meta.negate(result)
                if not self.scope.holds(meta.negate(undecided)):
                    with self.scope.under(undecided):
                        result = apply("and" if every else "or", result, self.condition(part))
            return result

    def value(self, tree: ast.expr) -> Value:
        with self.at(tree):
            result = self._value(tree)
        # `a = [a, a]` doubles a list at no cost now, and whatever walks it later would pay.
        pending = [result]
        while pending:
            if isinstance(item := pending.pop(), list | Maybe):
                self.scope.graph.spend(1 + len(item) // 4)
                pending += item if isinstance(item, list) else [item.value]
        return result

    def _value(self, tree: ast.expr) -> Value:
        scope = self.scope
        match tree:
            case ast.Constant(None):
                return None
            case ast.Constant(bool() | int() | float() | str() as constant):
                if isinstance(constant, int) and constant >= 2**63:
                    raise FormulaError("type", "this int does not fit in 64 bits", "write it as a float")
                return scope.graph.const(constant)
            case ast.UnaryOp(ast.USub(), ast.Constant(0x8000_0000_0000_0000)):
                return scope.graph.const(-(2**63))
            case ast.Name(name):
                return self.lookup(name)
            case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
                result: Value = []
                for part in parts:
                    more = self.value(part.value) if isinstance(part, ast.Starred) else [self.value(part)]
                    result = operators.binary(scope, "add", result, more)
                return result
            case ast.BinOp():
                return self._chain(tree)
            case ast.UnaryOp(ast.Not(), operand):
                return meta.negate(self.condition(operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return scope.operand(self.value(operand))
            case ast.UnaryOp(op, operand):
                return operators.elementwise(scope, _OPERATORS[type(op)], self.value(operand))
            case ast.BoolOp(op, [first, *rest]):
                left = self.value(first)
                others = rest[0] if len(rest) == 1 else ast.copy_location(ast.BoolOp(op, rest), tree)
                sides = [lambda: self.value(others), lambda: self.value(first)]
                return self._choose(scope.truth(left), *(sides if isinstance(op, ast.And) else sides[::-1]))
            case ast.IfExp(test, body, otherwise):
                return self._choose(
                    self.condition(test), lambda: self.value(body), lambda: self.value(otherwise)
                )
            case ast.Compare(first, ops, rest):
                values = [self.value(part) for part in (first, *rest)]
                results = [self._compare(op, *values[i : i + 2]) for i, op in enumerate(ops)]
                for other in results[1:]:
                    results[0] = operators.elementwise(scope, "bitwise_and", results[0], other)
                return results[0]
            case ast.Attribute(base, "shape" | "ndim" | "dtype" | "size" as name):
                x = scope.tensor(self.value(base))
                if name in ("shape", "dtype"):
                    return x.shape if name == "shape" else x.dtype
                return apply("len" if name == "ndim" else "product", x.shape)
            case ast.Attribute(base, name):
                self.value(base)
                help = suggest(name, ("shape", "ndim", "dtype", "size"), "attributes")
                raise FormulaError("name", f"there is no attribute `{name}`", help)
            case ast.Subscript(base, key):
                keys = key.elts if isinstance(key, ast.Tuple) and key.elts else [key]
                return operators.subscript(scope, self.value(base), [self._key(part) for part in keys])
            case ast.ListComp() | ast.GeneratorExp():
                return comprehension_as_loop(self, tree)
            case ast.Call():
                return self._call(tree)
        raise unsupported("expression of this kind")

    def _chain(self, tree: ast.expr) -> Value:
        """Reads `a + b + c + ...` in a loop, since a long sum would overflow the stack."""
        spine = []
        while isinstance(tree, ast.BinOp):
            spine.append(tree)
            tree = tree.left
        result = self.value(tree)
        for part in reversed(spine):
            with self.at(part):
                result = self._binary(part.op, result, self.value(part.right))
        return result

    def _binary(self, op: ast.operator, left: Value, right: Value) -> Value:
        if type(op) not in _OPERATORS:
            raise unsupported("matrix product" if isinstance(op, ast.MatMult) else "shift operator")
        return operators.binary(self.scope, _OPERATORS[type(op)], left, right)

    def _choose(self, condition: Node, first: Callable[[], Value], second: Callable[[], Value]) -> Value:
        scope = self.scope
        if scope.holds(condition) or scope.holds(meta.negate(condition)):
            return first() if scope.holds(condition) else second()
        with scope.under(condition):
            a = first()
        with scope.under(meta.negate(condition)):
            return scope.merge(condition, a, second())

    def _compare(self, op: ast.cmpop, left: Value, right: Value) -> Node:
        if type(op) in _OPERATORS:
            return operators.compare(self.scope, _OPERATORS[type(op)], left, right)
        if isinstance(op, ast.In | ast.NotIn):
            result = operators.contains(self.scope, left, right)
        elif right is None:
            result = operators.is_none(self.scope, left)
        else:
            result = apply("eq", self.scope.node(left, "bool"), self.scope.node(right, "bool"))
        return result if isinstance(op, ast.In | ast.Is) else meta.negate(result)

    def _key(self, tree: ast.expr) -> Value | Slice | str:
        if isinstance(tree, ast.Slice):
            return Slice(
                *(self.value(part) if part else None for part in (tree.lower, tree.upper, tree.step))
            )
        return "..." if isinstance(tree, ast.Constant) and tree.value is ... else self.value(tree)

    def _call(self, tree: ast.Call) -> Value:
        if any(isinstance(arg, ast.Starred) for arg in tree.args) or any(not k.arg for k in tree.keywords):
            raise unsupported("`*` or `**` in calls")
        match tree.func:
            case ast.Name(name):
                receiver = []
            case ast.Attribute(base, name):
                receiver = [self.value(base)]
                name = {"astype": "cast", "detach": "stop_gradient"}.get(name, name)
            case _:
                raise unsupported("call of this kind")
        if name in ITERATORS and name not in self.functions:
            raise FormulaError(
                "unsupported", f"`{name}` is supported in a `for` alone", "loop over it directly"
            )
        if not (
            name in self.functions or name in WORDS or name in self.ops or (receiver and name == "index")
        ):
            help = suggest(name, (*self.functions, *WORDS, *self.ops), "functions")
            help = (
                help
                if help.startswith("did")
                else f"docs/language.md lists the words; for the rest, {SOURCE_HINT}"
            )
            raise FormulaError(
                "name", f"`{name}` is not a word of the language, nor an op with a `compute`", help
            )
        args = [*receiver, *(self.value(arg) for arg in tree.args)]
        keywords = {str(k.arg): self.value(k.value) for k in tree.keywords}
        if name in self.functions:
            return self._call_function(self.functions[name], args, keywords)
        if receiver and name == "index":
            if len(args) != 2:
                raise FormulaError("type", "`index` takes one value", "call it as in Python")
            place = operators.index_of(self.scope, *args)
            self.scope.expect(apply("ge", place, 0), "the value is not in the list")
            return place
        if name not in WORDS:
            return self.call_op(self, name, args, keywords)
        parameters = list(_signature(WORDS[name]).parameters.values())[1:]
        optional = [p.name for p in parameters if p.default is not p.empty]
        return WORDS[name](self.scope, **bind(name, [p.name for p in parameters], optional, args, keywords))

    def _call_function(
        self, function: ast.FunctionDef, args: list[Value], keywords: dict[str, Value]
    ) -> Value:
        names = [parameter.arg for parameter in function.args.args]
        defaults = dict(zip(names[::-1], function.args.defaults[::-1], strict=False))
        given = bind(function.name, names, list(defaults), args, keywords)
        reader = self.nested(function.name, {})
        self.scope.graph.spend((len(self.names) + len(self.functions)) // 8)
        outer = {name: value for name, value in self.names.items() if name != _RESULT}
        reader.names = {**outer, **{name: self.value(tree) for name, tree in defaults.items()}, **given}
        reader.functions, reader.in_function = dict(self.functions), True
        reader.run(function.body)
        result = reader.names.get(_RESULT)
        if not isinstance(result, Maybe) or not isinstance(result.value, list):
            return None
        return result.value[0] if self.scope.holds(result.present) else Maybe(result.present, result.value[0])


def bind(
    name: str, parameters: list[str], optional: list[str], args: list[Value], keywords: dict[str, Value]
) -> dict[str, Value]:
    usage = f"it takes ({', '.join(f'[{p}]' if p in optional else p for p in parameters)})"
    given = dict(zip(parameters, args, strict=False))
    if len(args) > len(parameters):
        raise FormulaError("type", f"`{name}` is given too many arguments", usage)
    for parameter in keywords:
        if parameter not in parameters:
            help = suggest(parameter, parameters, "arguments")
            raise FormulaError("name", f"`{name}` has no argument `{parameter}`", help)
        if parameter in given:
            raise FormulaError("type", f"`{name}` is given `{parameter}` twice", usage)
    given |= keywords
    if missing := [p for p in parameters if p not in given and p not in optional]:
        raise FormulaError("type", f"`{name}` needs the argument `{missing[0]}`", usage)
    return given


def as_output(scope: Scope, value: Value, is_list: bool) -> Node:
    if is_list:
        items = scope.node(value, "tensors")
        index = scope.graph.var()
        return (
            items
            if items.op == "map"
            else tensors.make("map", tensors.length(items), index, tensors.item(items, index))
        )
    if not is_type(value, TENSOR):
        raise mismatch("a tensor", value, "make one with `full` or `full_like`")
    return scope.tensor(value)
