"""What a C++ file has at namespace level, found without reading the bodies of its functions."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from opgen.cxx.macros import CONDITIONALS, directive_name, with_conditions
from opgen.cxx.signatures import Function
from opgen.cxx.tokens import COMMENT, SourceText, Token

_QUOTED = (
    r"""R"(?P<tag>[^\s()\\]{0,16})\((?:.*?\)(?P=tag)"|.*)|"(?:[^"\\\n]+|\\.)*"?|'(?:[^'\\\n]|\\.){1,8}'"""
)
_LEXICAL = rf"(?P<directive>\#(?:[^\n\\/]+|\\\r?\n|{COMMENT}|[^\n])*)|{COMMENT}|{_QUOTED}|(?P<brace>[{{}}])"
_IN_BODY = re.compile(rf"""(?=[{{}}#/"'R])(?:{_LEXICAL})""", re.S)
_AT_TOP = re.compile(
    rf"{_LEXICAL}"
    r"""|\b(?:namespace\s{0,80}(?P<namespace>[\w:]{0,200})|extern\s{1,80}"C")\s{0,80}(?P<opens>\{)"""
    r"|\bvoid\s+(?:\w+_API\s+)?(?P<function>\w+)\s*\("
    r"|\b(?P<call>[A-Z_]\w*)\s*\(|\w+",
    re.S,
)
_INCLUDE = re.compile(r'#\s*include\s*["<]([^">\n]+)')
_NOT_CODE = re.compile(f"{COMMENT}|{_QUOTED}", re.S)


class Placed(NamedTuple):
    """A token, and all that `#if` lines require for it to be compiled."""

    token: Token
    conditions: tuple[str, ...]


@dataclass(slots=True)
class Outline:
    source: SourceText
    functions: list[Function] = field(default_factory=list)  # those that return void
    calls: list[tuple[Token, str]] = field(default_factory=list)  # possible macro calls, with their namespace
    includes: list[tuple[str, Token]] = field(default_factory=list)
    directives: list[Token] = field(default_factory=list)

    def definitions(self) -> list[Placed]:
        """The `#define` and `#undef` lines."""
        return [
            Placed(token, conditions)
            for token, conditions in with_conditions(self.directives)
            if directive_name(token) in ("define", "undef")
        ]


def outline(source: SourceText, namespace: str = "") -> Outline:
    found = Outline(source)
    text, position = source.text, 0
    scopes = tuple(filter(None, [namespace]))
    depth = 0  # of braces other than a namespace's
    saved: list[tuple[tuple[str, ...], int]] = []
    while match := (_IN_BODY if depth else _AT_TOP).search(text, position):
        position, kind = match.end(), match.lastgroup
        if kind == "brace":
            if match[0] == "{":
                depth += 1
            elif depth:
                depth -= 1
            else:
                scopes = scopes[:-1]
        elif kind == "directive":
            token = Token(match[0], "", match.start(), source)
            name = directive_name(token)
            if include := _INCLUDE.match(match[0]):
                found.includes.append((include[1], token))
            elif name in (*CONDITIONALS, "define", "undef"):
                found.directives.append(token)
            # Branches may each open a brace that one `}` closes, so each starts where the `#if` did.
            if name.startswith("if"):
                saved.append((scopes, depth))
            elif name in ("else", "elif") and saved:
                scopes, depth = saved[-1]
            elif name == "endif" and saved:
                saved.pop()
        elif kind == "opens":
            if len(scopes) < 100:
                scopes = (*scopes, match["namespace"] or "")
        elif kind == "function":
            inside = "::".join(filter(None, scopes))
            found.functions.append(Function(match[kind], inside, source, match.start(kind), position - 1))
        elif kind == "call":
            found.calls.append(
                (Token(match[kind], "", match.start(), source), "::".join(filter(None, scopes)))
            )
    return found


def code_only(text: str) -> str:
    """The text with comments and literals blanked, so that offsets stay as they are."""
    return _NOT_CODE.sub(lambda match: " " * len(match[0]), text)
