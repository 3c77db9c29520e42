"""Tensor nodes: the shape and dtype of each operation, and rewriting.

    input(shape, dtype[, index])        splat(value, dtype)         iota(shape, dtype)
    draw(shape, dtype, seed, offset)    expand(x, shape)            select(condition, a, b)
    cast(x, dtype), which rounds        convert(x, dtype), which only promotes
    sum ... argmin(x, axes), which keep their axes                  sum_to(x, shape)
    reshape(x, shape)    transpose(x, order)    slice(x, axis, start, stop, step)    take(x, index, axis)
    pad(x, shape, axis, start, stop, step) and scatter(x, index, shape, axis), the gradients of the last two
    list(items...) and map(count, index, item), for concat(items, axis) and add_n(items, shape)

Nothing here checks its arguments: the vocabulary does that.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

from opgen.graph import meta
from opgen.graph.meta import Meta, apply
from opgen.graph.node import TENSOR, TENSORS, Graph, Node, walk
from opgen.graph.primitives import PRIMITIVES, REDUCTIONS


def make(op: str, *operands: Meta, value: Any = None) -> Node:
    graph = next(operand.graph for operand in operands if isinstance(operand, Node))
    args = tuple(meta.lift(graph, operand) for operand in operands)
    if (simple := _simplify(op, args, value)) is not None:
        return simple
    type = TENSORS if op in ("list", "map") else TENSOR
    node = graph.node(op, type, args, value, binds=args[1:2] if op == "map" else ())
    if not hasattr(node, "dtype"):
        node.dtype = _dtype(op, args)
        if type == TENSOR:
            node.shape = _shape(op, args)
    return node


def _simplify(op: str, args: tuple[Node, ...], value: Any) -> Node | None:
    x = args[0]
    match op:
        case "select":
            condition, a, b = args
            if condition.op == "not":
                return make(op, condition.args[0], b, a)
            if condition.is_const or a is b:
                return a if condition.value else b
            for place in (1, 2):
                if (arm := args[place]).op == "select" and arm.args[0] is condition:
                    return make(op, *args[:place], arm.args[place], *args[place + 1 :])
        case "convert" | "cast" if x.dtype is args[1]:
            return x
        case "expand" if meta.within(args[1], x.shape):
            return x
        case "expand" if x.op == "expand":
            return make(op, x.args[0], args[1])
        case "reshape" | "sum_to" if x.shape is args[1]:
            return x
        case "reshape" if x.op == "reshape":
            return make(op, x.args[0], args[1], value=value and x.value)
        case "reshape" | "sum_to" if is_zero(x):
            return zeros(args[1], x.dtype)
        case "negative" if x.op == "negative":
            return x.args[0]
    return None


def _dtype(op: str, args: tuple[Node, ...]) -> Node:
    graph = args[0].graph
    if op in ("input", "splat", "iota", "draw", "cast", "convert"):
        return args[1]
    if op in ("argmax", "argmin"):
        return graph.dtype("int64")
    if op == "select":
        return meta.select(args[0], args[1].dtype, args[2].dtype)
    if op in PRIMITIVES and PRIMITIVES[op].dtypes == "test":
        return graph.dtype("bool")
    return args[-1 if op in ("where", "map") else 0].dtype


def _shape(op: str, args: tuple[Node, ...]) -> Node:
    x = args[0]
    if op in PRIMITIVES:
        return apply("broadcast", *(arg.shape for arg in args)) if len(args) > 1 else x.shape
    match op:
        case "input" | "iota" | "draw":
            return x
        case "splat":
            return x.graph.const(())
        case "cast" | "convert":
            return x.shape
        case "select":
            return meta.select(x, args[1].shape, args[2].shape)
        case "expand" | "reshape" | "sum_to" | "pad" | "add_n":
            return args[1]
        case "scatter":
            return args[2]
        case "transpose":
            return apply("permuted", x.shape, args[1])
        case "slice":
            return apply("with_item", x.shape, args[1], slice_count(*args[2:]))
        case "take":
            return apply("broadcast", apply("with_item", x.shape, args[2], 1), args[1].shape)
        case "concat":
            return apply("with_item", item(x, 0).shape, args[1], offset(x, args[1], length(x)))
    assert op in REDUCTIONS
    return apply("reduced", x.shape, args[1])


def slice_count(start: Node, stop: Node, step: Node) -> Node:
    """How many elements a slice has, once its bounds are in range and in the order of its step."""
    if step.is_const and step.value == 1:
        return apply("sub", stop, start)
    return apply("neg", apply("quotient", apply("sub", start, stop), step))


def splat(value: Meta, dtype: Node) -> Node:
    return make("splat", value, dtype)


def zeros(shape: Node, dtype: Node) -> Node:
    return make("expand", splat(0, dtype), shape)


def is_zero(x: Node) -> bool:
    x = x.args[0] if x.op == "expand" else x
    return x.op == "splat" and x.args[0].is_const and x.args[0].value == 0


def select(condition: Node, a: Node, b: Node) -> Node:
    return meta.select(condition, a, b) if a.is_meta else make("select", condition, a, b)


def common_dtype(operands: Sequence[Node]) -> Node:
    """Paddle's promotion. A number takes the tensors' dtype, unless it is of a higher kind."""
    dtype = reduce(lambda a, b: apply("promote", a, b), (x.dtype for x in operands if not x.is_meta))
    types = {x.type for x in operands}
    if "float" in types:
        return apply("real", dtype)
    return apply("numeric", dtype) if types & {"int", "scalar"} else dtype


def as_dtype(x: Node, dtype: Node) -> Node:
    return splat(x, dtype) if x.is_meta else make("convert", x, dtype)


def elementwise(op: str, *values: Meta) -> Node:
    """A primitive on tensors and numbers, promoted to one dtype."""
    graph = next(value.graph for value in values if isinstance(value, Node))
    operands = [meta.lift(graph, value) for value in values]
    condition = [operands.pop(0)] if op == "where" else []
    dtype = common_dtype(operands)
    if (rule := PRIMITIVES[op].dtypes) in ("real", "numeric"):
        dtype = apply(rule, dtype)
    return make(op, *condition, *(as_dtype(x, dtype) for x in operands))


def length(items: Node) -> Node:
    return items.args[0] if items.op == "map" else items.graph.const(len(items.args))


def item(items: Node, position: Meta) -> Node:
    index = meta.lift(items.graph, position)
    if items.op == "map":
        return substitute(items.args[2], {items.args[1]: index})
    result = items.args[-1]
    for place in reversed(range(len(items.args) - 1)):
        result = select(apply("eq", index, place), items.args[place], result)
    return result


def pieces(items: Node) -> list[tuple[Node, Node]]:
    """The (position, item) pairs of a list. A map has one, in terms of its loop variable."""
    if items.op == "map":
        return [(items.args[1], items.args[2])]
    return [(items.graph.const(place), x) for place, x in enumerate(items.args)]


def map_items(items: Node, change: Callable[[Node], Node]) -> Node:
    if items.op == "map":
        return make("map", *items.args[:2], change(items.args[2]))
    return make("list", *map(change, items.args))


def offset(items: Node, axis: Node, position: Node) -> Node:
    """Where the item at `position` starts when the items are joined along `axis`."""
    graph = items.graph
    if items.op == "list":
        extents = [apply("at", x.shape, axis) for x in items.args[: position.value]]
        return reduce(lambda a, b: apply("add", a, b), extents, graph.const(0))
    if (key := ("extents", items, axis)) not in graph.memo:
        index = graph.var()
        extent = meta.make_list(graph, [apply("at", item(items, index).shape, axis)])
        graph.memo[key] = meta.collect(items.args[0], index, extent)
    return apply("total", apply("sublist", graph.memo[key], 0, position, 1))


def part(whole: Node, items: Node, axis: Node, position: Node, piece: Node) -> Node:
    """The slice of `whole` that one item of a concat fills."""
    start = offset(items, axis, position)
    stop = apply("add", start, apply("at", piece.shape, axis))
    return make("reshape", make("slice", whole, axis, start, stop, 1), piece.shape, value=True)


def input_tensor(graph: Graph, name: str, shape: Node | None, dtype: Node, *index: Node) -> Node:
    return make("input", shape or graph.node("shape_of", "ints", index, name), dtype, *index, value=name)


def rebuild(node: Node, args: tuple[Node, ...]) -> Node:
    if args == node.args:
        return node
    if node.is_meta:
        result = meta.rebuild(node, args)
    elif node.op == "call" or (
        isinstance(node.value, Node) and node.op != "input"
    ):  # stands for another node
        result = node.graph.node(node.op, node.type, args, node.value)
        result.shape, result.dtype = node.shape, node.dtype
    else:
        result = make(node.op, *args, value=node.value)
    if node in node.graph.names:
        node.graph.names.setdefault(result, node.graph.names[node])
    return result


def rewrite(
    roots: Iterable[Node],
    change: Callable[[Node, Node], Node],
    children: Callable[[Node], Iterable[Node]] | None = None,
) -> dict[Node, Node]:
    """Rebuilds a graph from its leaves up. `change` takes each node as it was and as it now is."""
    done: dict[Node, Node] = {}
    for node in walk(roots, children):
        done[node] = result = change(node, rebuild(node, tuple(done.get(arg, arg) for arg in node.args)))
        if node in node.graph.names and result.args:
            node.graph.names.setdefault(result, node.graph.names[node])
    return done


def substitute(root: Node, variables: dict[Node, Node]) -> Node:
    def holders(node: Node) -> list[Node]:
        return [arg for arg in node.args if not arg.free.isdisjoint(variables)]

    if root.free.isdisjoint(variables):
        return root
    return rewrite([root], lambda old, new: variables.get(old, new), holders)[root]


class Term:
    """A tensor with operators, for writing rules. `sparse` marks a gradient whose zeros must stay zeros."""

    def __init__(self, node: Node, sparse: bool = False) -> None:
        self.node, self.sparse = node, sparse

    def call(self, op: str, *others: "Term | Meta") -> "Term":
        return Term(elementwise(op, self.node, *(x.node if isinstance(x, Term) else x for x in others)))

    def like(self, value: Meta) -> "Term":
        return Term(splat(value, self.node.dtype))

    def gated(self) -> "Term":
        return Term(self.node, sparse=True)

    def only(self, condition: "Term") -> "Term":
        return condition.call("where", self, 0).gated()

    def unless(self, condition: "Term") -> "Term":
        return condition.call("where", 0, self).gated()

    def _scaled(self, op: str, other: "Term | Meta") -> "Term":
        factor = other.node if isinstance(other, Term) else other
        if isinstance(factor, Node) and factor.op == "splat":
            factor = factor.args[0]
        constant = factor.value if isinstance(factor, Node) and factor.is_const else factor
        harmless = isinstance(constant, int | float) and 0 < abs(constant) < 1e30
        return Term(self.call(f"gated_{op}" if self.sparse and not harmless else op, other).node, self.sparse)

    def __mul__(self, other: "Term | Meta") -> "Term":
        return self._scaled("multiply", other)

    def __truediv__(self, other: "Term | Meta") -> "Term":
        return self._scaled("divide", other)

    def __neg__(self) -> "Term":
        return Term(self.call("negative").node, self.sparse)

    def __add__(self, other: "Term | Meta") -> "Term":
        return self.call("add", other)

    def __radd__(self, other: Meta) -> "Term":
        return self.call("add", other)

    def __sub__(self, other: "Term | Meta") -> "Term":
        return self.call("subtract", other)

    def __rsub__(self, other: Meta) -> "Term":
        return self.like(other).call("subtract", self)

    def __lt__(self, other: "Term | Meta") -> "Term":
        return self.call("less_than", other)

    def __gt__(self, other: "Term | Meta") -> "Term":
        return self.call("greater_than", other)

    def __and__(self, other: "Term") -> "Term":
        return self.call("bitwise_and", other)

    def __or__(self, other: "Term") -> "Term":
        return self.call("bitwise_or", other)

    def __invert__(self) -> "Term":
        return self.call("bitwise_not")
