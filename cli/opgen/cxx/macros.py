"""The preprocessor: `#define`, `#undef`, `#if` and macro expansion."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from opgen.cxx.conditions import evaluate
from opgen.cxx.tokens import (
    CxxError,
    Token,
    directive_tokens,
    spell,
    string_literal,
    tokenize_text,
)

MAX_EXPANSION_TOKENS = 500_000  # produced by macros in one file
MAX_EXPANSION_DEPTH = 100  # macro calls inside the arguments of macro calls

_DIRECTIVE_NAME = re.compile(r"#\s*(\w*)")
_OPENING = ("if", "ifdef", "ifndef")
CONDITIONALS = (*_OPENING, "elif", "else", "endif")


class Macro(NamedTuple):
    name: str
    params: tuple[str, ...] | None  # None for a macro without brackets
    variadic: bool  # the last parameter takes the remaining arguments
    body: tuple[Token, ...]
    directive: Token


class _Final(Token):
    """A macro's name met inside its own expansion, which is never expanded again."""

    __slots__ = ()


def directive_name(directive: Token) -> str:
    """`define` for `#define X 1`, and the empty string for a token that is no directive."""
    match = _DIRECTIVE_NAME.match(directive.text)
    return match[1] if match else ""


def parse_define(directive: Token) -> Macro:
    words = directive_tokens(directive)[1:]
    if not words or not words[0].is_name:
        raise CxxError(directive.span, "`#define` needs a name")
    name, *body = (word._replace(space=re.sub(r"[ \t]*\\\n", "\n", word.space)) for word in words)
    if not body or body[0].text != "(" or body[0].space:
        return Macro(name.text, None, False, tuple(body), directive)
    texts = [word.text for word in body]
    if ")" not in texts:
        raise CxxError(directive.span, f"the parameters of `{name.text}` are never closed")
    end = texts.index(")")
    params = "".join(texts[1:end]).split(",") if end > 1 else []
    variadic = bool(params) and params[-1].endswith("...")
    if variadic:
        params[-1] = params[-1][:-3] or "__VA_ARGS__"
    return Macro(name.text, tuple(params), variadic, tuple(body[end + 1 :]), directive)


def define(*definitions: str) -> dict[str, Macro]:
    """Macros from what follows `#define`: `define("WITH_CUDA 1", "AT_LEAST(v) (8000 >= v)")`."""
    macros = (parse_define(tokenize_text(f"#define {text}")[0]) for text in definitions)
    return {macro.name: macro for macro in macros}


