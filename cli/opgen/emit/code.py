"""The body of a C++ or Python function that mentions meta values.

A meta value is printed where it is used. One that is used twice, or that the formula names, gets a variable.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from opgen.emit.text import Names, cpp_name, cpp_string, python_string, wrap
from opgen.graph import meta
from opgen.graph.formula import python_name
from opgen.graph.node import Node, walk
from opgen.loops.structure import Branch, Declare, Item, Step

_MARK = re.compile("\0(\\d+)\0")
_CPP_TYPES = {"int": "int64_t", "float": "double", "bool": "bool"}
_RUNTIME_TYPES = {"str": "String", "scalar": "Number", "dtype": "DType", "strs": "Strings"}
_HINTS = {"int": "n", "float": "value", "bool": "flag", "ints": "shape", "dtype": "dtype"}
_TERNARY = 7


@dataclass
class Dialect:
    """How one kind of function spells things."""

    leaf: Callable[[Node, list[str]], str]  # takes the node and the text of its arguments
    python: bool = False
    prefix: str = ""  # before the names of the C++ runtime

    def variable(self, name: str) -> str:
        return python_name(name) if self.python else cpp_name(name)

    def type(self, type: str) -> str:
        return _CPP_TYPES.get(type) or self.prefix + _RUNTIME_TYPES.get(type, type.capitalize())

    def constant(self, value: object, type: str) -> str:
        if isinstance(value, tuple):
            items = ", ".join(self.constant(item, type[:-1]) for item in value)
            return f"[{items}]" if self.python else f"{self.type(type)}{{{items}}}"
        if type == "dtype" and not self.python:
            return f"{self.prefix}DType::k{str(value or 'undefined').capitalize()}"
        if isinstance(value, str):
            return python_string(value) if self.python else cpp_string(value)
        if isinstance(value, float) and not math.isfinite(value):
            names = (
                ("math.inf", "math.nan") if self.python else (f"{self.prefix}kInfinity", f"{self.prefix}kNaN")
            )
            return "-" * (value < 0) + names[math.isnan(value)]
        if self.python:
            return repr(value)
        text = (
            {meta.INT_MAX: "INT64_MAX", -meta.INT_MAX: "-INT64_MAX", -(2**63): "INT64_MIN"}.get(value)
            if isinstance(value, int)
            else None
        )
        text = text or repr(value).lower()
        return f"{self.type(type)}({text})" if type == "scalar" else text


@dataclass(eq=False)
class _Block:
    header: str = ""
    binds: frozenset[Node] = frozenset()  # the variables of a loop
    items: "list[str | _Block]" = field(default_factory=list)
    joined: bool = False  # an `else`, which nothing may be put before


_Place = tuple[tuple[_Block, int], ...]


class Code:
    def __init__(self, dialect: Dialect, names: Names, given: dict[Node, str] | None = None) -> None:
        self.dialect, self.names = dialect, names
        self._root = _Block()
        self._open = [self._root]
        self._marked: dict[int, Node] = {}
        self._variables: dict[Node, str] = dict(given or {})
        self._states: dict[Node, list[str]] = {}

    def __call__(self, node: Node) -> str:
        """Text that stands for a meta value until the body is rendered."""
        self._marked[node.id] = node
        return f"\0{node.id}\0"

    def line(self, text: str) -> None:
        self._open[-1].items.append(text)

    def statement(self, text: str) -> None:
        self.line(text if self.dialect.python else f"{text};")

    @contextmanager
    def block(self, header: str = "", binds: Sequence[Node] = (), joined: bool = False) -> Iterator[None]:
        block = _Block(header, frozenset(binds), joined=joined)
        self._open[-1].items.append(block)
        self._open.append(block)
        yield
        self._open.pop()

    @contextmanager
    def when(self, condition: Node) -> Iterator[None]:
        if condition.is_const and condition.value:
            yield
        else:
            with self.block(self._test("if", self(condition))):
                yield

    def _test(self, word: str, condition: str) -> str:
        return (
            f"{word} {condition}"
            if self.dialect.python
            else f"{word.replace('elif', 'else if')} ({condition})"
        )

    @contextmanager
    def loop(self, count: Node, index: Node, *states: Node) -> Iterator[None]:
        i = self._variables.get(index) or self._variables.setdefault(index, self.names.fresh("i"))
        limit = f"({self(count)})" if count.op == "select" else self(count)
        cpp = f"for (int64_t {i} = 0; {i} < {limit}; ++{i})"
        with self.block(f"for {i} in range({self(count)})" if self.dialect.python else cpp, (index, *states)):
            yield

    def items(
        self,
        items: Sequence[Item],
        step: Callable[[Step], None],
        declare: Callable[[Node], None],
        test: Callable[[Node], str] | None = None,
    ) -> None:
        """Writes structured steps."""
        for item in items:
            if isinstance(item, Declare):
                declare(item.variable)
            elif isinstance(item, Step):
                step(item)
            else:
                rest: Sequence[Item] = [item]
                while len(rest) == 1 and isinstance(branch := rest[0], Branch):
                    header = self._test("if" if branch is item else "elif", (test or self)(branch.condition))
                    with self.block(header, joined=branch is not item):
                        self.items(branch.then, step, declare, test)
                    rest = branch.otherwise
                if rest:
                    with self.block("else", joined=True):
                        self.items(rest, step, declare, test)

    def render(self, depth: int = 1) -> str:
        python = self.dialect.python
        lines = [
            ("    " if python else "  ") * (depth + level) + text if text else ""
            for level, text in self._lines()
        ]
        return "\n".join(row for line in lines for row in wrap(line, 110 if python else 80, python))

    def _lines(self) -> list[tuple[int, str]]:
        definitions = self._plan()
        return list(self._flatten(self._root, definitions, 0))

    def _children(self, node: Node) -> Sequence[Node]:
        if node in self._variables:
            return ()
        if node.op != "fold":
            return node.args
        # What a fold's body takes from outside is computed once, ahead of it.
        count, index, states, first, step = meta.fold_parts(node)
        own = {index, *states}
        inner = walk(step, lambda part: () if own.isdisjoint(part.free) else self._children(part))
        return [count, *first, *(part for part in inner if own.isdisjoint(part.free))]

    def _plan(self) -> dict[tuple[_Block, int], list[Node]]:
        """The nodes to define before each item: in the innermost block that holds all their uses."""
        # Two loops may have one variable, so a node stands once in each loop that it depends on.
        places: dict[Node, dict[_Block, _Place]] = {}
        uses: Counter[tuple[Node, _Block]] = Counter()

        def use(node: Node, place: _Place, times: int = 1) -> None:
            depth = max((d for d, (block, _) in enumerate(place) if block.binds & node.free), default=0)
            owner = place[depth][0]
            # What a loop does not change is computed ahead of it.
            end = next((d for d in range(depth + 1, len(place)) if place[d][0].binds), len(place))
            uses[node, owner] += times + (end < len(place))
            place, known = place[:end], places.setdefault(node, {}).get(owner, place[:end])
            shared = 0
            while shared + 1 < min(len(place), len(known)) and place[shared + 1][0] is known[shared + 1][0]:
                shared += 1
            places[node][owner] = (
                *place[:shared],
                (place[shared][0], min(place[shared][1], known[shared][1])),
            )

        def visit(block: _Block, path: _Place) -> None:
            start = 0
            for number, item in enumerate(block.items):
                start = start if isinstance(item, _Block) and item.joined else number
                for mark in _MARK.findall(item if isinstance(item, str) else item.header):
                    use(self._marked[int(mark)], (*path, (block, start)))
                if isinstance(item, _Block):
                    visit(item, (*path, (block, start)))

        visit(self._root, ())
        order = walk(list(places), self._children)
        for node in reversed(order):
            for child in self._children(node):
                for place in places[node].values():
                    use(child, place, 1 + (node.op == "fold"))
        lazy: set[Node] = set()
        size: dict[Node, int] = {}
        definitions: dict[tuple[_Block, int], list[Node]] = {}
        for node in order:
            if node.op in meta.LAZY or not lazy.isdisjoint(node.args):
                lazy.add(node)
            size[node] = 1 + sum(size[child] for child in self._children(node))
            always = node in node.graph.names or size[node] > 24
            for owner, place in places[node].items():
                worth = (always or uses[node, owner] > 1) and node not in lazy and not self._is_cheap(node)
                if worth or node.op == "fold":
                    definitions.setdefault(place[-1], []).append(node)
                    size[node] = 1
        return definitions

    def _is_cheap(self, node: Node) -> bool:
        if node in self._variables or node.op in ("const", "folded", "var"):
            return True
        if node.op in meta.LEAVES:
            return "(" not in self.dialect.leaf(node, ["i"] * len(node.args))
        return node.op in ("not", "neg", "to_float", "to_scalar") and self._is_cheap(node.args[0])

    def _flatten(
        self, block: _Block, definitions: dict[tuple[_Block, int], list[Node]], level: int
    ) -> Iterator[tuple[int, str]]:
        for number, item in enumerate(block.items):
            for node in definitions.get((block, number), ()):
                yield from ((level + deeper, text) for deeper, text in self._define(node))
            text = _MARK.sub(
                lambda mark: self._text(self._marked[int(mark[1])]),
                item if isinstance(item, str) else item.header,
            )
            if isinstance(item, str):
                yield level, text
                continue
            yield level, f"{text}:" if self.dialect.python else f"{'} ' * item.joined}{text} {{".lstrip()
            outside = dict(self._variables) if item.binds else None
            yield from self._flatten(item, definitions, level + 1)
            self._variables = self._variables if outside is None else outside
            following = block.items[number + 1 : number + 2]
            if not self.dialect.python and not (
                following and isinstance(following[0], _Block) and following[0].joined
            ):
                yield level, "}"

    def _name(self, node: Node) -> str:
        hint = node.graph.names.get(node) or _HINTS.get(node.type, "items")
        if node.op in meta.LEAVES:
            hint = f"{node.value}_{node.op.removesuffix('_of').replace('attr', 'value')}"
        elif node not in node.graph.names and node.op in ("len", "product", "wrap_axis", "int_range"):
            hint = {"len": "rank", "product": "count", "wrap_axis": "axis", "int_range": "axes"}[node.op]
        return self.names.fresh(self.dialect.variable(hint))

    def _assign(self, name: str, type: str, text: str, const: bool = True) -> str:
        return (
            f"{name} = {text}"
            if self.dialect.python
            else f"{'const ' * const}{self.dialect.type(type)} {name} = {text};"
        )

    def _define(self, node: Node) -> Iterator[tuple[int, str]]:
        if node.op != "fold":
            text = self._text(node)
            self._variables[node] = self._name(node)
            yield 0, self._assign(self._variables[node], node.type, text)
            return
        count, index, states, first, step = meta.fold_parts(node)
        results = [
            node.graph.node("folded", state.type, (node,), place) for place, state in enumerate(states)
        ]
        names = self._states[node] = [self._name(result) for result in results]
        outside = {child: self._text(child, 0) for child in self._children(node)}
        body = Code(self.dialect, self.names, {**outside, **dict(zip(states, names, strict=True))})
        body._states = self._states
        for name, start in zip(names, first, strict=True):
            body.line(self._assign(name, start.type, self._text(start), const=False))
        with body.loop(count, index, *states):
            values = [body(value) for value in step]
            if len(step) > 1:  # Each step reads the states as they were.
                for place, value in enumerate(step):
                    values[place] = self.names.fresh(f"next_{names[place]}")
                    body.line(self._assign(values[place], value.type, body(value)))
            for name, text in zip(names, values, strict=True):
                body.statement(f"{name} = {text}")
        yield from body._lines()

    def _text(self, node: Node, loosest: int = _TERNARY) -> str:
        text, precedence = self._expression(node)
        return f"({text})" if precedence > loosest else text

    def _expression(self, node: Node) -> tuple[str, int]:
        dialect = self.dialect
        if node in self._variables:
            return self._variables[node], 0
        if node.is_const:
            text = dialect.constant(node.value, node.type)
            return text, int(text.startswith("-"))
        if node.op == "folded":
            return self._states[node.args[0]][node.value], 0
        if node.op == "list":
            items = ", ".join(map(self._text, node.args))
            return f"[{items}]" if dialect.python else f"{dialect.type(node.type)}{{{items}}}", 0
        if node.op == "select":
            return self._select(node)
        if node.op not in meta.OPERATIONS:
            return dialect.leaf(node, [self._text(arg) for arg in node.args]), 0
        op, args = node.op, node.args
        if op == "not" and args[0] not in self._variables and (turned := meta.opposite(args[0])):
            op, args = turned, args[0].args
        if op == "broadcast" and dialect.python:
            text = self._text(args[0])
            for arg in args[1:]:
                text = f"meta.broadcast({text}, {self._text(arg)})"
            return text, 0
        operation = meta.OPERATIONS[op]
        spelling = operation.python if dialect.python else operation.cpp
        if dialect.python and op in ("eq", "ne") and args[1].is_const and args[1].value is None:
            spelling = spelling.replace("==", "is").replace("!=", "is not")
        if "{all}" in spelling:
            prefix = dialect.prefix if spelling[0].isupper() else ""
            wrapped = op == "to_scalar" and dialect.python
            return prefix + spelling.format(
                all=", ".join(self._text(arg, 0 if wrapped else _TERNARY) for arg in args)
            ), 0
        precedence = operation.precedence
        # Comparisons do not chain, and `&&` within `||` reads better in brackets.
        limits = [min(precedence, 4) - (precedence in (1, 4)), min(precedence - 1, 4)]
        texts = [
            self._text(arg, precedence if arg.op == op in ("and", "or") else limit)
            for arg, limit in zip(args, limits, strict=False)
        ]
        return spelling.format(*texts), 5 if op == "not" and dialect.python else precedence

    def _select(self, node: Node) -> tuple[str, int]:
        condition, a, b = (self._text(arg, _TERNARY - 1) for arg in node.args)
        if not self.dialect.python:
            if node.type in ("str", "int") and node.args[1].is_const and node.args[2].is_const:
                a = f"{self.dialect.type(node.type)}{{{a}}}"
            return f"{condition} ? {a} : {b}", _TERNARY
        if node.type == "int" and any(part.op == "shape_of" for part in walk(node.args[:1])):
            return f"meta.choose({condition}, {a}, {b})", 0
        return f"{a} if {condition} else {b}", _TERNARY
