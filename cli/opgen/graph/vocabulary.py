"""The words of the compute language. Each takes the scope, then the formula's own arguments."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeVar

from opgen.graph import meta, tensors
from opgen.graph.meta import apply
from opgen.graph.node import TENSOR, TENSORS, Node
from opgen.graph.operators import Slice, default_dtype, elementwise, list_item, subscript
from opgen.graph.primitives import PRIMITIVES
from opgen.graph.tensors import Term, make
from opgen.graph.values import LISTS, FormulaError, Scope, Value, holds_tensors, is_type, mismatch

Word = Callable[..., Value]
WORDS: dict[str, Word] = {}

_FUNCTIONS = """abs exp expm1 log log1p sqrt rsqrt tanh sigmoid erf sin cos floor ceil round sign isnan isinf
    stop_gradient pow maximum minimum floor_divide remainder"""


_Function = TypeVar("_Function", bound=Word)


def word(function: _Function) -> _Function:
    WORDS[function.__name__.strip("_")] = function
    return function


def _function(name: str) -> Word:
    if len(PRIMITIVES[name].gradients) == 1:
        return lambda scope, x: elementwise(scope, name, x)
    return lambda scope, x, y: elementwise(scope, name, x, y)


WORDS.update({name: _function(name) for name in _FUNCTIONS.split()})


@word
def where(scope: Scope, condition: Value, x: Value, y: Value) -> Node:
    return elementwise(scope, "where", condition, x, y)


@word
def clip(scope: Scope, x: Value, min: Value = None, max: Value = None) -> Value:
    if min is None or max is None:
        # The missing bound is x itself, held still, so that the gradient at the other is that of a clip.
        still = elementwise(scope, "stop_gradient", x)
        if min is None and max is None:
            return x
        low = (
            elementwise(scope, "minimum", still, elementwise(scope, "stop_gradient", max))
            if min is None
            else min
        )
        high = (
            elementwise(scope, "maximum", still, elementwise(scope, "stop_gradient", min))
            if max is None
            else max
        )
        return elementwise(scope, "clip", x, low, high)
    return elementwise(scope, "clip", x, min, max)


@word
def cast(scope: Scope, x: Value, dtype: Value) -> Node:
    tensor = scope.operand(x)
    if tensor.is_meta:
        return full(scope, [], tensor, dtype)
    return make("cast", tensor, scope.dtype(dtype, tensor.dtype))


@word
def wide(scope: Scope, dtype: Value) -> Node:
    return apply("wide", scope.dtype(dtype, scope.graph.dtype("float32")))


@word
def is_float(scope: Scope, dtype: Value) -> Node:
    return apply("is_float", scope.node(dtype, "dtype"))


def _axes(scope: Scope, x: Node, axis: Value) -> Node:
    """None and the empty list both mean every axis, as in Paddle."""
    every = apply("int_range", 0, meta.rank(x.shape), 1)
    given = scope.as_maybe(axis)
    if given.value is None:
        return every
    with scope.under(given.present):
        axes = scope.ints(given.value)
        if axes.op != "int_range" or axes.args != every.args:
            scope.expect(apply("valid_axes", axes, meta.rank(x.shape)), "an axis is repeated or out of range")
    return meta.select(meta.all_of(given.present, apply("gt", apply("len", axes), 0)), axes, every)


def _axis(scope: Scope, axis: Value, default: int, rank: Node) -> Node:
    number = scope.graph.const(default) if axis is None else scope.integer(axis)
    inside = meta.all_of(apply("le", apply("neg", rank), number), apply("lt", number, rank))
    scope.expect(inside, "the axis is out of range")
    return apply("wrap_axis", number, rank)


def _reduction(op: str, scope: Scope, x: Value, axis: Value = None, keepdim: Value = None) -> Node:
    tensor = scope.tensor(x)
    axes = _axes(scope, tensor, axis)
    if op in ("sum", "prod", "mean"):
        tensor = make("convert", tensor, apply("real" if op == "mean" else "summed", tensor.dtype))
    else:
        count = apply("product", apply("along", tensor.shape, axes))
        rest = apply("product", apply("reduced", tensor.shape, axes))
        scope.expect(meta.any_of(apply("gt", count, 0), apply("eq", rest, 0)), "the axes to reduce are empty")
    kept = make(op, tensor, axes)
    shape = meta.select(scope.truth(keepdim), kept.shape, apply("dropped", tensor.shape, axes))
    return make("reshape", kept, shape, value=True)


def _fold_list(op: str, scope: Scope, items: Value) -> Value:
    if isinstance(items, list) and items:
        name = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}[op]
        return reduce(lambda a, b: elementwise(scope, name, a, b), items)
    node = scope.node(items, TENSORS, "ints", "floats")
    if node.type == TENSORS:
        if op != "sum":
            raise mismatch("a tensor", node, f"use `{op}(stack(items), axis=0)`")
        return add_n(scope, node)
    if op in ("sum", "prod"):
        return apply("total" if op == "sum" else "product", node)
    scope.expect(apply("gt", apply("len", node), 0), "the list is empty")
    return apply("at", apply("sorted", node), -1 if op == "max" else 0)


def _overloaded(op: str) -> Word:
    """A reduction of a tensor, or Python's function of that name on a list or on numbers."""

    def call(scope: Scope, x: Value, axis: Value = None, keepdim: Value = None) -> Value:
        x = scope.definite(x)
        if is_type(axis, TENSOR) and op in ("max", "min"):
            raise mismatch("an axis", axis, f"use `{op}imum` to compare two tensors")
        if is_type(x, TENSOR):
            return _reduction(op, scope, x, axis, keepdim)
        if axis is None:
            return _fold_list(op, scope, x)
        return _fold_list(
            op, scope, [scope.number(value) for value in (x, axis, keepdim) if value is not None]
        )

    return call


