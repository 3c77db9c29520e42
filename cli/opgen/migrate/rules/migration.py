"""Migrates one composite rule to a spec."""

from collections.abc import Callable, Container, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from opgen.diagnostics import Diagnostic, OpgenError
from opgen.graph.analyse import analyse
from opgen.migrate.names import Renames, snake_case
from opgen.migrate.report import Migrated, Problem
from opgen.migrate.rules.formula import Formula, translate
from opgen.migrate.rules.module import Rule, RuleError, RuleModule
from opgen.migrate.rules.removal import without_rules
from opgen.migrate.spec_text import Inline, spec_text
from opgen.spec.dtypes import COMPUTE_DTYPES, FLOAT_DTYPES
from opgen.spec.load import load_files, load_specs
from opgen.spec.model import Op


class CompositeRules:
    """The rules of some Python files. `taken` has the names of the run's other ops."""

    def __init__(
        self,
        files: Sequence[Path],
        ops_folder: Path | None,
        renames: dict[str, Renames],
        taken: Container[str],
    ) -> None:
        if ops_folder is None:
            raise OpgenError(
                "a composite rule has no signature; give the folder of Paddle's ops.yaml as --ops"
            )
        self._signatures = _read_signatures(ops_folder)
        self._rules: dict[str, tuple[RuleModule, Rule]] = {}
        self.problems: list[Problem] = []
        for path in files:
            try:
                module = RuleModule(path)
            except RuleError as error:
                self.problems.append(Problem(error.span, error.reason))
                continue
            for rule in module.rules:
                renamed = renames.get(rule.op_name) if rule.is_legacy_name else None
                name = renamed.name if renamed else snake_case(rule.op_name)
                if name in taken or name in self._rules:
                    reason = f"`{name}` has another source in this run; migrate this one on its own"
                    self.problems.append(Problem(rule.span, reason))
                else:
                    self._rules[name] = module, rule

    @property
    def names(self) -> dict[str, str]:
        """The name under which each rule is registered, by the name of its op."""
        return {name: rule.op_name for name, (_, rule) in self._rules.items()}

    def migrate(self, name: str, where: Callable[[Problem], str]) -> Migrated:
        module, rule = self._rules[name]
        return _migrate(rule, module, name, self._signatures.get(name), where)

    def removals(self, migrated: Sequence[Migrated]) -> dict[RuleModule, bytes]:
        """Each file without those of these ops' rules that were converted whole."""
        found = [
            self._rules[op.name] for op in migrated if op.name in self._rules and op.status == "converted"
        ]
        modules = dict.fromkeys(module for module, _ in found)
        return {
            module: without_rules(module, [rule for m, rule in found if m is module]) for module in modules
        }


def _read_signatures(folder: Path) -> dict[str, Op]:
    """The dense forward ops of a folder of Paddle's YAML. Of several with one name, the main file's wins."""

    def rank(op: Op) -> tuple[bool, int]:
        path = Path(op.span.file)
        return "legacy" in path.parts[-2:], len(path.parts)

    ops = [op for op in load_specs([folder]).ops if not op.forward]
    dense = [op for op in ops if not Path(op.span.file).name.startswith(("sparse", "strings"))]
    return {op.name: op for op in sorted(dense, key=rank, reverse=True)}


def _migrate(
    rule: Rule, module: RuleModule, name: str, op: Op | None, where: Callable[[Problem], str]
) -> Migrated:
    result = Migrated(name, rule.op_name, rule.span)
    if op is None:
        result.record("rule", [Problem(rule.span, f"`{name}` has no signature in the folder given as --ops")])
        return result
    formula = None
    try:
        formula = translate(rule, op, module)
        entry = _entry(op, rule, formula)
        problems = [_in_the_rule(found, entry, rule, module) for found in _errors(entry)]
    except RuleError as error:
        entry, problems = _entry(op, rule, None), [Problem(error.span, error.reason)]
    if formula and not problems:
        if errors := _errors(entry | {"backward": "auto"}):
            result.notes.append(f"it has no gradient, since {errors[0].message}")
        else:
            entry["backward"] = "auto"
    result.record("rule", problems)
    result.files[f"{name}.yaml"] = spec_text(
        [entry | {"unfinished": list(map(where, problems))}], result.notes
    )
    return result


def _entry(op: Op, rule: Rule, formula: Formula | None) -> dict[str, Any]:
    absent = formula.optional_outputs if formula else []
    optional = [arg.name for arg in op.inputs if arg.optional]
    optional += [output.name for output in op.outputs if output.optional or output.name in absent]
    # A rule names no dtypes. Unless the op's own spec does, it is taken to be for floats.
    dtypes = [dtype for dtype in COMPUTE_DTYPES if any(dtype in backend.dtypes for backend in op.backends)]
    return {
        "op": op.name,
        "legacy_name": rule.op_name if rule.is_legacy_name else None,
        "doc": formula.doc if formula else op.doc,
        "args": f"({', '.join(map(str, op.args))})",
        "output": ", ".join(map(str, op.outputs)),
        "optional": ", ".join(optional),
        "intermediate": ", ".join(output.name for output in op.outputs if output.intermediate),
        "kernel": {"dtypes": Inline(dtypes or FLOAT_DTYPES), "backends": Inline(["cpu", "gpu"])},
        "compute": formula.text if formula else None,
    }


def _errors(entry: dict[str, Any]) -> list[Diagnostic]:
    specs = load_files([(Path("rule.yaml"), spec_text([entry]).encode())])
    return [found for found in (*specs.diagnostics, *analyse(specs).diagnostics) if found.severity == "error"]


def _in_the_rule(found: Diagnostic, entry: dict[str, Any], rule: Rule, module: RuleModule) -> Problem:
    """A finding about the formula, placed at the line of the rule that is most like the formula's."""
    line = spec_text([entry]).split("\n")[found.span.line - 1].strip()
    source = [text.strip() for text in module.tree.code.split("\n")]
    start = rule.span.line - 1
    own = source[start : start + module.tree.code_for_node(rule.function.body).count("\n") + 1]
    for lines, first in ((own, start), (source, 0)):
        if match := get_close_matches(line, lines, n=1):
            return Problem(rule.span._replace(line=first + lines.index(match[0]) + 1), found.message)
    return Problem(rule.span, found.message)
