"""Rewrites a graph into the few operations that loops run, moving reshapes out of their way."""

from collections.abc import Sequence

from opgen.graph import meta, tensors
from opgen.graph.decompose import expand_reduction
from opgen.graph.node import Node, tensor_args
from opgen.graph.primitives import PRIMITIVES, VIEWS
from opgen.graph.tensors import make

_ELEMENTWISE = (*PRIMITIVES, "cast", "convert")


def is_stored(node: Node) -> bool:
    """Whether a tensor's elements are in memory, so that a loop loads them and does not compute them."""
    if node.op == "select":
        return is_stored(node.args[1]) and is_stored(node.args[2])
    return node.op in ("input", *VIEWS, "concat", "pad", "scatter", "add_n")


def is_plain_view(node: Node) -> bool:
    """Whether a tensor is an input, or another way of looking at one."""
    if node.op == "select" or node.op in VIEWS:
        return all(map(is_plain_view, tensor_args(node)))
    return node.op == "input"


def _is_scalar(node: Node) -> bool:
    return node.shape.is_const and node.shape.value == ()


def lower(roots: Sequence[Node]) -> list[Node]:
    done = tensors.rewrite(roots, lambda _, node: _lowered(node), tensor_args)
    return [done[root] for root in roots]


def _lowered(node: Node) -> Node:
    x = node.args[0]
    match node.op:
        case "stop_gradient":
            return x
        case "mean" | "argmax" | "argmin":
            return expand_reduction(node)
        case op if (
            op in VIEWS and x.op in ("expand", "splat") and _is_scalar(x.args[0] if x.op == "expand" else x)
        ):
            return make("expand", x.args[0] if x.op == "expand" else x, node.shape)
        case "reshape" if not is_stored(x):
            return _reshaped_leaves(x, node, {}) or node
        case op if op in _ELEMENTWISE:
            return _reshaped_last(node) or node
    return node


def _reshaped_leaves(x: Node, reshape: Node, done: dict[Node, Node | None]) -> Node | None:
    """`reshape(f(a, b))` as `f(reshape(a), reshape(b))`, where that moves no data."""
    if _is_scalar(x) and not _is_scalar(reshape.args[0]):
        return x
    if x.shape is not reshape.args[0].shape or len(done) > 64:
        return None
    if x.op == "iota":
        return make("iota", reshape.shape, x.dtype)
    if x.op == "splat":
        return make("expand", x, reshape.shape)
    if is_plain_view(x):
        return make("reshape", x, reshape.shape, value=True) if reshape.value else None
    if x not in done and x.op in _ELEMENTWISE:
        done[x] = None
        args = [arg if arg.is_meta else _reshaped_leaves(arg, reshape, done) for arg in x.args]
        if all(args):
            done[x] = tensors.rebuild(x, tuple(filter(None, args)))
    return done.get(x)


def _reshaped_last(node: Node) -> Node | None:
    """`f(reshape(a), b)` as `reshape(f(a, b))`, so that `f` joins the loop which computes `a`."""
    lead = next(
        (arg for arg in tensor_args(node) if arg.op == "reshape" and not is_stored(arg.args[0])), None
    )
    if lead is None or lead.shape is not node.shape:
        return None
    shape = lead.args[0].shape
    args = []
    for arg in node.args:
        if arg.is_meta or (_is_scalar(arg) and arg.op != "reshape"):
            args.append(arg)
        elif arg.shape is lead.shape and (
            is_plain_view(arg) or (arg.op == "reshape" and arg.args[0].shape is shape)
        ):
            args.append(make("reshape", arg, shape, value=lead.value))
        else:
            return None
    inner = tensors.rebuild(node, tuple(args))
    return make("reshape", inner, lead.shape, value=lead.value) if meta.within(shape, inner.shape) else None
