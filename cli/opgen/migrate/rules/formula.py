"""Turns a rule's function into a formula, which assigns its outputs where the function returned them."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass

import libcst as cst
import libcst.matchers as m

from opgen.graph.formula import python_name
from opgen.migrate.names import unused_name
from opgen.migrate.rules.module import Rule, RuleError, RuleModule, defined_name, names_in
from opgen.migrate.rules.vocabulary import SUPPORT, Renamer, Translator
from opgen.spec.model import Op

MAX_RETURNS = 256  # after the code behind an early return has been copied into its branches

Block = list[cst.BaseStatement]

_TEXT = m.SimpleStatementLine([m.Expr(m.SimpleString() | m.ConcatenatedString())])
_IDLE = m.SimpleStatementLine([m.Import() | m.ImportFrom()]) | _TEXT


@dataclass
class Formula:
    text: str
    doc: str
    optional_outputs: list[str]  # those for which the rule may return None


def translate(rule: Rule, op: Op, module: RuleModule) -> Formula:
    function = rule.function
    helpers = module.needed_by([function])
    own = {name for helper in helpers if (name := defined_name(helper))}
    _refuse_sets(rule, module, [function, *helpers])
    body = _module(_statements(function.body))
    prologue, names = _parameters(rule, op, names_in([body]))
    body = body.visit(Renamer({old: cst.Name(new) for old, new in names.items()}))
    body = body.visit(Translator({python_name(arg.name): arg for arg in op.args}, own)).visit(_Tidier())
    returns = _Returns(rule, op)
    statements = prologue + returns.assigning(list(body.body))
    definitions = list(_module(helpers).visit(Translator({}, own)).visit(_Tidier()).body)
    called = names_in([*statements, *definitions]) - own
    support = [cst.parse_statement(text) for name, text in SUPPORT.items() if name in called]
    parts = [_module([part]).code.strip("\r\n") for part in (*support, *definitions)]
    text = "\n\n".join([*parts, _module(statements).code.strip("\r\n")])
    return Formula(text.replace("\r\n", "\n") + "\n", _doc(function), sorted(returns.absent))


def _module(statements: Sequence[cst.BaseStatement]) -> cst.Module:
    return cst.Module([]).with_changes(body=statements)


def _statements(suite: cst.BaseSuite) -> Block:
    if isinstance(suite, cst.SimpleStatementSuite):
        return [
            cst.SimpleStatementLine([small.with_changes(semicolon=cst.MaybeSentinel.DEFAULT)])
            for small in suite.body
        ]
    return list(cst.ensure_type(suite, cst.IndentedBlock).body)


def _doc(function: cst.FunctionDef) -> str:
    lines = (line for line in _statements(function.body) if m.matches(line, _TEXT))
    strings = (
        cst.ensure_type(cst.ensure_type(line, cst.SimpleStatementLine).body[0], cst.Expr).value
        for line in lines
    )
    return "\n".join(inspect.cleandoc(str(getattr(string, "evaluated_value", ""))) for string in strings)


def _refuse_sets(rule: Rule, module: RuleModule, code: Sequence[cst.BaseStatement]) -> None:
    """A set becomes a list, which is the same only for `in`."""
    is_set = m.SetComp() | m.Set() | m.Call(m.Name("set"))
    for statement in code:
        tested = [
            cst.ensure_type(c, cst.ComparisonTarget).comparator
            for c in m.findall(statement, m.ComparisonTarget(m.In() | m.NotIn()))
        ]
        assigned = [
            cst.ensure_type(a, cst.Assign)
            for a in m.findall(statement, m.Assign([m.AssignTarget(m.Name())], is_set))
        ]
        targets = [assignment.targets[0].target for assignment in assigned]
        is_named = m.Name(m.MatchIfTrue(names_in(targets).__contains__))
        for use in m.findall(statement, is_set | is_named):
            if use not in (*tested, *targets, *(assignment.value for assignment in assigned)):
                raise RuleError(module.span(use), "a formula has no sets, other than to the right of `in`")


def _parameters(rule: Rule, op: Op, mentioned: set[str]) -> tuple[Block, dict[str, str]]:
    """A rule takes its op's arguments by position. Returns its extra defaults, and what to rename."""
    parameters = rule.function.params
    given, extra = parameters.params[: len(op.args)], parameters.params[len(op.args) :]
    takes_more = isinstance(parameters.star_arg, cst.Param) or any(p.default is None for p in extra)
    if takes_more or len(given) < len(op.args):
        reason = f"the rule takes {len(parameters.params)} arguments, but `{op.name}` has {len(op.args)}"
        raise RuleError(rule.span, reason)
    names = {
        parameter.name.value: python_name(arg.name) for parameter, arg in zip(given, op.args, strict=True)
    }
    called = {
        cst.ensure_type(call, cst.Call).func for call in m.findall(rule.function.body, m.Call(m.Name()))
    }
    variables = {
        cst.ensure_type(n, cst.Name).value for n in m.findall(rule.function.body, m.Name()) if n not in called
    }
    for name in sorted((variables & mentioned & set(names.values())) - names.keys()):
        names[name] = unused_name(name, mentioned | set(names.values()), "value")
    defaults = [
        cst.Assign([cst.AssignTarget(p.name)], p.default)
        for p in extra
        if p.default and p.name.value in mentioned
    ]
    return [cst.SimpleStatementLine([default]) for default in defaults], names


