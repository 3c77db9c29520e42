"""Reverse-mode differentiation. Broadcasts, branches and loops are solved here, not in each rule."""

import heapq
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from opgen.graph import logic, meta, tensors
from opgen.graph.meta import apply
from opgen.graph.node import TENSORS, Node, tensor_args, walk
from opgen.graph.primitives import POINTWISE, PRIMITIVES
from opgen.graph.tensors import Term, make


class Gradient(NamedTuple):
    """Zero unless `guard` holds. It is `value` broadcast to `domain`, yet to be summed to its owner's shape.

    Putting the sum off lets a whole elementwise formula share one loop.
    """

    guard: Node
    domain: Node
    value: Term


class _ItemGradient(NamedTuple):
    """What an item of a list input receives. Without `index`, it is in terms of the list's own variable."""

    name: str
    index: Node | None  # type: ignore[assignment]
    value: Node


def _summed(gradient: Gradient, owner: Node) -> Gradient:
    if gradient.domain is owner.shape:
        return gradient
    value = make("sum_to", make("expand", gradient.value.node, gradient.domain), owner.shape)
    return Gradient(gradient.guard, owner.shape, Term(value, gradient.value.sparse))


def _whole(gradient: Gradient, owner: Node) -> Node:
    return make("expand", _summed(gradient, owner).value.node, owner.shape)


def _add(owner: Node, a: Gradient, b: Gradient) -> Gradient:
    guard = logic.either(a.guard, b.guard)
    first = logic.expression(a.guard, guard)
    sparse = a.value.sparse or b.value.sparse
    if logic.never(a.guard, b.guard):
        value = tensors.select(first, a.value.node, b.value.node)
        return Gradient(guard, meta.select(first, a.domain, b.domain), Term(value, sparse))
    if a.domain is not b.domain:
        a, b = _summed(a, owner), _summed(b, owner)
    with_a = tensors.select(logic.expression(b.guard, a.guard), (a.value + b.value).node, a.value.node)
    return Gradient(guard, a.domain, Term(tensors.select(first, with_a, b.value.node), sparse))


def _normalised(x: Node) -> tuple[Node, Node, bool] | None:
    """Sees `exp(z) / sum(exp(z))` and `z - log(sum(exp(z)))`, whose gradients need the result alone."""
    if x.op == "divide" and x.args[0].op == "exp":
        logarithm, z, total = False, x.args[0].args[0], x.args[1]
    elif x.op == "subtract" and x.args[1].op == "log":
        logarithm, z, total = True, x.args[0], x.args[1].args[0]
    else:
        return None
    if total.op != "sum" or total.args[0].op != "exp" or total.args[0].args[0] is not z:
        return None
    # A shift that is the same along the axes changes nothing.
    if z.op == "subtract" and z.args[1].shape is total.shape and z.args[0].shape is z.shape:
        z = z.args[0]
    return z, total.args[1], logarithm


