"""Meta values: the table of their operations, and constructors that fold what is known already."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

from opgen.graph.node import Graph, Node
from opgen.runtime import meta as library
from opgen.spec.model import camel_case

Meta = Node | int | float | bool | str | tuple[int, ...]

INT_MAX = 2**63 - 1
REAL_FUNCTIONS = "exp expm1 log log1p sqrt tanh erf sin cos floor ceil rint pow"


class Operation(NamedTuple):
    type: str  # of the result; "same" is the first argument's, and "item" that of its items
    evaluate: Callable[..., Any]
    cpp: str
    python: str
    precedence: int = 0  # for operators; a greater one binds less tightly


def _infix(type: str, evaluate: Callable[..., Any], sign: str, precedence: int, word: str = "") -> Operation:
    return Operation(type, evaluate, f"{{0}} {sign} {{1}}", f"{{0}} {word or sign} {{1}}", precedence)


def _shared(type: str, *names: str) -> dict[str, Operation]:
    """Operations that the C++ and Python runtimes both have under one name."""
    return {
        name: Operation(type, getattr(library, name), f"{camel_case(name)}({{all}})", f"meta.{name}({{all}})")
        for name in names
    }


OPERATIONS = {
    "neg": Operation("same", operator.neg, "-{0}", "-{0}", 1),
    "not": Operation("bool", operator.not_, "!{0}", "not {0}", 1),
    "mul": _infix("same", operator.mul, "*", 2),
    "add": _infix("same", operator.add, "+", 3),
    "sub": _infix("same", operator.sub, "-", 3),
    "lt": _infix("bool", operator.lt, "<", 4),
    "le": _infix("bool", operator.le, "<=", 4),
    "gt": _infix("bool", operator.gt, ">", 4),
    "ge": _infix("bool", operator.ge, ">=", 4),
    "eq": _infix("bool", operator.eq, "==", 4),
    "ne": _infix("bool", operator.ne, "!=", 4),
    "and": _infix("bool", lambda a, b: a and b, "&&", 5, "and"),
    "or": _infix("bool", lambda a, b: a or b, "||", 6, "or"),
    "divide": Operation("float", library.divide, "{0} / {1}", "meta.divide({all})", 2),
    "abs": Operation("same", abs, "std::abs({all})", "abs({all})"),
    "len": Operation("int", len, "Length({all})", "len({all})"),
    # In order, as in C++: from Python 3.12 on, `sum` compensates for rounding.
    "total": Operation("item", lambda items: reduce(operator.add, items, 0), "Total({all})", "sum({all})"),
    "product": Operation("item", math.prod, "Product({all})", "math.prod({all})"),
    "sorted": Operation("same", sorted, "Sorted({all})", "sorted({all})"),
    "join": Operation("same", lambda a, b: [*a, *b], "Join({all})", "[*{0}, *{1}]"),
    "to_scalar": Operation("scalar", lambda value: value, "Number({all})", "{all}"),
    **{
        name: Operation(
            "float",
            partial(library.real_function, "power" if name == "pow" else name),
            f"std::{name}({{all}})",
            f'meta.real_function("{"power" if name == "pow" else name}", {{all}})',
        )
        for name in REAL_FUNCTIONS.split()
    },
    **_shared("same", "smaller", "larger", "quotient", "modulo", "with_item", "sublist", "repeat"),
    **_shared("item", "at"),
    **_shared("int", "int_power", "to_int", "index_of", "wrap_axis"),
    **_shared("float", "to_float", "mean_scale", "least_from", "greatest_below"),
    **_shared("bool", "valid_axes", "valid_new_axes", "valid_shape", "broadcastable", "expandable"),
    **_shared("bool", "is_float", "fits", "is_exact"),
    **_shared("ints", "int_range", "broadcast", "expanded", "reshaped", "reduced", "dropped", "along"),
    **_shared("ints", "squeezed", "unsqueezed", "permuted", "inverse_order"),
    **_shared("dtype", "promote", "real", "numeric", "summed", "wide"),
}

# What a call's arguments give: an attribute, or a fact about the tensor that the node's value names.
LEAVES = ("attr", "shape_of", "dtype_of", "present", "count")
# Reading these has an effect or a cost, so they are never evaluated ahead of their use.
LAZY = ("generator_seed", "generator_offset", "read_seed")

_OPPOSITE = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
_DEFAULT_ITEM = {"int": 0, "float": 0.0, "bool": False, "str": ""}


def lift(graph: Graph, value: Meta) -> Node:
    return value if isinstance(value, Node) else graph.const(value)


def _nodes(values: Sequence[Meta]) -> tuple[Node, ...]:
    graph = next(value.graph for value in values if isinstance(value, Node))
    return tuple(lift(graph, value) for value in values)


def compute(op: str, type: str, values: Sequence[Any]) -> Any:
    """The value of an operation, with lists as tuples and ints wrapped to 64 bits as in C++."""
    if op == "list":
        return tuple(values)
    if op == "broadcast" and len(values) > 2:
        return compute(op, type, [compute(op, type, values[:2]), *values[2:]])
    result = library.at(*values, _DEFAULT_ITEM[type]) if op == "at" else OPERATIONS[op].evaluate(*values)  # type: ignore[call-arg]
    if type == "int":
        return (int(result) + 2**63) % 2**64 - 2**63
    return tuple(result) if isinstance(result, list) else float(result) if type == "float" else result


def apply(op: str, *values: Meta) -> Node:
    args = _nodes(values)
    graph, first = args[0].graph, args[0]
    type = OPERATIONS[op].type
    type = first.type if type == "same" else first.type[:-1] if type == "item" else type
    if all(arg.is_const for arg in args):
        return graph.const(compute(op, type, [arg.value for arg in args]), type)
    if op == "broadcast":
        return _broadcast(args)
    return _simplify(op, *args) or _simplify_dtype(op, type, args) or graph.node(op, type, args)


def _is(node: Node, value: Any) -> bool:
    return node.is_const and node.value == value


def _simplify(op: str, a: Node, b: Node | None = None, *rest: Node) -> Node | None:
    graph = a.graph
    if b is None:
        return _simplify_unary(op, a)
    match op:
        case "and" | "or" if a.is_const or b.is_const:
            known, other = (a, b) if a.is_const else (b, a)
            return other if known.value == (op == "and") else known
        case "and" | "or" | "promote" | "smaller" | "larger" if a is b:
            return a
        case "eq" if a is b and a.type not in ("float", "floats", "scalar"):
            return graph.const(True)
        case "ne":
            return negate(apply("eq", a, b))
        case "eq" if a.op == "list" and (items := static_items(b)) is not None and len(items) != len(a.args):
            return graph.const(False)
        case "add" | "sub" if a.type == "int" and _is(b, 0):
            return a
        case "add" if a.type == "int" and _is(a, 0):
            return b
        case "mul" | "divide" if _is(b, 1):
            return a
        case "mul" if _is(a, 1):
            return b
        case "quotient" if a.type == "int" and _is(b, 1):
            return a
        case "join" if _is(a, ()) or _is(b, ()):
            return b if _is(a, ()) else a
        case "at" if a.op == "list" and b.is_const and -len(a.args) <= b.value < len(a.args):
            return a.args[int(b.value)]
        case "wrap_axis" if a.op == "wrap_axis" or (a.is_const and a.value >= 0):
            return a
        case "sublist" if _is(b, 0) and _is(rest[0], INT_MAX) and _is(rest[1], 1):
            return a
        case "broadcastable" if within(a, b) or within(b, a):
            return graph.const(True)
        case "expandable" if within(a, b):
            return graph.const(True)
        case "expanded" | "reshaped" if is_shape(b):
            return b
        case "reduced" | "dropped" | "unsqueezed" | "squeezed" if _is(b, ()):
            return a
        case "dropped" | "reduced" if a.op == "reduced" and a.args[1] is b:
            return apply(op, a.args[0], b)
    return None


def _simplify_unary(op: str, a: Node) -> Node | None:
    match op:
        case "not" | "neg" if a.op == op:
            return a.args[0]
        case "len" if a.op == "list":
            return a.graph.const(len(a.args))
        case "len" if a.op in ("reduced", "along", "with_item"):
            return apply("len", a.args[0])
        case "to_float" | "to_int" | "to_scalar" if a.type == op[3:]:
            return a
    return None


def _simplify_dtype(op: str, type: str, args: tuple[Node, ...]) -> Node | None:
    """Settles a question about dtypes that has the same answer in every kernel."""
    graph = args[0].graph
    if graph.key is None or not any(arg.type == "dtype" for arg in args):
        return None
    if op in ("fits", "is_exact") and _always(args[1], lambda dtype: dtype not in library.INTS):
        return graph.const(True)
    if not all(arg.type == "dtype" or arg.is_const for arg in args):
        return None
    answers: list[tuple[list[Any], Any]] = []
    for key in graph.kernel_dtypes:
        options = [possible(arg, key) if arg.type == "dtype" else (arg.value,) for arg in args]
        for a in options[0]:
            for values in ([a, b] for b in options[1]) if len(args) > 1 else [[a]]:
                answers.append((values, compute(op, type, values)))
    if type == "dtype":
        for index, arg in enumerate(args):
            if all(values[index] == answer for values, answer in answers):
                return arg
    distinct = {answer for _, answer in answers}
    return graph.const(distinct.pop(), type) if len(distinct) == 1 else None


def possible(dtype: Node, key: str, fixed: dict[Node, frozenset[Any]] | None = None) -> frozenset[Any]:
    """The values that a dtype may have in the kernel for `key`. None stands for an undefined attribute."""
    graph = dtype.graph
    if fixed and dtype in fixed:
        return fixed[dtype]
    if dtype is graph.key:
        return frozenset((key,))
    if dtype.is_const:
        return frozenset((dtype.value,))
    if not fixed and (found := graph.memo.get(("possible", dtype, key))) is not None:
        return frozenset(found)
    if dtype.op == "select":
        condition, a, b = dtype.args
        result = possible(a, key, fixed) | possible(b, key, fixed)
        if condition.op == "eq" and condition.args == (b, graph.dtype(None)):
            result -= {None}
    elif dtype in graph.dtype_options:
        result = frozenset().union(*(possible(option, key, fixed) for option in graph.dtype_options[dtype]))
    elif dtype.op in OPERATIONS:
        options = [possible(arg, key, fixed) - {None} for arg in dtype.args]
        pairs = [[a, b][: len(options)] for a in options[0] for b in options[-1]]
        graph.spend(5 + len(pairs))
        result = frozenset(compute(dtype.op, "dtype", values) for values in pairs)
    else:
        result = frozenset((*library.FLOATS, *library.INTS, "bool", *([None] * (dtype.op == "attr"))))
    if not fixed:
        graph.memo["possible", dtype, key] = result
    return result


def all_possible(dtype: Node, keys: Sequence[str] | None = None) -> frozenset[str]:
    return frozenset().union(*(possible(dtype, key) for key in keys or dtype.graph.kernel_dtypes)) - {None}


def _always(dtype: Node, holds: Callable[[str], bool]) -> bool:
    return all(map(holds, all_possible(dtype)))


def may_be_float(tensor: Node) -> bool:
    return not _always(tensor.dtype, lambda dtype: dtype not in library.FLOATS)


def negate(condition: Node) -> Node:
    return apply("not", condition)


def opposite(comparison: Node) -> str | None:
    """The comparison that holds just where this one fails. NaN leaves floats without one."""
    if comparison.op in ("eq", "ne") or (comparison.op in _OPPOSITE and comparison.args[0].type == "int"):
        return _OPPOSITE[comparison.op]
    return None


def all_of(first: Node, *rest: Node) -> Node:
    for condition in rest:
        first = apply("and", first, condition)
    return first


def any_of(first: Node, *rest: Node) -> Node:
    for condition in rest:
        first = apply("or", first, condition)
    return first


def select(condition: Node, *arms: Meta) -> Node:
    _, a, b = _nodes([condition, *arms])
    if condition.is_const:
        return a if condition.value else b
    if condition.op == "not":
        return select(condition.args[0], b, a)
    a = a.args[1] if a.op == "select" and a.args[0] is condition else a
    b = b.args[2] if b.op == "select" and b.args[0] is condition else b
    if a is b:
        return a
    if condition.op == "present" and a.op == "broadcast":
        # An absent tensor's shape is empty, and broadcasting with that changes nothing.
        others = [
            part for part in a.args if (part.op, part.value, part.args) != ("shape_of", condition.value, ())
        ]
        if len(others) < len(a.args) and _broadcast(others) is b:
            return a
    if a.type == "bool" and (a.is_const or b.is_const):
        if a.is_const:
            return any_of(condition, b) if a.value else all_of(negate(condition), b)
        return any_of(negate(condition), a) if b.value else all_of(condition, a)
    return condition.graph.node("select", a.type, (condition, a, b))


def make_list(graph: Graph, items: Sequence[Meta], type: str = "ints") -> Node:
    nodes = tuple(lift(graph, item) for item in items)
    if all(node.is_const for node in nodes):
        return graph.const(tuple(node.value for node in nodes), type)
    return graph.node("list", type, nodes)


def static_items(items: Node) -> tuple[Node, ...] | None:
    if items.is_const:
        return tuple(items.graph.const(item, items.type[:-1]) for item in items.value)
    return items.args if items.op == "list" else None


def fold(
    count: Node, index: Node, states: Sequence[Node], first: Sequence[Node], step: Sequence[Node]
) -> list[Node]:
    """What `states` hold after a loop of `index` over `count` that starts them at `first`."""
    graph = count.graph
    loop = graph.node("fold", "loop", (count, index, *states, *first, *step), binds=(index, *states))
    return [graph.node("folded", state.type, (loop,), place) for place, state in enumerate(states)]


def fold_parts(loop: Node) -> tuple[Node, Node, Sequence[Node], Sequence[Node], Sequence[Node]]:
    count, index, *rest = loop.args
    size = len(rest) // 3
    return count, index, rest[:size], rest[size : 2 * size], rest[2 * size :]


def collect(count: Node, index: Node, piece: Node) -> Node:
    """The lists that `piece` gives for each `index`, joined."""
    if piece.op == "list" and piece.args == (index,):
        return apply("int_range", 0, count, 1)
    state = count.graph.var(piece.type)
    return fold(count, index, [state], [count.graph.const((), piece.type)], [apply("join", state, piece)])[0]


def for_all(count: Node, index: Node, condition: Node) -> Node:
    state = count.graph.var("bool")
    return fold(count, index, [state], [count.graph.const(True)], [all_of(state, condition)])[0]


def rank(shape: Node) -> Node:
    return apply("len", shape)


def is_shape(items: Node) -> bool:
    """Whether a list is known to hold extents alone, with no -1 to fill in."""
    if items.is_const:
        return all(item >= 0 for item in items.value)
    if items.op in ("select", "join", "sublist"):
        return all(is_shape(arg) for arg in items.args if arg.type == "ints")
    if items.op == "list":
        return all(_is_extent(item) for item in items.args)
    return items.op in ("shape_of", "broadcast", "reduced", "dropped", "along", "reshaped", "expanded") or (
        items.op in ("squeezed", "unsqueezed", "permuted") and is_shape(items.args[0])
    )


def _is_extent(value: Node) -> bool:
    return (
        bool(value.value >= 0)
        if value.is_const
        else value.op in ("at", "product") and is_shape(value.args[0])
    )


def within(a: Node, b: Node) -> bool:
    """Whether shape `a` is known to broadcast to shape `b` and leave it as it is."""
    if a is b or _is(a, ()):
        return True
    memo = a.graph.memo
    if (key := ("within", a, b)) not in memo:
        memo[key] = _within(a, b)
    return bool(memo[key])


def _within(a: Node, b: Node) -> bool:
    if a.op == b.op == "select" and a.args[0] is b.args[0]:
        return within(a.args[1], b.args[1]) and within(a.args[2], b.args[2])
    if a.op in ("broadcast", "select"):
        return all(within(part, b) for part in a.args if part.type == "ints")
    if b.op == "broadcast" and any(within(a, part) for part in b.args):
        return True
    if b.op == "select" and within(a, b.args[1]) and within(a, b.args[2]):
        return True
    if a.is_const and b.is_const:
        return library.expandable(a.value, b.value)
    if b.op == "list" and is_shape(b) and (items := static_items(a)) is not None:
        pairs = zip(reversed(items), reversed(b.args), strict=False)
        return len(items) <= len(b.args) and all(mine is theirs or _is(mine, 1) for mine, theirs in pairs)
    return is_thinned(a) and within(a.args[0], b)


def is_thinned(shape: Node) -> bool:
    """Whether a shape is its first argument with some extents set to 1, or its leading axes cut off."""
    if shape.op == "sublist":
        return _is(shape.args[2], INT_MAX) and _is(shape.args[3], 1)
    return shape.op in ("reduced", "along") or (shape.op == "with_item" and _is(shape.args[2], 1))


def is_smaller(a: Node, b: Node) -> bool:
    """Whether shape `a` is a small part of `b` by its very form, as a row's sum is of the row."""
    if a is b:
        return False
    if a.op in ("broadcast", "select"):
        return all(is_smaller(part, b) for part in a.args if part.type == "ints")
    return (_is(a, ()) or a.op == "list" or is_thinned(a)) and within(a, b) and not within(b, a)