class Preprocessor:
    """Reads one file's tokens in order. `macros` holds what is defined so far.

    It takes the `#if` branches that the macros select. With `every_branch` it takes them all and leaves the
    conditional directives in the output, for `with_conditions`. Other directives stay in the output as well.
    `expands` picks the macros to expand outside conditions. `include` is called with each `#include` taken,
    and may add to `macros`. Tokens from a macro's body take the position of its use.
    """

    def __init__(
        self,
        macros: Mapping[str, Macro] | None = None,
        *,
        every_branch: bool = False,
        expands: Callable[[Macro], bool] | None = None,
        include: Callable[[Token], None] | None = None,
    ) -> None:
        self.macros = dict(macros or {})
        self._every_branch = every_branch
        self._expands = expands
        self._include = include
        self._active: set[str] = set()
        self._produced = 0

    def run(self, tokens: Sequence[Token]) -> list[Token]:
        output: list[Token] = []
        waiting: list[Token] = []  # not expanded yet, since a macro's arguments may hold an `#if`
        branches: list[_Branch] = []
        start = 0
        for index in [index for index, token in enumerate(tokens) if token[0][0] == "#"]:
            directive, live = tokens[index], not branches or branches[-1].live
            if live:
                waiting += tokens[start:index]
            start = index + 1
            name = directive_name(directive)
            if name in CONDITIONALS:
                if self._every_branch:
                    waiting.append(directive)
                else:
                    self._branch(name, directive, branches)
            elif live and name in ("define", "undef", "include"):
                output += [*self.expand(waiting), directive]
                waiting = []
                self._apply(name, directive)
            elif live:
                waiting.append(directive)
        if branches:
            raise CxxError(branches[-1].directive.span, "this `#if` has no `#endif`")
        return output + self.expand([*waiting, *tokens[start:]])

    def _apply(self, name: str, directive: Token) -> None:
        if name == "define":
            macro = parse_define(directive)
            self.macros[macro.name] = macro
        elif name == "undef":
            self.macros.pop(spell(directive_tokens(directive)[1:2]), None)
        elif self._include:
            self._include(directive)

    def _branch(self, name: str, directive: Token, branches: list["_Branch"]) -> None:
        if name in _OPENING:
            settled = bool(branches) and not branches[-1].live
        elif not branches:
            raise CxxError(directive.span, f"`#{name}` has no `#if`")
        else:
            settled = branches.pop().settled
        if name != "endif":
            live = not settled and (name == "else" or self.holds(directive))
            branches.append(_Branch(directive, live, settled or live))

    def holds(self, directive: Token) -> bool:
        """Whether the condition of an `#if`, `#ifdef`, `#ifndef` or `#elif` is true now."""
        name, *words = directive_tokens(directive)
        if name.text in ("ifdef", "ifndef"):
            return (spell(words[:1]) in self.macros) == (name.text == "ifdef")
        resolved: list[Token] = []
        rest = iter(words)
        for word in rest:
            if word.text == "defined":
                operand = next(rest, word)
                if operand.text == "(":
                    operand = next(rest, word)
                    next(rest, None)
                word = word._replace(text=str(int(operand.text in self.macros)))
            resolved.append(word)
        return bool(evaluate(self._expand(resolved, None, 0), directive))

    def expand(self, tokens: Sequence[Token]) -> list[Token]:
        """Expands the macros defined so far."""
        return self._expand(tokens, self._expands, 0)

    def _expand(
        self, tokens: Sequence[Token], expands: Callable[[Macro], bool] | None, depth: int
    ) -> list[Token]:
        macros, active = self.macros, self._active
        if macros.keys().isdisjoint([token[0] for token in tokens]):
            return list(tokens)
        if depth > MAX_EXPANSION_DEPTH:
            raise CxxError(tokens[0].span, f"macro calls nest deeper than {MAX_EXPANSION_DEPTH}")
        output: list[Token] = []
        stack: list[Token | str] = list(reversed(tokens))  # a string marks the end of that macro's expansion
        while stack:
            token = stack.pop()
            if isinstance(token, str):
                active.discard(token)
                continue
            macro = macros.get(token[0])
            if macro is None or isinstance(token, _Final) or (expands and not expands(macro)):
                output.append(token)
            elif macro.name in active:
                output.append(_Final(*token))
            elif (arguments := self._arguments(macro, token, stack)) is None:
                output.append(token)
            else:
                body = self._substitute(
                    macro, token, arguments, lambda a: self._expand(a, expands, depth + 1)
                )
                active.add(macro.name)
                stack += [macro.name, *reversed(body)]
        return output

    def _arguments(self, macro: Macro, use: Token, stack: list[Token | str]) -> dict[str, list[Token]] | None:
        """Takes a call's arguments off the stack. None where the name is not followed by a bracket."""
        if macro.params is None:
            return {}
        while stack and isinstance(stack[-1], str):
            self._active.discard(str(stack.pop()))
        if not stack or stack[-1][0] != "(":
            return None
        stack.pop()
        arguments: list[list[Token]] = [[]]
        depth = 1
        while depth:
            if not stack:
                raise CxxError(use.span, f"the call of `{macro.name}` is never closed")
            token = stack.pop()
            if isinstance(token, str):
                self._active.discard(token)
                continue
            depth += (token.text == "(") - (token.text == ")")
            if (
                token.text == ","
                and depth == 1
                and not (macro.variadic and len(arguments) == len(macro.params))
            ):
                arguments.append([])
            elif depth:
                arguments[-1].append(_Final(*token) if token.text in self._active else token)
        self._spend(sum(map(len, arguments)), use)
        if macro.variadic and len(arguments) == len(macro.params) - 1:
            arguments.append([])
        if len(arguments) != len(macro.params) and (macro.params or arguments != [[]]):
            raise CxxError(
                use.span, f"`{macro.name}` takes {len(macro.params)} arguments, not {len(arguments)}"
            )
        return dict(zip(macro.params, arguments, strict=False))

    def _substitute(
        self,
        macro: Macro,
        use: Token,
        arguments: dict[str, list[Token]],
        expand: Callable[[list[Token]], list[Token]],
    ) -> list[Token]:
        result: list[Token] = []
        expanded: dict[str, list[Token]] = {}
        texts = ["", *(token.text for token in macro.body), ""]
        left_is_empty = True
        for index, token in enumerate(macro.body):
            before, text, after = texts[index : index + 3]
            if text == "##" or (text == "#" and after in arguments):
                continue
            space = token.space
            if text not in arguments:
                piece = [Token(text, space, use.offset, use.source)]
            elif before == "#":
                words = "".join(" " * bool(word.space) + word.text for word in arguments[text]).strip()
                before, space = texts[index - 1], macro.body[index - 1].space
                piece = [Token(string_literal(words), space, use.offset, use.source)]
            elif "##" in (before, after):
                piece = arguments[text]
            else:
                if text not in expanded:
                    expanded[text] = expand(arguments[text])
                piece = expanded[text]
            pasting = before == "##" and not left_is_empty
            left_is_empty = not piece and not pasting
            if (
                pasting
                and result[-1].text == ","
                and macro.variadic
                and macro.params
                and text == macro.params[-1]
            ):
                result[-1:] = [result[-1], *piece] if piece else []  # GNU's `, ##__VA_ARGS__`
                left_is_empty = not piece
            elif pasting and piece:
                left = result.pop()
                self._spend(len(left.text) + len(piece[0].text), use)
                result += [Token(left.text + piece[0].text, left.space, use.offset, use.source), *piece[1:]]
            elif piece:
                result += [piece[0]._replace(space=space), *piece[1:]]
            self._spend(len(piece) + (len(piece[0].text) if piece and texts[index] == "#" else 0), use)
        if result:
            result[0] = result[0]._replace(space=use.space)
        self._spend(1, use)
        return result

    def _spend(self, tokens: int, use: Token) -> None:
        self._produced += tokens
        if self._produced > MAX_EXPANSION_TOKENS:
            raise CxxError(use.span, f"macros expand to more than {MAX_EXPANSION_TOKENS} tokens in this file")