class Differentiator:
    def __init__(self, roots: Sequence[Node], inputs: dict[str, Node], facts: Node) -> None:
        self.inputs, self.facts = inputs, facts
        self.items: list[_ItemGradient] = []
        self.variables = {name: x.graph.var() for name, x in inputs.items() if x.type == TENSORS}
        self.active: set[Node] = set()
        for node in walk(roots, tensor_args):
            if node.op == "input":
                flows = node.value in inputs
            elif node.op in PRIMITIVES:
                rules = zip(node.args, PRIMITIVES[node.op].gradients, strict=True)
                flows = any(rule and arg in self.active for arg, rule in rules)
            else:
                flows = any(arg in self.active for arg in node.args)
            if flows and meta.may_be_float(node):
                self.active.add(node)

    def gradients(self, seeds: Sequence[tuple[Node, Node, Node]], sparse: bool) -> dict[str, Node]:
        """Takes each result with its guard and incoming gradient, and gives each input's gradient."""
        start: list[tuple[Node, Gradient]] = []
        for result, guard, incoming in seeds:
            if result.type == TENSORS:
                ((index, piece),) = tensors.pieces(result)
                seed = Gradient(guard, piece.shape, Term(tensors.item(incoming, index), sparse))
                start += self._through_loop(result, seed)
            else:
                start.append((result, Gradient(guard, result.shape, Term(incoming, sparse))))
        arrived = {x.value: self._settled(gradient, x) for x, gradient in self._propagate(start, None)}
        found = {}
        for name, x in self.inputs.items():
            if name not in self.variables:
                found[name] = arrived.get(name) or tensors.zeros(x.shape, x.dtype)
                continue
            piece = tensors.item(x, self.variables[name])
            parts = [Term(self._placed(entry)) for entry in self.items if entry.name == name]
            total = reduce(Term.__add__, parts).node if parts else tensors.zeros(piece.shape, x.dtype)
            found[name] = make(
                "map", x.args[0], self.variables[name], make("reshape", total, piece.shape, value=True)
            )
        return found

    def _settled(self, gradient: Gradient, owner: Node) -> Node:
        known = self.facts
        if owner.op == "input":
            known = logic.both(known, owner.graph.node("present", "bool", value=owner.value))
        zeros = tensors.zeros(owner.shape, owner.dtype)
        return tensors.select(logic.expression(gradient.guard, known), _whole(gradient, owner), zeros)

    def _placed(self, entry: _ItemGradient) -> Node:
        if entry.index is None:
            return entry.value
        variable = self.variables[entry.name]
        piece = tensors.item(self.inputs[entry.name], variable)
        value = make("reshape", entry.value, piece.shape, value=True)
        return tensors.select(
            apply("eq", variable, entry.index), value, tensors.zeros(piece.shape, piece.dtype)
        )

    def _propagate(
        self, seeds: list[tuple[Node, Gradient]], index: Node | None
    ) -> list[tuple[Node, Gradient]]:
        """Passes gradients down to the inputs or, within a loop, to whatever lies outside it."""
        pending: dict[Node, list[Gradient]] = {}
        slices: dict[Node, list[tuple[Node, Gradient]]] = {}
        queue: list[tuple[int, Node]] = []
        arrived = []

        def enqueue(node: Node) -> list[Gradient]:
            if node not in pending:
                heapq.heappush(queue, (-node.id, node))
            return pending.setdefault(node, [])

        def send(node: Node, gradient: Gradient) -> None:
            if node in self.active and not logic.never(gradient.guard, self.facts):
                enqueue(node).append(gradient)

        for seed in seeds:
            send(*seed)
        while queue:
            node = heapq.heappop(queue)[1]
            parts = pending.pop(node) + _from_slices(node, slices.pop(node, []))
            gradient = reduce(lambda a, b, node=node: _add(node, a, b), parts)  # type: ignore[misc]
            if node.op == "input" and node.value in self.variables:
                self.items.append(_ItemGradient(node.value, node.args[2], self._settled(gradient, node)))
            elif node.op == "input" or (index is not None and index not in node.free):
                arrived.append((node, gradient))
            elif node.op == "slice":
                enqueue(node.args[0])
                slices.setdefault(node.args[0], []).append((node, gradient))
            else:
                for target, passed in self._step(node, gradient):
                    send(target, passed)
        return arrived

    def _through_loop(self, items: Node, seed: Gradient) -> list[tuple[Node, Gradient]]:
        count, index, body = items.args
        earlier, self.items = self.items, []
        outside = self._propagate([(body, seed._replace(guard=count.graph.const(True)))], index)
        for entry in self.items:
            variable = self.variables[entry.name]
            piece = tensors.item(self.inputs[entry.name], variable)
            if entry.index is index:
                value = tensors.substitute(entry.value, {index: variable})
                inside = count is self.inputs[entry.name].args[0]
                guard = seed.guard if inside else logic.both(seed.guard, apply("lt", variable, count))
            else:
                value, guard = (
                    make("add_n", make("map", count, index, self._placed(entry)), piece.shape),
                    seed.guard,
                )
            value = tensors.select(
                logic.expression(guard, self.facts), value, tensors.zeros(piece.shape, piece.dtype)
            )
            earlier.append(_ItemGradient(entry.name, None, value))
        self.items = earlier
        totals = []
        for x, gradient in outside:
            # Where no step reaches x, it may not even have a valid shape.
            reached, piece = gradient.guard, _whole(gradient, x)
            if index in reached.free:
                missed = meta.negate(logic.expression(reached, self.facts))
                reached, piece = meta.negate(meta.for_all(count, index, missed)), self._settled(gradient, x)
            total = Term(make("add_n", make("map", count, index, piece), x.shape), sparse=True)
            totals.append((x, Gradient(logic.both(seed.guard, reached), x.shape, total)))
        return totals

    def _step(self, node: Node, gradient: Gradient) -> Iterator[tuple[Node, Gradient]]:
        pattern = _normalised(node)
        if pattern or node.op not in POINTWISE or meta.is_smaller(node.shape, gradient.domain):
            gradient = _summed(gradient, node)
        guard, domain, g = gradient
        x = node.args[0]
        if pattern:
            z, axes, logarithm = pattern
            spread = Term(
                make("sum", make("expand", (g if logarithm else g * Term(node)).node, domain), axes), g.sparse
            )
            value = (
                g - spread * Term(node).call("exp")
                if logarithm
                else Term((g - spread).node, g.sparse) * Term(node)
            )
            yield z, Gradient(guard, domain, Term(value.node, g.sparse))
        elif node.op in PRIMITIVES:
            for arg, rule in zip(node.args, PRIMITIVES[node.op].gradients, strict=True):
                if rule and arg in self.active:
                    yield arg, Gradient(guard, domain, rule(g, Term(node), *map(Term, node.args)))
        elif node.op == "select":
            for arm, side in ((node.args[1], x), (node.args[2], meta.negate(x))):
                value = Term(make("convert", g.node, arm.dtype), g.sparse)
                yield (
                    arm,
                    Gradient(logic.both(guard, side), arm.shape if domain is node.shape else domain, value),
                )
        elif node.op in ("cast", "convert"):
            value = Term(make("convert", g.node, x.dtype), g.sparse)
            yield x, Gradient(logic.both(guard, apply("is_float", node.dtype)), domain, value)
        elif node.op == "expand":
            yield x, gradient
        elif node.op in ("concat", "add_n"):
            whole = _whole(gradient, node)
            for index, piece in tensors.pieces(x):
                if node.op == "concat":
                    seed = Gradient(
                        guard, piece.shape, Term(tensors.part(whole, x, node.args[1], index, piece), g.sparse)
                    )
                else:
                    seed = gradient
                yield from self._through_loop(x, seed) if x.op == "map" else [(piece, seed)]
        else:
            value = _reduction_or_layout(node, g, _whole(gradient, node))
            spread_over = node.op in ("take", "scatter")
            yield x, Gradient(guard, value.node.shape if spread_over else x.shape, value)


