"""Splits preprocessed C++ into declarations, so that one that is odd spoils no other."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from opgen.cxx.edits import KEYWORDS, Name, Tokens, name_at, split_at, template_name, text_at, texts
from opgen.cxx.tokens import OPENERS, CxxError, Token, closing, closing_angle, split_arguments

MAX_NESTING = 64  # of namespaces and classes

Kind = Literal["function", "class", "enum", "alias", "variable", "macro call", "namespace alias", "other"]

_MACRO = re.compile(r"[A-Z][A-Z0-9]*_\w+|TEST")
_ATTRIBUTES = frozenset(
    {"__attribute__", "__launch_bounds__", "__declspec", "__align__", "alignas", "decltype"}
)
_CLASS_KEYS = ("class", "struct", "union", "enum")


@dataclass(eq=False)
class Declaration:
    kind: Kind
    name: str
    namespace: tuple[str, ...]
    tokens: Tokens
    name_index: int = 0
    head: int = 0  # the index after `template <...>`
    bracket: int | None = None  # where a function's parameters open
    body: int | None = None  # where the braces of a function, class or enum open
    owner: Name | None = None  # the class of a member defined outside it
    template: list[Tokens] = field(default_factory=list)  # the parameters of its first `template <...>`

    @property
    def at(self) -> Token:
        return self.tokens[self.name_index]

    @property
    def key(self) -> tuple[str, ...]:
        """The qualified name of what this declares, or of the class that it belongs to."""
        return (*self.namespace, self.owner.name if self.owner else self.name)

    @property
    def specialization(self) -> list[Tokens]:
        """The arguments in `struct Name<...>`."""
        return name_at(self.tokens, self.name_index).types

    @property
    def parameters(self) -> list[Tokens]:
        if self.bracket is None:
            return []
        found = split_arguments(self.tokens[self.bracket + 1 : closing(self.tokens, self.bracket)])
        return [] if list(map(texts, found)) == [["void"]] else found

    @property
    def block(self) -> Tokens:
        """The body with its braces."""
        return [] if self.body is None else self.tokens[self.body : closing(self.tokens, self.body) + 1]

    @property
    def value(self) -> Tokens:
        """What an alias stands for, or what a variable starts as."""
        rest = self.tokens[self.name_index + 1 : -1]
        if self.kind == "alias" and text_at(rest, 0) != "=":
            return self.tokens[self.head + 1 : self.name_index + (self.tokens[self.head].text == "using")]
        while text_at(rest, 0) == "[":
            rest = rest[closing(rest, 0) + 1 :]
        return rest[1:] if text_at(rest, 0) == "=" else rest

    @property
    def bases(self) -> list[Tokens]:
        clause = self.tokens[name_at(self.tokens, self.name_index).end : self.body]
        words = [t for t in clause if t.text not in ("final", "public", "protected", "private", "virtual")]
        return split_arguments(words[1:]) if self.body is not None else []

    @cached_property
    def members(self) -> list["Declaration"]:
        return split_declarations(self.block[1:-1], self.namespace, self.name) if self.kind == "class" else []

    @property
    def enumerators(self) -> list[Tokens]:
        is_enum = self.body is not None and "enum" in texts(self.tokens[:2])
        return [part for part in split_at(self.block[1:-1], ",") if part] if is_enum else []


def parameter_name(parameter: Sequence[Token]) -> str:
    """The name of a function or template parameter, or the empty string."""
    words = split_at(parameter, "=")[0]
    while words and words[-1].text in ("UNUSED", "]"):
        words = words[: texts(words).index("[")] if "[" in texts(words) else words[:-1]
    named = len(words) > 1 and words[-1].is_name and words[-1].text not in KEYWORDS and words[-2].text != "::"
    return words[-1].text if named and texts(words[:-1]) != ["const"] else ""


def split_declarations(
    tokens: Tokens, namespace: tuple[str, ...] = (), within: str = ""
) -> list[Declaration]:
    """The declarations of a file, or of the body of the class named `within`."""
    return list(_declarations(tokens, namespace, within))


def _declarations(tokens: Tokens, namespace: tuple[str, ...], within: str) -> Iterator[Declaration]:
    scopes: list[tuple[str, ...]] = []
    index = 0
    while index < len(tokens):
        word, after = tokens[index].text, text_at(tokens, index + 1)
        start = index
        if word == "}":
            if not scopes:
                raise CxxError(tokens[index].span, "this `}` closes nothing")
            namespace = scopes.pop()
            index += 1
        elif word == ";" or word[0] == "#" or (word, after) == ("inline", "namespace"):
            index += 1
        elif word in ("public", "protected", "private") and after == ":":
            index += 2
        elif word == "namespace" or (word == "extern" and text_at(tokens, index + 2) == "{"):
            while text_at(tokens, index) not in ("{", ";", ""):
                index += 1
            if text_at(tokens, index) == "{":
                scopes.append(namespace)
                namespace += tuple(token.text for token in tokens[start + 1 : index] if token.is_name)
                if len(scopes) > MAX_NESTING:
                    raise CxxError(tokens[start].span, f"namespaces nest deeper than {MAX_NESTING}")
            elif text_at(tokens, start + 2) == "=":
                yield Declaration("namespace alias", after, namespace, tokens[start : index + 1], 1)
            index += 1
        elif after == "(" and word != within and _MACRO.fullmatch(word):
            index = closing(tokens, index + 1) + 1
            while text_at(tokens, index) == "." and text_at(tokens, index + 2) == "(":
                index = closing(tokens, index + 2) + 1
            if text_at(tokens, index) == "{":
                index = closing(tokens, index) + 1
            yield Declaration("macro call", word, namespace, tokens[start:index], bracket=1)
        else:
            declaration = _declaration(tokens, start, namespace)
            index += len(declaration.tokens)
            yield declaration


def _declaration(tokens: Tokens, start: int, namespace: tuple[str, ...]) -> Declaration:
    index = start
    template: list[Tokens] = []
    while text_at(tokens, index) == "template" and text_at(tokens, index + 1) == "<":
        end = closing_angle(tokens, index + 1, in_type=True)
        if end is None:
            raise CxxError(tokens[index].span, "these template parameters are never closed")
        template = split_arguments(tokens[index + 2 : end]) if index == start else template
        index = end + 1
    head = index
    name = bracket = body = None
    assigned = initializers = False
    while (word := text_at(tokens, index)) not in (";", "}", ""):
        before = text_at(tokens, index - 1) if index > head else ""
        if word == "operator" and bracket is None:
            name, index = index, index + 2
            while text_at(tokens, index) not in ("(", ""):
                index += 1
            continue
        if word == "<" and before.isidentifier() and not assigned:
            index = closing_angle(tokens, index, in_type=True) or index
        elif word == "(" and bracket is None and not assigned and before not in _ATTRIBUTES:
            bracket = index
            name = template_name(tokens, index - 1) if name is None else name
        elif word in ("=", "[", ":", "{") and name is None and text_at(tokens, index + 1) != "[":
            name = template_name(tokens, index - 1 - (before == "final"))
        assigned |= word == "="
        initializers |= word == ":"
        if word == "{" and not assigned and not (initializers and bracket and before.isidentifier()):
            body = index if body is None else body
            if bracket is not None:
                index = closing(tokens, index)
                break
        index = (closing(tokens, index) if word in OPENERS else index) + 1
    end = max(index + (word not in ("}", "")), start + 1)
    name = template_name(tokens, index - 1) if name is None else name
    first, second = text_at(tokens, head), text_at(tokens, head + 1)
    kind: Kind = "variable" if bracket is None else "function"
    if (
        first in ("template", "friend", "static_assert")
        or (first, second) == ("using", "namespace")
        or (first == "extern" and second == "template")
    ):
        kind = "other"
    elif first in ("using", "typedef"):
        kind = "alias"
        if first == "typedef":
            name = bracket + 2 if bracket and text_at(tokens, bracket + 1) == "*" else index - 1
    elif first in _CLASS_KEYS and bracket is None:
        kind = "enum" if first == "enum" else "class"
    name = min(max(name, start), end - 1)
    owner = None
    link = name - 1 - (text_at(tokens, name - 1) == "~")
    if kind in ("function", "variable") and link > head and tokens[link].text == "::":
        owner = name_at(tokens[template_name(tokens, link - 1) : link])
    is_call_operator = tokens[name].text == "operator" and text_at(tokens, name + 1) == "("
    return Declaration(
        kind,
        "operator()" if is_call_operator else tokens[name].text,
        namespace,
        tokens[start:end],
        name - start,
        min(head, end - 1) - start,
        bracket - start if bracket is not None and kind == "function" else None,
        body - start if body is not None and kind != "variable" else None,
        owner,
        template,
    )