WORDS.update({op: _overloaded(op) for op in ("sum", "prod", "max", "min")})
WORDS.update({op: partial(_reduction, op) for op in ("mean", "argmax", "argmin")})


def add_n(scope: Scope, items: Node) -> Node:
    count, index, piece = items.args
    scope.expect(apply("gt", count, 0), "the list of tensors is empty")
    shape = scope.graph.var("ints")
    fits = scope.graph.var("bool")
    step = [
        apply("broadcast", shape, piece.shape),
        meta.all_of(fits, apply("broadcastable", shape, piece.shape)),
    ]
    total, valid = meta.fold(
        count, index, [shape, fits], [scope.graph.const(()), scope.graph.const(True)], step
    )
    scope.expect(valid, "the shapes do not broadcast")
    numbers = tensors.map_items(items, lambda x: make("convert", x, apply("numeric", x.dtype)))
    return make("add_n", numbers, total if index in piece.shape.free else piece.shape)


@word
def sum_to(scope: Scope, x: Value, shape: Value) -> Node:
    tensor, target = scope.tensor(x), scope.ints(shape)
    scope.expect(apply("expandable", target, tensor.shape), "the shape does not broadcast to the tensor's")
    return make("sum_to", make("convert", tensor, apply("summed", tensor.dtype)), target)


def _checked_shape(scope: Scope, shape: Node) -> Node:
    if shape.op not in ("shape_of", "reduced", "dropped", "along"):
        scope.expect(apply("valid_shape", shape), "a shape has a negative extent, or is too large")
    return shape


@word
def full(scope: Scope, shape: Value, fill_value: Value, dtype: Value = None) -> Node:
    target, value = _checked_shape(scope, scope.ints(shape)), scope.number(fill_value)
    chosen = scope.dtype(dtype, default_dtype(scope, value))
    scope.expect(apply("fits", apply("to_scalar", value), chosen), "the value is out of the dtype's range")
    return make("expand", tensors.splat(value, chosen), target)


@word
def full_like(scope: Scope, x: Value, fill_value: Value, dtype: Value = None) -> Node:
    tensor = scope.tensor(x)
    return full(scope, tensor.shape, fill_value, scope.dtype(dtype, tensor.dtype))


