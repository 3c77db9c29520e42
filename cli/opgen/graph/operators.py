"""Python's operators and subscripts, on tensors and on meta values."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from opgen.graph import meta, tensors
from opgen.graph.meta import INT_MAX, apply
from opgen.graph.node import TENSOR, TENSORS, Node
from opgen.graph.tensors import Term, make
from opgen.graph.values import (
    LISTS,
    NUMBERS,
    SOURCE_HINT,
    FormulaError,
    Maybe,
    Scope,
    Value,
    holds_tensors,
    is_type,
    mismatch,
)

_META_NAMES = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "negative": "neg",
    "floor_divide": "quotient",
    "remainder": "modulo",
    "maximum": "larger",
    "minimum": "smaller",
    "abs": "abs",
    "equal": "eq",
    "not_equal": "ne",
    "less_than": "lt",
    "less_equal": "le",
    "greater_than": "gt",
    "greater_equal": "ge",
}


class Slice(NamedTuple):
    start: Value
    stop: Value
    step: Value


def elementwise(scope: Scope, op: str, *values: Value) -> Node:
    operands = [scope.operand(value) for value in values]
    if all(x.is_meta for x in operands):
        return _on_numbers(scope, op, operands)
    shape = None
    for x in operands:
        if not x.is_meta:
            if shape is not None:
                scope.expect(apply("broadcastable", shape, x.shape), "the shapes do not broadcast")
            shape = x.shape if shape is None else apply("broadcast", shape, x.shape)
    if op == "where":
        return _where(scope, *operands)
    dtype = tensors.common_dtype(operands)
    if op.startswith("bitwise"):
        scope.expect(meta.negate(apply("is_float", dtype)), "bools or ints are needed", "InvalidType")
    if op == "pow" and operands[1].is_meta:
        return _power(scope, operands[0], operands[1], dtype)
    result = tensors.elementwise(op, *operands)
    _check_numbers(scope, operands, result.args[0].dtype if result.op == op else dtype)
    return _guard_shift(result) if result.op == "add" else result


def _check_numbers(scope: Scope, operands: list[Node], dtype: Node) -> None:
    for x in operands:
        if x.type in ("int", "scalar"):
            exact = apply("is_exact", apply("to_scalar", x), apply("wide", dtype))
            scope.expect(exact, "a number does not fit the integer tensor that it meets")


def _where(scope: Scope, condition: Node, a: Node, b: Node) -> Node:
    graph = scope.graph
    if a.is_meta and b.is_meta:
        # Numbers alone have no dtype: floats take the kernel's, and a tensor that they meet promotes them.
        a, b = scope.unify([a, b])
        a = tensors.splat(a, default_dtype(scope, a))
    _check_numbers(scope, [a, b], tensors.common_dtype([a, b]))
    if condition.is_meta:
        condition = tensors.splat(scope.truth(condition), graph.dtype("bool"))
    scope.expect(
        apply("eq", condition.dtype, graph.dtype("bool")), "the condition must be bool", "InvalidType"
    )
    return tensors.elementwise("where", make("cast", condition, graph.dtype("bool")), a, b)


def default_dtype(scope: Scope, number: Node) -> Node:
    key = scope.graph.key
    assert key is not None
    if number.type in ("bool", "int"):
        return scope.graph.dtype("bool" if number.type == "bool" else "int64")
    return apply("real", key) if number.type == "float" else key


def _power(scope: Scope, base: Node, exponent: Node, dtype: Node) -> Node:
    x = Term(tensors.as_dtype(base, apply("numeric", dtype)))
    _check_numbers(scope, [exponent], x.node.dtype)
    general = tensors.elementwise("pow", x.node, exponent)
    shortcuts: dict[float, Callable[[], Term]] = {2: lambda: x * x, 3: lambda: x * x * x, 1: lambda: x}
    if exponent.is_const and x.node.dtype is apply("real", x.node.dtype):
        shortcuts |= {0.5: lambda: x.call("sqrt"), -0.5: lambda: x.call("rsqrt"), -1: lambda: x.like(1) / x}
    for power, shortcut in reversed(shortcuts.items()):
        matches = apply("eq", apply("to_float", exponent), float(power))
        if not matches.is_const or matches.value:
            general = tensors.select(matches, shortcut().node, general)
    return general


def _guard_shift(total: Node) -> Node:
    """`m + log(sum of exp(x - m))` is m when the maximum m is infinite, though inf - inf is NaN."""

    def shifted_by(x: Node, top: Node) -> bool:
        if x.op in ("add", "sum", "reshape"):
            return all(shifted_by(arg, top) for arg in x.args if not arg.is_meta)
        return x.op == "exp" and x.args[0].op == "subtract" and _plain(x.args[0].args[1]) is top

    for top, rest in (total.args, total.args[::-1]):
        if (
            _plain(top).op in ("max", "maximum")
            and rest.op == "log"
            and shifted_by(rest.args[0], _plain(top))
        ):
            return tensors.elementwise("where", make("isinf", top), top, total)
    return total


def _plain(x: Node) -> Node:
    while x.op in ("stop_gradient", "reshape"):
        x = x.args[0]
    return x


def _on_numbers(scope: Scope, op: str, operands: list[Node]) -> Node:
    if op == "where":
        return meta.select(scope.truth(operands[0]), *scope.unify(operands[1:]))
    if op.startswith("bitwise"):
        if any(x.type != "bool" for x in operands):
            raise FormulaError(
                "unsupported", "bit operations need tensors or bools", "use `and`, `or`, `//` or `%`"
            )
        return apply({"and": "and", "or": "or", "xor": "ne", "not": "not"}[op[8:]], *operands)
    whole = all(x.type in ("bool", "int") for x in operands)
    floats = [apply("to_float", x) for x in operands]
    same = [apply("to_int", x) for x in operands] if whole else floats
    x = same[0]
    if op in ("floor_divide", "remainder"):
        scope.expect(apply("ne", same[1], 0 if whole else 0.0), "a number is divided by zero")
    if op in _META_NAMES:
        return apply(_META_NAMES[op], *same)
    match op:
        case "pow" if whole and same[1].is_const and same[1].value >= 0:
            return apply("int_power", *same)
        case "floor" | "ceil" | "round" | "stop_gradient" if whole or op == "stop_gradient":
            return x
        case "clip":
            return apply("smaller", apply("larger", x, same[1]), same[2])
        case "rsqrt":
            return apply("divide", 1.0, apply("sqrt", *floats))
        case "sigmoid":
            return apply("divide", 1.0, apply("add", 1.0, apply("exp", apply("neg", *floats))))
        case "sign":
            return apply("sub", *(apply("to_int", apply(side, *floats, 0.0)) for side in ("gt", "lt")))
        case "isnan":
            return apply("ne", *floats, *floats)
        case "isinf":
            return apply("eq", apply("abs", *floats), float("inf"))
    return apply("rint" if op == "round" else op, *floats)


def binary(scope: Scope, op: str, left: Value, right: Value) -> Value:
    left, right = scope.definite(left), scope.definite(right)
    if op == "add" and _is_list(left) and _is_list(right):
        return _join(scope, left, right)
    if op == "multiply" and (_is_list(left) or _is_list(right)):
        items, times = (left, scope.integer(right)) if _is_list(left) else (right, scope.integer(left))
        if isinstance(items, list) and times.is_const and len(items) * times.value <= 64:
            return items * int(times.value)
        if holds_tensors(items):
            index, count = scope.graph.var(), scope.length(items)
            piece = tensors.item(scope.node(items, TENSORS), apply("modulo", index, count))
            return make("map", apply("mul", count, apply("larger", times, 0)), index, piece)
        return apply("repeat", scope.node(items, *LISTS), times)
    return elementwise(scope, op, left, right)


def _is_list(value: Value) -> bool:
    return isinstance(value, list) or is_type(value, TENSORS, *LISTS)


def _join(scope: Scope, left: Value, right: Value) -> Value:
    if isinstance(left, list) and isinstance(right, list):
        return left + right
    if left == [] or right == []:
        return right if left == [] else left
    a, b = scope.unify([scope.node(side, TENSORS, *LISTS) for side in (left, right)])
    if a.type != TENSORS:
        return apply("join", a, b)
    index, count = scope.graph.var(), tensors.length(a)
    sides = tensors.item(a, index), tensors.item(b, apply("sub", index, count))
    dtype = tensors.common_dtype(sides)
    piece = tensors.select(apply("lt", index, count), *(tensors.as_dtype(side, dtype) for side in sides))
    return make("map", apply("add", count, tensors.length(b)), index, piece)


def is_none(scope: Scope, value: Value) -> Node:
    if isinstance(value, Node) and value.type == "dtype":
        return apply("eq", value, scope.graph.dtype(None))
    return meta.negate(scope.as_maybe(value).present)


def compare(scope: Scope, op: str, left: Value, right: Value) -> Node:
    if op in ("equal", "not_equal") and not (is_type(left, TENSOR) or is_type(right, TENSOR)):
        same = _equal(scope, left, right)
        return same if op == "equal" or not same.is_meta else meta.negate(same)
    return elementwise(scope, op, left, right)


def _equal(scope: Scope, left: Value, right: Value) -> Node:
    if left is None or right is None:
        return is_none(scope, right if left is None else left)
    if isinstance(left, Maybe) or isinstance(right, Maybe):
        left, right = scope.definite(left), scope.definite(right)
    if holds_tensors(left) or holds_tensors(right):
        raise FormulaError("type", "these tensors cannot be compared as a whole", "compare their `.shape`")
    if is_type(left, *NUMBERS) and is_type(right, *NUMBERS):
        return elementwise(scope, "equal", left, right)
    sides = [scope.node(side, "str", "dtype", *LISTS, *NUMBERS) for side in (left, right)]
    return apply("eq", *scope.unify(sides))


def contains(scope: Scope, value: Value, items: Value) -> Node:
    items = scope.definite(items)
    if isinstance(items, list):
        return meta.any_of(scope.graph.const(False), *(_equal(scope, value, item) for item in items))
    return apply("ge", index_of(scope, items, value), 0)


def index_of(scope: Scope, items: Value, value: Value) -> Node:
    haystack = scope.node(items, *LISTS)
    return apply("index_of", haystack, as_item(scope, haystack, value))


def as_item(scope: Scope, items: Node, value: Value) -> Node:
    if items.type == "floats":
        return apply("to_float", scope.number(value))
    return scope.integer(value) if items.type == "ints" else scope.node(value, items.type[:-1])


def check_index(scope: Scope, index: Node, count: Node) -> None:
    inside = [apply("le", apply("neg", count), index), apply("lt", index, count)]
    scope.expect(
        inside[index.value >= 0] if index.is_const else meta.all_of(*inside), "an index is out of range"
    )


def _from_start(index: Node, count: Node) -> Node:
    return meta.select(apply("lt", index, 0), apply("add", index, count), index)


def list_item(scope: Scope, items: Value, index: Node) -> Value:
    """An item whose index is known to be in range."""
    if isinstance(items, list):
        if index.is_const:
            return items[int(index.value)]
        position = _from_start(index, scope.length(items))
        numbered = list(enumerate(items))[-2::-1]
        return reduce(
            lambda rest, p: scope.merge(apply("eq", position, p[0]), p[1], rest), numbered, items[-1]
        )
    node = scope.node(items, TENSORS, *LISTS)
    if node.type == TENSORS:
        return tensors.item(node, index if index.op == "var" else _from_start(index, tensors.length(node)))
    if node.op == "int_range" and index.op == "var":
        return apply("add", node.args[0], apply("mul", index, node.args[2]))
    return apply("at", node, index)


def subscript(scope: Scope, base: Value, keys: list[Value | Slice | str]) -> Value:
    """`base[keys]`, where the string "..." stands for an ellipsis."""
    base = scope.definite(base)
    if isinstance(base, Node) and base.type == TENSOR:
        return _tensor_subscript(scope, base, keys)
    key = keys[0]
    if len(keys) > 1 or isinstance(key, str) or not _is_list(base):
        raise mismatch("a tensor, or a list with one index", base)
    count = scope.length(base)
    if not isinstance(key, Slice):
        index = scope.integer(key)
        check_index(scope, index, count)
        return list_item(scope, base, index) if base != [] else index
    given = [None if bound is None else scope.integer(bound) for bound in key]
    if isinstance(base, list) and all(bound is None or bound.is_const for bound in given):
        _step(scope, key)
        return base[slice(*(bound.value if bound else None for bound in given))]
    if holds_tensors(base):
        start, stop, step = slice_bounds(scope, key, count)
        index = scope.graph.var()
        piece = tensors.item(scope.node(base, TENSORS), apply("add", start, apply("mul", index, step)))
        return make("map", tensors.slice_count(start, stop, step), index, piece)
    step = _step(scope, key)
    forward = apply("gt", step, 0)
    start = given[0] or meta.select(forward, 0, INT_MAX)
    return apply(
        "sublist", scope.node(base, *LISTS), start, given[1] or meta.select(forward, INT_MAX, -INT_MAX), step
    )


def _step(scope: Scope, key: Slice) -> Node:
    step = scope.graph.const(1) if key.step is None else scope.integer(key.step)
    scope.expect(apply("ne", step, 0), "a slice's step is zero")
    return step


def slice_bounds(scope: Scope, key: Slice, extent: Node) -> tuple[Node, Node, Node]:
    """Python's `slice.indices`, with the stop moved so that it never comes before the start."""
    step = _step(scope, key)
    forward = apply("gt", step, 0)
    low, high = meta.select(forward, 0, -1), meta.select(forward, extent, apply("sub", extent, 1))

    def bound(value: Value, default: Node) -> Node:
        if value is None:
            return default
        index = scope.integer(value)
        if index.is_const and index.value == 0 and low.is_const and low.value == 0:
            return index
        from_end = apply("larger", apply("add", index, extent), low)
        return meta.select(apply("lt", index, 0), from_end, apply("smaller", index, high))

    start = bound(key.start, meta.select(forward, low, high))
    stop = bound(key.stop, meta.select(forward, high, low))
    if key.start is not None and key.stop is not None and start is not low:
        stop = meta.select(forward, apply("larger", start, stop), apply("smaller", start, stop))
    return start, stop, step


