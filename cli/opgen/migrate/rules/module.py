"""A Python file of composite rules. It is parsed, and never imported."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import libcst as cst
from libcst.helpers import get_full_name_for_node
from libcst.metadata import MetadataWrapper, PositionProvider

from opgen.diagnostics import OpgenError, Span

MAX_FILE_BYTES = 1 << 20
MAX_NESTING = 100

_DECORATORS = {"REGISTER_COMPOSITE": True, "register_decomp": False}  # and whether it takes a legacy name


class RuleError(OpgenError):
    def __init__(self, span: Span, reason: str) -> None:
        super().__init__(f"{span.file}:{span.line}: {reason}")
        self.span, self.reason = span, reason


@dataclass(frozen=True)
class Rule:
    op_name: str
    is_legacy_name: bool
    function: cst.FunctionDef
    span: Span


def names_in(nodes: Iterable[cst.CSTNode]) -> set[str]:
    """The names that code mentions, other than those of attributes and keywords."""
    found: set[str] = set()

    class Collector(cst.CSTVisitor):
        def visit_Name(self, node: cst.Name) -> None:
            found.add(node.value)

        def visit_Attribute(self, node: cst.Attribute) -> bool:
            node.value.visit(self)
            return False

        def visit_Arg(self, node: cst.Arg) -> bool:
            node.value.visit(self)
            return False

    for node in nodes:
        node.visit(Collector())
    return found


def _depth(tree: ast.AST) -> int:
    level, depth = [tree], 0
    while level:
        level, depth = [child for node in level for child in ast.iter_child_nodes(node)], depth + 1
    return depth


class RuleModule:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as stream:
            self.data = stream.read(MAX_FILE_BYTES + 1)
        wrapper = MetadataWrapper(self._parse(), unsafe_skip_copy=True)
        self.tree = wrapper.module
        self._positions = wrapper.resolve(PositionProvider)
        self.rules = [rule for statement in self.tree.body for rule in self._rules(statement)]
        self.definitions = {name: s for s in self.tree.body if (name := defined_name(s))}

    def _parse(self) -> cst.Module:
        start = Span(str(self.path))
        if len(self.data) > MAX_FILE_BYTES:
            raise RuleError(start, f"the file is larger than {MAX_FILE_BYTES >> 20} MiB")
        try:
            # Python's parser goes first: it refuses nesting on which libcst's would overflow the stack.
            if _depth(ast.parse(self.data)) > MAX_NESTING:
                raise RuleError(start, f"the code nests deeper than {MAX_NESTING}")
            return cst.parse_module(self.data)
        except SyntaxError as error:
            raise RuleError(
                start._replace(line=error.lineno or 1), f"this is not valid Python: {error.msg}"
            ) from None
        except (ValueError, RecursionError, MemoryError, cst.ParserSyntaxError) as error:
            raise RuleError(start, f"this cannot be read as Python: {error}") from None

    def span(self, node: cst.CSTNode) -> Span:
        return Span(str(self.path), self._positions[node].start.line if node in self._positions else 1)

    def _rules(self, statement: cst.BaseStatement) -> list[Rule]:
        if not isinstance(statement, cst.FunctionDef):
            return []
        rules = []
        for decorator in statement.decorators:
            call = decorator.decorator
            name = (get_full_name_for_node(call) or "").rpartition(".")[2]
            if name in _DECORATORS and isinstance(call, cst.Call) and call.args:
                given = call.args[0].value
                op_name = (
                    given.evaluated_value if isinstance(given, cst.SimpleString) else statement.name.value
                )
                rules.append(
                    Rule(str(op_name).rpartition(".")[2], _DECORATORS[name], statement, self.span(statement))
                )
        return rules

    def needed_by(self, functions: Sequence[cst.FunctionDef]) -> list[cst.BaseStatement]:
        """The file's helpers and constants that the functions reach, in the file's order."""
        rules = {rule.function for rule in self.rules}
        found: set[cst.BaseStatement] = set()
        waiting: list[cst.BaseStatement] = list(functions)
        while waiting:
            for name in _free_names(waiting.pop()) & self.definitions.keys():
                # A rule's own name is no helper: the decorator does not return the function.
                if (definition := self.definitions[name]) not in found and definition not in rules:
                    found.add(definition)
                    waiting.append(definition)
        return [statement for statement in self.tree.body if statement in found]


def _free_names(statement: cst.BaseStatement) -> set[str]:
    if isinstance(statement, cst.FunctionDef):
        return names_in([statement.body, statement.params]) - {p.name.value for p in statement.params.params}
    return names_in([statement])


def defined_name(statement: cst.CSTNode) -> str | None:
    """The name of a function, or of the constant that a line assigns."""
    match statement:
        case (
            cst.FunctionDef(name=name)
            | cst.SimpleStatementLine(
                body=[cst.Assign(targets=[cst.AssignTarget(target=cst.Name() as name)])]
            )
        ):
            return name.value
    return None