@word
def arange(scope: Scope, start: Value, end: Value = None, step: Value = None, dtype: Value = None) -> Node:
    graph = scope.graph
    bounds = [graph.const(0), start] if end is None else [start, end]
    first, last, stride = scope.unify(
        [scope.number(v) for v in (*bounds, graph.const(1) if step is None else step)]
    )
    if first.type != "int":
        first, last, stride = (apply("to_float", bound) for bound in (first, last, stride))
    scope.expect(apply("ne", apply("to_float", stride), 0.0), "the step is zero")
    if first.type == "int":
        count = tensors.slice_count(first, last, stride)
    else:
        count = apply("to_int", apply("ceil", apply("divide", apply("sub", last, first), stride)))
    count = count if meta.is_shape(meta.make_list(graph, [count])) else apply("larger", count, 0)
    values = Term(make("iota", _checked_shape(scope, meta.make_list(graph, [count])), graph.dtype("int64")))
    if first.type == "float":
        values = Term(make("cast", values.node, graph.dtype("float64")))
    values = values if stride.is_const and stride.value == 1 else values * stride
    values = values if first.is_const and first.value == 0 else values + first
    return make("cast", values.node, scope.dtype(dtype, default_dtype(scope, first)))


def generator_state(scope: Scope) -> list[Node]:
    int64 = scope.graph.dtype("int64")
    return [tensors.splat(scope.graph.node(f"generator_{part}", "int"), int64) for part in ("seed", "offset")]


@word
def random_state(scope: Scope) -> Node:
    seed, offset = generator_state(scope)
    first = tensors.elementwise("equal", make("iota", (2,), seed.dtype), 0)
    return make("where", first, seed, offset)


def _seed(scope: Scope, seed: Node) -> Node:
    int64 = scope.graph.dtype("int64")
    if seed.is_meta:
        return tensors.splat(scope.integer(seed), int64)
    if seed.op == "select":
        with scope.under(seed.args[0]):
            first = _seed(scope, seed.args[1])
        with scope.under(meta.negate(seed.args[0])):
            return tensors.select(seed.args[0], first, _seed(scope, seed.args[2]))
    if seed.op == "splat":
        return _seed(scope, seed.args[0])
    if seed.op != "input" or meta.may_be_float(seed):
        raise mismatch("an int or an integer input as the seed", seed)
    scope.expect(apply("eq", apply("product", seed.shape), 1), "a seed tensor must have one element")
    return make("cast", make("reshape", seed, (), value=True), int64)


@word
def uniform(
    scope: Scope, shape: Value, dtype: Value = None, min: Value = None, max: Value = None, seed: Value = None
) -> Node:
    graph = scope.graph
    target = _checked_shape(scope, scope.ints(shape))
    chosen = scope.dtype(dtype, default_dtype(scope, graph.const(0.0)))
    scope.expect(apply("is_float", chosen), "random numbers need a float dtype", "InvalidType")
    chosen = apply("real", chosen)
    key, offset = generator_state(scope)
    fixed = scope.as_maybe(seed)
    if fixed.value is not None:
        with scope.under(fixed.present):
            key = tensors.select(fixed.present, _seed(scope, scope.operand(fixed.value)), key)
        offset = tensors.select(fixed.present, tensors.splat(0, offset.dtype), offset)
    for depth, index in enumerate(scope.loop_indices):
        offset = (Term(offset) + apply("mul", index, 1 << (48 - 12 * depth if depth < 3 else 12))).node
    scope.draws += 1
    unit = Term(make("draw", target, apply("wide", chosen), key, offset, value=scope.draws - 1))
    low, high = (
        apply("to_float", scope.number(v)) if v is not None else graph.const(d)
        for v, d in ((min, 0.0), (max, 1.0))
    )
    least, most = apply("least_from", low, chosen), apply("greatest_below", high, chosen)
    finite = [
        apply("lt", apply("abs", apply("least_from", apply("abs", b), unit.node.dtype)), float("inf"))
        for b in (low, high)
    ]
    if not (low.is_const and high.is_const and (low.value, high.value) == (0, 1)):
        scope.expect(
            meta.all_of(*finite, apply("le", least, most)), "no number of this dtype lies in [min, max)"
        )
        # Halves keep max - min from overflowing.
        half = unit * apply("sub", apply("mul", high, 0.5), apply("mul", low, 0.5))
        unit = (half + low + half).call("clip", least, most)
    elif chosen is not unit.node.dtype:
        unit = unit.call("minimum", most)
    return make("convert", unit.node, chosen)


