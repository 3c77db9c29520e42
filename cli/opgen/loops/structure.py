"""Turns steps that each have a condition into nested `if` blocks."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from opgen.graph import logic, meta
from opgen.graph.node import Node, by_id, tensor_args, walk

MAX_INLINED = 4


@dataclass(eq=False)
class Step:
    what: Any
    guard: Node
    defines: Hashable = None
    uses: tuple[Hashable, ...] = ()
    after: tuple[Hashable, ...] = ()  # variables that it must follow, though it does not use them
    declared: bool = False  # whether a Declare stands before it


class Declare(NamedTuple):
    variable: Any


class Branch(NamedTuple):
    condition: Node
    then: "list[Item]"
    otherwise: "list[Item]"


Item: TypeAlias = Step | Declare | Branch


def structure(
    steps: Sequence[Step], known: Node, conditions: Sequence[Node] = (), ordered: bool = False
) -> list[Item]:
    """`conditions` are preferred in an `if`. Unless `ordered`, a step may pass those it does not use."""
    items = _blocks(list(steps), logic.diagram(known), sorted(set(conditions), key=by_id), ordered)
    _declare(items)
    return items


def _take(steps: list[Step], known: Node, side: Node | None, ordered: bool) -> tuple[list[Step], list[Step]]:
    """The steps that can run now: everywhere, or else only on one side of a condition."""
    taken: list[Step] = []
    rest: list[Step] = []
    waiting: set[Hashable] = set()
    for step in steps:
        fits = (
            logic.implies(known, step.guard)
            if side is None
            else logic.implies(logic.both(known, step.guard), side)
        )
        if fits and waiting.isdisjoint((*step.uses, *step.after)) and not (ordered and rest):
            taken.append(step)
        else:
            rest.append(step)
            waiting.add(step.defines)
    return taken, rest


def _blocks(steps: list[Step], known: Node, conditions: list[Node], ordered: bool) -> list[Item]:
    items: list[Item] = []
    steps = [step for step in steps if not logic.never(known, step.guard)]
    while steps:
        taken, steps = _take(steps, known, None, ordered)
        items += taken
        if not steps:
            break
        here = logic.both(known, steps[0].guard)
        sides = (side for condition in conditions for side in (condition, meta.negate(condition)))
        side = next(
            (s for s in sides if logic.implies(here, s) and not logic.implies(known, s)), steps[0].guard
        )
        arms = []
        for arm in (side, logic.opposite(side)):
            taken, steps = _take(steps, known, arm, ordered)
            arms.append(_blocks(taken, logic.both(known, arm), conditions, ordered))
        condition = logic.expression(side, known)
        swap = condition.op == "not" and arms[1]
        items.append(
            Branch(condition.args[0], arms[1], arms[0]) if swap else Branch(condition, arms[0], arms[1])
        )
    return items


# Where a step stands: each block that holds it, outermost first, with the item of that block that it is in.
_Path: TypeAlias = tuple[tuple[list[Item], Item], ...]


def _placed(items: list[Item], path: _Path = ()) -> Iterator[tuple[Step, _Path]]:
    for item in items:
        here = (*path, (items, item))
        if isinstance(item, Step):
            yield item, here
        elif isinstance(item, Branch):
            yield from _placed(item.then, here)
            yield from _placed(item.otherwise, here)


def _declare(items: list[Item]) -> None:
    """Declares ahead each variable that is set in several places, or used outside the block that sets it."""
    definitions: dict[Hashable, list[tuple[Step, _Path]]] = {}
    paths: dict[Hashable, list[_Path]] = {}
    for step, path in _placed(items):
        if step.defines is not None:
            definitions.setdefault(step.defines, []).append((step, path))
        for variable in (step.defines, *step.uses):
            paths.setdefault(variable, []).append(path)
    for variable, defined in definitions.items():
        first = defined[0][1]
        depth = len(first) - 1
        for path in paths[variable]:
            while depth >= len(path) or path[depth][0] is not first[depth][0]:
                depth -= 1
        if len(defined) > 1 or depth < len(first) - 1:
            block, item = first[depth]
            block.insert(next(i for i, other in enumerate(block) if other is item), Declare(variable))
            for step, _ in defined:
                step.declared = True


class Assignment(NamedTuple):
    """`target = value`. The target is a node, or the number of a root."""

    target: Node | int
    value: Node


def straighten(
    roots: Sequence[tuple[Node, Node]],
    known: Node,
    bound: frozenset[Node] = frozenset(),
    inline: Literal["all", "one"] = "all",
    free: Callable[[Node], bool] = lambda node: False,
    children: Callable[[Node], list[Node]] = tensor_args,
    keep: Sequence[Node] = (),
) -> tuple[list[Item], set[Node]]:
    """Statements that compute each root under its condition, and the nodes that they keep in variables.

    `free` nodes cost nothing to repeat, and those in `keep` always get a variable. With `inline` at "one",
    no statement makes two calls side by side, so that the order of evaluation is the same in every language.
    """
    needed = logic.needs(roots, bound)
    order = [n for n in walk([root for root, _ in roots], children) if not logic.never(needed[n], known)]
    users = Counter([*(arg for node in order for arg in children(node)), *(root for root, _ in roots)])
    variables = {node for node in order if (node.op in ("select", "map") or node in keep) and not free(node)}
    depth: dict[Node, int] = {}
    for node in order:
        if free(node):
            continue
        nested = [arg for arg in children(node) if arg in depth and arg not in variables]
        if inline == "one" and node.op != "select":
            variables.update(nested if node.op == "map" else nested[:-1])
        depth[node] = 1 + max((depth[arg] for arg in nested if arg not in variables), default=0)
        if users[node] > 1 or node in node.graph.names or depth[node] >= MAX_INLINED or not node.args:
            variables.add(node)

    def uses(node: Node, top: bool = False) -> tuple[Node, ...]:
        if node in variables and not top:
            return (node,)
        return tuple(used for arg in children(node) for used in uses(arg))

    def assign(target: Node, value: Node, guard: Node) -> Iterator[Step]:
        if value.op != "select" or (value is not target and value not in merged):
            yield Step(Assignment(target, value), guard, target, uses(value, value is target))
        else:
            for arm, side in logic.operands(value, bound):
                yield from assign(target, arm, logic.both(guard, side))

    # An `elif` chain sets one variable.
    merged = {
        arm
        for n in variables
        if n.op == "select"
        for arm in n.args[1:]
        if arm.op == "select" and users[arm] == 1 and arm in variables
    }
    variables -= merged
    leaves_first = sorted((node for node in order if node in variables), key=lambda node: bool(node.args))
    steps = [step for node in leaves_first for step in assign(node, node, needed[node])]
    # Roots come last, so that every load is done before any store.
    loads = tuple(node for node in leaves_first if not node.args)
    steps += [
        Step(Assignment(i, root), guard, None, uses(root), loads) for i, (root, guard) in enumerate(roots)
    ]
    return structure(steps, known, [node.args[0] for node in order if node.op == "select"]), variables
