"""Kernel cores: a host function that checks, allocates and runs nests, and the nests themselves."""

from collections.abc import Sequence

from opgen.emit.code import Code, Dialect
from opgen.emit.nest import NestPrinter, NestText
from opgen.emit.signature import core_args, core_function
from opgen.emit.text import Names, cpp_name, cpp_string, signature, template
from opgen.graph import logic, meta
from opgen.graph.analyse import Entry
from opgen.graph.node import TENSORS, Node, tensor_args
from opgen.graph.program import Check, Program, Result, leaf_label, meta_type
from opgen.loops.aliasing import is_written_through_views, paired_inputs
from opgen.loops.plan import Allocate, Nest, Place, Repeat, Scatter, View
from opgen.loops.schedule import schedule
from opgen.loops.structure import Step, structure
from opgen.spec.model import Arg, Op

CORES = "opgen/cores"


def message(op: Op, check: Check) -> tuple[str, list[Node]]:
    """A check's message as a format, and the values for its `%s`."""
    shown = check.culprits()[:6]
    received = ", ".join(f"{leaf_label(leaf)} = %s" for leaf in shown)
    text = f"{op.name}: {check.message.rstrip('.')}".replace("%", "%%")
    return text + (f", but received {received}." if shown else "."), shown


def _core_type(arg: Arg) -> str:
    if arg.is_tensor:
        return "const Tensors&" if arg.is_list else "const Tensor&"
    type = "Number" if arg.base_type == "Scalar" else Dialect(lambda *_: "").type(meta_type(arg) or "")
    return f"const {type}&" if arg.is_list or arg.type == "IntArray" else type


def declaration(op: Op, tail: str) -> str:
    parameters = [f"{_core_type(arg)} {cpp_name(arg.name)}" for arg in core_args(op)]
    return signature(f"void {core_function(op)}", ["Call* call", *parameters], tail)