class _Tidier(cst.CSTTransformer):
    """Removes imports, strings that stand alone and `a = a`. Their comments pass to the next statement."""

    def _kept(self, body: Sequence[cst.BaseStatement]) -> Block:
        kept: Block = []
        comments: list[cst.EmptyLine] = []
        for statement in body:
            lines = list(getattr(statement, "leading_lines", ()))
            if m.matches(statement, _IDLE) or _assigns_itself(statement):
                comments += [line for line in lines if line.comment]
            else:
                lines = lines if kept else [line for line in lines if line.comment]
                kept.append(statement.with_changes(leading_lines=comments + lines))
                comments = []
        return kept

    def leave_IndentedBlock(
        self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock
    ) -> cst.IndentedBlock:
        return updated_node.with_changes(body=self._kept(updated_node.body))

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        return updated_node.with_changes(body=self._kept(updated_node.body))

    def leave_Param(self, original_node: cst.Param, updated_node: cst.Param) -> cst.Param:
        return updated_node.with_changes(annotation=None)

    def leave_FunctionDef(
        self, original_node: cst.FunctionDef, updated_node: cst.FunctionDef
    ) -> cst.FunctionDef:
        return updated_node.with_changes(returns=None)


def _assigns_itself(statement: cst.BaseStatement) -> bool:
    match statement:
        case cst.SimpleStatementLine(body=[cst.Assign(value=cst.Name(value=name))]):
            return name == defined_name(statement)
    return False


def _returns_in(node: cst.CSTNode) -> bool:
    return not isinstance(node, cst.FunctionDef) and (
        isinstance(node, cst.Return) or any(map(_returns_in, node.children))
    )


def _branches(statement: cst.If) -> tuple[Block, Block]:
    other = statement.orelse
    return _statements(statement.body), [other] if isinstance(other, cst.If) else _statements(
        other.body
    ) if other else []


def _always_ends(block: Block) -> bool:
    last = block[-1] if block else None
    if isinstance(last, cst.If):
        return all(map(_always_ends, _branches(last)))
    return last is not None and m.matches(last, m.SimpleStatementLine([m.Return() | m.Raise()]))


class _Returns:
    def __init__(self, rule: Rule, op: Op) -> None:
        self._rule, self._op = rule, op
        self._count = 0
        self.absent: set[str] = set()

    def assigning(self, block: Block) -> Block:
        """The block with what follows an early return moved into the branches that go on."""
        place = next((index for index, statement in enumerate(block) if _returns_in(statement)), None)
        if place is None:
            return block
        statement, rest = block[place], block[place + 1 :]
        if isinstance(statement, cst.SimpleStatementLine) and isinstance(statement.body[0], cst.Return):
            return block[:place] + self._assignments(statement, statement.body[0].value)
        if not isinstance(statement, cst.If):
            raise RuleError(self._rule.span, "a formula cannot return from within a loop or the like")
        first, second = (
            self.assigning(part + ([] if _always_ends(part) else rest)) for part in _branches(statement)
        )
        other: cst.If | cst.Else | None = cst.Else(cst.IndentedBlock(second)) if second else None
        if isinstance(statement.orelse, cst.Else) and isinstance(statement.orelse.body, cst.IndentedBlock):
            other = statement.orelse.with_changes(body=statement.orelse.body.with_changes(body=second))
        elif len(second) == 1 and isinstance(second[0], cst.If):
            other = second[0]
        body = (
            statement.body.with_changes(body=first)
            if isinstance(statement.body, cst.IndentedBlock)
            else cst.IndentedBlock(first)
        )
        return [*block[:place], statement.with_changes(body=body, orelse=other)]

    def _assignments(self, line: cst.SimpleStatementLine, returned: cst.BaseExpression | None) -> Block:
        self._count += 1
        if self._count > MAX_RETURNS:
            raise RuleError(self._rule.span, f"the rule has more than {MAX_RETURNS} ways to return")
        outputs = self._op.outputs
        names = [python_name(output.name) for output in outputs]
        values = [returned or cst.Name("None")]
        if isinstance(returned, cst.Tuple | cst.List) and not (len(outputs) == 1 and outputs[0].is_list):
            values = [_on_its_own(element.value) for element in returned.elements]
        while len(values) > len(names) and m.matches(values[-1], m.Name("None")):
            values.pop()  # an output that the op has lost since
        if len(values) != len(names):
            reason = f"the rule returns {len(values)} values, but `{self._op.name}` has {len(names)} outputs"
            raise RuleError(self._rule.span, reason)
        nones = m.findall(self._rule.function, m.Assign(value=m.Name("None")))
        unset = {"None"} | names_in(
            target for found in nones for target in cst.ensure_type(found, cst.Assign).targets
        )
        self.absent |= {
            o.name for o, v in zip(outputs, values, strict=True) if getattr(v, "value", None) in unset
        }
        pairs = [
            (name, value)
            for name, value in zip(names, values, strict=True)
            if not m.matches(value, m.Name(name))
        ]
        if any(
            name in names_in(value for _, value in pairs[index + 1 :])
            for index, (name, _) in enumerate(pairs)
        ):
            targets = cst.Tuple([cst.Element(cst.Name(name)) for name, _ in pairs], lpar=[], rpar=[])
            assignments = [
                cst.Assign([cst.AssignTarget(targets)], cst.Tuple([cst.Element(v) for _, v in pairs]))
            ]
        else:
            assignments = [cst.Assign([cst.AssignTarget(cst.Name(name))], value) for name, value in pairs]
        has_comment = line.trailing_whitespace.comment or any(above.comment for above in line.leading_lines)
        first = [*assignments, cst.Pass()][: bool(assignments or has_comment)]
        lines: Block = [line.with_changes(body=first)] if first else []
        return lines + [cst.SimpleStatementLine([assignment]) for assignment in assignments[1:]]


def _on_its_own(value: cst.BaseExpression) -> cst.BaseExpression:
    """An element of a tuple may span lines only because the tuple has brackets."""
    try:
        cst.parse_statement(f"_ = {cst.Module([]).code_for_node(value)}")
    except cst.ParserSyntaxError:
        return value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    return value
