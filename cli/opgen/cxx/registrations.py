"""Kernel registrations, read through wrapper macros and in every `#if` branch."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from opgen.cxx.macros import Macro, Preprocessor, directive_name, parse_define, with_conditions
from opgen.cxx.outline import Outline, Placed, outline
from opgen.cxx.signatures import Function, plain_type
from opgen.cxx.tokens import CxxError, SourceText, Token, closing, render, spell, split_arguments, tokenize
from opgen.diagnostics import Span
from opgen.spec.dtypes import DTYPES

MAX_TOKENS_READ = 400_000  # in one file, over all its `#if` branches and macro calls
ALL_BACKENDS = "ALL_BACKEND"


class Form(NamedTuple):
    has_backend: bool = True
    has_dtypes: bool = True


FORMS = {
    "PD_REGISTER_KERNEL": Form(),
    "PD_REGISTER_BUILTIN_KERNEL": Form(),
    "PD_REGISTER_PLUGIN_KERNEL": Form(),
    "PD_REGISTER_STRUCT_KERNEL": Form(),
    "PD_BUILD_PHI_KERNEL": Form(),
    "PD_REGISTER_GENERAL_KERNEL": Form(has_dtypes=False),
    "PD_REGISTER_KERNEL_FOR_ALL_DTYPE": Form(has_dtypes=False),
    "PD_REGISTER_KERNEL_FOR_ALL_BACKEND_DTYPE": Form(False, False),
    "PD_REGISTER_KERNEL_FOR_ALL_BACKEND_DTYPE_EXCEPT_CUSTOM": Form(False, False),
}
_DTYPE_OF = {plain_type(dtype.cpp): name for name, dtype in DTYPES.items()} | {
    "complex64": "complex64",
    "complex128": "complex128",
    "unsignedchar": "uint8",
    "short": "int16",
}
_SETTING = re.compile(r"kernel->(Input|Output)At\((\d{1,6})\)\.Set(\w+)\(([^;]*)\);")
_LOOKS_LIKE_WRAPPER = re.compile(r"PD_(?:REGISTER|BUILD)_(?!BASE_KERNEL_NAME)\w*KERNEL")


class Condition(NamedTuple):
    """The text of an `#if`, and whether it must hold."""

    test: str
    holds: bool

    def __str__(self) -> str:
        simple = re.fullmatch(r"\w+(\([\w,]*\))?", self.test)
        return ("" if self.holds else "!") + (self.test if simple else f"({self.test})")


class Setting(NamedTuple):
    """`kernel->OutputAt(1).SetDataType(phi::DataType::UINT8)` in a registration's body."""

    side: str  # Input or Output
    position: int
    what: str  # DataType, Backend or DataLayout
    value: str
    conditional: bool
    span: Span


@dataclass(frozen=True)
class Registration:
    macro: str
    name: str
    backend: str
    layout: str
    function: str  # as written: `phi::AddKernel`, `phi::AssignKernel<phi::CPUContext>`
    dtypes: tuple[str, ...] | None  # None for all of them
    body: tuple[Token, ...]  # between the braces
    conditions: tuple[Condition, ...]
    span: Span

    @cached_property
    def settings(self) -> list[Setting]:
        found = []
        branching = False
        for index, token in enumerate(self.body):
            branching |= token.text in ("if", "for", "switch")
            if token.text == "kernel" and (match := _SETTING.match(spell(self.body[index : index + 60]))):
                found.append(Setting(match[1], int(match[2]), match[3], match[4], branching, token.span))
        return found


class Expanded(NamedTuple):
    registrations: list[Registration]
    functions: list[Function]  # those that macros declare
    unread: list[tuple[Span, str]]  # what looks like a registration, and why it could not be read


@lru_cache(maxsize=4096)
def _condition(text: str) -> Condition:
    holds = True
    while text.startswith("!"):
        inner = text[1:]
        if inner.startswith("(") and _closing_offset(inner) == len(inner) - 1:
            inner = inner[1:-1]
        elif not re.fullmatch(r"defined\(\w+\)", inner):
            break
        text, holds = inner, not holds
    return Condition(text, holds)


def _closing_offset(text: str) -> int:
    depth = 0
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if not depth:
            return index
    return -1


class _Undecided(Exception):
    """Reading on depends on an `#if` that has been taken neither way."""


Choices = dict[str, bool]


def _applies(conditions: tuple[str, ...], choices: Choices) -> bool:
    wanted = [_condition(text) for text in conditions]
    if any(choices.get(test, holds) != holds for test, holds in wanted):
        return False
    for test, _ in wanted:
        if test not in choices:
            raise _Undecided(test)
    return True


class _Budget:
    def __init__(self) -> None:
        self.left = MAX_TOKENS_READ

    def spend(self, tokens: int, use: Token) -> None:
        self.left -= tokens
        if self.left < 0:
            raise CxxError(
                use.span, f"its macros and `#if` branches come to more than {MAX_TOKENS_READ:,} tokens"
            )


