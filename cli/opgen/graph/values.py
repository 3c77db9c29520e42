"""The values that a formula handles, and the scope that collects its checks."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from textwrap import shorten
from typing import NamedTuple, TypeAlias

from opgen.diagnostics import suggest
from opgen.graph import logic, meta, tensors
from opgen.graph.meta import apply
from opgen.graph.node import TENSOR, TENSORS, Graph, Node
from opgen.graph.program import Check, ErrorKind
from opgen.spec.dtypes import COMPUTE_DTYPES

NUMBERS = ("bool", "int", "float", "scalar")
LISTS = ("ints", "floats", "bools", "strs")
SOURCE_HINT = "write this op's kernel in C++ and name the file with `kernel.source`"

_DESCRIPTIONS = {
    TENSOR: "a tensor",
    TENSORS: "a list of tensors",
    "int": "an int",
    "float": "a float",
    "bool": "a bool",
    "str": "a string",
    "scalar": "a Scalar",
    "dtype": "a dtype",
    "place": "a place",
    "ints": "a list of ints",
    "floats": "a list of floats",
    "bools": "a list of bools",
    "strs": "a list of strings",
}


class Maybe(NamedTuple):
    """A value that is None, or else unassigned, unless `present` holds."""

    present: Node
    value: "Value"
    unassigned: bool = False


# A Python list is one whose length is known now; it may hold anything.
Value: TypeAlias = Node | Maybe | list["Value"] | None


class FormulaError(Exception):
    def __init__(self, code: str, message: str, help: str) -> None:
        self.code, self.message, self.help = f"compute-{code}", message, help
        self.position: tuple[int, int] | None = None  # line and byte column, set by the innermost expression


def describe(value: Value) -> str:
    if isinstance(value, Maybe):
        return f"{describe(value.value)} or None"
    if isinstance(value, Node):
        return _DESCRIPTIONS[value.type]
    return "None" if value is None else "a list"


def mismatch(
    wanted: str, value: Value, help: str = "see docs/language.md for what each word takes"
) -> FormulaError:
    return FormulaError("type", f"expected {wanted}, but this is {describe(value)}", help)


def is_type(value: Value, *types: str) -> bool:
    return isinstance(value, Node) and value.type in types


def holds_tensors(value: Value) -> bool:
    if isinstance(value, Maybe):
        return holds_tensors(value.value)
    return any(map(holds_tensors, value)) if isinstance(value, list) else is_type(value, TENSOR, TENSORS)


def unparse(tree: ast.AST) -> str:
    """The same on every Python, since generated messages quote it. 3.10 writes `for (i, j) in`."""
    return re.sub(r"\bfor \(([\w, ()]+?)\) in ", r"for \1 in ", ast.unparse(tree))


def _quote(tree: ast.AST) -> str:
    # Only the last terms of a long sum are printed, so that messages cost the same at any length.
    if (
        isinstance(tree, ast.BinOp)
        and isinstance(left := tree.left, ast.BinOp)
        and isinstance(left.left, ast.BinOp)
    ):
        tree = ast.BinOp(ast.BinOp(ast.Constant(...), left.op, left.right), tree.op, tree.right)
    return shorten(unparse(tree).partition("\n")[0], 90, placeholder=" ...")


class Scope:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.path = graph.const(True)  # the branches that lead here
        self.facts = graph.const(True)
        self.checks: list[Check] = []
        self.tree: ast.AST = ast.Pass()  # what is being read, for messages
        self.draws = 0
        self.assumed: list[Node] | None = None  # set in a `require`, which holds where its tensors are absent
        self.loop_indices: list[Node] = []

    def holds(self, condition: Node) -> bool:
        return logic.implies(logic.both(self.facts, self.path), condition)

    @contextmanager
    def under(self, condition: Node) -> Iterator[None]:
        outer, self.path = self.path, meta.all_of(self.path, condition)
        try:
            yield
        finally:
            self.path = outer

    @contextmanager
    def looping(self, index: Node) -> Iterator[list[Check]]:
        """Gathers the checks of a loop's body, which the caller states again for the whole loop."""
        outer = self.checks, self.facts
        inner: list[Check] = []
        self.checks = inner
        self.loop_indices.append(index)
        try:
            yield inner
        finally:
            self.loop_indices.pop()
            self.checks, self.facts = outer

    def check(self, condition: Node, message: str, kind: ErrorKind = "InvalidArgument") -> None:
        """Refuses, when the op is called, arguments for which `condition` fails."""
        if self.holds(condition):
            return
        self.checks.append(Check(self.path, condition, message, kind))
        # Only facts about branches are worth the diagram's size.
        if condition.op in ("and", "or", "not", "eq", "present", "attr", "const", "select"):
            self.facts = logic.both(self.facts, logic.either(logic.opposite(self.path), condition))

    def expect(self, condition: Node, problem: str, kind: ErrorKind = "InvalidArgument") -> None:
        """A check on the expression being read. One that can never pass is an error in the spec."""
        if condition.is_const and not condition.value:
            raise FormulaError("type", problem, "no arguments can make this right; change the formula")
        if not self.holds(condition):
            self.check(self.where_given(condition), f"{problem} in `{_quote(self.tree)}`", kind)

    def where_given(self, condition: Node) -> Node:
        return meta.any_of(*map(meta.negate, self.assumed or ()), condition)

    def definite(self, value: Value) -> Value:
        while isinstance(value, Maybe):
            if self.assumed is None:
                self.expect(value.present, "an optional value is needed but absent")
            elif not self.holds(value.present):
                self.assumed.append(meta.any_of(meta.negate(self.path), value.present))
            value = value.value
        return value

    def node(self, value: Value, *types: str) -> Node:
        value = self.definite(value)
        if isinstance(value, list):
            value = self.pack(value)
        if isinstance(value, Node) and value.type in types:
            return value
        raise mismatch(" or ".join(_DESCRIPTIONS[type] for type in types), value)

    def tensor(self, value: Value) -> Node:
        return self.node(value, TENSOR)

    def operand(self, value: Value) -> Node:
        value = self.definite(value)
        if isinstance(value, Node) and value.type in (TENSOR, *NUMBERS):
            return value
        raise mismatch("a tensor or a number", value)

    def number(self, value: Value) -> Node:
        value = self.definite(value)
        if isinstance(value, Node) and value.type in NUMBERS:
            return value
        raise mismatch("a number", value)

    def integer(self, value: Value) -> Node:
        node = self.number(value)
        if node.type == "scalar":
            self.expect(apply("is_exact", node, self.graph.dtype("int64")), "a whole number is needed")
        elif node.type == "float":
            raise mismatch("an int", node, "use `//` or `int(...)`")
        return apply("to_int", node)

    def ints(self, value: Value) -> Node:
        """A list of ints, where a lone int stands for a list of one."""
        value = self.definite(value)
        if isinstance(value, list) or is_type(value, *NUMBERS):
            items = value if isinstance(value, list) else [value]
            return meta.make_list(self.graph, [self.integer(item) for item in items])
        return self.node(value, "ints")

    def dtype(self, value: Value, default: Node) -> Node:
        """A dtype, its name, or else None or an undefined attribute for `default`."""
        if value is None:
            return default
        if isinstance(value, Maybe):
            return meta.select(value.present, self.dtype(value.value, default), default)
        node = self.node(value, "dtype", "str")
        if node.type == "str":
            return self.named_dtype(node)
        return meta.select(apply("eq", node, self.graph.dtype(None)), default, node)

    def named_dtype(self, name: Node) -> Node:
        if not name.is_const or name.value not in COMPUTE_DTYPES:
            help = suggest(str(name.value), COMPUTE_DTYPES, "dtypes")
            raise FormulaError("type", "this is not the name of a dtype that formulas support", help)
        return self.graph.dtype(name.value)

    def truth(self, value: Value) -> Node:
        if value is None or isinstance(value, list):
            return self.graph.const(bool(value))
        if isinstance(value, Maybe):
            with self.under(value.present):
                return meta.all_of(value.present, self.truth(value.value))
        match value.type:
            case "bool":
                return value
            case "int" | "str":
                return apply("ne", value, 0 if value.type == "int" else "")
            case "float" | "scalar":
                return apply("ne", apply("to_float", value), 0.0)
            case "tensor":
                help = "choose elements with `where(condition, a, b)`; combine masks with `&`, `|`, `~`"
                raise FormulaError("type", "a condition cannot depend on a tensor's elements", help)
        return apply("gt", self.length(value), 0)

    def length(self, value: Value) -> Node:
        value = self.definite(value)
        if isinstance(value, list):
            return self.graph.const(len(value))
        items = self.node(value, TENSORS, *LISTS)
        return tensors.length(items) if items.type == TENSORS else apply("len", items)

    def unify(self, nodes: Sequence[Node]) -> list[Node]:
        """Brings values that stand side by side to one type."""
        types = {node.type for node in nodes}
        if len(types) <= 1:
            return list(nodes)
        if types <= set(NUMBERS):
            widest = "int" if types == {"bool", "int"} else "scalar" if "scalar" in types else "float"
            return [apply(f"to_{widest}", node) for node in nodes]
        if types <= {TENSOR, *NUMBERS}:
            return [tensors.splat(x, tensors.common_dtype(nodes)) if x.is_meta else x for x in nodes]
        if types == {"dtype", "str"}:
            return [self.named_dtype(node) if node.type == "str" else node for node in nodes]
        if types <= set(LISTS):
            typed = [node.type for node in nodes if not (node.is_const and node.value == ())]
            if len(set(typed)) == 1:
                return [self.graph.const(node.value, typed[0]) if node.is_const else node for node in nodes]
        kinds = " and ".join(sorted(_DESCRIPTIONS[type] for type in types))
        raise FormulaError("type", f"{kinds} cannot stand for each other here", "give them the same type")

    def pack(self, values: list[Value]) -> Node:
        """A list as one node."""
        items = [self.definite(value) for value in values]
        nodes = self.unify([item for item in items if isinstance(item, Node)])
        if nodes and nodes[0].type == "scalar":
            nodes = [apply("to_float", node) for node in nodes]
        type = f"{nodes[0].type}s" if nodes else "ints"
        if len(nodes) < len(items) or type not in (TENSORS, *LISTS):
            raise FormulaError("unsupported", "this list must hold numbers, strings or tensors", SOURCE_HINT)
        if type != TENSORS:
            return meta.make_list(self.graph, nodes, type)
        dtype = tensors.common_dtype(nodes)
        return tensors.make("list", *(tensors.as_dtype(x, dtype) for x in nodes))

    def merge(self, condition: Node, a: Value, b: Value) -> Value:
        """The value that is `a` where the condition holds, and `b` elsewhere."""
        if a is b:
            return a
        if a is None or b is None or isinstance(a, Maybe) or isinstance(b, Maybe):
            first, second = self.as_maybe(a), self.as_maybe(b)
            value = first.value if second.value is None else second.value
            if first.value is not None and second.value is not None:
                value = self.merge(condition, first.value, second.value)
            present = meta.select(condition, first.present, second.present)
            return Maybe(present, value, first.unassigned or second.unassigned)
        if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
            return [self.merge(condition, p, q) for p, q in zip(a, b, strict=True)]
        if (holds_tensors(a) or holds_tensors(b)) and not (is_type(a, TENSOR) or is_type(b, TENSOR)):
            index = self.graph.var()
            items = [tensors.item(self.node(side, TENSORS), index) for side in (a, b) if side != []]
            count = meta.select(condition, self.length(a), self.length(b))
            return tensors.make("map", count, index, tensors.select(condition, items[0], items[-1]))
        return tensors.select(
            condition, *self.unify([self.pack(v) if isinstance(v, list) else v for v in (a, b)])
        )

    def as_maybe(self, value: Value) -> Maybe:
        return value if isinstance(value, Maybe) else Maybe(self.graph.const(value is not None), value)
