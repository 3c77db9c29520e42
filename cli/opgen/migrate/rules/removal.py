"""Takes migrated rules out of their Python file, and changes no other byte."""

import re
from collections.abc import Sequence

import libcst as cst
from libcst.helpers import get_full_name_for_node

from opgen.diagnostics import Span
from opgen.migrate.rules.module import Rule, RuleError, RuleModule, defined_name, names_in

Statement = cst.SimpleStatementLine | cst.BaseCompoundStatement


def without_rules(module: RuleModule, rules: Sequence[Rule]) -> bytes:
    """The file without the rules, and without the helpers and imports that only they used."""
    if module.tree.bytes != module.data:
        raise RuleError(Span(str(module.path)), "the file cannot be rewritten byte for byte")
    staying = {rule.function for rule in module.rules if rule not in rules}
    functions = [rule.function for rule in rules if rule.function not in staying]
    removed: set[cst.CSTNode] = {*functions, *module.needed_by(functions)}
    while kept := [
        s for s in removed if s not in functions and (defined_name(s) or "") in _used(module, removed)
    ]:
        removed -= set(kept)
    unused = names_in(removed) - _used(module, removed)
    body: list[Statement] = []
    orphans: list[cst.EmptyLine] = []  # comments that stood apart from a removed statement
    for statement in module.tree.body:
        new = None if statement in removed else _without_imports(statement, unused)
        if new is None:
            orphans += _detached_comments(statement)
            if not isinstance(statement, cst.FunctionDef) and not orphans:
                orphans = [line for line in statement.leading_lines if not line.comment]
        else:
            has_gap = bool(new.leading_lines) and not any(line.comment for line in orphans)
            body.append(new.with_changes(leading_lines=[*([] if has_gap else orphans), *new.leading_lines]))
            orphans = []
    footer = [*(orphans if any(line.comment for line in orphans) else []), *module.tree.footer]
    return module.tree.with_changes(body=body, footer=footer).bytes


def _used(module: RuleModule, removed: set[cst.CSTNode]) -> set[str]:
    """The names that the rest of the file mentions, in code or in `__all__`."""
    rest = [s for s in module.tree.body if s not in removed and not _imports(s)]
    exported = (module.tree.code_for_node(s) for s in rest if defined_name(s) == "__all__")
    return names_in(rest) | set(re.findall(r"\w+", " ".join(exported)))


def _imports(statement: cst.CSTNode) -> cst.Import | cst.ImportFrom | None:
    match statement:
        case cst.SimpleStatementLine(body=[cst.Import() | cst.ImportFrom() as found]):
            return found
    return None


def _without_imports(statement: Statement, unused: set[str]) -> Statement | None:
    found = _imports(statement)
    if found is None or isinstance(found.names, cst.ImportStar):
        return statement

    def bound(alias: cst.ImportAlias) -> str:
        return (get_full_name_for_node(alias.asname.name if alias.asname else alias.name) or "").partition(
            "."
        )[0]

    kept = [alias for alias in found.names if bound(alias) not in unused]
    if len(kept) == len(found.names):
        return statement
    if not kept:
        return None
    kept[-1] = kept[-1].with_changes(comma=found.names[-1].comma)
    return statement.with_changes(body=[found.with_changes(names=kept)])


def _detached_comments(statement: Statement) -> list[cst.EmptyLine]:
    """The lines above a statement up to its last comment that a blank line separates from it."""
    lines = list(statement.leading_lines)
    while lines and lines[-1].comment:
        lines.pop()
    while lines and not lines[-1].comment:
        lines.pop()
    return lines
