"""A nest as C++: the struct that holds its loops, and the host code that binds and runs it."""

from collections.abc import Callable
from typing import NamedTuple

from opgen.emit.code import Code, Dialect
from opgen.emit.text import Names, cpp_name
from opgen.graph import logic, meta
from opgen.graph.node import Node, tensor_args, walk
from opgen.graph.primitives import PRIMITIVES, cost
from opgen.graph.program import Program
from opgen.loops.plan import Nest, Place, Slot
from opgen.loops.structure import Assignment, Step, straighten, structure
from opgen.loops.variants import Variant, variants
from opgen.runtime.meta import FLOATS
from opgen.spec.model import camel_case

_ELEMENTS = {
    "float32": "float",
    "float64": "double",
    "bool": "bool",
    "float16": "float16",
    "bfloat16": "bfloat16",
}
_KINDS = {"input": "Input", "table": "Table", "index": "Index", "store": "Result", "keep": "Kept"}
_PRECEDENCE = {"*": 2, "/": 2, "+": 3, "-": 3, "&": 5, "|": 5, "^": 5}
_CONSTANTS = Dialect(lambda *_: "")


class NestText(NamedTuple):
    """What the template lays out."""

    namespace: str
    slot_numbers: list[str]
    scalar_numbers: list[str]
    parameters: list[str]
    aliases: list[str]
    slots: list[str]
    per_row: list[str]
    loops: list[str]
    bodies: list[str]
    cost: int


def _element(dtype: str) -> str:
    return _ELEMENTS.get(dtype, f"{dtype}_t")


def _loop_args(node: Node) -> list[Node]:
    """A draw's key is a plain integer, and no part of the loop's vectors."""
    return [] if node.op == "random" else tensor_args(node)