def _tensor_subscript(scope: Scope, x: Node, keys: list[Value | Slice | str]) -> Node:
    if sum(isinstance(key, str) for key in keys) > 1:
        raise FormulaError("syntax", "a subscript has two ellipses", "keep one `...`")
    used = sum(key is not None and not isinstance(key, str) for key in keys)
    scope.expect(apply("ge", meta.rank(x.shape), used), f"a tensor has fewer than {used} axes")
    axis = scope.graph.const(0)
    for key in keys:
        if isinstance(key, str):
            axis = apply("sub", meta.rank(x.shape), used)
            continue
        axes = meta.make_list(scope.graph, [axis])
        extent = apply("at", x.shape, axis)
        used -= key is not None
        if key is None:
            x = make("reshape", x, apply("unsqueezed", x.shape, axes), value=True)
        elif isinstance(key, Slice):
            x = x if key == (None, None, None) else make("slice", x, axis, *slice_bounds(scope, key, extent))
        elif holds_tensors(key) or _is_list(key):
            help = f"use `take_along_axis`, or {SOURCE_HINT}"
            raise FormulaError("unsupported", "a tensor cannot be indexed by a tensor or a list", help)
        else:
            index = scope.integer(key)
            check_index(scope, index, extent)
            start = _from_start(index, extent)
            row = make("slice", x, axis, start, apply("add", start, 1), 1)
            x = make("reshape", row, apply("dropped", x.shape, axes), value=True)
            continue
        axis = apply("add", axis, 1)
    return x
