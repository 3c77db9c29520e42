"""Composite rules: a formula in Paddle's primitives. One printer writes both C++ and Python."""

from collections.abc import Callable

from opgen.emit.code import Code, Dialect
from opgen.emit.infermeta_body import phi_dialect
from opgen.emit.signature import phi_type
from opgen.emit.text import Names, cpp_name, signature, template
from opgen.graph import logic
from opgen.graph.decompose import decompose
from opgen.graph.formula import python_name
from opgen.graph.node import TENSORS, Node, tensor_args, walk
from opgen.graph.primitives import PRIMITIVES
from opgen.graph.program import Program
from opgen.loops.structure import Step, straighten

_PRECEDENCE = {"*": 2, "/": 2, "+": 3, "-": 3}
_PYTHON_WORDS = ("math", "meta", "prim", "abs", "len", "range", "sorted", "sum")


def python_argument(name: str) -> str:
    return f"{name}_" if name in _PYTHON_WORDS else python_name(name)


def _python_leaf(node: Node, args: list[str]) -> str:
    name = python_argument(node.value)
    if node.op == "attr":
        return name
    function = {"present": "has", "read_seed": "seed_of"}.get(node.op, node.op)
    return f"prim.{function}({', '.join([name, *args])})"


class RulePrinter:
    def __init__(self, program: Program, python: bool) -> None:
        self.program, self.python = program, python
        self.spell = python_argument if python else cpp_name
        dialect = Dialect(_python_leaf, python=True) if python else phi_dialect(program.op)
        taken = [*(self.spell(arg.name) for arg in program.op.args), *_PYTHON_WORDS]
        self.code = Code(dialect, Names(taken))
        self.variables: dict[Node, str] = {}
        self.primitives: dict[str, str] = {}

    def body(self) -> str:
        program, code = self.program, self.code
        roots = list(zip(decompose(program), (result.present for result in program.results), strict=True))
        names = [code.names.fresh(self.spell(result.name)) for result in program.results]
        optional = [not logic.implies(program.facts, present) for _, present in roots]
        for name, (root, _), absent in zip(names, roots, optional, strict=True):
            if absent:
                code.statement(f"{name} = None" if self.python else f"{_cpp_type(root)} {name}")
            elif root.op != "input":
                self.variables.setdefault(root, name)
        returned = self._block(
            roots,
            [n if absent else None for n, absent in zip(names, optional, strict=True)],
            program.facts,
            (),
        )
        texts = [text or name for text, name in zip(returned, names, strict=True)]
        joined = ", ".join(texts)
        code.statement(f"return {joined if self.python or len(texts) == 1 else f'std::make_tuple({joined})'}")
        return code.render()

    def _block(
        self, roots: list[tuple[Node, Node]], targets: list[str | None], known: Node, loops: tuple[Node, ...]
    ) -> list[str]:
        """Computes roots. Each is assigned to its target if it has one, and else given back as a variable."""
        code = self.code

        def outer(node: Node) -> bool:
            """Whether it is computed before the innermost loop."""
            return bool(loops) and loops[-1] not in node.free

        def children(node: Node) -> list[Node]:
            if outer(node):
                return []
            if node.op != "map":
                return tensor_args(node)
            index = node.args[1]
            body = walk(node.args[2:], lambda part: tensor_args(part) if index in part.free else [])
            return [part for part in body if index not in part.free]

        def free(node: Node) -> bool:
            return node.op == "input" or outer(node)

        items, variables = straighten(
            roots, known, frozenset(loops), "one", free, children, keep=[root for root, _ in roots]
        )
        results = [""] * len(roots)

        def operand(node: Node, loosest: int = 9) -> str:
            if node.op != "input" and (node in variables or outer(node)):
                return self._name(node)
            text, precedence = self._expression(node, operand)
            return f"({text})" if precedence > loosest else text

        def step(item: Step) -> None:
            target, value = item.what
            if isinstance(target, int):
                if targets[target]:
                    code.statement(f"{targets[target]} = {operand(value)}")
                else:
                    results[target] = operand(value)
                return
            name, declare = self._name(target), "" if self.python or item.declared else "auto "
            if value.op != "map":
                text = self._expression(value, operand)[0] if value is target else operand(value)
                code.statement(f"{declare}{name} = {text}")
                return
            count, index, piece = value.args
            if self.python or declare:
                code.statement(f"{name} = []" if self.python else f"std::vector<Tensor> {name}")
            with code.loop(count, index):
                (text,) = self._block(
                    [(piece, item.guard)], [None], logic.both(known, item.guard), (*loops, index)
                )
                code.statement(f"{name}.{'append' if self.python else 'push_back'}({text})")

        code.items(
            items,
            step,
            lambda node: None if self.python else code.statement(f"{_cpp_type(node)} {self._name(node)}"),
        )
        return results

    def _name(self, node: Node) -> str:
        if node not in self.variables:
            hint = node.graph.names.get(node) or {
                "splat": "constant",
                "select": "chosen",
                "map": "items",
            }.get(node.op, "t")
            self.variables[node] = self.code.names.fresh(self.spell(hint))
        return self.variables[node]

    def _meta(self, node: Node) -> str:
        if self.python or node.type in ("int", "float", "bool"):
            return self.code(node)
        if node.is_const and node.type == "dtype":
            return f"DataType::{str(node.value).upper()}"
        if node.is_const and node.type == "ints":
            return f"std::vector<int64_t>{{{', '.join(map(str, node.value))}}}"
        return f"opgen::ToPhi({self.code(node)})"

    def _expression(self, node: Node, operand: Callable[..., str]) -> tuple[str, int]:
        args = node.args
        if node.op == "input":
            name = self.spell(node.value)
            optional = not self.python and any(
                a.optional and a.name == node.value for a in self.program.op.args
            )
            return (f"{name}.get()" if optional else name) + "".join(f"[{self.code(i)}]" for i in args[2:]), 0
        if node.op == "list":
            items = ", ".join(map(operand, args))
            return f"[{items}]" if self.python else f"std::vector<Tensor>{{{items}}}", 0
        name = PRIMITIVES[node.op].composite if node.op in PRIMITIVES else node.value or node.op
        if name in _PRECEDENCE:
            if len(args) == 1:
                return f"-{operand(args[0], 0)}", 1
            precedence = _PRECEDENCE[name]
            return f"{operand(args[0], precedence)} {name} {operand(args[1], precedence - 1)}", precedence
        texts = ", ".join(self._meta(arg) if arg.is_meta else operand(arg) for arg in args)
        if self.python:
            return f"prim.{name}({texts})", 0
        if name not in self.primitives:
            # A variable would hide it: later ones get another name, and past an earlier one it is qualified.
            self.primitives[name] = name if self.code.names.fresh(name) == name else f"details::{name}"
        return f"{self.primitives[name]}<T>({texts})", 0


def _cpp_type(node: Node) -> str:
    return "std::vector<Tensor>" if node.type == TENSORS else "Tensor"


def cpp_rule(program: Program) -> str:
    op = program.op
    parameters = [
        f"{phi_type(arg, 'Tensor').replace('<const Tensor*>', '<Tensor>')} {cpp_name(arg.name)}"
        for arg in op.args
    ]
    types = [_cpp_type(result.node) for result in program.results]
    returned = types[0] if len(types) == 1 else f"std::tuple<{', '.join(types)}>"
    opening = signature(f"{returned} {op.name}_decomp", parameters, " {")
    return template(
        "composite/rule.h", opening=opening, body=RulePrinter(program, python=False).body(), doc=op.doc
    )


def python_rule(program: Program) -> str:
    op, body = program.op, RulePrinter(program, python=True).body()
    return template(
        "composite/rule.py",
        opening=f"def {op.name}_decomp({', '.join(python_argument(arg.name) for arg in op.args)}):",
        body=body,
        doc=op.doc,
        uses={name: f"{name}." in body for name in ("math", "meta", "prim")},
    )