def _reduction_or_layout(node: Node, g: Term, whole: Node) -> Term:
    x, *rest = node.args
    match node.op:
        case "sum" | "sum_to":
            return g
        case "mean":
            count = apply("product", apply("along", x.shape, rest[0]))
            return g / apply("to_float", apply("larger", count, 1))
        case "max" | "min":
            # Ties share the gradient. A NaN wins, as it does in the result.
            wins = Term(x).call("equal", Term(node)) | Term(x).call("isnan")
            return (g / Term(make("sum", make("convert", wins.node, x.dtype), rest[0]))).only(wins)
        case "prod":
            return g * _product_of_others(Term(x), rest[0])
        case "reshape":
            return Term(make("reshape", whole, x.shape, value=node.value), g.sparse)
        case "transpose":
            back = make("transpose", whole, apply("inverse_order", rest[0]))
            return Term(make("reshape", back, x.shape, value=True), g.sparse)
        case "pad":
            return Term(make("reshape", make("slice", whole, *rest[1:]), x.shape, value=True), g.sparse)
        case "take":
            index, axis = rest
            shape = apply("with_item", node.shape, axis, apply("at", x.shape, axis))
            return Term(make("scatter", whole, index, shape, axis), sparse=True)
    assert node.op == "scatter"
    return Term(make("take", whole, rest[0], rest[2]), g.sparse)


def _product_of_others(x: Term, axes: Node) -> Term:
    """Divides by no zero, and keeps the zeros in the formula so that it can be differentiated again."""
    zero = x.call("equal", 0)
    nonzero, zeros = zero.call("where", 1, x), zero.call("where", x, 0)
    flags = Term(make("convert", zero.node, x.node.dtype))
    others = Term(make("sum", flags.node, axes)) - flags
    lone = others.call("equal", 1).call("where", Term(make("sum", zeros.node, axes)) - zeros, 0)
    return Term(make("prod", nonzero.node, axes)) / nonzero * others.call("equal", 0).call("where", 1, lone)


def _from_slices(owner: Node, slices: list[tuple[Node, Gradient]]) -> list[Gradient]:
    """Slices that tile an axis give one concat. Any other is padded with zeros."""
    found = []
    while slices:
        axis = slices[0][0].args[1]
        guard = slices[0][1].guard
        chain, edge = [], owner.graph.const(0)
        plain = [(s, g) for s, g in slices if s.args[1] is axis and s.args[4].value == 1 and g.guard is guard]
        while (link := next((pair for pair in plain if pair[0].args[2] is edge), None)) is not None:
            plain.remove(link)
            chain.append(link)
            edge = link[0].args[3]
        if len(chain) > 1 and edge is apply("at", owner.shape, axis):
            joined = make("concat", make("list", *(_whole(g, s) for s, g in chain)), axis)
            value = Term(
                make("reshape", joined, owner.shape, value=True), any(g.value.sparse for _, g in chain)
            )
        else:
            chain = slices[:1]
            ((piece, gradient),) = chain
            value = Term(make("pad", _whole(gradient, piece), owner.shape, *piece.args[1:]), sparse=True)
        found.append(Gradient(guard, owner.shape, value))
        slices = [pair for pair in slices if pair not in chain]
    return found
