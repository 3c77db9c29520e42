"""Composite rules: what they call, and the slips that reviewers find in Python ones."""

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from opgen.check.finding import finding
from opgen.cxx.codebase import Codebase
from opgen.cxx.outline import code_only
from opgen.cxx.tokens import MAX_FILE_BYTES
from opgen.diagnostics import Diagnostic, Span

_REGISTRARS = ("REGISTER_COMPOSITE", "register_decomp")
_DEBUGGERS = ("pdb", "ipdb", "pudb", "debugpy")


class PythonRules:
    """One Python file, parsed and never run. `module` is None if it holds no rules or cannot be parsed."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self.module: ast.Module | None = None
        self.problem: str | None = None
        with path.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            self.problem = f"the file is larger than {MAX_FILE_BYTES >> 20} MiB"
        elif any(registrar.encode() in data for registrar in _REGISTRARS):
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    self.module = ast.parse(data)
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                self.problem = f"it is not valid Python: {error}"

    def span(self, node: ast.stmt | ast.expr | ast.arg) -> Span:
        return Span(self.name, node.lineno, node.col_offset + 1)

    def functions(self) -> dict[str, ast.FunctionDef]:
        body = self.module.body if self.module else []
        return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}

    def rules(self) -> Iterator[tuple[str, ast.FunctionDef]]:
        """Each rule with the name that it is registered under."""
        for function in self.functions().values():
            for call in function.decorator_list:
                if isinstance(call, ast.Call) and _called(call) in _REGISTRARS and call.args:
                    first = call.args[0]
                    if isinstance(first, ast.Constant) and isinstance(first.value, str):
                        yield first.value.rpartition(".")[2], function

    def calls(self, rule: ast.FunctionDef) -> set[str]:
        """What a rule calls, itself or through the file's other functions."""
        functions = self.functions()
        visited, names = [rule], set()
        for function in visited:
            for name in (_called(node) for node in ast.walk(function) if isinstance(node, ast.Call)):
                if name not in functions:
                    names.add(name)
                elif functions[name] not in visited:
                    visited.append(functions[name])
        return names


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "id", None) or getattr(call.func, "attr", ""))


def check_python_rules(file: PythonRules, argument_counts: dict[str, int]) -> Iterator[Diagnostic]:
    """`argument_counts` says how many arguments each op passes to its rule."""
    rules = list(file.rules())
    for node in ast.walk(file.module) if file.module and rules else ():
        if isinstance(node, ast.Import):
            used = [alias.name for alias in node.names if alias.name.partition(".")[0] in _DEBUGGERS]
        elif isinstance(node, ast.ImportFrom):
            used = [node.module] if node.module in _DEBUGGERS else []
        elif isinstance(node, ast.Call):
            used = ["breakpoint()"] if _called(node) == "breakpoint" else []
        else:
            continue
        if used:
            yield finding(
                "rule-debugger",
                file.span(node),
                f"a file of composite rules uses `{used[0]}`",
                "remove it",
                None,
            )
    for op, rule in rules:
        parameters = rule.args.posonlyargs + rule.args.args
        read = {node.id for node in ast.walk(rule) if isinstance(node, ast.Name)}
        for index in range(len(parameters) - len(rule.args.defaults), len(parameters)):
            name = parameters[index].arg
            if index < argument_counts.get(op, len(parameters)):
                reason, remedy = "the op always passes it", "remove the default"
            elif name not in read:
                reason, remedy = (
                    "the op does not pass it and the rule does not read it",
                    "remove the parameter",
                )
            else:
                continue
            message = f"the default of `{name}` in `{rule.name}` is never used: {reason}"
            yield finding("rule-default", file.span(parameters[index]), message, remedy, op)


def cxx_rule_calls(code: Codebase) -> dict[str, set[str]]:
    """The primitives that each `xxx_decomp` calls, by op name."""
    calls = {}
    for file in code.files.values():
        if "_decomp" in file.source.text:
            parts = re.split(
                r"^(?=\S)[^\n(]{0,200}?\b(\w+)_decomp\(", code_only(file.source.text), flags=re.M
            )
            for name, body in zip(parts[1::2], parts[2::2], strict=True):
                calls[name] = set(re.findall(r"\b(\w+)<T>\(", body.partition("\n}")[0]))
    return calls
