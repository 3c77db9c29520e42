"""One node type for tensors and for meta values, which are known before any element is read."""

from collections.abc import Callable, Iterable
from typing import Any

# One budget bounds an op's time and memory, from reading its formula to printing its gradients.
# It counts steps of about a microsecond, not the clock, so that every machine refuses the same formulas.
MAX_STEPS = 5_000_000

# Meta types are int, float, bool, str, scalar, dtype, place, and lists of the first four, in the plural.
TENSOR = "tensor"
TENSORS = "tensors"


class TooLarge(Exception):
    """A formula is past one of the limits."""


class Node:
    """Immutable and shared: equal nodes of one graph are the same object."""

    __slots__ = ("args", "dtype", "free", "graph", "id", "op", "shape", "type", "value")

    graph: "Graph"
    id: int  # greater than that of every argument
    op: str
    type: str
    args: tuple["Node", ...]
    value: Any
    free: frozenset["Node"]  # the loop variables that it depends on
    shape: "Node"  # tensors only
    dtype: "Node"  # tensors and tensor lists only

    @property
    def is_meta(self) -> bool:
        return self.type not in (TENSOR, TENSORS)

    @property
    def is_const(self) -> bool:
        return self.op == "const"

    def __repr__(self) -> str:
        value = "" if self.value is None else f" {self.value!r}"
        return f"<{self.id} {self.op}{value}{''.join(f' %{arg.id}' for arg in self.args)}>"


class Graph:
    """The nodes of one op and of its gradients."""

    def __init__(self, kernel_dtypes: tuple[str, ...]) -> None:
        self.kernel_dtypes = kernel_dtypes
        self.key: Node | None = None  # the dtype that selects the kernel
        self.dtype_options: dict[Node, tuple[Node, ...]] = {}  # for dtypes that do not follow from the key
        self.names: dict[Node, str] = {}  # what the formula calls a node
        self.memo: dict[tuple[Any, ...], Any] = {}
        self.steps = 0
        self._nodes: dict[tuple[Any, ...], Node] = {}

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise TooLarge(
                f"it takes over {MAX_STEPS:,} steps to compile, with its calls, loops and branches"
            )

    def node(
        self, op: str, type: str, args: tuple[Node, ...] = (), value: Any = None, binds: Iterable[Node] = ()
    ) -> Node:
        self.spend(2 + len(args) + (len(value) if value.__class__ is tuple else 0))
        # repr tells 0.0 from -0.0 and 1 from 1.0, and makes NaN equal to itself.
        key = (op, type, args, repr(value) if op == "const" else value)
        if (found := self._nodes.get(key)) is not None:
            return found
        self.spend(_NEW_NODE_STEPS)
        node = self._nodes[key] = Node()
        node.graph, node.id, node.op, node.type = self, len(self._nodes), op, type
        node.args, node.value = args, value
        node.free = frozenset((node,)) if op == "var" else _NO_VARIABLES
        for arg in args:
            if arg.free:
                node.free = node.free | arg.free
        if binds:
            node.free = node.free.difference(binds)
        return node

    def const(self, value: Any, type: str | None = None) -> Node:
        return self.node("const", type or _CONSTANT_TYPES[value.__class__], value=value)

    def dtype(self, name: str | None) -> Node:
        return self.const(name, "dtype")

    def var(self, type: str = "int") -> Node:
        return self.node("var", type, value=len(self._nodes))


_NEW_NODE_STEPS = 8
_NO_VARIABLES: frozenset[Node] = frozenset()
_CONSTANT_TYPES = {bool: "bool", int: "int", float: "float", str: "str", tuple: "ints"}


def walk(roots: Iterable[Node], children: Callable[[Node], Iterable[Node]] | None = None) -> list[Node]:
    """All that `roots` reach, arguments before their users."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        node = pending.pop()
        for child in children(node) if children else node.args:
            if child not in seen:
                seen.add(child)
                pending.append(child)
    return sorted(seen, key=by_id)


def by_id(node: Node) -> int:
    return node.id


def tensor_args(node: Node) -> list[Node]:
    return [arg for arg in node.args if not arg.is_meta]
