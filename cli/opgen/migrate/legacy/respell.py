"""Gives the framework's names today's spelling, and notes what else a piece of code names."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from opgen.cxx.classes import resolve_alias
from opgen.cxx.edits import KEYWORDS, Tokens, code, ends_a_value, is_free, name_at, replace, spaced, text_at
from opgen.cxx.project import Scope
from opgen.cxx.tokens import Token, string_value
from opgen.migrate.legacy.model import NAMESPACE, REFUSED
from opgen.migrate.legacy.piece import CONTEXT_TYPES, Piece
from opgen.migrate.legacy.spellings import (
    DENSE_TENSOR,
    FRAMEWORK_NAMESPACES,
    LIBRARY_HEADERS,
    SPELLINGS,
    SUPPORT,
    WORDS,
    Spelling,
)
from opgen.migrate.report import Problem

_OPERATORS = ("paddle", "operators")
_BOOST = {"optional": "paddle::optional", "none": "paddle::none"}
_UTILITIES = ("optional", "none", "make_optional", "get")
_CAMEL_CASE = re.compile(r"[A-Z]\w+")


class Reference(NamedTuple):
    qualifier: tuple[str, ...]
    name: str


@dataclass
class Mentions:
    """What a piece of code needs from elsewhere."""

    references: dict[Reference, Token] = field(default_factory=dict)
    called: dict[str, Token] = field(default_factory=dict)  # names that must be declared somewhere
    introduced: set[str] = field(default_factory=set)  # names that it declares
    headers: set[str] = field(default_factory=set)
    names_phi: bool = False  # it uses parts of phi that only the source's own includes declare
    problems: list[Problem] = field(default_factory=list)


def inner_namespace(namespace: tuple[str, ...]) -> tuple[str, ...]:
    """Where a declaration goes among the helpers: `paddle::operators::math` is `math`."""
    for outer in _OPERATORS:
        namespace = namespace[1:] if namespace[:1] == (outer,) else namespace
    return namespace


def _is_framework(namespace: tuple[str, ...]) -> bool:
    return not FRAMEWORK_NAMESPACES.isdisjoint(namespace) or namespace[:1] in (("phi",), ("pten",))


class Respeller:
    def __init__(self, scope: Scope, namespace: tuple[str, ...], mentions: Mentions) -> None:
        self._scope, self._namespace, self._mentions = scope, namespace, mentions

    def respell(self, piece: Piece, qualify_helpers: bool = False) -> None:
        """`qualify_helpers` is for code that stands outside the helpers' namespace."""
        self._drop_plain_aliases(piece)
        tokens, result = piece.tokens, []
        local = piece.outer_names | {name for name, count in piece.declared.items() if count > 0}
        self._mentions.introduced |= local
        index = 0
        while index < len(tokens):
            token = tokens[index]
            is_global = (
                token.text == "::"
                and text_at(tokens, index - 1) != ">"
                and not ends_a_value(tokens, index - 1)
            )
            if not (is_global or (token.is_name and token.text not in KEYWORDS and is_free(tokens, index))):
                result.append(token)
                index += 1
                continue
            end = index + is_global + 1
            while text_at(tokens, end) == "::" and text_at(tokens, end + 1).isidentifier():
                if tokens[end + 1].text in KEYWORDS:
                    break
                end += 2
            parts = tuple(word.text for word in tokens[index + is_global : end : 2])
            new = None
            if parts == (REFUSED,):
                self._refuse(token, string_value(tokens[index + 2]))
            elif parts == ("DeviceContext",) and parts[0] in local and "Context" not in local:
                new = "Context"
            elif parts and (parts[0] not in local or (len(parts) > 1 and parts[0] not in piece.outer_names)):
                new = self._spelling(parts, tokens, index, end, qualify_helpers)
            result += tokens[index:end] if new is None else spaced(code(new, token), token.space)
            index = end
        piece.tokens = result

    def _drop_plain_aliases(self, piece: Piece) -> None:
        """Removes `using Tensor = framework::Tensor;`, since each use is respelled anyway."""
        tokens = piece.tokens
        for index in reversed([i for i, token in enumerate(tokens) if token.text == "using"]):
            assigns = text_at(tokens, index + 2) == "="
            target = name_at(tokens, index + (3 if assigns else 1))
            name = tokens[index + 1].text if assigns else target.name
            same = name in SPELLINGS and SPELLINGS[name] == SPELLINGS.get(target.name) and not target.types
            if (
                same
                and target.qualifier not in ((), ("paddle",))
                and text_at(tokens, target.end) == ";"
                and text_at(tokens, index - 1) != ">"
            ):
                replace(tokens, index, target.end + 1, [])
                piece.declared.pop(name, None)
                piece.outer_names -= {name}

    def _refuse(self, at: Token, reason: str) -> None:
        self._mentions.problems.append(Problem(at.span, reason))

    def _use(self, spelling: Spelling, rest: tuple[str, ...] = ()) -> str:
        self._mentions.headers.add(spelling.header)
        return "::".join((spelling.text, *rest))

    def _from_table(self, parts: tuple[str, ...]) -> str | None:
        """The longest run of parts that the table has, after the namespaces in front."""
        for start in range(min(len(parts), 3)):
            for end in range(len(parts), start, -1):
                if spelling := SPELLINGS.get("::".join(parts[start:end])):
                    return self._use(spelling, parts[end:])
            if not parts[start].islower() or parts[start] == "dynload":
                break
        return None

    def _spelling(
        self, parts: tuple[str, ...], tokens: Tokens, start: int, end: int, qualify: bool
    ) -> str | None:
        """The new text of a name, or None to leave it."""
        at, mentions = tokens[start], self._mentions
        if parts[0].startswith("__opgen"):
            return None
        if len(parts) > 1:
            parts = (*self._scope.qualifier(parts[:1]), *parts[1:])
        elif parts[0].startswith(("PD_DISPATCH_", "PD_CHECK", "PD_THROW")):
            return self._use(Spelling(parts[0], LIBRARY_HEADERS["paddle::Tensor"]))
        elif parts[0] in WORDS and not self._scope.named(parts[0]):
            return self._use(WORDS[parts[0]])
        if header := LIBRARY_HEADERS.get("::".join(parts[:2])) or LIBRARY_HEADERS.get(parts[0]):
            mentions.headers.add(header)
        if parts[0] in ("std", "Eigen", "thrust", "cub", "common") and len(parts) > 1:
            return None
        is_api = (
            len(parts) > 1 and parts[0] == "paddle" and parts[1] not in (*FRAMEWORK_NAMESPACES, "operators")
        )
        if is_api and not self._scope.lookup(parts[-1], parts[:-1], ()):  # as custom ops use it
            mentions.headers.add(
                DENSE_TENSOR if parts[1] in _UTILITIES else LIBRARY_HEADERS["paddle::Tensor"]
            )
            return None
        inner = inner_namespace(parts) if len(parts) > 1 else parts
        if not inner:
            return None
        for length in range(len(inner)):
            found = self._scope.lookup(inner[length], inner[:length], self._namespace)
            if all(d.kind == "class" and not d.block and _is_framework(d.namespace) for d in found):
                continue  # only forward declarations
            if plain := self._through_alias(inner[: length + 1], at):
                return self._from_table((*plain, *inner[length + 1 :]))
            mentions.references.setdefault(Reference(inner[:length], inner[length]), at)
            outside = (NAMESPACE, *inner_namespace(found[0].namespace))
            return "::".join((*outside, *inner[length:]) if qualify else inner)
        return self._outside_name(parts, inner, tokens, start, end)

    def _through_alias(self, parts: tuple[str, ...], at: Token) -> tuple[str, ...] | None:
        """The framework's name that an alias only repeats, as `EigenMatrix` does."""
        written = code("::".join(parts), at)
        target = name_at(resolve_alias(written, self._scope, self._namespace))
        found = self._scope.lookup(parts[-1], parts[:-1], self._namespace)
        repeats = target.name == parts[-1] or not target.types
        if (
            repeats
            and target.name in SPELLINGS
            and target.qualifier != ("paddle",)
            and all(d.kind == "alias" for d in found)
        ):
            return (target.name,)
        return None

    def _outside_name(
        self, parts: tuple[str, ...], inner: tuple[str, ...], tokens: Tokens, start: int, end: int
    ) -> str | None:
        at, mentions = tokens[start], self._mentions
        is_called = text_at(tokens, end) in ("(", "<")
        is_declared = ends_a_value(tokens, start - 1) or text_at(tokens, start - 1) in (
            "void",
            "struct",
            "class",
        )
        if inner[0] in ("phi", "pten") and len(inner) > 1:
            known = self._from_table(inner[1:]) if len(inner) == 2 or inner[1] == "errors" else None
            mentions.names_phi |= not known and "::".join(inner) not in LIBRARY_HEADERS
            return known or "::".join(("phi", *inner[1:]))
        if len(parts) == 1 and not is_declared and (parts[0][0].isupper() or is_called):
            if parts[0] != "complex" and (known := self._from_table(parts)):
                return known
        elif len(parts) > 1 and (known := self._from_table(inner)):
            return known
        if inner[0] == "boost" and inner[-1] in _BOOST:
            return _BOOST[inner[-1]]
        if inner[0] in FRAMEWORK_NAMESPACES and inner[-1] in self._scope.project.unit(SUPPORT).by_name:
            inner = inner[-1:]
        if inner[-1] in CONTEXT_TYPES:
            self._refuse(at, f"this `{inner[-1]}` is not a function's parameter, so it cannot be followed")
        elif (len(inner) > 1 and inner[0] in (*FRAMEWORK_NAMESPACES, "boost")) or inner[0].startswith(
            "FLAGS_"
        ):
            self._refuse(at, f"`{'::'.join(inner)}` has no counterpart in phi")
        else:
            # The file that uses a header may declare it.
            mentions.references.setdefault(Reference(inner[:-1], inner[-1]), at)
            if is_declared:
                mentions.introduced.add(inner[-1])
            elif inner[0] in ("math", "detail", "details") or (is_called and _CAMEL_CASE.fullmatch(inner[0])):
                mentions.called.setdefault("::".join(inner), at)
            return "::".join(inner)
        return None