@word
def reshape(scope: Scope, x: Value, shape: Value) -> Node:
    tensor = scope.tensor(x)
    if isinstance(shape, list):
        # As in Paddle, a 0 written in the list copies that extent.
        copies = [isinstance(n, Node) and n.is_const and n.value == 0 for n in shape]
        shape = [
            subscript(scope, tensor.shape, [scope.graph.const(i)]) if copies[i] else n
            for i, n in enumerate(shape)
        ]
    target = _checked_shape(scope, apply("reshaped", tensor.shape, scope.ints(shape)))
    same = apply("eq", apply("product", target), apply("product", tensor.shape))
    scope.expect(same, "the new shape has another number of elements")
    return make("reshape", tensor, target, value=target.is_const and target.value == ())


@word
def transpose(scope: Scope, x: Value, perm: Value) -> Node:
    tensor, order = scope.tensor(x), scope.ints(perm)
    rank = meta.rank(tensor.shape)
    complete = meta.all_of(apply("eq", apply("len", order), rank), apply("valid_axes", order, rank))
    scope.expect(complete, "the order must name each axis once")
    return make("transpose", tensor, order)


@word
def expand(scope: Scope, x: Value, shape: Value) -> Node:
    tensor = scope.tensor(x)
    target = _checked_shape(scope, apply("expanded", tensor.shape, scope.ints(shape)))
    scope.expect(apply("expandable", tensor.shape, target), "the tensor does not broadcast to the shape")
    return make("expand", tensor, target)


@word
def squeeze(scope: Scope, x: Value, axis: Value = None) -> Node:
    tensor = scope.tensor(x)
    return make("reshape", tensor, apply("squeezed", tensor.shape, _axes(scope, tensor, axis)), value=True)


@word
def unsqueeze(scope: Scope, x: Value, axis: Value) -> Node:
    tensor, axes = scope.tensor(x), scope.ints(axis)
    scope.expect(apply("valid_new_axes", axes, meta.rank(tensor.shape)), "an axis is out of range")
    return make("reshape", tensor, _checked_shape(scope, apply("unsqueezed", tensor.shape, axes)), value=True)


def _same_shapes(scope: Scope, x: Value, form: Callable[[Node], Node], problem: str) -> tuple[Node, Node]:
    """A list of tensors and the first one's shape, once `form` of each shape is known to be the same."""
    items = scope.node(x, TENSORS)
    scope.expect(apply("gt", tensors.length(items), 0), "the list of tensors is empty")
    first = tensors.item(items, 0).shape
    wanted = form(first)
    for index, piece in tensors.pieces(items):
        same = apply("eq", form(piece.shape), wanted)
        scope.expect(meta.for_all(items.args[0], index, same) if index in same.free else same, problem)
    return items, first


@word
def concat(scope: Scope, x: Value, axis: Value = None) -> Node:
    number = _axis(scope, axis, 0, meta.rank(tensors.item(scope.node(x, TENSORS), 0).shape))
    problem = "the shapes differ on an axis other than the joined one"
    items, _ = _same_shapes(scope, x, lambda shape: apply("with_item", shape, number, 1), problem)
    return make("concat", items, number)


@word
def stack(scope: Scope, x: Value, axis: Value = None) -> Node:
    items, shape = _same_shapes(scope, x, lambda shape: shape, "the shapes differ")
    number = _axis(scope, axis, 0, apply("add", meta.rank(shape), 1))
    taller = _checked_shape(scope, apply("unsqueezed", shape, meta.make_list(scope.graph, [number])))
    return make(
        "concat", tensors.map_items(items, lambda piece: make("reshape", piece, taller, value=True)), number
    )