class _Macros:
    """A file's macros. One name may have a definition in each branch, and another further down."""

    def __init__(self, file: Outline, included: Callable[[], Mapping[str, Macro]]) -> None:
        self._included = included
        self.own: dict[str, list[tuple[Placed, Macro | None]]] = {}
        for placed in file.definitions():
            if directive_name(placed.token) == "define":
                macro = parse_define(placed.token)
                self.own.setdefault(macro.name, []).append((placed, macro))
            else:
                self.own.setdefault(placed.token.text.split()[-1], []).append((placed, None))

    @cached_property
    def included(self) -> Mapping[str, Macro]:
        return self._included()

    def lookup(self, name: str, offset: int, choices: Choices) -> Macro | None:
        for placed, macro in reversed(self.own.get(name, ())):
            if placed.token.offset < offset and _applies(placed.conditions, choices):
                return macro
        return self.included.get(name)

    def needed(
        self, tokens: Sequence[Token], offset: int, choices: Choices, budget: _Budget
    ) -> dict[str, Macro]:
        table: dict[str, Macro] = {}
        seen = set(FORMS)
        waiting = [token.text for token in tokens]
        while waiting:
            name = waiting.pop()
            if name not in seen:
                seen.add(name)
                if macro := self.lookup(name, offset, choices):
                    table[name] = macro
                    budget.spend(len(macro.body), macro.directive)
                    waiting += [token.text for token in macro.body]
        return table


def _statement(placed: Sequence[Placed], start: int, choices: Choices, budget: _Budget) -> list[Token]:
    """A call and the braced body after it, as one set of `#if` choices leaves them."""
    tokens: list[Token] = []
    depth = 0
    for index in range(start, len(placed)):
        token, conditions = placed[index]
        budget.spend(1 + len(conditions), token)
        text = token.text
        ended = not depth and len(tokens) > 1
        if ended and text != "{" and not conditions:
            break
        if ended and text != "{":  # another branch may stand between the call and its body
            if any(choices.get(test, holds) != holds for test, holds in map(_condition, conditions)):
                continue
            break
        if token.is_directive or not _applies(conditions, choices):
            continue
        tokens.append(token)
        depth += (text in "({") - (text in ")}")
        if text == "}" and not depth:
            break
    return tokens


def _each_branch(
    placed: Sequence[Placed], start: int, macros: _Macros, budget: _Budget
) -> Iterator[tuple[list[Token], Choices]]:
    use, conditions = placed[start]
    first = dict(map(_condition, conditions))
    waiting = [] if first.get("0") or first.get("1") is False else [first]
    while waiting:
        choices = waiting.pop()
        try:
            tokens = _statement(placed, start, choices, budget)
            table = macros.needed(tokens, use.offset, choices, budget)
        except _Undecided as undecided:
            waiting += [{**choices, undecided.args[0]: holds} for holds in (False, True)]
            continue
        try:
            tokens = Preprocessor(table).expand(tokens)
        except CxxError:
            budget.spend(MAX_TOKENS_READ // 2, use)  # it may have come to the preprocessor's own limit
            raise
        budget.spend(len(tokens), use)
        yield tokens, choices


def _registrations(tokens: list[Token], choices: Choices, span: Span) -> Iterator[Registration]:
    for index, token in enumerate(tokens[:-1]):
        form = FORMS.get(token.text)
        if form is None or tokens[index + 1].text != "(":
            continue
        end = closing(tokens, index + 1)
        words = [spell(argument) for argument in split_arguments(tokens[index + 2 : end])]
        if not form.has_backend:
            words.insert(1, ALL_BACKENDS)
        if len(words) < 4 + form.has_dtypes or not all(word.isidentifier() for word in words[:3]):
            raise CxxError(span, f"`{token.text}` lacks some of its arguments")
        name, backend, layout, function, *types = words
        types = types if form.has_dtypes else []  # the oldest of these forms ends in `ALL_DTYPE`
        if unknown := [spelling for spelling in types if plain_type(spelling) not in _DTYPE_OF]:
            raise CxxError(span, f"`{unknown[0]}` is not a known element type")
        dtypes = tuple(_DTYPE_OF[plain_type(spelling)] for spelling in types) if form.has_dtypes else None
        has_body = end + 1 < len(tokens) and tokens[end + 1].text == "{"
        body = tuple(tokens[end + 2 : closing(tokens, end + 1)]) if has_body else ()
        conditions = tuple(Condition(*choice) for choice in choices.items())
        yield Registration(token.text, name, backend, layout, function, dtypes, body, conditions, span)


def expand_calls(file: Outline, included: Callable[[], Mapping[str, Macro]] = dict) -> Expanded:
    """Expands the macro calls at namespace level. `included` gives the macros of the file's headers."""
    found = Expanded([], [], [])
    if not file.calls:
        return found
    macros = _Macros(file, included)
    calls = []
    for use, namespace in file.calls:
        if use.text in FORMS or use.text in macros.own or ("_" in use.text and use.text in macros.included):
            calls.append((use, namespace))
        elif _LOOKS_LIKE_WRAPPER.match(use.text):
            found.unread.append((use.span, f"the macro `{use.text}` is not defined here"))
    if not calls:
        return found
    first = calls[0][0].offset
    before = [directive for directive in file.directives if directive.offset < first]
    placed = [Placed(*pair) for pair in with_conditions([*before, *tokenize(file.source, first)])]
    index_of = {item.token.offset: index for index, item in enumerate(placed)}
    budget = _Budget()
    for use, namespace in calls:
        if use.offset not in index_of:
            continue
        try:
            for tokens, choices in _each_branch(placed, index_of[use.offset], macros, budget):
                found.registrations.extend(_registrations(tokens, choices, use.span))
                if use.text not in FORMS:
                    for function in outline(
                        SourceText(file.source.name, render(tokens)), namespace
                    ).functions:
                        function.macro_use = use.span
                        found.functions.append(function)
        except CxxError as error:
            if use.text in FORMS or "REGISTER" in use.text or budget.left < 0:
                found.unread.append((use.span, error.reason))
            if budget.left < 0:
                break
    return found
