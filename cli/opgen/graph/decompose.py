"""A program in Paddle's primitives, with narrow dtypes widened on the way in and rounded on the way out."""

from opgen.graph import meta, tensors
from opgen.graph.meta import INT_MAX, apply
from opgen.graph.node import TENSOR, TENSORS, Node, tensor_args
from opgen.graph.program import Program
from opgen.graph.tensors import Term, make

# Paddle draws from [min, max). Half a step up keeps 0 out, as the kernels do.
_LEAST_DRAW = 2.0**-24


def _call(name: str, like: Node, *args: meta.Meta) -> Node:
    """A call of a primitive that gives a tensor such as `like`."""
    graph = like.graph
    node = graph.node("call", TENSOR, tuple(meta.lift(graph, arg) for arg in args), name)
    node.shape, node.dtype = like.shape, like.dtype
    return node


def decompose(program: Program) -> list[Node]:
    roots = [result.node for result in program.results]
    for change in (lambda _, node: expand_reduction(node), _widened):
        done = tensors.rewrite(roots, change, tensor_args)
        roots = [done[root] for root in roots]
    roots = [_narrowed(root, result.node.dtype) for root, result in zip(roots, program.results, strict=True)]
    done = tensors.rewrite(roots, _as_primitives, tensor_args)
    return [done[root] for root in roots]


def expand_reduction(node: Node) -> Node:
    """Means and positions of extremes, in terms of sums, maxima and minima."""
    x = node.args[0]
    match node.op:
        case "mean":
            count = apply("product", apply("along", x.shape, node.args[1]))
            scale = apply("mean_scale", count)
            total = Term(make("sum", (Term(x) * scale).node, node.args[1]))
            return (total / apply("mul", apply("to_float", count), scale)).node
        case "argmax" | "argmin":
            axes = node.args[1]
            wins = Term(x).call("equal", Term(make(node.op[3:], x, axes))) | Term(x).call("isnan")
            position = Term(make("iota", apply("along", x.shape, axes), node.dtype))
            return make("min", wins.call("where", position, INT_MAX).node, axes)
    return node


def _widened(old: Node, node: Node) -> Node:
    if old.op == "input":
        return make("cast", node, apply("wide", node.dtype))
    if old.op not in ("cast", "convert", "splat") or node.op != old.op:
        return node
    wide = apply("wide", node.dtype)
    if old.op == "splat":
        return tensors.splat(node.args[0], wide)
    source = node.args[0]
    if source.op == "cast" and source.dtype is apply("wide", source.args[0].dtype):
        source = source.args[0]
    exact = old.op == "convert" or source.dtype is node.graph.dtype("bool")
    return make("cast", source if exact else make("cast", source, node.dtype), wide)


def _narrowed(root: Node, dtype: Node) -> Node:
    if root.type == TENSORS:
        return tensors.map_items(root, lambda piece: _narrowed(piece, dtype))
    if root.op == "cast" and root.dtype is apply("wide", dtype):
        root = root.args[0]
    return make("cast", root, dtype)


def _seed(key: Node) -> Node:
    """Paddle's `seed` attribute, where 0 means the generator."""
    if key.op == "select":
        return meta.select(key.args[0], _seed(key.args[1]), _seed(key.args[2]))
    if key.op == "splat":
        value = key.args[0]
        if value.op == "generator_seed":
            return key.graph.const(0)
    elif key.op == "input":
        value = key.graph.node("read_seed", "int", value=key.value)
    else:
        return _seed(key.args[0])
    return apply("add", apply("modulo", value, 2**30), 1)


def _expanded(x: Node, shape: Node) -> Node:
    if x.shape is shape:
        return x
    like = make("iota", shape, x.dtype)
    if x.op == "call" and x.value == "full":
        return _call("full", like, shape, *x.args[1:])
    return _call("expand", like, x, shape)


def _where(condition: Node, a: Node, b: Node) -> Node:
    shape = apply("broadcast", condition.shape, a.shape, b.shape)
    return make("where", *(_expanded(x, shape) for x in (condition, a, b)))


def _arange(start: meta.Meta, stop: Node, step: meta.Meta) -> Node:
    graph = stop.graph
    count = tensors.slice_count(meta.lift(graph, start), stop, meta.lift(graph, step))
    return _call(
        "arange", make("iota", meta.make_list(graph, [count]), graph.dtype("int64")), start, stop, step
    )


def _full(value: meta.Meta, dtype: Node) -> Node:
    return _call("full", tensors.splat(0, dtype), (), value, dtype)


def _as_primitives(old: Node, node: Node) -> Node:
    graph, args = node.graph, node.args
    x = args[0]
    match node.op:
        case "splat":
            return _full(0 if x.op in meta.LAZY else x, node.dtype)
        case "expand":
            return _expanded(x, node.shape)
        case "where":
            return _where(*args)
        case "clip":
            return make("minimum", make("maximum", x, args[1]), args[2])
        case "iota":
            return _call("reshape", node, _arange(0, apply("product", x), 1), x)
        case "draw":
            seed = _seed(old.args[2])
            seed = (
                meta.select(apply("eq", seed, 0), 0, apply("add", seed, node.value)) if node.value else seed
            )
            return _call("uniform", node, x, node.dtype, _LEAST_DRAW, 1.0, seed)
        case "sum" | "prod" | "max" | "min":
            return _call(node.op, node, x, args[1], True)
        case "sum_to":
            lead = apply("sub", meta.rank(x.shape), meta.rank(node.shape))
            index = graph.var()
            unit = apply("eq", apply("at", apply("join", apply("repeat", (1,), lead), node.shape), index), 1)
            axes = meta.collect(
                meta.rank(x.shape), index, meta.select(unit, meta.make_list(graph, [index]), ())
            )
            total = tensors.select(apply("gt", apply("len", axes), 0), _call("sum", node, x, axes, True), x)
            return _call("reshape", node, total, node.shape)
        case "slice" if args[4].is_const and args[4].value == 1:
            return _call("slice", node, x, *(meta.make_list(graph, [bound]) for bound in args[1:4]))
        case "slice":
            return _call("gather", node, x, _arange(*args[2:]), args[1])
        case "take":
            index, axis = args[1:]
            extent = apply("at", x.shape, axis)
            wrapped = _where(
                make("less_than", index, _full(0, index.dtype)),
                (Term(index) + Term(_full(extent, index.dtype))).node,
                index,
            )
            table = _expanded(x, apply("with_item", node.shape, axis, extent))
            return _call("take_along_axis", node, table, _expanded(wrapped, node.shape), axis)
        case "add_n":
            return _call("add_n", node, tensors.map_items(x, lambda piece: _expanded(piece, node.shape)))
        case "reshape" | "transpose" | "concat" | "cast":
            return _call(node.op, node, *args)
    return node