class CorePrinter:
    def __init__(self, program: Program) -> None:
        self.program, self.op = program, program.op
        self.names = Names(cpp_name(arg.name) for arg in self.op.args)
        self.code = Code(Dialect(self._leaf), self.names)
        self.variables: dict[Node | str, str] = {}
        self.nests: list[NestText] = []
        nodes = program.nodes()
        self.streams = 2 * (1 + max((node.value for node in nodes if node.op == "draw"), default=0))
        self.conditions = [node.args[0] for node in nodes if node.op == "select"]

    def _leaf(self, node: Node, args: list[str]) -> str:
        if node.op in meta.LAZY:
            return f"call->Key({self.streams}).{node.op.removeprefix('generator_')}"
        name = cpp_name(node.value) + "".join(f"[{index}]" for index in args)
        if node.op == "attr":
            is_scalar = any(arg.name == node.value and arg.base_type == "Scalar" for arg in self.op.args)
            return f"ToInt({name})" if is_scalar and node.type == "int" else name
        return f"{name}.{'size' if node.op == 'count' else node.op.removesuffix('_of')}"

    def _variable(self, key: Node | str) -> str:
        if key not in self.variables:
            hint = (
                key
                if isinstance(key, str)
                else key.graph.names.get(key, "view" if key.op != "concat" else "joined")
            )
            self.variables[key] = self.names.fresh(cpp_name(hint))
        return self.variables[key]

    def _tensor(self, node: Node) -> str:
        if node.op != "input":
            return self._variable(node)
        if isinstance(node.value, Node):
            return self._variable(node.value)
        return cpp_name(node.value) + "".join(f"[{self.code(index)}]" for index in node.args[2:])

    def _view(self, op: str, base: str, args: Sequence[Node]) -> str:
        text = ", ".join([base, *map(self.code, args)])
        return f"Reshape(call, {text}, Copy)" if op == "reshape" else f"{op.capitalize()}({text})"

    def _place(self, place: Place) -> str:
        text = self._variable(place.base)
        for op, args in place.views:
            text = f"{text}[{self.code(args[0])}]" if op == "item" else self._view(op, text, args)
        return text

    def body(self) -> str:
        program, code = self.program, self.code
        for check in program.checks:
            text, shown = message(self.op, check)
            with code.when(meta.all_of(check.guard, meta.negate(check.condition))):
                code.statement(
                    f"Fail({', '.join([f'ErrorKind::k{check.kind}', cpp_string(text), *map(code, shown)])})"
                )
        steps = schedule(program)
        aliased = {output for _, output in self.op.inplace}
        staged = [
            self._output(n, result, result.name in aliased, steps) for n, result in enumerate(program.results)
        ]
        self._steps(steps, program.facts, frozenset())
        for name in filter(None, staged):
            code.statement(f"{name}.Finish(call, Copy)")
        return code.render()

    def _output(self, number: int, result: Result, in_place: bool, steps: list[Step]) -> str | None:
        """Asks for an output. Gives the name of what must be finished, if it may share an input's memory."""
        code, node, name = self.code, result.node, self._variable(result.name)
        if node.type == TENSORS:
            count, index, piece = node.args
            code.statement(f"std::vector<Tensor> {name}")
            with code.when(result.present):
                code.statement(f"call->SetOutputCount({number}, {code(count)})")
                with code.loop(count, index):
                    form = ", ".join(map(code, (piece.shape, piece.dtype, index)))
                    code.statement(f"{name}.push_back(call->Output({number}, {form}))")
            return None
        text = f"call->Output({number}, {code(node.shape)}, {code(node.dtype)})"
        if not (result.present.is_const and result.present.value):
            text = f"({code(result.present)}) ? {text} : Tensor()"
        if not in_place:
            code.statement(f"const Tensor {name} = {text}")
            return None
        target = self.names.fresh(f"{name}_target")
        paired = paired_inputs(steps, result.name)
        inputs = [arg for arg in core_args(self.op) if arg.is_tensor and arg.name in self.program.reads()]
        groups = [
            ", ".join(f"&{cpp_name(a.name)}" for a in inputs if not a.is_list and (a.name in paired) == side)
            for side in (True, False)
        ]
        limit = ", InPlace::kContiguous" * is_written_through_views(steps, result.name)
        limit = ", InPlace::kNone" if any(arg.is_list for arg in inputs) else limit
        code.statement(f"const InPlace {target}(call, {text}, {{{groups[0]}}}, {{{groups[1]}}}{limit})")
        code.statement(f"const Tensor& {name} = {target}.tensor()")
        return target

    def _steps(self, steps: list[Step], known: Node, bound: frozenset[Node]) -> None:
        code = self.code

        def define(step: Step, text: str) -> None:
            assert isinstance(step.defines, Node)
            code.statement(
                f"{'' if step.declared else 'const Tensor '}{self._variable(step.defines)} = {text}"
            )

        def write(step: Step) -> None:
            here = logic.both(known, step.guard)
            match step.what:
                case Allocate(node, dtype):
                    define(step, f"Temporary(call, {code(node.shape)}, {code(dtype)})")
                case View(node) if node.op == "select":
                    a, b = (
                        self._tensor(arm) if not logic.never(here, side) else "Tensor()"
                        for arm, side in logic.operands(node, bound)
                    )
                    define(step, f"({code(node.args[0])}) ? {a} : {b}")
                case View(node):
                    define(step, self._view(node.op, self._tensor(node.args[0]), node.args[1:]))
                case Scatter(node):
                    operands = ", ".join(map(self._tensor, (node, *tensor_args(node))))
                    code.statement(f"ScatterAdd(call, {operands}, {code(node.args[3])})")
                case Repeat(count, index, body):
                    with code.loop(count, index):
                        self._steps(body, here, bound | {index})
                case Nest() as nest:
                    printer = NestPrinter(
                        nest, f"{self.op.name.strip('_')}_nest{len(self.nests)}", self.program, here, bound
                    )
                    self.nests.append(printer.text())
                    with code.block():
                        printer.bind(code, self._tensor, self._place)

        conditions = [condition for condition in self.conditions if condition.free <= bound]
        items = structure(steps, known, conditions, ordered=True)
        code.items(items, write, lambda node: code.statement(f"Tensor {self._variable(node)}"))


def render(entry: Entry) -> dict[str, str]:
    """The cores of an op and its gradients. Each has a file, so that they compile side by side."""
    name = entry.op.name
    programs = [link.formula for link in entry.chain() if link.formula]
    if not programs:
        return {}
    on_gpu = [program.op for program in programs if any(b.name == "gpu" for b in program.op.backends)]
    files = {
        f"{CORES}/{name}.h": template(
            "core/header.h",
            devices={
                "cpu": [declaration(p.op, ";") for p in programs],
                "gpu": [declaration(op, ";") for op in on_gpu],
            },
        )
    }
    for program in programs:
        printer = CorePrinter(program)
        body = printer.body()
        files[f"{CORES}/{program.op.name}.cc"] = template(
            "core/core.cc",
            header=f"{CORES}/{name}.h",
            nests=printer.nests,
            declaration=declaration(program.op, " {"),
            body=body,
            has_lists=any(result.node.type == TENSORS for result in program.results),
        )
    if on_gpu:
        files[f"{CORES}/{name}.cu"] = template(
            "core/core.cu", sources=[f"{CORES}/{op.name}.cc" for op in on_gpu]
        )
    return files
