"""Which of a forward op's outputs its gradient should read in place of computing them again."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from opgen.graph import logic, meta, tensors
from opgen.graph.meta import apply
from opgen.graph.node import TENSORS, Node, tensor_args, walk
from opgen.graph.primitives import cost
from opgen.graph.tensors import make

# In additions an element: what it is worth to save one tensor less, and to read a value before its rounding.
SAVED_TENSOR = 20
ROUNDED_VALUE = 5


class Saved(NamedTuple):
    """An output, as the formula gives it and as the gradient would read it."""

    name: str
    value: Node
    present: Node
    tensor: Node
    differentiable: bool  # whether a second derivative can flow back through it


def _recoverable(value: Node, tensor: Node, when: Node) -> Iterator[tuple[Node, Node, Node]]:
    """The nodes that can be had back from `tensor`, which holds `value`: (node, when, how)."""
    if (
        value.op == "input"
        or value.type == TENSORS
        or (value.op == "expand" and not tensor_args(value.args[0]))
    ):
        return
    yield value, when, tensor
    x = value.args[0]
    if value.op == "select":
        for arm, side in ((value.args[1], x), (value.args[2], meta.negate(x))):
            same = make("convert", make("reshape", tensor, arm.shape, value=True), arm.dtype)
            yield from _recoverable(arm, same, logic.both(when, side))
    elif value.op == "reshape":
        yield from _recoverable(x, make("reshape", tensor, x.shape, value=value.value), when)
    elif value.op == "cast" and x.dtype is x.graph.dtype("bool"):
        yield from _recoverable(x, make("cast", tensor, x.dtype), when)
    elif value.op in ("cast", "convert") and value.dtype is apply("wide", x.dtype):
        yield from _recoverable(x, make("convert", tensor, x.dtype), when)
    elif value.op == "where" and all(
        arm.op == "splat" and arm.args[0].op in meta.LAZY for arm in value.args[1:]
    ):
        for place, arm in enumerate(value.args[1:]):
            yield arm, when, make("reshape", make("slice", tensor, 0, place, place + 1, 1), (), value=True)


def needs(roots: Sequence[Node]) -> dict[Node, Node]:
    return logic.needs([(root, root.graph.const(True)) for root in roots])


def reading(roots: Sequence[Node], saved: Sequence[Saved], facts: Node) -> list[Node]:
    """`roots` with what the saved outputs hold read from them."""
    if not saved:
        return list(roots)
    ways: dict[Node, list[tuple[Node, Node]]] = {}
    for output in saved:
        for node, when, how in _recoverable(output.value, output.tensor, output.present):
            ways.setdefault(node, []).append((when, how))
    # A node's guard is found with the recovered nodes above it already cut off.
    needed: dict[Node, Node] = {root: logic.diagram(facts) for root in roots}
    for node in reversed(walk(roots, tensor_args)):
        rest = needed.get(node, facts.graph.const(False))
        rest = logic.both(rest, *(logic.opposite(when) for when, _ in ways.get(node, ())))
        for arg, condition in logic.operands(node):
            here = logic.both(rest, condition)
            needed[arg] = logic.either(needed[arg], here) if arg in needed else here

    def change(old: Node, new: Node) -> Node:
        for when, how in ways.get(old, ()):
            new = tensors.select(logic.expression(when, needed[old]), how, new)
        return new

    done = tensors.rewrite(roots, change, tensor_args)
    return [done[root] for root in roots]


def choose(
    roots: Sequence[Node],
    saved: Sequence[Saved],
    facts: Node,
    twice: bool,
    allowed: Callable[[list[Node]], bool],
) -> tuple[list[Node], list[Node]] | None:
    """The cheapest allowed gradient: the graph to run, and the one to differentiate again."""
    every = set(walk(roots, tensor_args))
    useful = [
        s for s in saved if any(node in every for node, _, _ in _recoverable(s.value, s.tensor, s.present))
    ]
    sizes = range(len(useful) + 1) if len(useful) <= 4 else (0, 1, len(useful))
    options: list[tuple[float, int, list[Node], list[Node]]] = []
    for chosen in (subset for size in sizes for subset in combinations(useful, size)):
        first = reading(roots, chosen, facts)
        exact = [s for s in chosen if s.differentiable or not meta.may_be_float(s.tensor)]
        second = reading(roots, exact, facts) if twice and len(exact) < len(chosen) else first
        nodes = walk([*first, *second])
        if allowed(nodes) and not any(node.op in ("generator_seed", "generator_offset") for node in nodes):
            options.append((_price(first, nodes, chosen), len(options), first, second))
    return min(options)[2:] if options else None


def _price(roots: list[Node], nodes: list[Node], chosen: Sequence[Saved]) -> float:
    price = sum(cost(node.op) * logic.likelihood(when) for node, when in needs(roots).items())
    outputs = {s.name: s for s in chosen}
    for name in {node.value for node in nodes if node.op == "input"}:
        if (output := outputs.get(name)) is None:
            price += SAVED_TENSOR
        elif any(
            meta.is_thinned(node.shape)
            for node, _, _ in _recoverable(output.value, output.tensor, output.present)
        ):
            price += 1
        else:
            price += SAVED_TENSOR + ROUNDED_VALUE if meta.may_be_float(output.tensor) else 2
    return price