def likely_per_row(shape: Node) -> bool:
    """Whether a shape's last extent is 1 in the usual call, which reduces the last axis. It is a guess."""
    if (items := static_items(shape)) is not None:
        return not items or _is(items[-1], 1)
    if shape.op in ("broadcast", "select"):
        return all(likely_per_row(part) for part in shape.args if part.type == "ints")
    if shape.op == "reduced" or (shape.op == "with_item" and _is(shape.args[2], 1)):
        return not (_is(shape.args[1], (0,)) or _is(shape.args[1], 0)) or likely_per_row(shape.args[0])
    return shape.op in ("join", "reshaped") and likely_per_row(shape.args[1])


def _broadcast(shapes: Sequence[Node]) -> Node:
    parts = {part for shape in shapes for part in (shape.args if shape.op == "broadcast" else (shape,))}
    kept: list[Node] = []
    for part in sorted(parts, key=lambda node: node.id):
        if not any(within(part, other) for other in kept):
            kept = [*(other for other in kept if not within(other, part)), part]
    return kept[0] if len(kept) == 1 else kept[0].graph.node("broadcast", "ints", tuple(kept))


def rebuild(node: Node, args: tuple[Node, ...]) -> Node:
    """The same operation on other arguments."""
    if node.op in OPERATIONS:
        return apply(node.op, *args)
    if node.op == "select":
        return select(*args)
    if node.op == "list":
        return make_list(node.graph, args, node.type)
    binds = args[1 : 2 + (len(args) - 2) // 3] if node.op == "fold" else ()
    return node.graph.node(node.op, node.type, args, node.value, binds)