@word
def split(scope: Scope, x: Value, num: Value, axis: Value = None) -> Value:
    tensor, count = scope.tensor(x), scope.integer(num)
    number = _axis(scope, axis, 0, meta.rank(tensor.shape))
    extent = apply("at", tensor.shape, number)
    even = meta.all_of(apply("gt", count, 0), apply("eq", apply("modulo", extent, count), 0))
    scope.expect(even, "the axis does not split evenly")
    size = apply("quotient", extent, count)
    shape = apply("with_item", tensor.shape, number, size)

    def piece(start: Node, stop: Node) -> Node:
        return make("reshape", make("slice", tensor, number, start, stop, 1), shape, value=True)

    if count.is_const and 0 < count.value <= 64:
        bounds = [scope.graph.const(0), *(apply("mul", size, k) for k in range(1, count.value)), extent]
        return [piece(bounds[k], bounds[k + 1]) for k in range(count.value)]
    index = scope.graph.var()
    return make(
        "map", count, index, piece(apply("mul", size, index), apply("mul", size, apply("add", index, 1)))
    )


@word
def take_along_axis(scope: Scope, arr: Value, indices: Value, axis: Value) -> Node:
    x, index = scope.tensor(arr), scope.tensor(indices)
    number = _axis(scope, axis, 0, meta.rank(x.shape))
    scope.expect(meta.negate(apply("is_float", index.dtype)), "the indices must be ints", "InvalidType")
    scope.expect(apply("eq", meta.rank(x.shape), meta.rank(index.shape)), "the indices have another rank")
    others = apply("with_item", x.shape, number, 1)
    scope.expect(apply("broadcastable", others, index.shape), "the indices do not broadcast")
    return make("take", x, make("cast", index, scope.graph.dtype("int64")), number)


@word
def _len(scope: Scope, x: Value) -> Value:
    x = scope.definite(x)
    if isinstance(x, Node) and x.type == TENSOR:
        return subscript(scope, x.shape, [scope.graph.const(0)])
    return scope.length(x)


@word
def _range(scope: Scope, start: Value, stop: Value = None, step: Value = None) -> Node:
    bounds = [scope.graph.const(0), start] if stop is None else [start, stop]
    stride = scope.graph.const(1) if step is None else scope.integer(step)
    scope.expect(apply("ne", stride, 0), "the step is zero")
    return apply("int_range", *map(scope.integer, bounds), stride)


@word
def _list(scope: Scope, items: Value = None) -> Value:
    return [] if items is None else items if isinstance(items, list) else scope.node(items, TENSORS, *LISTS)


WORDS["tuple"] = _list


@word
def _reversed(scope: Scope, items: Value) -> Value:
    return subscript(scope, _list(scope, items), [Slice(None, None, scope.graph.const(-1))])


@word
def _sorted(scope: Scope, items: Value) -> Node:
    return apply("sorted", scope.node(items, "ints", "floats"))


def _quantifier(every: bool, scope: Scope, items: Value) -> Node:
    if holds_tensors(items):
        raise FormulaError("type", "`all` and `any` take meta values", "reduce a mask with `min` or `max`")
    if isinstance(items, list):
        return (meta.all_of if every else meta.any_of)(scope.graph.const(every), *map(scope.truth, items))
    index = scope.graph.var()
    holds = scope.truth(list_item(scope, items, index))
    result = meta.for_all(scope.length(items), index, holds if every else meta.negate(holds))
    return result if every else meta.negate(result)


def _conversion(op: str) -> Word:
    return lambda scope, x: apply(op, scope.number(x))


WORDS.update({"all": partial(_quantifier, True), "any": partial(_quantifier, False)})
WORDS.update({"int": _conversion("to_int"), "bool": lambda scope, x: scope.truth(x)})


@word
def _float(scope: Scope, x: Value) -> Node:
    text: Any = x.value if isinstance(x, Node) and x.is_const else None
    if text in ("inf", "-inf", "nan"):
        return scope.graph.const(float(text))
    return apply("to_float", scope.number(x))