class NestPrinter:
    def __init__(
        self, nest: Nest, namespace: str, program: Program, known: Node, bound: frozenset[Node]
    ) -> None:
        self.nest, self.namespace, self.program, self.known, self.bound = (
            nest,
            namespace,
            program,
            known,
            bound,
        )
        self.values = [slot.value for slot in nest.slots if slot.value]
        self.nodes = walk(self.values, _loop_args)
        self.variants = variants(program.dtypes, list(dict.fromkeys(node.dtype for node in self.nodes)))
        self.columns: dict[tuple[str, ...], str] = {}
        self.type_names = Names(("At", "Body"))
        self.slot_names = {slot: self._slot_name(slot) for slot in nest.slots}
        self.scalars: dict[Node, tuple[str, Node]] = {}  # each one's name, and when it is needed
        self.needed = logic.needs([(slot.value, slot.guard) for slot in nest.slots if slot.value], bound)

    def _slot_name(self, slot: Slot) -> str:
        node = slot.node
        while node.op in ("reshape", "transpose", "slice", "take") and node not in node.graph.names:
            node = node.args[0]
        hint = (
            node.value
            if node.op == "input" and isinstance(node.value, str)
            else node.graph.names.get(node, node.op)
        )
        if slot.place and isinstance(slot.place.base, str):
            hint = slot.place.base
        hint = "position" if slot.role == "index" else hint if hint.isascii() else "value"
        return self.type_names.fresh(f"{camel_case(hint.strip('_')).lstrip('0123456789')}Slot")

    def _type(self, each: Callable[[Variant], str]) -> str:
        """A C++ type: itself if it is the same in every variant, and else a template parameter."""
        column = tuple(map(each, self.variants))
        if len(set(column)) == 1:
            return column[0]
        if column not in self.columns:
            key = self.program.key
            usual = {
                tuple(_element(variant.register(key)) for variant in self.variants): "MT",
                tuple(_element(variant.key) for variant in self.variants): "T",
            }
            self.columns[column] = self.type_names.fresh(usual.get(column, "U"))
        return self.columns[column]

    def _register(self, node: Node) -> str:
        return self._type(lambda variant: _element(variant.register(node.dtype)))

    def _storage(self, dtype: Node, register: Node, reduces: bool = False) -> str:
        def each(variant: Variant) -> str:
            name, held = variant.storage(dtype), variant.register(register.dtype)
            # A total grows in its own registers, whatever it is cast to in the end.
            fits = name and not (reduces and variant.register(dtype) != held)
            return _element(name) if name and fits else f"Any<{_element(held)}>"

        return self._type(each)

    def _scalar(self, value: Node, when: Node) -> str:
        if value not in self.scalars:
            hints = (_hint(part) for part in reversed(walk([value])))
            hint = value.graph.names.get(value) or next(filter(None, hints), value.type)
            hint = camel_case(hint if hint.isascii() else "value")
            self.scalars[value] = (
                self.type_names.fresh(f"k{hint}{'Flag' if value.type == 'bool' else 'Param'}"),
                when,
            )
        name, before = self.scalars[value]
        self.scalars[value] = name, logic.either(before, when)
        return name

    def text(self) -> NestText:
        readers = {slot: read for read, slot in self.nest.loads.items()}
        aliases = []
        for slot, name in self.slot_names.items():
            kind = _KINDS.get(slot.role) or f"{slot.node.op.removesuffix('_to').capitalize()}Of"
            element = slot.value or readers[slot]
            if slot.storage:
                types = [self._storage(slot.storage, element, slot.role == "reduce")]
            else:
                types = [] if slot.role == "index" else [self._register(element)]
            reads = [self.slot_names[read] for read in dict.fromkeys(slot.reads)]
            aliases.append(f"using {name} = {kind}<{', '.join([f'k{name}', *types, *reads])}>;")
        loops = []
        for loop in self.nest.loops:
            nodes = walk([slot.value for slot in loop if slot.value], _loop_args)
            widest = dict.fromkeys(self._register(node) for node in nodes)
            widest.update(dict.fromkeys(self._written_register(slot) for slot in loop))
            registers = ", ".join(name for name in widest if name != "bool") or "bool"
            loops.append(f"Loop<Types<{registers}>, {', '.join(self.slot_names[slot] for slot in loop)}>")
        bodies = [self._body(loop) for loop in self.nest.loops]
        work = sum(
            cost("draw" if node.op == "random" else node.op) for node in self.nodes if node.op != "select"
        )
        return NestText(
            self.namespace,
            [f"k{name}" for name in self.slot_names.values()],
            [name for name, _ in self.scalars.values()],
            list(self.columns.values()),
            aliases,
            list(self.slot_names.values()),
            [name for slot, name in self.slot_names.items() if meta.likely_per_row(slot.node.shape)],
            loops,
            bodies,
            min(work + 2 * len(self.nest.slots), 100),
        )

    def _written_register(self, slot: Slot) -> str:
        """The register type that a store converts to on its way."""
        value = slot.value or slot.node
        stored = value.dtype if slot.role == "reduce" else slot.storage or slot.node.dtype
        return self._type(lambda v: _element(v.register(stored if v.storage(stored) else value.dtype)))

    def _body(self, loop: list[Slot]) -> str:
        known = logic.both(self.known, logic.either(*(slot.guard for slot in loop if slot.role != "keep")))
        roots = [(slot.value, slot.guard) for slot in loop if slot.value]
        items, variables = straighten(
            roots, known, self.bound, free=lambda node: node.op == "splat", children=_loop_args
        )
        code = Code(_CONSTANTS, Names())
        names: dict[Node, str] = {}

        def name(node: Node) -> str:
            if node not in names:
                slot = self.nest.loads.get(node)
                hint = node.graph.names.get(node) or (
                    slot and _snake(self.slot_names[slot].replace("Slot", ""))
                )
                names[node] = code.names.fresh(cpp_name(hint or "v"))
            return names[node]

        def operand(node: Node, like: Node | None = None, loosest: int = 9) -> str:
            text, precedence = (name(node), 0) if node in variables else self._expression(node, operand)
            if like is not None and self._register(like) != self._register(node):
                return f"Cast<{self._register(like)}>({text})"
            return f"({text})" if precedence > loosest else text

        def step(item: Step) -> None:
            target, value = assignment = item.what
            assert isinstance(assignment, Assignment)
            if isinstance(target, int):
                code.statement(f"Put<{self.slot_names[loop[target]]}>(at, {operand(value)})")
            else:
                text = self._expression(value, operand)[0] if value is target else operand(value, target)
                code.statement(f"{'' if item.declared else 'const auto '}{name(target)} = {text}")

        def test(condition: Node) -> str:
            if not any(part.op == "is_kept" for part in walk([condition])):
                negated = condition.op == "not"
                return (
                    "!" * negated
                    + f"Flag(at, {self._scalar(condition.args[0] if negated else condition, self.known)})"
                )
            if condition.op == "is_kept":
                return f"IsKept<{self.slot_names[self.nest.loads[condition.value]]}>(at)"
            parts = [
                test(arg) if arg.op in ("is_kept", "not") else f"({test(arg)})" for arg in condition.args
            ]
            return {"not": "!{}", "and": "{} && {}", "or": "{} || {}", "select": "{} ? {} : {}"}[
                condition.op
            ].format(*parts)

        code.items(
            items,
            step,
            lambda node: code.statement(f"auto {name(node)} = Constant<{self._register(node)}>(at, 0)"),
            test,
        )
        return code.render(2)

    def _expression(self, node: Node, operand: Callable[..., str]) -> tuple[str, int]:
        slot = self.slot_names.get(self.nest.loads.get(node))  # type: ignore[arg-type]
        args = tensor_args(node)
        when = self.needed.get(node, self.known)
        match node.op:
            case "load" | "load_as" | "index" | "kept":
                loaded = f"Load<{slot}>(at)"
                return f"Cast<{self._register(node)}>({loaded})" if node.op == "load_as" else loaded, 0
            case "gather":
                return f"Gather<{slot}>(at, {operand(args[0])})", 0
            case "random":
                key = ", ".join(self._word(arg) for arg in args[1:])
                index = self.slot_names[self.nest.loads[args[0]]]
                return f"Random<{self._register(node)}, {index}>(at, {key}, {2 * node.value.value})", 0
            case "splat" if node.args[0].is_const:
                value = node.args[0].value
                text = _CONSTANTS.constant(value, type(value).__name__)
                return f"Constant<{self._register(node)}>(at, {text})", 0
            case "splat":
                return f"Param<{self._register(node)}>(at, {self._scalar(node.args[0], when)})", 0
            case "expand" | "convert":
                return operand(args[0], node, 0), 0
            case "cast" | "round_to":
                target = self._storage(node.dtype, node)
                if target == self._register(node):
                    return f"Cast<{target}>({operand(args[0])})", 0
                varies = any(variant.storage(node.dtype) is None for variant in self.variants)
                dtype = f", Word(at, {self._scalar(node.dtype, when)})" if varies else ""
                return f"RoundTo<{target}>({operand(args[0])}{dtype})", 0
        sign = PRIMITIVES[node.op].cpp
        like = [None if node.op == "where" and place == 0 else args[-1] for place in range(len(args))]
        if sign[0].isalpha():
            return f"{sign}({', '.join(map(operand, args, like))})", 0
        if len(args) == 1:
            return f"{sign}{operand(args[0], None, 0)}", 1
        precedence = _PRECEDENCE.get(sign, 4)
        limit = min(precedence, 3) if precedence < 5 else 1
        return (
            f"{operand(args[0], like[0], limit)} {sign} {operand(args[1], None, limit - (precedence < 4))}",
            precedence,
        )

    def _word(self, node: Node) -> str:
        """Part of a random key."""
        args = [self._word(arg) for arg in tensor_args(node)]
        if node.op == "splat":
            value = node.args[0]
            return (
                _CONSTANTS.constant(value.value, "int")
                if value.is_const
                else f"Word(at, {self._scalar(value, self.needed[node])})"
            )
        if node.op == "select":
            return f"(Flag(at, {self._scalar(node.args[0], self.known)}) ? {args[0]} : {args[1]})"
        if node in self.nest.loads:
            return f"LoadWord<{self.slot_names[self.nest.loads[node]]}>(at)"
        return " + ".join(args)

    def bind(self, code: Code, tensor: Callable[[Node], str], place: Callable[[Place], str]) -> None:
        """The host's side. `text` must have run, since it finds the scalars."""
        steps = []
        for slot, name in self.slot_names.items():
            node = slot.node
            domain = [code(slot.domain)] if slot.role == "reduce" else []
            if slot.place:
                method, args = "Write", [place(slot.place), *domain]
            elif slot.value:
                method, args = "Hold", [code(node.shape), *domain]
            elif slot.role == "table":
                method, args = "ReadTable", [tensor(node.args[0]), code(node.args[2])]
            else:
                method, args = (
                    ("ReadIndex", [code(node.shape)]) if slot.role == "index" else ("Read", [tensor(node)])
                )
            steps.append(Step(f"nest.{method}({', '.join([f'k{name}', *args])})", slot.guard))
        for value, (name, when) in self.scalars.items():
            lazy = any(part.op in meta.LAZY for part in walk([value]))
            steps.append(Step(f"nest.Set({name}, {code(value)})", when if lazy else self.known))
        code.statement(f"using namespace {self.namespace}")
        code.line(f"Arguments<{len(self.slot_names)}, {len(self.scalars)}> nest;")
        conditions = [
            node.args[0]
            for node in self.program.nodes()
            if node.op == "select" and node.args[0].free <= self.bound
        ]
        code.items(
            structure(steps, self.known, conditions), lambda step: code.statement(step.what), lambda _: None
        )
        self._dispatch(code)

    def _dispatch(self, code: Code) -> None:
        graph = self.program.graph
        cases: dict[str, list[Node]] = {}
        for number, variant in enumerate(self.variants):
            types = ", ".join(column[number] for column in self.columns)
            tests = [graph.node("eq", "bool", (self.program.key, graph.dtype(variant.key)))]
            for dtype, options in variant.fixed.items():
                is_float = graph.node("is_float", "bool", (dtype,))
                if options == {variant.key}:
                    tests.append(graph.node("eq", "bool", (dtype, graph.dtype(variant.key))))
                else:
                    tests.append(is_float if min(options) in FLOATS else meta.negate(is_float))
            cases.setdefault(f"Body<{types}>" if types else "Body", []).append(meta.all_of(*tests))
        # The last case needs no test: the runtime checks each tensor's dtype against its slot's.
        for number, (body, tests) in enumerate(cases.items()):
            if len(cases) == 1:
                code.statement(f"Run<{body}>(call, &nest)")
                break
            header = (
                "else"
                if number == len(cases) - 1
                else f"{'else ' * bool(number)}if ({code(meta.any_of(*tests))})"
            )
            with code.block(header, joined=number > 0):
                code.statement(f"Run<{body}>(call, &nest)")


def _hint(node: Node) -> str | None:
    if node.op in ("attr", "present"):
        return "has_" * (node.op == "present") + str(node.value)
    return {"mean_scale": "scale", "product": "count", **dict(zip(meta.LAZY, meta.LAZY, strict=True))}.get(
        node.op
    )


def _snake(name: str) -> str:
    return "".join(f"_{c.lower()}" if c.isupper() else c for c in name).lstrip("_")
