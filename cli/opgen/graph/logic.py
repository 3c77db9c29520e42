"""Reasoning about conditions on meta values, with binary decision diagrams.

Equal conditions become the same node, so `is` compares them. The atoms are whatever is not an `and`,
an `or` or a `not`; nothing is known about how two atoms relate.
"""

from collections.abc import Sequence

from opgen.graph import meta
from opgen.graph.node import Node, tensor_args, walk

# A diagram is a constant, or a "branch" node with the arguments (atom, if true, if false).


def _branch(atom: Node, high: Node, low: Node) -> Node:
    return high if high is low else atom.graph.node("branch", "bool", (atom, high, low))


def _side(diagram: Node, atom: Node, value: bool) -> Node:
    return diagram.args[1 if value else 2] if diagram.args and diagram.args[0] is atom else diagram


def _choose(condition: Node, a: Node, b: Node) -> Node:
    condition.graph.spend(1)
    if condition.is_const:
        return a if condition.value else b
    if a is b:
        return a
    memo = condition.graph.memo
    if (key := ("choose", condition, a, b)) not in memo:
        condition.graph.spend(3)
        atom = min((part.args[0] for part in (condition, a, b) if part.args), key=lambda node: node.id)
        high, low = (_choose(*(_side(part, atom, value) for part in key[1:])) for value in (True, False))
        memo[key] = _branch(atom, high, low)
    result: Node = memo[key]
    return result


def diagram(condition: Node) -> Node:
    if condition.op in ("const", "branch"):
        return condition
    graph = condition.graph
    if (key := ("diagram", condition)) not in graph.memo:
        if condition.op in ("and", "or", "not"):
            result = {"and": both, "or": either, "not": opposite}[condition.op](*condition.args)
        elif condition.op == "select":
            result = _choose(*map(diagram, condition.args))
        else:
            result = _branch(condition, graph.const(True), graph.const(False))
        graph.memo[key] = result
    found: Node = graph.memo[key]
    return found


def both(a: Node, *rest: Node) -> Node:
    result = diagram(a)
    for other in rest:
        result = _choose(result, diagram(other), a.graph.const(False))
    return result


def either(a: Node, *rest: Node) -> Node:
    result = diagram(a)
    for other in rest:
        result = _choose(result, a.graph.const(True), diagram(other))
    return result


def opposite(a: Node, *_: Node) -> Node:
    return _choose(diagram(a), a.graph.const(False), a.graph.const(True))


def never(*conditions: Node) -> bool:
    """Whether the conditions cannot all hold."""
    result = both(*conditions)
    return result.is_const and not result.value


def implies(a: Node, b: Node) -> bool:
    return never(a, opposite(b))


def _restrict(condition: Node, known: Node) -> Node:
    """A diagram, usually smaller, that agrees with `condition` wherever `known` holds."""
    if condition.is_const or known.is_const:
        return condition
    memo = condition.graph.memo
    if (key := ("restrict", condition, known)) not in memo:
        atom, high, low = condition.args
        if known.args[0].id < atom.id:
            result = _restrict(condition, either(*known.args[1:]))
        elif never(_side(known, atom, True)):
            result = _restrict(low, _side(known, atom, False))
        elif never(_side(known, atom, False)):
            result = _restrict(high, _side(known, atom, True))
        else:
            sides = _restrict(high, _side(known, atom, True)), _restrict(low, _side(known, atom, False))
            result = _branch(atom, *sides)
        memo[key] = result
    found: Node = memo[key]
    return found


def expression(condition: Node, known: Node | None = None) -> Node:
    """An ordinary meta node for a condition, simplified by what is `known`."""
    graph = condition.graph
    if known is not None and (implies(known, condition) or never(known, condition)):
        return graph.const(implies(known, condition))
    result = diagram(condition) if known is None else _restrict(diagram(condition), diagram(known))
    if result.is_const:
        return result
    if condition.op != "branch" and result is diagram(condition):
        return condition
    if (key := ("expression", result)) not in graph.memo:
        atom, high, low = result.args
        if implies(low, high):
            found = meta.any_of(meta.all_of(atom, expression(high, opposite(low))), expression(low))
        elif implies(high, low):
            found = meta.any_of(
                meta.all_of(meta.negate(atom), expression(low, opposite(high))), expression(high)
            )
        else:
            found = meta.select(atom, expression(high), expression(low))
        graph.memo[key] = found
    simple: Node = graph.memo[key]
    return simple


def operands(node: Node, bound: frozenset[Node] = frozenset()) -> list[tuple[Node, Node]]:
    """A node's tensor arguments, each with the condition under which the node reads it."""
    condition = node.args[0] if node.op == "select" else None
    if condition is not None and condition.free <= bound:
        return [(node.args[1], condition), (node.args[2], meta.negate(condition))]
    return [(arg, node.graph.const(True)) for arg in tensor_args(node)]


def needs(roots: Sequence[tuple[Node, Node]], bound: frozenset[Node] = frozenset()) -> dict[Node, Node]:
    """When each tensor is needed, for roots that come with their conditions. `bound` are the open loops."""
    found: dict[Node, Node] = {}

    def add(node: Node, condition: Node) -> None:
        found[node] = either(found[node], condition) if node in found else diagram(condition)

    for root, condition in roots:
        add(root, condition)
    for node in reversed(walk(found, tensor_args)):
        for arg, condition in operands(node, bound):
            add(arg, both(found[node], condition))
    return found


def likelihood(condition: Node) -> float:
    """How often a condition holds if each atom does half of the time."""
    chances: dict[Node, float] = {}
    for node in walk([diagram(condition)], lambda branch: branch.args[1:]):
        chances[node] = sum(chances[side] for side in node.args[1:]) / 2 if node.args else float(node.value)
    return chances[diagram(condition)]