class _Branch(NamedTuple):
    directive: Token
    live: bool
    settled: bool  # no later branch of this `#if` can be taken


def with_conditions(tokens: Iterable[Token]) -> Iterator[tuple[Token, tuple[str, ...]]]:
    """Each token outside conditional directives, with all that must hold for it to be compiled.

    The `#else` of `#ifdef A` ... `#elif B > 1` has `("!(defined(A))", "!(B>1)")`.
    """
    groups: list[list[str]] = []
    conditions: tuple[str, ...] = ()
    for token in tokens:
        name = directive_name(token) if token[0][0] == "#" else ""
        if name not in CONDITIONALS:
            yield token, conditions
            continue
        if name in _OPENING:
            groups.append([])
        elif not groups:
            raise CxxError(token.span, f"`#{name}` has no `#if`")
        elif groups[-1]:
            groups[-1][-1] = f"!({groups[-1][-1]})"
        test = spell(directive_tokens(token)[1:])
        if name == "endif":
            groups.pop()
        elif name != "else":
            groups[-1].append({"ifdef": f"defined({test})", "ifndef": f"!(defined({test}))"}.get(name, test))
        conditions = tuple(condition for group in groups for condition in group)
        if len(conditions) > MAX_EXPANSION_DEPTH:
            raise CxxError(token.span, f"more than {MAX_EXPANSION_DEPTH} conditions apply here")
