"""`for` loops and comprehensions. One of known length is unrolled; any other becomes a fold or a map."""

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING

from opgen.graph import meta, operators, tensors
from opgen.graph.meta import apply
from opgen.graph.node import TENSOR, Node
from opgen.graph.values import LISTS, NUMBERS, SOURCE_HINT, FormulaError, Value, holds_tensors, is_type
from opgen.graph.vocabulary import add_n

if TYPE_CHECKING:
    from opgen.graph.formula import Reader

ITERATORS = ("enumerate", "zip")
MAX_UNROLLED = 1024


def comprehension_as_loop(reader: "Reader", tree: ast.ListComp | ast.GeneratorExp) -> Value:
    name = f"<items {tree.lineno}:{tree.col_offset}>"
    body: ast.stmt = ast.Expr(ast.Call(ast.Attribute(ast.Name(name, ast.Load()), "append"), [tree.elt], []))
    for clause in reversed(tree.generators):
        for test in reversed(clause.ifs):
            body = ast.If(test, [body], [])
        body = ast.For(clause.target, clause.iter, [body], [])
    outer, errors = reader.names, reader.errors
    reader.names, reader.errors = {**outer, name: []}, None
    try:
        reader.run([ast.fix_missing_locations(ast.copy_location(body, tree))])
        return reader.lookup(name)
    finally:
        reader.names, reader.errors = outer, errors


def _iterable(reader: "Reader", tree: ast.expr) -> tuple[Node, Callable[[Node], Value]]:
    scope = reader.scope
    match tree:
        case ast.Call(ast.Name("enumerate"), [inner], []):
            count, item = _iterable(reader, inner)
            return count, lambda index: [index, item(index)]
        case ast.Call(ast.Name("zip"), [first, *rest], []):
            parts = [_iterable(reader, part) for part in (first, *rest)]
            count = parts[0][0]
            for other, _ in parts[1:]:
                count = apply("smaller", count, other)
            count = next((other for other, _ in parts if other.is_const and other.value == 0), count)
            return count, lambda index: [item(index) for _, item in parts]
    with reader.at(tree):
        items = scope.definite(reader.value(tree))
        count = scope.length(items)
    if isinstance(items, Node) and items.op == "int_range":
        start, stop, step = items.args
        if (
            start.is_const
            and start.value == 0
            and step.is_const
            and step.value == 1
            and stop.op in ("len", "count")
        ):
            count = stop
    return count, lambda index: operators.list_item(scope, items, index)


def _uses(body: list[ast.stmt]) -> tuple[list[str], set[str]]:
    """The names that a body changes, and those of them that it only adds to."""
    changed: dict[str, None] = {}
    adding: set[ast.AST] = set()
    parts = [part for statement in body for part in ast.walk(statement)]
    for part in parts:
        match part:
            case ast.Name(name, ast.Store()) | ast.Subscript(ast.Name(name), _, ast.Store()):
                changed[name] = None
            case ast.Call(ast.Attribute(ast.Name(name) as target, "append" | "extend" | "insert" as method)):
                changed[name] = None
                adding.update([target] if method != "insert" else [])
            case ast.AugAssign(ast.Name() as target, ast.Add()):
                adding.add(target)
            case ast.Assign([ast.Name() as target], ast.BinOp(ast.Name() as left, ast.Add())) if (
                left.id == target.id
            ):
                adding.update((target, left))
            case ast.Return():
                raise FormulaError(
                    "unsupported", "a loop of unknown length cannot return", "use `any` or `all`"
                )
    read = {part.id for part in parts if isinstance(part, ast.Name) and part not in adding}
    return list(changed), set(changed) - read


def run_loop(reader: "Reader", loop: ast.For) -> None:
    count, item = _iterable(reader, loop.iter)
    if count.is_const and count.value <= MAX_UNROLLED:
        for position in range(count.value):
            reader.assign(loop.target, item(count.graph.const(position)))
            reader.run(loop.body)
    else:
        _symbolic_loop(reader, loop, count, item)


def _symbolic_loop(reader: "Reader", loop: ast.For, count: Node, item: Callable[[Node], Value]) -> None:
    scope, graph, outer = reader.scope, count.graph, reader.names
    changed, growing = _uses(loop.body)
    targets = {part.id for part in ast.walk(loop.target) if isinstance(part, ast.Name)}
    first = {
        name: scope.definite(reader.lookup(name)) for name in changed if name in outer and name not in targets
    }
    carried = {name: _carried(reader, name, value) for name, value in first.items() if name not in growing}
    index = graph.var()

    while True:  # A state widens at most twice: from a bool to an int to a float.
        states = {name: graph.var(start.type) for name, start in carried.items()}
        empty: dict[str, Value] = {
            name: graph.const(0) if is_type(first[name], TENSOR, *NUMBERS) else []
            for name in growing & set(first)
        }
        reader.names, errors, reader.errors = {**outer, **states, **empty}, reader.errors, None
        try:
            with scope.looping(index) as checks:
                reader.assign(loop.target, item(index))
                reader.run(loop.body)
                last = {name: reader.lookup(name) for name in first}
        finally:
            reader.names, reader.errors = dict(outer), errors
        pairs = {
            name: scope.unify([start, _carried(reader, name, last[name])]) for name, start in carried.items()
        }
        if all(pairs[name][0].type == start.type for name, start in carried.items()):
            break
        carried = {name: pair[0] for name, pair in pairs.items()}

    def after(steps: Node) -> list[Node]:
        fresh = {old: graph.var(old.type) for old in (index, *states.values())}
        step = [tensors.substitute(pair[1], fresh) for pair in pairs.values()]
        counter, *copies = fresh.values()
        return meta.fold(steps, counter, copies, list(carried.values()), step)

    reader.names.update(zip(states, after(count), strict=True))
    # Whatever else reads a state reads it as it stands after `index` steps.
    current = dict(zip(states.values(), after(index), strict=True))
    for check in checks:
        condition = tensors.substitute(meta.any_of(meta.negate(check.guard), check.condition), current)
        scope.check(meta.for_all(count, index, condition), check.message, check.kind)
    for name in first.keys() - carried.keys():
        added = _gathered(reader, count, index, last[name], current)
        reader.assign(ast.Name(name), operators.binary(scope, "add", first[name], added))


def _carried(reader: "Reader", name: str, value: Value) -> Node:
    if holds_tensors(value):
        message = f"a loop of unknown length can add to the tensor `{name}` or append tensors, but no more"
        raise FormulaError(
            "unsupported", message, f"reduce `stack(...)` over its first axis, or {SOURCE_HINT}"
        )
    return reader.scope.node(value, *NUMBERS, *LISTS, "str")


def _gathered(reader: "Reader", count: Node, index: Node, piece: Value, current: dict[Node, Node]) -> Value:
    """All the pieces that a loop adds to a list or to a sum."""
    scope = reader.scope
    if holds_tensors(piece):
        one = piece[0] if isinstance(piece, list) and len(piece) == 1 else piece
        if not is_type(one, TENSOR):
            raise FormulaError(
                "unsupported", "a loop of unknown length must append one tensor a step", SOURCE_HINT
            )
        body = tensors.substitute(scope.tensor(one), current)
        if index in body.dtype.free:
            raise FormulaError("type", "the tensors of a list must have one dtype", "cast them")
        items = tensors.make("map", count, index, body)
        return items if isinstance(piece, list) else add_n(scope, items)
    is_sum = is_type(piece, *NUMBERS)
    pieces = meta.collect(
        count, index, tensors.substitute(scope.node([piece] if is_sum else piece, *LISTS), current)
    )
    return apply("total", pieces) if is_sum else pieces
